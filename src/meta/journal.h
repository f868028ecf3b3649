/* The durable form of the embedded store: numbered, checksummed records, and checkpoints.
 * One thread at a time appends; a checkpoint may be written beside that.
 *
 * 1. Each record is synced before the next is written, so only a file's last can be torn.
 * 2. A file is never appended to after a failure or a restart. The next file names its first
 *    record, and voids any of that number or later in the files before it.
 * 3. Checkpoint N holds the state before journal file N. Older files go only once it is durable.
 */
#pragma once

#include "disk/disk.h"

struct journal;
struct checkpoint;

typedef enum status journal_apply(void *context, struct view record, struct error *err);

/* Passes the newest checkpoint's records and then every later one to `apply`. */
MUST_USE enum status journal_open(struct disk *disk, journal_apply *apply, void *context,
                                  struct journal **out, struct error *err);
void journal_close(struct journal *journal); /* Accepts NULL. */
/* Gives ERR_UNKNOWN_OUTCOME if the record can be neither made durable nor voided. */
MUST_USE enum status journal_append(struct journal *journal, struct view record, struct error *err);
/* Bytes appended since the newest checkpoint began. */
uint64_t journal_backlog_bytes(const struct journal *journal);

/* Begins a checkpoint of the state after the last append. Call it as the appender. */
MUST_USE enum status checkpoint_begin(struct journal *journal, struct checkpoint **out,
                                      struct error *err);
MUST_USE enum status checkpoint_add(struct checkpoint *checkpoint, struct view record,
                                    struct error *err);
/* Makes it durable, then removes the files that it replaces. */
MUST_USE enum status checkpoint_finish(struct checkpoint *checkpoint, struct error *err);
void checkpoint_free(struct checkpoint **checkpoint);
