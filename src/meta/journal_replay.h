/* Reads the state back from the checkpoints and journal files on all the hot disks that are there.
 * The newest file decides which commits count, so one on a stale disk changes nothing. */
#pragma once

#include "meta/journal.h"
#include "meta/journal_file.h"

/* A file that recovery would need, and the disks that have all of it. */
struct needed_file {
    uint64_t number;
    struct member_list holders;
};

struct needed_files {
    struct needed_file *items;
    size_t count;
    size_t capacity;
};

struct replayed {
    uint64_t newest_file; /* on any disk, even if it is empty */
    uint64_t newest_opened;
    uint64_t next_commit;
    uint64_t backlog_bytes;
    uint64_t checkpoint_bytes;
    struct buf last_commit; /* empty if a checkpoint covers it */
    struct needed_files needed;
};

/* Free `out` even on failure. */
MUST_USE enum status journal_replay(struct members *members, journal_apply *apply, void *context,
                                    struct replayed *out, struct error *err);
void replayed_free(struct replayed *replayed);
