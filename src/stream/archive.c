#include "stream/archive.h"

#include "stream/internal.h"

enum {
    /* A hold expires whole, so it spans at most this part of either kind of retention. */
    RETENTION_DIVISOR = 10
};

bool archive_is_on(const struct topic_options *options)
{
    return options->archive_after_ms >= 0 && !options->table_enable && !options->compact;
}

static enum status read_held_end(struct meta_batch *batch, const struct stream *stream,
                                 int64_t *out, struct error *err)
{
    int64_t converted;
    TRY(hold_read_progress(batch, KEY_CONVERTED, stream, &converted, err));
    TRY(hold_read_progress(batch, KEY_ARCHIVED, stream, out, err));
    *out = MAX(*out, converted);
    return OK;
}

struct finding {
    struct archive_run *run;
    int64_t before_ms;
    int64_t stable;
    int64_t span_max_ms;
    uint64_t max_bytes;
};

static bool take_slice(void *context, const struct slice *slice)
{
    struct finding *finding = context;
    struct archive_run *run = finding->run;
    if (slice->last_arrival_ms > finding->before_ms || slice->last_offset >= finding->stable)
        return false;
    if (run->end == run->from)
        run->oldest_ms = slice->last_arrival_ms;
    else
        run->is_cut_short = run->bytes + slice->bytes > finding->max_bytes ||
                            slice->last_arrival_ms - run->oldest_ms > finding->span_max_ms;
    if (run->is_cut_short)
        return false;
    run->end = slice->last_offset + 1;
    run->bytes += slice->bytes;
    return true;
}

static int64_t part_of(int64_t retention)
{
    return retention < 0 ? INT64_MAX : retention / RETENTION_DIVISOR;
}

enum status archive_find_run(struct stream *stream, int64_t before_ms, uint64_t max_bytes,
                             struct archive_run *out, struct error *err)
{
    OWNED(batch_free) struct meta_batch reading = {.meta = stream->topic->owner->meta};
    struct topic_options options = topic_options(stream->topic);
    struct stream_bounds bounds = stream_bounds(stream);
    int64_t from;
    TRY(read_held_end(&reading, stream, &from, err));
    from = MAX(from, bounds.log_start);
    *out = (struct archive_run){from, from, INT64_MAX};
    struct finding finding = {out, before_ms, bounds.stable, part_of(options.retention_ms),
                              MIN(max_bytes, (uint64_t)part_of(options.retention_bytes))};
    return slices_scan(reading.meta, stream->id, from, take_slice, &finding, err);
}

/* Its bytes are taken to be spread evenly. */
static struct hold cut(struct hold hold, int64_t first_offset, int64_t last_offset)
{
    first_offset = MAX(first_offset, hold.first_offset);
    last_offset = MIN(last_offset, hold.last_offset);
    hold.log_bytes =
        (uint64_t)((double)hold.log_bytes * (double)MAX(last_offset - first_offset + 1, 0) /
                   (double)(hold.last_offset - hold.first_offset + 1));
    hold.first_offset = first_offset;
    hold.last_offset = last_offset;
    return hold;
}

static bool is_empty(const struct hold *hold)
{
    return hold->last_offset < hold->first_offset;
}

static enum status stage_part(struct meta_batch *batch, const struct archived *part,
                              struct error *err)
{
    struct stream *stream = part->stream;
    int64_t held_end;
    TRY(read_held_end(batch, stream, &held_end, err));
    /* What has expired meanwhile, on any node, must not come back. */
    TRY(retention_load_bounds(stream, err));
    struct hold hold = cut(part->hold, stream_bounds(stream).log_start, INT64_MAX);
    if (held_end > part->hold.first_offset || is_empty(&hold))
        return error_set(err, ERR_CONFLICT, "these offsets have left the log meanwhile");
    OWNED(buf_free) struct buf value = {0};
    buf_put_varint(&value, hold.last_offset + 1);
    batch_put(batch, key_of_u64(KEY_ARCHIVED, stream->id), buf_view(&value));
    return hold_put(batch, stream->id, &hold, err);
}

enum status archive_commit(struct topic *topic, struct meta_batch *batch,
                           const struct archived *parts, size_t count, struct error *err)
{
    TRY(topic_require(topic, batch, err));
    OWNED(admin_end) struct streams *held = NULL;
    TRY(admin_begin(topic->owner, &held, err)); /* so that retention stands still */
    if (!archive_is_on(&topic->options))
        return error_set(err, ERR_CONFLICT, "the topic is no longer archived");
    for (size_t i = 0; i < count; i++)
        TRY(stage_part(batch, &parts[i], err));
    return batch_commit(batch, err);
}

struct overlapping {
    int64_t last_offset;
    VEC(struct hold) holds;
};

static void overlapping_free(struct overlapping *overlapping)
{
    vec_free(&overlapping->holds);
}

static bool take_hold(void *context, const struct hold *hold)
{
    struct overlapping *overlapping = context;
    if (hold->first_offset <= overlapping->last_offset && hold->converted_ms == ARCHIVED_MS)
        vec_push(&overlapping->holds, *hold);
    return hold->last_offset < overlapping->last_offset;
}

enum status archive_find_hold(struct stream *stream, int64_t offset, struct hold *out,
                              struct error *err)
{
    OWNED(overlapping_free) struct overlapping found = {offset};
    TRY(holds_scan(stream->topic->owner->meta, stream->id, offset, take_hold, &found, err));
    if (found.holds.count == 0)
        return error_set(err, ERR_NOT_FOUND, "the offset is not archived");
    *out = found.holds.items[0];
    return OK;
}

static enum status take_out(struct stream *stream, struct meta_batch *batch,
                            const struct hold *archived, const struct hold *taken,
                            struct error *err)
{
    const struct hold rests[] = {cut(*archived, 0, taken->first_offset - 1),
                                 cut(*archived, taken->last_offset + 1, INT64_MAX)};
    /* The file must outlive its hold for as long as it takes to hold the rest. */
    for (size_t i = 0; i < archived->file_count; i++)
        TRY(blob_retain(batch, archived->files[i], err));
    TRY(hold_release(batch, stream->id, archived, err));
    for (size_t i = 0; i < COUNT_OF(rests); i++)
        if (!is_empty(&rests[i]))
            TRY(hold_put(batch, stream->id, &rests[i], err));
    for (size_t i = 0; i < archived->file_count; i++)
        TRY(blob_release(batch, archived->files[i], err));
    return OK;
}

enum status archive_stage_handover(struct stream *stream, struct meta_batch *batch,
                                   struct hold *hold, struct error *err)
{
    int64_t archived_end;
    TRY(hold_read_progress(batch, KEY_ARCHIVED, stream, &archived_end, err));
    if (archived_end <= hold->first_offset)
        return OK;
    OWNED(overlapping_free) struct overlapping found = {hold->last_offset};
    TRY(holds_scan(batch->meta, stream->id, hold->first_offset, take_hold, &found, err));
    uint64_t bytes = 0;
    vec_each(archived, &found.holds) {
        bytes += cut(*archived, hold->first_offset, hold->last_offset).log_bytes;
        TRY(take_out(stream, batch, archived, hold, err));
    }
    /* Conversion saw them rebuilt, but retention.bytes counts them as they were produced. */
    if (found.holds.count > 0 && hold->last_offset < archived_end)
        hold->log_bytes = bytes;
    return OK;
}
