/* The current objects of a bucket, which in a snapshot or a clone lie in several layers. Private to
 * this folder.
 *
 * 1. A snapshot is its source as it is now, under the source's pasts. The first change of a name
 *    after a snapshot saves what the name was, in the same commit. So a reader looks at the source
 *    first and at the past second, and needs no lock.
 * 2. A clone is its snapshot, less the names that it has changed, under its own objects. A name
 *    stays marked as changed. So a reader looks at the marks first and at its own objects second.
 * 3. Layers are swept only once the bucket that needs them is deleted, so a reader checks last that
 *    the bucket is still there. If not, it gives ERR_CONFLICT.
 */
#pragma once

#include "object/buckets.h"
#include "object/name_index.h"

/* The numbers of a bucket's snapshots, in rising order. */
struct snapshot_numbers {
    uint64_t *items;
    size_t count;
    size_t capacity;
};

MUST_USE enum status layers_read(struct meta_batch *batch, const struct bucket *bucket,
                                 struct view name, struct arena *arena, struct named_blob *out,
                                 struct error *err);
/* With no `target`, it deletes the name. The bucket has admitted the writer. */
MUST_USE enum status layers_write(struct meta_batch *batch, const struct bucket *bucket,
                                  struct view name, const struct named_blob *target,
                                  struct error *err);
/* Each row's value is for layers_target. */
MUST_USE enum status layers_list(struct key_window *window, const struct bucket *bucket,
                                 struct key_rows *out, struct error *err);
struct named_blob layers_target(struct view value);

/* Releases what the name's past holds for other snapshots than these. */
MUST_USE enum status layers_trim_past(struct meta_batch *batch, struct view name,
                                      const struct snapshot_numbers *living, struct error *err);
/* Removes the name's own object, with no regard for snapshots: for a dying bucket. */
MUST_USE enum status layers_drop(struct meta_batch *batch, struct view name, struct error *err);
