/* Reading a stream by offset, from wherever the records are now.
 *
 * Records move while they are read: from the tail to slices, between PLogs, and into held files.
 * They are in the new place before they leave the old, so a reader that misses looks again.
 */
#include "stream/internal.h"

#include <inttypes.h>

#define CACHED_AFTER_READ_MS MINUTE_MS
#define LOCATE_BYTES (2 * MIB)

enum {
    ATTEMPTS = 4
};

static enum status moved(struct stream *stream, int64_t offset, struct error *err)
{
    return error_set(err, ERR_NOT_FOUND, "offset %" PRId64 " of %s-%d cannot be found", offset,
                     stream->topic->name, stream->partition);
}

struct locating {
    int64_t offset;
    size_t bytes;
    struct frame_refs *frames;
};

static bool take_frame(struct locating *locating, const struct frame_ref *frame)
{
    if (frame->last_offset >= locating->offset) {
        vec_push(locating->frames, *frame);
        locating->bytes += frame->entry.size;
    }
    return locating->bytes < LOCATE_BYTES;
}

static bool take_slice(void *context, const struct slice *slice)
{
    bool more = true;
    vec_each(frame, &slice->frames)
        more = take_frame(context, frame);
    return more;
}

static bool locate_in_tail(struct stream *stream, struct locating *locating)
{
    LOCKED(&stream->topic->owner->lock);
    const struct frame_refs *tail = &stream->tail;
    if (tail->count == 0 || tail->items[0].first_offset > locating->offset)
        return false;
    size_t at = tail->count - 1;
    while (tail->items[at].first_offset > locating->offset)
        at--;
    while (at < tail->count && take_frame(locating, &tail->items[at]))
        at++;
    return true;
}

struct log_scan {
    struct stream *stream;
    int64_t offset;
    int64_t end;
    size_t bytes_left; /* frames beyond it are not even read */
    bool at_least_one;
    bool begun;
    batch_visit *visit;
    void *context;
    struct plog_reader reader;
    struct buf cached;
    struct frame_refs frames;
};

static void log_scan_free(struct log_scan *scan)
{
    plog_reader_free(&scan->reader);
    buf_free(&scan->cached);
    vec_free(&scan->frames);
}

static enum status load_frame(struct log_scan *scan, struct extent entry, struct frame *out,
                              struct error *err)
{
    struct view payload;
    if (tail_cache_get(scan->stream->topic->owner->cache, entry, &scan->cached))
        payload = buf_view(&scan->cached);
    else
        TRY(plog_read(&scan->reader, entry, &payload, err));
    return frame_parse(payload, out, err);
}

/* Visits the next few frames. It sets `end` to stop the scan. */
static enum status scan_step(struct log_scan *scan, struct error *err)
{
    struct stream *stream = scan->stream;
    struct streams *streams = stream->topic->owner;
    scan->reader.pool = streams->options.pool;
    scan->frames.count = 0;
    struct locating locating = {.offset = scan->offset, .frames = &scan->frames};
    if (!locate_in_tail(stream, &locating))
        TRY(slices_scan(streams->meta, stream->id, scan->offset, take_slice, &locating, err));
    if (scan->frames.count == 0 || scan->frames.items[0].first_offset > scan->offset)
        return moved(stream, scan->offset, err);
    if (scan->begun && scan->frames.items[0].first_offset < scan->offset)
        return error_set(err, ERR_CONFLICT, "the log of %s-%d was compacted while it was read",
                         stream->topic->name, stream->partition);
    vec_each(ref, &scan->frames) {
        if (ref->entry.size > scan->bytes_left && !scan->at_least_one)
            scan->end = scan->offset;
        if (scan->offset >= scan->end)
            break;
        struct frame frame;
        TRY(load_frame(scan, ref->entry, &frame, err));
        scan->offset = ref->last_offset + 1;
        scan->bytes_left -= MIN(scan->bytes_left, frame.body.size);
        scan->at_least_one = false;
        scan->begun = true;
        if (!scan->visit(scan->context, frame.body, frame.arrival_ms))
            scan->end = scan->offset;
    }
    return OK;
}

static enum status scan_log(struct log_scan *scan, struct error *err)
{
    for (int misses = 0; scan->offset < scan->end;) {
        enum status status = scan_step(scan, err);
        misses = status == OK ? 0 : misses + 1;
        if (status != OK && (status != ERR_NOT_FOUND || misses == ATTEMPTS))
            return status;
        if (status != OK)
            TRY(feed_sync(scan->stream->topic->owner->shared.cluster, err));
    }
    return OK;
}

enum status stream_scan_log(struct stream *stream, int64_t offset, int64_t end, batch_visit *visit,
                            void *context, struct error *err)
{
    OWNED(log_scan_free) struct log_scan scan = {
        .stream = stream,
        .offset = offset,
        .end = end,
        .bytes_left = SIZE_MAX,
        .visit = visit,
        .context = context,
    };
    return scan_log(&scan, err);
}

struct copying {
    struct plog_reader *reader;
    struct buf *out;
    size_t *start;
};

static bool copy_batch(void *context, struct view batch, int64_t arrival_ms)
{
    (void)arrival_ms;
    struct copying *copying = context;
    /* Room that the caller has made for several batches is kept. */
    if (copying->start != NULL && batch.size > copying->out->capacity / 2 &&
        plog_reader_yield(copying->reader, batch, copying->out))
        *copying->start = copying->out->size - batch.size;
    else
        buf_put_view(copying->out, batch);
    return true;
}

static bool take_hold(void *out, const struct hold *hold)
{
    *(struct hold *)out = *hold;
    return false;
}

static enum status read_held(struct stream *stream, int32_t epoch, struct stream_read wanted,
                             struct buf *out, struct error *err)
{
    struct streams *streams = stream->topic->owner;
    struct hold hold = {.first_offset = INT64_MAX};
    TRY(holds_scan(streams->meta, stream->id, wanted.offset, take_hold, &hold, err));
    if (hold.first_offset > wanted.offset)
        return moved(stream, wanted.offset, err);
    if (!hold_has_file(&hold)) {
        if (wanted.at_least_one || wanted.max_bytes >= BATCH_HEADER_BYTES)
            batch_put_gap(out, wanted.offset, hold.last_offset, epoch);
        return OK;
    }
    wanted.log_append_time = topic_options(stream->topic).intake.log_append_time;
    struct held_reader *reader = streams->options.held_reader;
    return reader->read(reader, &hold, stream->partition, epoch, wanted, out, err);
}

static void note_reader(struct stream *stream)
{
    LOCKED(&stream->topic->owner->lock);
    if (stream->topic->options.cache_enable)
        stream->cached_until_ms = steady_ms() + CACHED_AFTER_READ_MS;
}

static enum status read_once(struct stream *stream, struct stream_read wanted, struct buf *out,
                             struct error *err)
{
    struct stream_bounds bounds = stream_bounds(stream);
    if (wanted.offset < bounds.start || wanted.offset > bounds.end)
        return error_set(err, ERR_OUT_OF_RANGE,
                         "offset %" PRId64 " is outside %" PRId64 " to %" PRId64, wanted.offset,
                         bounds.start, bounds.end);
    if (wanted.offset < bounds.log_start)
        return read_held(stream, bounds.epoch, wanted, out, err);
    OWNED(log_scan_free) struct log_scan scan = {
        .stream = stream,
        .offset = wanted.offset,
        .end = bounds.end,
        .bytes_left = wanted.max_bytes,
        .at_least_one = wanted.at_least_one,
        .visit = copy_batch,
    };
    scan.context = &(struct copying){&scan.reader, out, wanted.start};
    enum status status = scan_log(&scan, err);
    if (scan.offset == bounds.end)
        note_reader(stream);
    /* Another node may have freed the log, and not said so yet. */
    if (status == ERR_NOT_FOUND && scan.offset == wanted.offset)
        return read_held(stream, bounds.epoch, wanted, out, err);
    /* What was read before a failure is good, and the next read meets the failure first. */
    return scan.offset > wanted.offset ? OK : status;
}

enum status stream_read(struct stream *stream, struct stream_read wanted, struct buf *out,
                        struct error *err)
{
    struct cluster *cluster = stream->topic->owner->shared.cluster;
    /* The stream may just have moved to another node, and grown there. */
    if (cluster != NULL && wanted.offset > stream_bounds(stream).end)
        TRY(feed_sync(cluster, err));
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        enum status status = read_once(stream, wanted, out, err);
        if (status != ERR_NOT_FOUND)
            return status;
        TRY(feed_sync(cluster, err));
    }
    return stream_bounds(stream).deleted ? ERR_NOT_FOUND : (err->code = ERR_UNAVAILABLE);
}

static bool count_slice(void *log_bytes, const struct slice *slice)
{
    *(uint64_t *)log_bytes += slice->bytes;
    return true;
}

static bool count_hold(void *held_files, const struct hold *hold)
{
    for (size_t i = 0; i < hold->file_count; i++)
        map_put(held_files, MAP_KEY(hold->files[i]), held_files);
    return true;
}

enum status stream_add_usage(struct stream *stream, uint64_t *log_bytes, struct map *held_files,
                             struct error *err)
{
    struct streams *streams = stream->topic->owner;
    {
        LOCKED(&streams->lock);
        vec_each(frame, &stream->tail)
            *log_bytes += frame->entry.size;
    }
    TRY(slices_scan(streams->meta, stream->id, 0, count_slice, log_bytes, err));
    return holds_scan(streams->meta, stream->id, 0, count_hold, held_files, err);
}
