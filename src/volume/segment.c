#include "volume/segment.h"

#include "volume/keys.h"

enum status segment_get(struct meta_batch *batch, uint64_t id, struct segment *out,
                        struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    TRY(batch_get(batch, volume_key_of(VOLUME_SEGMENT, id), &value, err));
    *out = (struct segment){id};
    struct cursor in = cursor_of(buf_view(&value));
    cursor_copy(&in, &out->blob, sizeof out->blob);
    if (in.failed || !block_set_decode(cursor_rest(&in), &out->kept))
        return meta_damaged(err, "a volume's segment");
    return OK;
}

enum status segment_stage(struct meta_batch *batch, struct segment *segment,
                          const struct blob_writer *writer, struct error *err)
{
    segment->blob = blob_stage(writer, batch);
    OWNED(buf_free) struct buf value = {0};
    buf_put(&value, &segment->blob, sizeof segment->blob);
    block_set_encode(&segment->kept, &value);
    batch_put(batch, volume_key_of(VOLUME_SEGMENT, segment->id), buf_view(&value));
    return blob_retain(batch, segment->blob, err);
}

static void stage_use(struct meta_batch *batch, uint64_t segment, uint64_t leaf_id,
                      const struct place *places, size_t count)
{
    struct key key = volume_key_of(VOLUME_USE, segment);
    key_add_u64(&key, leaf_id);
    struct block_set used = {0};
    for (size_t i = 0; i < count; i++)
        block_set_add(&used, places[i].block);
    OWNED(buf_free) struct buf value = {0};
    block_set_encode(&used, &value);
    if (count > 0)
        batch_put(batch, key, buf_view(&value));
    else
        batch_delete(batch, key);
}

/* The random part keeps reclaim from ending a doubt that is newer than its look. */
static void stage_doubt(struct meta_batch *batch, uint64_t segment, int64_t now_ms)
{
    uint8_t value[16];
    store_u64(value, (uint64_t)now_ms);
    store_u64(value + 8, random_u64());
    batch_put(batch, volume_key_of(VOLUME_DOUBT, segment), view_of(value, sizeof value));
}

static uint64_t segment_at(const struct leaf_uses *uses, size_t index)
{
    return index < uses->count ? uses->items[index].segment : UINT64_MAX;
}

size_t segments_stage_uses(struct meta_batch *batch, uint64_t leaf_id, const struct leaf *before,
                           const struct leaf *after, int64_t now_ms)
{
    struct leaf_uses old;
    struct leaf_uses new;
    leaf_list_uses(before, &old);
    leaf_list_uses(after, &new);
    size_t segments = 0;
    for (size_t i = 0, j = 0, had, has; i < old.count || j < new.count; i += had, j += has) {
        uint64_t segment = MIN(segment_at(&old, i), segment_at(&new, j));
        had = leaf_uses_end(&old, i, segment) - i;
        has = leaf_uses_end(&new, j, segment) - j;
        segments += has > 0;
        /* A leaf's share of a segment only ever shrinks, so the counts tell. */
        if (has != had)
            stage_use(batch, segment, leaf_id, new.items + j, has);
        if (has < had)
            stage_doubt(batch, segment, now_ms);
    }
    return segments;
}

struct census {
    struct block_set *live;
    bool is_damaged;
};

static bool count_use(void *context, struct view key, struct view value)
{
    (void)key;
    struct census *census = context;
    census->is_damaged = !block_set_decode(value, census->live);
    return !census->is_damaged;
}

enum status segment_find_live(struct meta *meta, uint64_t id, struct block_set *out,
                              struct error *err)
{
    struct census census = {out};
    TRY(meta_scan(meta, volume_key_of(VOLUME_USE, id), count_use, &census, err));
    return census.is_damaged ? meta_damaged(err, "the use of a volume's segment") : OK;
}

static enum status read_blocks(struct segment_reader *reader, struct place first, size_t skip,
                               size_t size, uint8_t *to, struct error *err)
{
    if (reader->blob == NULL) {
        OWNED(batch_free) struct meta_batch unused = {.meta = reader->meta};
        TRY(segment_get(&unused, first.segment, &reader->segment, err));
        TRY(blob_open(reader->blobs, reader->segment.blob, &reader->blob, err));
        if (reader->reads_long)
            blob_expect_long_read(reader->blob);
    }
    const struct block_set *kept = &reader->segment.kept;
    for (size_t i = 0; i * VOLUME_BLOCK_BYTES < skip + size; i++)
        if (!block_set_has(kept, first.block + i))
            return error_set(err, ERR_NOT_FOUND, "a block has been reclaimed");
    return blob_read(reader->blob, block_set_rank(kept, first.block) * VOLUME_BLOCK_BYTES + skip,
                     size, to, err);
}

enum status segment_read(struct segment_reader *reader, struct place first, size_t skip,
                         size_t size, uint8_t *to, struct error *err)
{
    if (reader->segment.id != first.segment)
        blob_close(&reader->blob);
    enum status status = read_blocks(reader, first, skip, size, to, err);
    if (status != OK)
        blob_close(&reader->blob);
    return status;
}

void segment_reader_free(struct segment_reader *reader)
{
    blob_close(&reader->blob);
}
