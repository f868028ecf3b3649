/* A leaf says where the blocks of one region of a volume lie. No I/O. */
#pragma once

#include "volume/volume.h"

enum {
    REGION_BLOCKS = 512,
    SEGMENT_BLOCKS = 4096, /* at most */
};

#define REGION_BYTES (REGION_BLOCKS * VOLUME_BLOCK_BYTES)

/* A block of a segment. It stays the same when the segment is compacted. */
struct place {
    uint64_t segment; /* 0 for a hole */
    uint32_t block;
};

/* A zeroed one is all holes. */
struct leaf {
    struct place places[REGION_BLOCKS];
};

static inline bool place_follows(struct place place, struct place first, size_t distance)
{
    return place.segment == first.segment && place.block == first.block + distance;
}

/* How many blocks lie in a row in one segment, from this one on; 1 for a hole. */
size_t leaf_run_at(const struct leaf *leaf, size_t at);
/* One that is all holes gives no bytes. */
void leaf_encode(const struct leaf *leaf, struct buf *out);
MUST_USE bool leaf_decode(struct view bytes, struct leaf *out);

/* The places of a leaf that are not holes, by segment and block. */
struct leaf_uses {
    struct place items[REGION_BLOCKS];
    size_t count;
};

void leaf_list_uses(const struct leaf *leaf, struct leaf_uses *out);
/* Where the places of a segment end, if they start at `first`. */
size_t leaf_uses_end(const struct leaf_uses *uses, size_t first, uint64_t segment);

/* Some of a segment's blocks. A zeroed one is empty. */
struct block_set {
    uint64_t words[SEGMENT_BLOCKS / 64];
};

static inline void block_set_add(struct block_set *set, size_t block)
{
    set->words[block / 64] |= UINT64_C(1) << block % 64;
}

static inline bool block_set_has(const struct block_set *set, size_t block)
{
    return block < SEGMENT_BLOCKS && (set->words[block / 64] >> block % 64 & 1) != 0;
}

/* How many of its blocks come before this one, which may be SEGMENT_BLOCKS. */
size_t block_set_rank(const struct block_set *set, size_t block);
/* The first of its blocks from this one on, or SEGMENT_BLOCKS; and how many are there in a row. */
size_t block_set_next_run(const struct block_set *set, size_t block, size_t *count);
void block_set_encode(const struct block_set *set, struct buf *out);
/* Adds to what the set has. */
MUST_USE bool block_set_decode(struct view bytes, struct block_set *set);
