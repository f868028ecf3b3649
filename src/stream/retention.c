/* Lets go of what streams no longer need: holds and slices past retention or deleted on request,
 * slices that a held file replaces, idle producers, and everything of deleted streams.
 *
 * 1. Only slices go, never the tail, so a durable checkpoint covers every frame that is freed.
 * 2. While conversion is on, an unconverted record stays, however old it is.
 * 3. Nothing of an open transaction, or after it, goes.
 * 4. A stream's bounds follow from its first hold, its first slice and its floors.
 * 5. No setting makes a locked record expire. */
#include "stream/internal.h"

#include "stream/topic_lock.h"

enum {
    TURN_MS = 300
};

struct trim {
    struct meta_batch *batch;
    uint64_t stream;
    const struct topic *topic; /* whose lock counts; NULL if none does */
    int64_t floor;             /* the offsets before it were deleted on request */
    int64_t expired_ms;        /* what arrived by then is past retention */
    int64_t expired_before;    /* and so are the offsets before this */
    int64_t buffered_ms;       /* what was converted by then need not be in the log too */
    int64_t kept_from;         /* the first offset that conversion still needs */
    int64_t unheld_from;       /* a compacted log needs no hold for what it has itself */
    int64_t deadline_ms;       /* for going on to further deleted streams */
    int64_t replaced_end;
    int64_t first_held;
    int64_t first_logged;
    enum status status;
    struct error *err;
};

static bool has_room(const struct trim *trim)
{
    return trim->batch != NULL && trim->batch->writes.count < CHANGES_PER_COMMIT;
}

/* The lock is read only once something would go, so most passes cost no call for it. */
static bool is_expired(struct trim *trim, int64_t last_offset, int64_t last_arrival_ms)
{
    if (last_offset < trim->floor)
        return true;
    if (last_arrival_ms > trim->expired_ms && last_offset >= trim->expired_before)
        return false;
    if (trim->topic == NULL)
        return true;
    struct record_lock lock;
    trim->status = topic_get_lock(trim->batch, trim->topic, &lock, trim->err);
    return trim->status == OK &&
           !record_lock_covers(lock, last_arrival_ms, streams_now_ms(trim->topic->owner));
}

static bool trim_hold(void *context, const struct hold *hold)
{
    struct trim *trim = context;
    bool needless = hold->first_offset >= trim->unheld_from ||
                    (is_expired(trim, hold->last_offset, hold->last_arrival_ms) &&
                     hold->last_offset < trim->kept_from);
    if (!needless || !has_room(trim)) {
        trim->first_held = hold->first_offset;
        return false;
    }
    trim->status = hold_release(trim->batch, trim->stream, hold, trim->err);
    return trim->status == OK;
}

static bool extend_replaced(void *context, const struct hold *hold)
{
    struct trim *trim = context;
    /* No hold was taken while the topic was compacted. */
    if (hold->converted_ms > trim->buffered_ms || hold->first_offset > trim->replaced_end)
        return false;
    trim->replaced_end = hold->last_offset + 1;
    return true;
}

static bool trim_slice(void *context, const struct slice *slice)
{
    struct trim *trim = context;

    if (has_room(trim) && (slice->last_offset < trim->replaced_end ||
                           (slice->last_offset < trim->kept_from &&
                            is_expired(trim, slice->last_offset, slice->last_arrival_ms)))) {
        batch_delete(trim->batch, slice_key(trim->stream, slice->last_offset));
        return true;
    }
    trim->first_logged = slice->first_offset;
    return false;
}

static enum status run_trim(struct meta *meta, struct trim *trim, int64_t log_start)
{
    trim->first_held = trim->first_logged = INT64_MAX;
    TRY(holds_scan(meta, trim->stream, 0, trim_hold, trim, trim->err));
    TRY(trim->status);
    /* A first hold that conversion adds between the two scans must wait for the next pass. */
    if (trim->first_held != INT64_MAX) {
        trim->replaced_end = log_start;
        TRY(holds_scan(meta, trim->stream, log_start, extend_replaced, trim, trim->err));
    }
    TRY(slices_scan(meta, trim->stream, 0, trim_slice, trim, trim->err));
    return trim->status;
}

void retention_apply_floors(struct stream *stream)
{
    struct stream_bounds *bounds = &stream->bounds;
    bounds->log_start = MAX(stream->first_logged, stream->retained.log_floor);
    bounds->convertible = MAX(stream->retained.first_stored, stream->retained.log_floor);
    bounds->start = MAX(stream->retained.first_stored, stream->retained.floor);
}

static void set_bounds(struct stream *stream, const struct trim *trim)
{
    LOCKED(&stream->topic->owner->lock);
    struct stream_bounds *bounds = &stream->bounds;
    int64_t tail_start = stream->tail.count ? stream->tail.items[0].first_offset : bounds->end;
    stream->first_logged = MIN(trim->first_logged, tail_start);
    stream->retained.first_stored = MIN(trim->first_held, stream->first_logged);
    retention_apply_floors(stream);
}

enum status retention_load_bounds(struct stream *stream, struct error *err)
{
    struct trim trim = {.stream = stream->id, .buffered_ms = INT64_MIN, .err = err};
    TRY(run_trim(stream->topic->owner->meta, &trim, 0));
    set_bounds(stream, &trim);
    return OK;
}

static struct retained with_floor(const struct deletion *deletion)
{
    struct retained retained = deletion->stream->retained;
    retained.floor = MAX(retained.floor, deletion->before);
    if (!deletion->stream->topic->options.table_enable)
        retained.log_floor = retained.floor;
    return retained;
}

enum status streams_delete_records(struct streams *streams, const struct deletion *deletions,
                                   size_t count, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = streams->meta};
    OWNED(buf_free) struct buf value = {0};
    OWNED(admin_end) struct streams *held = NULL;
    TRY(admin_begin(streams, &held, err));
    for (size_t i = 0; i < count; i++) {
        struct stream *stream = deletions[i].stream;
        TRY(topic_lock_check_start(&batch, stream, deletions[i].before, err));
        struct retained retained = with_floor(&deletions[i]);
        value.size = 0;
        buf_put_varint(&value, retained.floor);
        buf_put_varint(&value, retained.log_floor);
        if (!stream->topic->deleted && retained.floor > stream->retained.floor)
            batch_put(&batch, key_of_u64(KEY_FLOOR, stream->id), buf_view(&value));
    }
    return admin_commit(streams, &batch, err);
}

static int64_t before_ms(int64_t now_ms, int64_t age_ms)
{
    return age_ms < 0 ? INT64_MIN : now_ms - age_ms;
}

static void expire_producers(struct stream *stream, int64_t now_ms, struct meta_batch *batch)
{
    LOCKED(&stream->topic->owner->lock);
    producers_expire(&stream->producers, stream->id, stream->bounds.end, now_ms, batch);
}

void retention_forget_producers(struct streams *streams)
{
    OWNED(batch_free) struct meta_batch unused = {0};
    /* Late, so that the node which deletes their keys has found them first. */
    int64_t then_ms = streams_now_ms(streams) - HOUR_MS;
    LOCKED(&streams->lock);
    for (struct map_walk walk = {0}; map_next(&streams->by_id, &walk);) {
        struct stream *stream = walk.value;
        producers_expire(&stream->producers, stream->id, stream->bounds.end, then_ms, &unused);
    }
}

struct trimmed {
    struct stream *stream;
    struct trim trim;
};

struct trimming {
    struct meta_batch batch;
    VEC(struct trimmed) changed;
};

static void trimming_free(struct trimming *trimming)
{
    batch_free(&trimming->batch);
    vec_free(&trimming->changed);
}

static enum status trim_stream(struct stream *stream, struct trimming *trimming, struct error *err)
{
    struct streams *streams = stream->topic->owner;
    struct meta_batch *batch = &trimming->batch;
    int64_t now_ms = streams_now_ms(streams);
    expire_producers(stream, now_ms, batch);
    struct stream_bounds bounds = stream_bounds(stream);
    TRY(isolation_purge(stream, batch, err));
    if (stream->retained.first_stored == bounds.end)
        return OK;
    TRY(retention_weigh(stream, err));
    const struct topic_options *options = &stream->topic->options;
    struct trim trim = {
        .batch = batch,
        .stream = stream->id,
        .topic = stream->topic,
        .floor = stream->retained.floor,
        .expired_ms = before_ms(now_ms, options->retention_ms),
        .expired_before = stream->retained.oversize_before,
        .buffered_ms = before_ms(now_ms, options->compact ? -1 : options->table_buffer_ms),
        .unheld_from = options->compact ? stream->first_logged : INT64_MAX,
        .kept_from = options->table_enable ? stream_next_to_convert(bounds) : bounds.stable,
        .err = err,
    };
    size_t changes = batch->writes.count;
    TRY(run_trim(streams->meta, &trim, bounds.log_start));
    /* A node may have died between an earlier trim and saying so. */
    if (batch->writes.count > changes || streams->shared.cluster != NULL)
        vec_push(&trimming->changed, (struct trimmed){stream, trim});
    return OK;
}

/* A look at a stream crosses the network, and others wait for the lock. So streams take turns. */
static enum status trim_shared_streams(struct streams *streams, int64_t deadline_ms,
                                       struct error *err)
{
    OWNED(trimming_free) struct trimming trimming = {{.meta = streams->meta}};
    /* Readers must know the bounds that aborted transactions are purged by. */
    TRY(admin_announce(streams, err));
    bool all = true;
    for (struct map_walk walk = {0}; all && map_next(&streams->by_id, &walk);) {
        struct stream *stream = walk.value;
        if (stream->retained.round == streams->retention_round && deadline_ms != INT64_MAX)
            continue;
        stream->retained.round = streams->retention_round;
        TRY(trim_stream(stream, &trimming, err));
        all = steady_ms() < deadline_ms;
    }
    streams->retention_round += all;
    TRY(batch_commit(&trimming.batch, err));
    vec_each(item, &trimming.changed)
        set_bounds(item->stream, &item->trim);
    return OK;
}

static enum status trim_own_streams(struct streams *streams, struct error *err)
{
    OWNED(trimming_free) struct trimming trimming = {{.meta = streams->meta}};
    for (struct map_walk walk = {0}; map_next(&streams->by_id, &walk);)
        TRY(trim_stream(walk.value, &trimming, err));
    /* Readers turn to the held files before the slices go. */
    vec_each(item, &trimming.changed)
        set_bounds(item->stream, &item->trim);
    if (batch_commit(&trimming.batch, err) == OK)
        return OK;
    vec_each(item, &trimming.changed)
        (void)!retention_load_bounds(item->stream, &(struct error){0});
    return err->code;
}

static bool delete_key(void *batch, struct view key, struct view value)
{
    (void)value;
    batch_delete(batch, key_of_bytes((char)key.data[0], view_from(key, 1)));
    return ((struct meta_batch *)batch)->writes.count < CHANGES_PER_COMMIT;
}

static enum status erase_stream(struct trim *trim)
{
    struct meta *meta = trim->batch->meta;
    TRY(run_trim(meta, trim, INT64_MAX));
    const char spaces[] = {KEY_ABORTED,      KEY_STREAM,     KEY_PRODUCER, KEY_CONVERTED,
                           KEY_FLOOR,        KEY_CLEANING,   KEY_ARCHIVED, KEY_BOUNDS,
                           KEY_GROUP_OFFSET, KEY_DEAD_STREAM};
    for (size_t i = 0; i < COUNT_OF(spaces) && has_room(trim); i++)
        TRY(meta_scan(meta, key_of_u64(spaces[i], trim->stream), delete_key, trim->batch,
                      trim->err));
    return OK;
}

static bool erase_dead_stream(void *context, struct view key, struct view value)
{
    (void)value;
    struct trim *trim = context;
    struct cursor parts = key_parts(key);
    trim->stream = cursor_u64(&parts);
    trim->status = erase_stream(trim);
    return trim->status == OK && has_room(trim) && steady_ms() < trim->deadline_ms;
}

static enum status apply_until(struct streams *streams, int64_t deadline_ms, struct error *err)
{
    TRY(streams->shared.cluster ? trim_shared_streams(streams, deadline_ms, err)
                                : trim_own_streams(streams, err));
    OWNED(batch_free) struct meta_batch batch = {.meta = streams->meta};
    struct trim all = {.batch = &batch,
                       .expired_ms = INT64_MAX,
                       .kept_from = INT64_MAX,
                       .deadline_ms = deadline_ms,
                       .err = err};
    TRY(meta_scan(streams->meta, key_of(KEY_DEAD_STREAM), erase_dead_stream, &all, err));
    TRY(all.status);
    return batch_commit(&batch, err);
}

enum status retention_apply(struct streams *streams, struct error *err)
{
    return apply_until(streams, INT64_MAX, err);
}

enum status retention_advance(struct streams *streams, struct error *err)
{
    return apply_until(streams, streams->shared.cluster ? steady_ms() + TURN_MS : INT64_MAX, err);
}
