/* Names that point at blobs. A name is "bucket/key", and holds one reference to its blob.
 *
 * These calls see a bucket's current objects, in a snapshot or a clone too. What they replace or
 * delete stays wherever the bucket's versions or snapshots keep it. */
#pragma once

#include "base/arena.h"
#include "object/blob.h"

#define WAREHOUSE_BUCKET "warehouse"

enum {
    NAME_MAX_BYTES = 1024 + 64
};

struct named_blob {
    struct uuid blob;
    uint64_t size;
    int64_t modified_ms;
    uint64_t version;       /* rises each time the name is given another blob */
    struct view attributes; /* see attributes.h; may be null */
};

/* Points `name` at a blob, and releases the one that it had. `version` is ignored. */
MUST_USE enum status name_put(struct meta_batch *batch, const char *name, struct named_blob target,
                              struct error *err);
MUST_USE enum status name_delete(struct meta_batch *batch, const char *name, struct error *err);
/* Leaves the attributes out. */
MUST_USE enum status name_get(struct meta *meta, struct view name, struct named_blob *out,
                              struct error *err);
/* Like name_get, but the attributes go into `arena`, and the batch commits only if the name is
 * still as it was read, or still absent. */
MUST_USE enum status name_read(struct meta_batch *batch, struct arena *arena, struct view name,
                               struct named_blob *out, struct error *err);

/* The stored form of a target. */
void named_blob_encode(const struct named_blob *target, struct buf *out);
struct named_blob named_blob_decode(struct cursor *in);

typedef bool name_visit(void *context, struct view name, const struct named_blob *target);

/* Visits, in byte order, the names from `from` on that start with `prefix`, which names a bucket.
 */
MUST_USE enum status names_scan(struct meta *meta, struct view prefix, struct view from,
                                name_visit *visit, void *context, struct error *err);
