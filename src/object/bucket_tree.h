/* Snapshots and clones of buckets, the deletion of any bucket, and the sweep that follows it. Any
 * thread may call these.
 *
 * 1. Making or deleting one is a single small commit, however many objects it has.
 * 2. A bucket outlives its snapshots, and a snapshot its clones.
 * 3. The commit that leaves keys to be swept also queues the sweep, which goes in bounded commits
 *    that note how far it has come.
 */
#pragma once

#include "object/buckets.h"

enum {
    BUCKET_SNAPSHOTS_MAX = 1000,
    CLONE_DEPTH_MAX = 16,
};

/* Makes a snapshot of a bucket or a clone, or a clone of a snapshot, under a new bucket's name. It
 * has the source's current objects, and neither versions nor locks. */
MUST_USE enum status bucket_branch(struct meta_batch *batch, const struct bucket *source,
                                   enum bucket_kind kind, struct view name, int64_t now_ms,
                                   struct bucket *out, struct error *err);

/* ERR_EXISTS if it has objects, versions, snapshots or clones, and ERR_CONFLICT if a writer came in
 * meanwhile. */
MUST_USE enum status bucket_delete(struct meta *meta, struct view name, struct error *err);
/* The same, but a snapshot goes with its objects. So does a clone, unless it has Object Lock or
 * has had a table's files. */
MUST_USE enum status bucket_discard(struct meta *meta, struct view name, struct error *err);
/* A chore. Each call takes a bounded number of steps for each bucket that is queued. */
MUST_USE enum status buckets_sweep(struct meta *meta, struct error *err);

/* Notes that a table has, or had, this object. ERR_INVALID if it is `taking` one of a snapshot. */
MUST_USE enum status bucket_note_table(struct meta_batch *batch, struct view object,
                                       struct uuid table, bool taking, struct error *err);
/* Appends a sentence for each bucket that may still keep files which the table has deleted. */
MUST_USE enum status buckets_list_keepers(struct meta *meta, struct uuid table, json_t *sentences,
                                          struct error *err);
