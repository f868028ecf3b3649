#include "stream/topic_lock.h"

#include "stream/hold.h"
#include "stream/internal.h"

enum status topic_get_lock(struct meta_batch *batch, const struct topic *topic,
                           struct record_lock *out, struct error *err)
{
    OWNED(buf_free) struct buf binding = {0};
    /* In this order, as the lock moves from the topic to the table in the commit that binds. */
    TRY(record_lock_get(batch, topic->id, out, err));
    enum status status = batch_get(batch, key_of_uuid(KEY_BINDING, topic->id), &binding, err);
    if (status != OK)
        return status == ERR_NOT_FOUND ? OK : status;
    struct cursor in = cursor_of(buf_view(&binding));
    struct uuid table;
    struct record_lock shared;
    cursor_copy(&in, &table, sizeof table);
    TRY(record_lock_get(batch, table, &shared, err));
    *out = record_lock_merge(*out, shared);
    return OK;
}

static enum status refuse(const struct topic *topic, struct record_lock lock,
                          const char *consequence, struct error *err)
{
    return record_lock_refuse(lock, streams_now_ms(topic->owner), "topic", topic->name, consequence,
                              err);
}

enum status topic_require_unlocked(struct meta_batch *batch, const struct topic *topic,
                                   const char *consequence, struct error *err)
{
    struct record_lock lock;
    TRY(topic_get_lock(batch, topic, &lock, err));
    return record_lock_is_on(lock, streams_now_ms(topic->owner))
               ? refuse(topic, lock, consequence, err)
               : OK;
}

const char *topic_replacing_setting(const struct topic_options *options)
{
    return options->compact                             ? "cleanup.policy=compact"
           : options->table_mode == TABLE_MODE_UPSERT   ? "table.mode=upsert"
           : options->table_mode == TABLE_MODE_DEBEZIUM ? "table.mode=debezium"
                                                        : NULL;
}

/* Retention spares locked records whatever it is set to. These refusals only say so at once. */
static const char *objection_to(const struct topic_options *old, const struct topic_options *new,
                                struct record_lock lock, int64_t now_ms)
{
    if (new->compact && !old->compact)
        return "it cannot be compacted";
    if (new->table_mode != TABLE_MODE_APPEND && new->table_mode != old->table_mode)
        return "table.mode must stay append";
    if (old->table_enable && !new->table_enable)
        return "table.enable cannot be turned off";
    if (record_lock_is_undercut(lock, old->retention_ms, new->retention_ms, now_ms))
        return "retention.ms cannot be lowered to less than that";
    if (record_lock_is_undercut(lock, old->table_retention_ms, new->table_retention_ms, now_ms))
        return "table.retention.ms cannot be lowered to less than that";
    if (new->retention_bytes >= 0 &&
        (old->retention_bytes < 0 || new->retention_bytes < old->retention_bytes))
        return "retention.bytes cannot be lowered";
    return NULL;
}

enum status topic_lock_check_options(struct meta_batch *batch, struct topic *topic,
                                     const struct topic_options *options, struct error *err)
{
    struct topic_options old = topic_options(topic);
    int64_t now_ms = streams_now_ms(topic->owner);
    /* Only then, as binding a new topic to its table would otherwise fail harmless changes. */
    if (objection_to(&old, options, (struct record_lock){.hold = true}, now_ms) == NULL)
        return OK;
    struct record_lock lock;
    TRY(topic_get_lock(batch, topic, &lock, err));
    const char *objection = objection_to(&old, options, lock, now_ms);
    return objection && record_lock_is_on(lock, now_ms) ? refuse(topic, lock, objection, err) : OK;
}

static int64_t stream_last_arrival_ms(struct stream *stream)
{
    LOCKED(&stream->topic->owner->lock);
    return stream->last_arrival_ms;
}

static bool lower_to_hold(void *arrival_ms, const struct hold *hold)
{
    *(int64_t *)arrival_ms = MIN(*(int64_t *)arrival_ms, hold->last_arrival_ms);
    return false;
}

static bool lower_to_slice(void *arrival_ms, const struct slice *slice)
{
    *(int64_t *)arrival_ms = MIN(*(int64_t *)arrival_ms, slice->last_arrival_ms);
    return false;
}

enum status topic_lock_check_start(struct meta_batch *batch, struct stream *stream, int64_t offset,
                                   struct error *err)
{
    struct record_lock lock;
    int64_t now_ms = streams_now_ms(stream->topic->owner);
    if (offset <= stream_bounds(stream).start)
        return OK;
    TRY(topic_get_lock(batch, stream->topic, &lock, err));
    if (!record_lock_is_on(lock, now_ms))
        return OK;
    /* Arrivals never go back, so whatever ends at the record or after it gives a bound. */
    int64_t arrival_ms = stream_last_arrival_ms(stream);
    TRY(holds_scan(batch->meta, stream->id, offset - 1, lower_to_hold, &arrival_ms, err));
    TRY(slices_scan(batch->meta, stream->id, offset - 1, lower_to_slice, &arrival_ms, err));
    return record_lock_covers(lock, arrival_ms, now_ms)
               ? refuse(stream->topic, lock, "its records cannot be deleted", err)
               : OK;
}

enum status topic_lock_ask_start(struct stream *stream, int64_t offset, struct error *err)
{
    OWNED(batch_free) struct meta_batch reading = {.meta = stream->topic->owner->meta};
    return topic_lock_check_start(&reading, stream, offset, err);
}

int64_t topic_last_arrival_ms(struct topic *topic)
{
    int64_t last_ms = 0;
    for (int32_t i = 0; i < topic_partitions(topic); i++)
        last_ms = MAX(last_ms, stream_last_arrival_ms(topic_stream(topic, i)));
    return last_ms;
}
