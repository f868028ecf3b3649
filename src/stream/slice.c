#include "stream/slice.h"

#include "format/record_batch.h"

enum {
    SLICE_RECORDS = 256
};

struct key slice_key(uint64_t stream, int64_t last_offset)
{
    return key_of_pair(KEY_SLICE, stream, (uint64_t)last_offset);
}

static bool decode_share(struct view value, struct plog_share *out)
{
    struct cursor in = cursor_of(value);
    out->first_offset = cursor_varint(&in);
    out->last_offset = cursor_varint(&in);
    out->bytes = cursor_uvarint(&in);
    return cursor_done(&in);
}

/* Leaves `share` alone if the stream has none in the PLog. */
static enum status get_share(struct meta_batch *batch, uint64_t plog, struct plog_share *share,
                             struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    enum status status =
        batch_get(batch, key_of_pair(KEY_STREAM_IN_PLOG, plog, share->stream), &value, err);
    if (status == OK && !decode_share(buf_view(&value), share))
        return meta_damaged(err, "a stream's share of a PLog");
    return status == ERR_NOT_FOUND ? OK : status;
}

static void put_share(struct meta_batch *batch, uint64_t plog, const struct plog_share *share)
{
    OWNED(buf_free) struct buf value = {0};
    buf_put_varint(&value, share->first_offset);
    buf_put_varint(&value, share->last_offset);
    buf_put_uvarint(&value, share->bytes);
    batch_put(batch, key_of_pair(KEY_STREAM_IN_PLOG, plog, share->stream), buf_view(&value));
}

void plog_share_start(struct meta_batch *batch, uint64_t plog, uint64_t stream)
{
    struct key key = key_of_pair(KEY_STREAM_IN_PLOG, plog, stream);
    if (map_get(&batch->writes, key_view(&key)) == NULL)
        batch_delete(batch, key);
}

static struct plog_share empty_share(uint64_t stream)
{
    return (struct plog_share){stream, INT64_MAX, -1, 0};
}

static void add_to_share(struct plog_share *share, const struct slice *slice)
{
    share->first_offset = MIN(share->first_offset, slice->first_offset);
    share->last_offset = MAX(share->last_offset, slice->last_offset);
    share->bytes += slice->bytes;
}

static enum status grow_share(struct meta_batch *batch, uint64_t stream, const struct slice *slice,
                              struct error *err)
{
    struct plog_share share = empty_share(stream);
    TRY(get_share(batch, slice->plog, &share, err));
    add_to_share(&share, slice);
    put_share(batch, slice->plog, &share);
    return OK;
}

enum status slice_stage(struct meta_batch *batch, uint64_t stream, const struct frame_ref *frames,
                        size_t count, struct error *err)
{
    struct slice slice = {
        .first_offset = frames[0].first_offset,
        .last_offset = frames[count - 1].last_offset,
        .max_timestamp = INT64_MIN,
        .plog = frames[0].entry.plog,
    };
    for (size_t i = 0; i < count; i++) {
        slice.max_timestamp = MAX(slice.max_timestamp, frames[i].max_timestamp);
        slice.bytes += frames[i].entry.size;
    }
    OWNED(buf_free) struct buf value = {0};
    buf_put_varint(&value, slice.first_offset);
    buf_put_varint(&value, slice.max_timestamp);
    buf_put_varint(&value, frames[count - 1].arrival_ms);
    buf_put_uvarint(&value, slice.plog);
    for (size_t i = 0; i < count; i++) {
        buf_put_uvarint(&value, (uint64_t)(frames[i].last_offset - frames[i].first_offset));
        buf_put_uvarint(&value, frames[i].entry.position);
        buf_put_uvarint(&value, frames[i].entry.size);
    }
    batch_put(batch, slice_key(stream, slice.last_offset), buf_view(&value));
    return grow_share(batch, stream, &slice, err);
}

enum status slices_stage(struct meta_batch *batch, uint64_t stream, const struct frame_refs *frames,
                         struct error *err)
{
    for (size_t from = 0, to; from < frames->count; from = to) {
        const struct frame_ref *first = &frames->items[from];
        for (to = from + 1; to < frames->count; to++)
            if (frames->items[to].entry.plog != first->entry.plog ||
                frames->items[to].last_offset - first->first_offset >= SLICE_RECORDS)
                break;
        TRY(slice_stage(batch, stream, first, to - from, err));
    }
    return OK;
}

struct scan {
    slice_visit *visit;
    void *context;
    struct slice slice;
    bool damaged;
};

static bool visit_slice(void *context, struct view key, struct view value)
{
    (void)key;
    struct scan *scan = context;
    struct slice *slice = &scan->slice;
    struct cursor in = cursor_of(value);
    slice->stored = value;
    slice->first_offset = cursor_varint(&in);
    slice->max_timestamp = cursor_varint(&in);
    slice->last_arrival_ms = cursor_varint(&in);
    slice->plog = cursor_uvarint(&in);
    slice->bytes = slice->frames.count = 0;
    slice->last_offset = slice->first_offset - 1;
    while (cursor_left(&in) > 0) {
        struct frame_ref frame = {slice->last_offset + 1, 0, slice->max_timestamp,
                                  slice->last_arrival_ms, .entry.plog = slice->plog};
        slice->last_offset = frame.last_offset =
            frame.first_offset + (int64_t)(cursor_uvarint(&in) % OFFSET_MAX);
        frame.entry.position = (uint32_t)cursor_uvarint(&in);
        frame.entry.size = (uint32_t)cursor_uvarint(&in);
        slice->bytes += frame.entry.size;
        vec_push(&slice->frames, frame);
    }
    scan->damaged = in.failed;
    return !in.failed && scan->visit(scan->context, slice);
}

enum status slices_scan(struct meta *meta, uint64_t stream, int64_t offset, slice_visit *visit,
                        void *context, struct error *err)
{
    struct scan scan = {.visit = visit, .context = context};
    enum status status = meta_scan_from(meta, key_of_u64(KEY_SLICE, stream),
                                        slice_key(stream, offset), visit_slice, &scan, err);
    vec_free(&scan.slice.frames);
    return scan.damaged ? meta_damaged(err, "a slice") : status;
}

static bool collect_share(void *context, struct view key, struct view value)
{
    struct cursor parts = key_parts(key);
    cursor_u64(&parts);
    struct plog_share share = {.stream = cursor_u64(&parts)};
    /* One that cannot be read keeps its PLog alive. */
    if (!decode_share(value, &share))
        share = (struct plog_share){share.stream, INT64_MAX - 1, INT64_MAX - 1, UINT32_MAX};
    vec_push((struct plog_shares *)context, share);
    return true;
}

enum status plog_shares_list(struct meta *meta, uint64_t plog, struct plog_shares *out,
                             struct error *err)
{
    return meta_scan(meta, key_of_u64(KEY_STREAM_IN_PLOG, plog), collect_share, out, err);
}

struct removal {
    struct meta_batch *batch;
    uint64_t stream;
    int64_t last_offset;
    int64_t next_offset;
    struct map plogs;
    uint64_t plog;
    struct plog_share left;
};

static bool remove_slice(void *context, const struct slice *slice)
{
    struct removal *removal = context;
    if (slice->first_offset != removal->next_offset || slice->last_offset > removal->last_offset)
        return false;
    removal->next_offset = slice->last_offset + 1;
    batch_delete(removal->batch, slice_key(removal->stream, slice->last_offset));
    map_put(&removal->plogs, MAP_KEY(slice->plog), removal);
    return slice->last_offset < removal->last_offset;
}

static bool count_if_left(void *context, const struct slice *slice)
{
    struct removal *removal = context;
    struct key key = slice_key(removal->stream, slice->last_offset);
    if (slice->plog == removal->plog && map_get(&removal->batch->writes, key_view(&key)) == NULL)
        add_to_share(&removal->left, slice);
    return slice->last_offset < removal->last_offset;
}

/* A share still counts what retention took, so it is counted anew rather than reduced. */
static enum status recount_share(struct removal *removal, struct error *err)
{
    struct plog_share share = removal->left = empty_share(removal->stream);
    TRY(get_share(removal->batch, removal->plog, &share, err));
    removal->last_offset = share.last_offset;
    TRY(slices_scan(removal->batch->meta, removal->stream, share.first_offset, count_if_left,
                    removal, err));
    put_share(removal->batch, removal->plog, &removal->left);
    return OK;
}

enum status slices_remove(struct meta_batch *batch, uint64_t stream, int64_t first_offset,
                          int64_t last_offset, struct error *err)
{
    struct removal removal = {batch, stream, last_offset, first_offset};
    enum status status =
        slices_scan(batch->meta, stream, first_offset, remove_slice, &removal, err);
    if (status == OK && removal.next_offset != last_offset + 1)
        status = error_set(err, ERR_CONFLICT, "the log has changed meanwhile");
    for (struct map_walk walk = {0}; status == OK && map_next(&removal.plogs, &walk);) {
        memcpy(&removal.plog, walk.key.data, sizeof removal.plog);
        status = recount_share(&removal, err);
    }
    map_free(&removal.plogs);
    return status;
}
