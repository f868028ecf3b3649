/* Where a sealed PLog's pieces ought to be, and getting them there. One thread at a time moves.
 *
 * 1. Metadata names a new piece only after it is durable.
 * 2. The pieces that it replaces go only after that commit is confirmed.
 */
#pragma once

#include "store/image.h"
#include "store/keeper.h"

struct move {
    enum pool_job job;
    struct plog_layout to;
    piece_set fresh; /* those of `to` that have yet to be written */
};

/* How many more of its pieces may be lost. Below 0, some of it cannot be read. */
int layout_spare(struct members *members, const struct plog_layout *layout);

/* plan.c. Returns whether anything can be done. A disk that went down at `given_up_ms` or before is
 * no longer waited for. */
bool plan_move(struct pool *pool, const struct plog_record *record, enum tier tier,
               int64_t given_up_ms, struct move *out);
/* A move of the piece on one disk to another. */
bool plan_shift(const struct plog_record *record, const struct member *from,
                const struct member *to, struct move *out);

/* move.c. Fails if an entry cannot be read, unless it is known to be lost for good. */
MUST_USE enum status move_load_whole(struct pool *pool, struct plog_source *source,
                                     struct image *out, struct error *err);
/* The commit stores all of `record`, with its new layout. */
MUST_USE enum status move_run(struct pool *pool, const struct plog_record *record,
                              const struct move *move, struct error *err);
