/* A segment is the blocks that one commit wrote, in a blob.
 *
 * 1. Each leaf has a key for each segment that it uses, which lists the blocks. So one scan shows
 *    what is alive at one moment.
 * 2. A leaf gets old blocks only by being copied, so a block that is dead stays dead.
 * 3. The commit in which a leaf lets go of blocks puts their segment in doubt.
 */
#pragma once

#include "volume/leaf.h"

struct segment {
    uint64_t id;
    struct uuid blob;
    struct block_set kept; /* those that the blob has, in order */
};

MUST_USE enum status segment_get(struct meta_batch *batch, uint64_t id, struct segment *out,
                                 struct error *err);
/* Gives it the writer's blob, which has the kept blocks. Any earlier blob is left as it is. */
MUST_USE enum status segment_stage(struct meta_batch *batch, struct segment *segment,
                                   const struct blob_writer *writer, struct error *err);
/* Notes a change of a leaf, and returns how many segments it uses afterwards. */
size_t segments_stage_uses(struct meta_batch *batch, uint64_t leaf_id, const struct leaf *before,
                           const struct leaf *after, int64_t now_ms);
/* Adds to `out` the blocks that any leaf uses. */
MUST_USE enum status segment_find_live(struct meta *meta, uint64_t id, struct block_set *out,
                                       struct error *err);

/* For one thread at a time. Start one with the first two. */
struct segment_reader {
    struct meta *meta;
    struct blobs *blobs;
    bool reads_long; /* and so past the page cache */
    struct segment segment;
    struct blob_reader *blob;
};

/* Reads from `skip` bytes into a block. ERR_NOT_FOUND if the blocks have been reclaimed, or if they
 * have just been moved and a second try would find them. */
MUST_USE enum status segment_read(struct segment_reader *reader, struct place first, size_t skip,
                                  size_t size, uint8_t *to, struct error *err);
void segment_reader_free(struct segment_reader *reader);
