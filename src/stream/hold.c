#include "stream/archive.h"
#include "stream/internal.h"

#define JOINED_MAX_BYTES (64 * MIB)

static struct key hold_key(uint64_t stream, int64_t last_offset)
{
    return key_of_pair(KEY_HOLD, stream, (uint64_t)last_offset);
}

enum status hold_read_progress(struct meta_batch *batch, char kind, const struct stream *stream,
                               int64_t *out, struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    enum status status = batch_get(batch, key_of_u64(kind, stream->id), &value, err);
    struct cursor in = cursor_of(buf_view(&value));
    *out = status == OK ? cursor_varint(&in) : 0;
    if (in.failed)
        return meta_damaged(err, "a converted or archived offset");
    return status == ERR_NOT_FOUND ? OK : status;
}

static struct view files_of(const struct hold *hold)
{
    return view_of(hold->files, hold->file_count * sizeof *hold->files);
}

enum status hold_put(struct meta_batch *batch, uint64_t stream, const struct hold *hold,
                     struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    buf_put_varint(&value, hold->first_offset);
    buf_put_varint(&value, hold->max_timestamp);
    buf_put_varint(&value, hold->last_arrival_ms);
    buf_put_varint(&value, hold->converted_ms);
    buf_put_uvarint(&value, hold->file_count);
    buf_put_view(&value, files_of(hold));
    buf_put_uvarint(&value, hold->log_bytes);
    batch_put(batch, hold_key(stream, hold->last_offset), buf_view(&value));
    for (size_t i = 0; i < hold->file_count; i++)
        TRY(blob_retain(batch, hold->files[i], err));
    return OK;
}

enum status hold_stage(struct stream *stream, struct meta_batch *batch, int64_t converted_before,
                       const struct hold *hold, struct error *err)
{
    int64_t converted;
    TRY(hold_read_progress(batch, KEY_CONVERTED, stream, &converted, err));
    if (converted != converted_before || hold->first_offset < converted)
        return error_set(err, ERR_CONFLICT, "these offsets were converted meanwhile");
    OWNED(buf_free) struct buf value = {0};
    buf_put_varint(&value, hold->last_offset + 1);
    batch_put(batch, key_of_u64(KEY_CONVERTED, stream->id), buf_view(&value));
    if (topic_options(stream->topic).compact) /* it is served from its log for good */
        return OK;
    struct hold taken = *hold;
    TRY(archive_stage_handover(stream, batch, &taken, err));
    return hold_put(batch, stream->id, &taken, err);
}

enum status hold_refresh_converted(struct stream *stream, struct error *err)
{
    struct streams *streams = stream->topic->owner;
    OWNED(batch_free) struct meta_batch batch = {.meta = streams->meta};
    int64_t converted;
    TRY(hold_read_progress(&batch, KEY_CONVERTED, stream, &converted, err));
    LOCKED(&streams->lock);
    stream->bounds.converted = MAX(stream->bounds.converted, converted);
    return OK;
}

static bool decode(struct view key, struct view value, struct hold *out)
{
    struct cursor parts = key_parts(key);
    struct cursor in = cursor_of(value);
    cursor_u64(&parts);
    *out = (struct hold){.last_offset = (int64_t)cursor_u64(&parts)};
    out->first_offset = cursor_varint(&in);
    out->max_timestamp = cursor_varint(&in);
    out->last_arrival_ms = cursor_varint(&in);
    out->converted_ms = cursor_varint(&in);
    out->file_count = cursor_uvarint(&in);
    if (out->file_count > HOLD_FILES_MAX)
        return false;
    cursor_copy(&in, out->files, files_of(out).size);
    if (cursor_left(&in) > 0)
        out->log_bytes = cursor_uvarint(&in);
    return cursor_done(&in);
}

enum status hold_release(struct meta_batch *batch, uint64_t stream, const struct hold *hold,
                         struct error *err)
{
    struct key key = hold_key(stream, hold->last_offset);
    OWNED(buf_free) struct buf value = {0};
    struct hold now;
    enum status status = batch_get(batch, key, &value, err);
    if (status != OK && status != ERR_NOT_FOUND)
        return status;
    if (status != OK || !decode(key_view(&key), buf_view(&value), &now) ||
        !view_equal(files_of(&now), files_of(hold)))
        return error_set(err, ERR_CONFLICT, "a hold has been moved or released meanwhile");
    batch_delete(batch, key);
    for (size_t i = 0; i < hold->file_count; i++)
        TRY(blob_release(batch, hold->files[i], err));
    return OK;
}

struct scan {
    hold_visit *visit;
    void *context;
    bool damaged;
};

static bool visit_hold(void *context, struct view key, struct view value)
{
    struct scan *scan = context;
    struct hold hold;
    scan->damaged = !decode(key, value, &hold);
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

enum status stream_scan_holds(struct stream *stream, hold_visit *visit, void *context,
                              struct error *err)
{
    return holds_scan(stream->topic->owner->meta, stream->id, 0, visit, context, err);
}

struct moving {
    const struct map *from;
    VEC(struct hold) holds;
};

static void moving_free(struct moving *moving)
{
    vec_free(&moving->holds);
}

static bool collect_moving(void *context, const struct hold *hold)
{
    struct moving *moving = context;
    bool moves = false;
    for (size_t i = 0; i < hold->file_count; i++)
        moves |= map_get(moving->from, MAP_KEY(hold->files[i])) != NULL;
    if (moves)
        vec_push(&moving->holds, *hold);
    return true;
}

static int compare_files(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct uuid));
}

/* Sorts them, so that holds on the same files list them alike. */
static bool replace_files(struct hold *hold, const struct map *from, const struct uuid *to,
                          size_t to_count)
{
    INVARIANT(to != NULL || to_count == 0);
    size_t kept = 0;
    for (size_t i = 0; i < hold->file_count; i++) {
        const struct uuid *value = map_get(from, MAP_KEY(hold->files[i]));
        if (value == NULL || (to == NULL && compare_files(value, &(struct uuid){0}) != 0))
            hold->files[kept++] = value ? *value : hold->files[i];
    }
    if (kept + to_count > HOLD_FILES_MAX)
        return false;
    for (size_t i = 0; i < to_count; i++)
        hold->files[kept + i] = to[i];
    hold->file_count = kept + to_count;
    qsort(hold->files, hold->file_count, sizeof *to, compare_files);
    return true;
}

/* A hold expires whole, and frees the log whole, so joining must not put either off by much. */
static bool can_join(struct stream *stream, const struct hold *first, const struct hold *next)
{
    struct topic_options options = topic_options(stream->topic);
    int64_t window_ms =
        options.retention_ms < 0 ? HOUR_MS : MIN(HOUR_MS, options.retention_ms / 10 + 1);
    uint64_t max_bytes = options.retention_bytes < 0
                             ? JOINED_MAX_BYTES
                             : MIN(JOINED_MAX_BYTES, (uint64_t)options.retention_bytes / 10);
    return first->last_offset + 1 == next->first_offset &&
           view_equal(files_of(first), files_of(next)) &&
           first->log_bytes + next->log_bytes <= max_bytes &&
           next->last_offset < stream_bounds(stream).log_start &&
           first->last_arrival_ms / window_ms == next->last_arrival_ms / window_ms;
}

static struct hold join(const struct hold *first, struct hold next)
{
    next.first_offset = first->first_offset;
    next.max_timestamp = MAX(first->max_timestamp, next.max_timestamp);
    next.log_bytes += first->log_bytes;
    return next;
}

enum status holds_move(struct stream *stream, struct meta_batch *batch, const struct map *from,
                       const struct uuid *to, size_t to_count, struct error *err)
{
    OWNED(moving_free) struct moving moving = {from};
    TRY(stream_scan_holds(stream, collect_moving, &moving, err));
    /* The files that stay must not lose their last reference on the way. */
    OWNED(vec_free) VEC(struct uuid)
        pinned = {0};
    vec_each(hold, &moving.holds) {
        for (size_t i = 0; i < hold->file_count; i++) {
            TRY(blob_retain(batch, hold->files[i], err));
            vec_push(&pinned, hold->files[i]);
        }
        TRY(hold_release(batch, stream->id, hold, err));
        if (!replace_files(hold, from, to, to_count))
            return error_set(err, ERR_TOO_LARGE, "a hold would name more than %d files",
                             HOLD_FILES_MAX);
    }
    vec_each(hold, &moving.holds) {
        if (hold != vec_last(&moving.holds) && can_join(stream, hold, hold + 1))
            hold[1] = join(hold, hold[1]);
        else
            TRY(hold_put(batch, stream->id, hold, err));
    }
    vec_each(file, &pinned)
        TRY(blob_release(batch, *file, err));
    return OK;
}

enum status holds_swap(struct stream *stream, struct meta_batch *batch, const struct map *swaps,
                       struct error *err)
{
    return holds_move(stream, batch, swaps, NULL, 0, err);
}
