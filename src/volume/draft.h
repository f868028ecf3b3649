/* Changes to a volume that are only in memory, of a bounded size. Its owner does the locking. */
#pragma once

#include "volume/leaf.h"

enum {
    DRAFT_REGIONS = 512, /* which bounds its commit */
    SLOT_UNCHANGED = 0,
    SLOT_HOLE = UINT16_MAX,
};

/* What becomes of each block of a region. Any other slot counts the draft's blocks from 1. */
struct patch {
    uint64_t region;
    uint16_t slots[REGION_BLOCKS];
};

/* A zeroed one is empty. */
struct draft {
    VEC(struct patch *) patches; /* by region */
    uint8_t *blocks;
    size_t used_slots;
};

static inline bool slot_has_bytes(uint16_t slot)
{
    return slot != SLOT_UNCHANGED && slot != SLOT_HOLE;
}

static inline uint8_t *draft_bytes(const struct draft *draft, uint16_t slot)
{
    return draft->blocks + (slot - 1) * VOLUME_BLOCK_BYTES;
}

/* The first patch from a region on, or NULL. */
const struct patch *draft_patch_from(const struct draft *draft, uint64_t region);
/* Changes blocks of one region, to holes if `bytes` is NULL. Returns how many it had room for. */
size_t draft_put(struct draft *draft, uint64_t first_block, size_t count, const uint8_t *bytes);
/* Writes the blocks that have bytes, in the volume's order. */
MUST_USE enum status draft_write(const struct draft *draft, struct blob_writer *to,
                                 struct error *err);
/* Empties it, and keeps the memory. */
void draft_clear(struct draft *draft);
void draft_free(struct draft *draft);
