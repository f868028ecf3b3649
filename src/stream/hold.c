#include "stream/internal.h"

static struct key hold_key(uint64_t stream, int64_t last_offset)
{
    return key_of_pair(KEY_HOLD, stream, (uint64_t)last_offset);
}

static enum status read_converted(struct stream *stream, struct meta_batch *batch, int64_t *out,
                                  struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    enum status status = batch_get(batch, key_of_u64(KEY_CONVERTED, stream->id), &value, err);
    struct cursor in = cursor_of(buf_view(&value));
    *out = status == OK ? cursor_varint(&in) : 0;
    if (in.failed)
        return meta_damaged(err, "a converted offset");
    return status == ERR_NOT_FOUND ? OK : status;
}

enum status hold_stage(struct stream *stream, struct meta_batch *batch, int64_t converted_before,
                       const struct hold *hold, struct error *err)
{
    int64_t converted;
    TRY(read_converted(stream, batch, &converted, err));
    if (converted != converted_before || hold->first_offset < converted)
        return error_set(err, ERR_CONFLICT, "these offsets were converted meanwhile");
    OWNED(buf_free) struct buf value = {0};
    buf_put_varint(&value, hold->last_offset + 1);
    batch_put(batch, key_of_u64(KEY_CONVERTED, stream->id), buf_view(&value));
    if (topic_options(stream->topic).compact) /* it is served from its log for good */
        return OK;

    value.size = 0;
    buf_put_varint(&value, hold->first_offset);
    buf_put_varint(&value, hold->max_timestamp);
    buf_put_varint(&value, hold->last_arrival_ms);
    buf_put_varint(&value, hold->converted_ms);
    buf_put_uvarint(&value, hold_has_file(hold)); /* the files of this window of offsets */
    buf_put(&value, &hold->blob, hold_has_file(hold) * sizeof hold->blob);
    buf_put_uvarint(&value, hold->log_bytes);
    batch_put(batch, hold_key(stream->id, hold->last_offset), buf_view(&value));
    return hold_has_file(hold) ? blob_retain(batch, hold->blob, err) : OK;
}

enum status hold_refresh_converted(struct stream *stream, struct error *err)
{
    struct streams *streams = stream->topic->owner;
    OWNED(batch_free) struct meta_batch batch = {.meta = streams->meta};
    int64_t converted;
    TRY(read_converted(stream, &batch, &converted, err));
    LOCKED(&streams->lock);
    stream->bounds.converted = MAX(stream->bounds.converted, converted);
    return OK;
}

enum status hold_release(struct meta_batch *batch, uint64_t stream, const struct hold *hold,
                         struct error *err)
{
    batch_delete(batch, hold_key(stream, hold->last_offset));
    return hold_has_file(hold) ? blob_release(batch, hold->blob, err) : OK;
}

struct scan {
    hold_visit *visit;
    void *context;
    bool damaged;
};

static bool visit_hold(void *context, struct view key, struct view value)
{
    struct scan *scan = context;
    struct cursor parts = key_parts(key);
    struct cursor in = cursor_of(value);
    cursor_u64(&parts);
    struct hold hold = {.last_offset = (int64_t)cursor_u64(&parts)};
    hold.first_offset = cursor_varint(&in);
    hold.max_timestamp = cursor_varint(&in);
    hold.last_arrival_ms = cursor_varint(&in);
    hold.converted_ms = cursor_varint(&in);
    uint64_t files = cursor_uvarint(&in);
    if (files == 1)
        cursor_copy(&in, &hold.blob, sizeof hold.blob);
    if (cursor_left(&in) > 0)
        hold.log_bytes = cursor_uvarint(&in);
    scan->damaged = files > 1 || !cursor_done(&in);
    return !scan->damaged && scan->visit(scan->context, &hold);
}

enum status holds_scan(struct meta *meta, uint64_t stream, int64_t offset, hold_visit *visit,
                       void *context, struct error *err)
{
    struct scan scan = {visit, context, false};
    TRY(meta_scan_from(meta, key_of_u64(KEY_HOLD, stream), hold_key(stream, offset), visit_hold,
                       &scan, err));
    return scan.damaged ? meta_damaged(err, "a hold") : OK;
}
