#include "volume/leaf.h"

size_t leaf_run_at(const struct leaf *leaf, size_t at)
{
    size_t count = 1;
    while (at + count < REGION_BLOCKS &&
           place_follows(leaf->places[at + count], leaf->places[at], count))
        count++;
    return count;
}

void leaf_encode(const struct leaf *leaf, struct buf *out)
{
    for (size_t at = 0, last_end = 0, count; at < REGION_BLOCKS; at += count) {
        struct place first = leaf->places[at];
        count = leaf_run_at(leaf, at);
        if (first.segment == 0)
            continue;
        buf_put_uvarint(out, at - last_end);
        buf_put_uvarint(out, count);
        buf_put_u64(out, first.segment);
        buf_put_uvarint(out, first.block);
        last_end = at + count;
    }
}

/* Reads a gap and a count, and moves `*at` over the gap. 0 if the run would pass `limit`. */
static size_t take_run(struct cursor *in, size_t *at, size_t limit)
{
    uint64_t gap = cursor_uvarint(in);
    uint64_t count = cursor_uvarint(in);
    if (gap > limit - *at || count > limit - *at - gap)
        return 0;
    *at += gap;
    return count;
}

bool leaf_decode(struct view bytes, struct leaf *out)
{
    *out = (struct leaf){0};
    struct cursor in = cursor_of(bytes);
    for (size_t at = 0; cursor_left(&in) > 0;) {
        size_t count = take_run(&in, &at, REGION_BLOCKS);
        uint64_t segment = cursor_u64(&in);
        uint64_t block = cursor_uvarint(&in);
        if (count == 0 || segment == 0 || block > SEGMENT_BLOCKS - count)
            return false;
        while (count-- > 0)
            out->places[at++] = (struct place){segment, (uint32_t)block++};
    }
    return !in.failed;
}

static int compare_places(const void *left, const void *right)
{
    const struct place *a = left;
    const struct place *b = right;
    if (a->segment != b->segment)
        return a->segment < b->segment ? -1 : 1;
    return (a->block > b->block) - (a->block < b->block);
}

void leaf_list_uses(const struct leaf *leaf, struct leaf_uses *out)
{
    out->count = 0;
    for (size_t i = 0; i < REGION_BLOCKS; i++)
        if (leaf->places[i].segment != 0)
            out->items[out->count++] = leaf->places[i];
    qsort(out->items, out->count, sizeof *out->items, compare_places);
}

size_t leaf_uses_end(const struct leaf_uses *uses, size_t first, uint64_t segment)
{
    while (first < uses->count && uses->items[first].segment == segment)
        first++;
    return first;
}

size_t block_set_rank(const struct block_set *set, size_t block)
{
    size_t rank = 0;
    for (size_t i = 0; i < block / 64; i++)
        rank += (size_t)__builtin_popcountll(set->words[i]);
    if (block % 64 > 0)
        rank += (size_t)__builtin_popcountll(set->words[block / 64] << (64 - block % 64));
    return rank;
}

size_t block_set_next_run(const struct block_set *set, size_t block, size_t *count)
{
    while (block < SEGMENT_BLOCKS && !block_set_has(set, block))
        block = set->words[block / 64] ? block + 1 : (block | 63) + 1;
    for (*count = 0; block_set_has(set, block + *count);)
        ++*count;
    return block;
}

void block_set_encode(const struct block_set *set, struct buf *out)
{
    for (size_t end = 0, at, count; (at = block_set_next_run(set, end, &count)) < SEGMENT_BLOCKS;
         end = at + count) {
        buf_put_uvarint(out, at - end);
        buf_put_uvarint(out, count);
    }
}

bool block_set_decode(struct view bytes, struct block_set *set)
{
    struct cursor in = cursor_of(bytes);
    for (size_t at = 0; cursor_left(&in) > 0;) {
        size_t count = take_run(&in, &at, SEGMENT_BLOCKS);
        if (count == 0)
            return false;
        while (count-- > 0)
            block_set_add(set, at++);
    }
    return !in.failed;
}
