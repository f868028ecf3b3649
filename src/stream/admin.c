/* Changes to the streams that do not go through the log: topics, floors, bounds and the like.
 *
 * 1. They are made between admin_begin and admin_end, by one thread of one node at a time.
 * 2. Memory follows metadata in one place, admin_apply. In a cluster the keys that it needs travel
 *    through the feed, so every node applies them at the same point among the log's groups.
 * 3. Bounds may be announced late, so a node's may be too low, which frees nothing too early.
 */
#include "stream/internal.h"

enum status admin_begin(struct streams *streams, struct streams **held, struct error *err)
{
    pthread_mutex_lock(&streams->admin_lock);
    if (cluster_lock(streams->shared.cluster, LOCK_STREAMS, err) != OK) {
        pthread_mutex_unlock(&streams->admin_lock);
        return err->code;
    }
    *held = streams;
    return checkpoint_settle(streams, err);
}

void admin_end(struct streams **held)
{
    if (*held == NULL)
        return;
    /* The next change, on any node, makes up for a failure. */
    (void)!admin_announce(*held, &(struct error){0});
    cluster_unlock((*held)->shared.cluster, LOCK_STREAMS);
    pthread_mutex_unlock(&(*held)->admin_lock);
}

static void stage_moved_bounds(struct streams *streams, struct meta_batch *batch)
{
    OWNED(buf_free) struct buf value = {0};
    LOCKED(&streams->lock);
    for (struct map_walk walk = {0}; map_next(&streams->by_id, &walk);) {
        const struct stream *stream = walk.value;
        const struct retained *retained = &stream->retained;
        int64_t sum = 1 + stream->first_logged + retained->first_stored;
        if (stream->bounds.end == 0 || sum <= retained->announced)
            continue;
        value.size = 0;
        buf_put_varint(&value, stream->first_logged);
        buf_put_varint(&value, retained->first_stored);
        batch_put(batch, key_of_u64(KEY_BOUNDS, stream->id), buf_view(&value));
    }
}

static void apply_to_stream(struct stream *stream, char space, struct cursor *in)
{
    struct retained *retained = &stream->retained;
    if (space == KEY_FLOOR) {
        retained->floor = cursor_varint(in);
        retained->log_floor = cursor_varint(in);
    } else if (space == KEY_CLEANING) {
        vec_free(&stream->cleaning.marks);
        stream->cleaning = (struct cleaning){0};
        cleaning_load(&stream->cleaning, in);
    } else {
        int64_t first_logged = cursor_varint(in);
        int64_t first_stored = cursor_varint(in);
        retained->announced = 1 + first_logged + first_stored;
        stream->first_logged = MAX(stream->first_logged, first_logged);
        retained->first_stored = MAX(retained->first_stored, first_stored);
    }
    retention_apply_floors(stream);
}

bool admin_apply_to_stream(struct streams *streams, struct view key, struct view value)
{
    struct cursor parts = key_parts(key);
    struct cursor in = cursor_of(value);
    uint64_t id = cursor_u64(&parts);
    LOCKED(&streams->lock);
    struct stream *stream = map_get(&streams->by_id, MAP_KEY(id));
    if (stream != NULL && value.data != NULL)
        apply_to_stream(stream, (char)key.data[0], &in);
    return !in.failed;
}

enum status admin_apply(struct streams *streams, struct view changes, struct error *err)
{
    OWNED(map_free) struct map forgotten = {0};
    struct cursor in = cursor_of(changes);
    checkpoint_conclude(streams, cursor_uvarint(&in));
    while (cursor_left(&in) > 0) {
        struct view key = cursor_sized(&in);
        struct view value = cursor_sized(&in);
        if (key.size > 0 && key.data[0] == KEY_TOPIC)
            TRY(dispatcher_apply(streams, view_from(key, 1), value, err));
        else if (key.size > 0 && key.data[0] == KEY_TRANSACTION)
            map_put(&forgotten, key, streams);
        else if (key.size == 0 || !admin_apply_to_stream(streams, key, value))
            cursor_fail(&in);
    }
    if (forgotten.count > 0)
        transactions_forget(streams, &forgotten);
    return in.failed ? meta_damaged(err, "a change to the streams") : OK;
}

static void list_changes(const struct meta_batch *batch, struct buf *out)
{
    static const char spaces[] = {KEY_TOPIC, KEY_FLOOR, KEY_CLEANING, KEY_BOUNDS, KEY_TRANSACTION};
    for (struct map_walk walk = {0}; map_next(&batch->writes, &walk);) {
        const struct meta_change *change = walk.value;
        if (memchr(spaces, change->key.data[0], sizeof spaces) == NULL)
            continue;
        buf_put_sized(out, change->key);
        buf_put_sized(out, change->value.data ? view_from(change->value, 1) : change->value);
    }
}

enum status admin_commit_if(struct streams *streams, struct meta_batch *batch,
                            enum status (*check)(void *context, struct error *err), void *context,
                            struct error *err)
{
    struct shared_state *shared = &streams->shared;
    TRY(checkpoint_settle(streams, err));
    if (shared->cluster != NULL)
        stage_moved_bounds(streams, batch);
    if (batch->writes.count == 0 && !shared->owes_news)
        return OK;
    OWNED(buf_free) struct buf changes = {0};
    buf_put_uvarint(&changes, shared->covered);
    list_changes(batch, &changes);
    if (shared->cluster == NULL) {
        TRY(batch_commit(batch, err));
        return admin_apply(streams, buf_view(&changes), err);
    }
    TRY(feed_add(shared->cluster, batch,
                 (struct feed_addition){FEED_CHANGES, buf_view(&changes), check, context}, err));
    shared->owes_news = false;
    return OK;
}

enum status admin_commit(struct streams *streams, struct meta_batch *batch, struct error *err)
{
    return admin_commit_if(streams, batch, NULL, NULL, err);
}

enum status admin_announce(struct streams *streams, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = streams->meta};
    return admin_commit(streams, &batch, err);
}
