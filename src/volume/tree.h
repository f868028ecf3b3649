/* The map of a volume: a radix tree in metadata, of a fixed depth, with a leaf for each region
 * that has data. Volumes and snapshots share nodes.
 *
 * 1. A node is changed in place only if it and all above it have one reference. Otherwise it is
 *    copied, and its children gain a reference. So a snapshot touches the root alone.
 * 2. Every count that a change relied on is a condition of its commit, so trees need no lock.
 * 3. A tree that is let go is buried, and taken apart later in commits of a bounded size.
 */
#pragma once

#include "volume/draft.h"

struct numbers {
    uint64_t *items;
    size_t count;
    size_t capacity;
};

/* If the region has a leaf, fills it in and sets `*next` to the region. Otherwise `*next` is the
 * first later one that may have. The result counts only if the volume has not changed meanwhile. */
MUST_USE enum status tree_find(struct meta *meta, uint64_t root, uint64_t region, struct leaf *leaf,
                               uint64_t *next, struct error *err);

/* These two accept a root of 0. */
MUST_USE enum status tree_stage_share(struct meta_batch *batch, uint64_t root, struct error *err);
void tree_stage_burial(struct meta_batch *batch, uint64_t root);
/* Takes apart some of what is in a grave, and buries the rest anew. */
MUST_USE enum status tree_stage_decay(struct meta_batch *batch, uint64_t grave, int64_t now_ms,
                                      struct error *err);

/* Start one with the first four. */
struct tree_edit {
    struct meta_batch *batch;
    struct volume *volume; /* its root and its count of blocks are brought up to date */
    struct place next;     /* of the draft's next block that has bytes */
    int64_t now_ms;
    struct numbers crowded; /* the regions that now lie in too many segments */
};

enum {
    CROWD_SEGMENTS = 64
};

MUST_USE enum status tree_stage_draft(struct tree_edit *edit, const struct draft *draft,
                                      struct error *err);
