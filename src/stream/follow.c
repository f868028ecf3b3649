/* Keeps the stream service in step with a cluster's feed. */
#include "stream/coordinator.h"
#include "stream/internal.h"

#define PAUSE_MAX_MS (15 * SECOND_MS)
/* A node that is further behind than this has lost its lease too. */
#define FEED_KEPT_MS (2 * MINUTE_MS)

static void apply_pause(struct streams *streams, struct view payload)
{
    struct cursor in = cursor_of(payload);
    bool pauses = cursor_u8(&in);
    LOCKED(&streams->lock);
    struct topic *topic = map_get(&streams->topics, cursor_rest(&in));
    if (topic == NULL)
        return;
    topic->paused_until_ms = pauses ? steady_ms() + PAUSE_MAX_MS : 0;
    if (pauses)
        commit_log_spoil(streams, topic);
}

void follow_announce_pause(struct topic *topic, bool pauses)
{
    struct streams *streams = topic->owner;
    OWNED(batch_free) struct meta_batch batch = {.meta = streams->meta};
    OWNED(buf_free) struct buf payload = {0};
    buf_put_u8(&payload, pauses);
    buf_put_text(&payload, topic->name);
    if (streams->shared.cluster != NULL)
        (void)!feed_add(streams->shared.cluster, &batch,
                        (struct feed_addition){FEED_PAUSE, buf_view(&payload)}, &(struct error){0});
}

static void empty_caches(struct streams *streams)
{
    tail_cache_clear(streams->cache);
    read_ahead_forget(streams->read_ahead);
}

enum status follow_announce_erasure(struct streams *streams, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = streams->meta};
    empty_caches(streams);
    if (streams->shared.cluster == NULL)
        return OK;
    return feed_add(streams->shared.cluster, &batch, (struct feed_addition){FEED_ERASURE}, err);
}

static enum status apply_entry(void *context, const struct feed_entry *entry, struct error *err)
{
    struct streams *streams = context;
    struct cursor in = cursor_of(entry->payload);
    switch (entry->kind) {
    case FEED_GROUP:
        streams->shared.last_news = entry->number;
        return shared_log_apply(streams, entry->payload, err);
    case FEED_CHANGES:
        return admin_apply(streams, entry->payload, err);
    case FEED_CHECKPOINT:
        checkpoint_conclude(streams, cursor_uvarint(&in));
        checkpoint_capture(streams, entry->number);
        return OK;
    case FEED_PAUSE:
        apply_pause(streams, entry->payload);
        return OK;
    case FEED_ERASURE:
        empty_caches(streams);
        return OK;
    default:
        return error_set(err, ERR_UNSUPPORTED, "another node runs a newer version of StreamLake");
    }
}

/* What the other kinds say is in the metadata that was just loaded. */
static enum status replay_entry(void *context, const struct feed_entry *entry, struct error *err)
{
    struct streams *streams = context;
    streams->shared.last_news = entry->number;
    return entry->kind == FEED_GROUP ? shared_log_apply(streams, entry->payload, err) : OK;
}

static enum status adopt(void *context, struct roster *roster, struct error *err)
{
    struct streams *streams = context;
    struct shared_state *shared = &streams->shared;
    if (shared->roster != NULL && shared->roster->epoch == roster->epoch)
        return OK;
    TRY(coordinator_adopt(streams->coordinator, roster, err));
    LOCKED(&streams->lock);
    roster_release(&shared->roster);
    shared->roster = roster_retain(roster);
    streams->epoch = roster->epoch;
    streams->log.last_failure.code = OK;
    commit_log_spoil(streams, NULL);
    for (struct map_walk walk = {0}; map_next(&streams->by_id, &walk);) {
        ((struct stream *)walk.value)->bounds.epoch = roster->epoch;
        stream_notify(walk.value);
    }
    markers_pay_all(streams);
    return OK;
}

enum status follow_start(struct streams *streams, struct error *err)
{
    struct shared_state *shared = &streams->shared;
    if (shared->cluster != NULL)
        return feed_follow(shared->cluster, shared->covered, replay_entry,
                           (struct feed_follower){apply_entry, adopt, streams}, err);
    /* The metadata may be a cluster's, restored here. Its feed goes before this log grows. */
    TRY(feed_read(streams->meta, shared->covered, replay_entry, streams, err));
    if (shared->last_news > shared->covered)
        TRY(checkpoint_write(streams, err));
    return feed_trim(streams->meta, shared->covered, err);
}

enum status follow_trim(struct streams *streams, struct error *err)
{
    struct shared_state *shared = &streams->shared;
    if (shared->cluster == NULL || steady_ms() < shared->trim_due_ms)
        return OK;
    TRY(feed_trim(streams->meta, shared->trimmable, err));
    shared->trimmable = shared->covered;
    shared->trim_due_ms = steady_ms() + FEED_KEPT_MS;
    return OK;
}

static bool note_converted(void *context, struct view key, struct view value)
{
    struct streams *streams = context;
    struct cursor parts = key_parts(key);
    struct cursor in = cursor_of(value);
    uint64_t id = cursor_u64(&parts);
    int64_t converted = cursor_varint(&in);
    LOCKED(&streams->lock);
    struct stream *stream = map_get(&streams->by_id, MAP_KEY(id));
    if (stream != NULL)
        stream->bounds.converted = MAX(stream->bounds.converted, converted);
    return true;
}

enum status follow_conversions(struct streams *streams, struct error *err)
{
    return meta_scan(streams->meta, key_of(KEY_CONVERTED), note_converted, streams, err);
}
