/* The durable form of the embedded store: numbered, checksummed records, and checkpoints, each as
 * replicas on the hot disks. One thread at a time calls it; a checkpoint may be written beside
 * that.
 *
 * 1. Each record is synced on every replica before the next is written, so only a file's last can
 *    be torn, or be on some replicas only.
 * 2. A file is never appended to after a failure or a restart. The next file names its first
 *    record, and voids any of that number or later in the files before it. After a restart it
 *    repeats the last commit, which so has all its replicas before anybody sees it.
 * 3. A file exists on all its disks before any holds a record. So a later start sees its number,
 *    and a file on a disk that was away never outranks one made since.
 * 4. Checkpoint N holds the state before journal file N. Older files go only once it is durable.
 */
#pragma once

#include "meta/meta.h"

struct journal;
struct checkpoint;
struct members;

typedef enum status journal_apply(void *context, struct view record, struct error *err);

/* Passes the newest checkpoint's records and then every later one to `apply`. `mark_path`, which
 * may be NULL, notes the newest file off the pool, so that a start on stale disks is refused. */
MUST_USE enum status journal_open(struct members *members, const char *mark_path,
                                  journal_apply *apply, void *context, struct journal **out,
                                  struct error *err);
void journal_close(struct journal *journal); /* Accepts NULL. */
/* Gives ERR_UNKNOWN_OUTCOME if the record can be neither made durable nor voided. */
MUST_USE enum status journal_append(struct journal *journal, struct view record, struct error *err);
/* Has the next append void the last one. */
void journal_retract(struct journal *journal);
/* Bytes appended since the newest checkpoint began. */
uint64_t journal_backlog_bytes(const struct journal *journal);
void journal_survey(const struct journal *journal, struct meta_survey *out);

/* Begins a checkpoint of the state after the last append. Call it as the appender. */
MUST_USE enum status checkpoint_begin(struct journal *journal, struct checkpoint **out,
                                      struct error *err);
MUST_USE enum status checkpoint_add(struct checkpoint *checkpoint, struct view record,
                                    struct error *err);
MUST_USE enum status checkpoint_finish(struct checkpoint *checkpoint, struct error *err);
/* Once it is finished, these two forget the files that it replaces, as the appender, and then
 * remove them. */
void checkpoint_adopt(struct journal *journal, const struct checkpoint *checkpoint);
MUST_USE enum status checkpoint_remove_older(const struct checkpoint *checkpoint,
                                             struct error *err);
void checkpoint_free(struct checkpoint **checkpoint);
