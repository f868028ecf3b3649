#include "volume/draft.h"

static size_t count_before(const struct draft *draft, uint64_t region)
{
    size_t low = 0;
    for (size_t high = draft->patches.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (draft->patches.items[middle]->region < region)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct patch *draft_patch_from(const struct draft *draft, uint64_t region)
{
    size_t at = count_before(draft, region);
    return at < draft->patches.count ? draft->patches.items[at] : NULL;
}

/* NULL if there is no room for another. */
static struct patch *patch_for(struct draft *draft, uint64_t region)
{
    size_t at = count_before(draft, region);
    if (at < draft->patches.count && draft->patches.items[at]->region == region)
        return draft->patches.items[at];
    if (draft->patches.count == DRAFT_REGIONS || draft->used_slots == SEGMENT_BLOCKS)
        return NULL;
    struct patch *patch = mem_zeroed(sizeof *patch);
    patch->region = region;
    vec_push(&draft->patches, patch);
    for (size_t i = draft->patches.count - 1; i > at; i--)
        draft->patches.items[i] = draft->patches.items[i - 1];
    return draft->patches.items[at] = patch;
}

size_t draft_put(struct draft *draft, uint64_t first_block, size_t count, const uint8_t *bytes)
{
    ASSERT(first_block % REGION_BLOCKS + count <= REGION_BLOCKS);
    struct patch *patch = patch_for(draft, first_block / REGION_BLOCKS);
    if (patch == NULL)
        return 0;
    if (draft->blocks == NULL)
        draft->blocks = mem_resize(NULL, SEGMENT_BLOCKS * VOLUME_BLOCK_BYTES);
    uint16_t *slots = &patch->slots[first_block % REGION_BLOCKS];
    for (size_t i = 0; i < count; i++) {
        if (bytes == NULL) {
            slots[i] = SLOT_HOLE;
            continue;
        }
        if (!slot_has_bytes(slots[i])) {
            if (draft->used_slots == SEGMENT_BLOCKS)
                return i;
            slots[i] = (uint16_t)++draft->used_slots;
        }
        memcpy(draft_bytes(draft, slots[i]), bytes + i * VOLUME_BLOCK_BYTES, VOLUME_BLOCK_BYTES);
    }
    return count;
}

enum status draft_write(const struct draft *draft, struct blob_writer *to, struct error *err)
{
    vec_each(patch, &draft->patches) {
        const uint16_t *slots = (*patch)->slots;
        for (size_t at = 0, count; at < REGION_BLOCKS; at += count) {
            count = 1;
            if (!slot_has_bytes(slots[at]))
                continue;
            while (at + count < REGION_BLOCKS && slots[at + count] == slots[at] + count)
                count++;
            TRY(blob_write(to, view_of(draft_bytes(draft, slots[at]), count * VOLUME_BLOCK_BYTES),
                           err));
        }
    }
    return OK;
}

void draft_clear(struct draft *draft)
{
    vec_each(patch, &draft->patches)
        free(*patch);
    draft->patches.count = draft->used_slots = 0;
}

void draft_free(struct draft *draft)
{
    draft_clear(draft);
    vec_free(&draft->patches);
    free(draft->blocks);
    draft->blocks = NULL;
}
