/* The markers that streams owe. In a cluster a transaction ends with one frame, its decision, which
 * every node applies. Each of its streams then owes a marker, which the stream's owner appends.
 *
 * 1. A debt is durable state: it comes with the decision, and goes with the marker.
 * 2. A stream's owed markers enter the log before any later batch, so that batch cannot be taken
 *    for a part of the transaction that has ended.
 */
#include "stream/internal.h"
#include "stream/owners.h"

#include <unistd.h>

enum {
    POLL_US = 2000
};

struct debt {
    struct batch_marker marker;
    uint64_t serial;
    bool queued;
};

/* A stream's, oldest first. */
struct debts {
    struct debt *items;
    size_t count;
    size_t capacity;
};

void markers_free(void *debts)
{
    if (debts != NULL)
        vec_free(debts);
    free(debts);
}

static struct debts *debts_of(const struct stream *stream)
{
    const struct map *owing = &stream->topic->owner->shared.owing;
    return owing->count > 0 ? map_get(owing, MAP_KEY(stream->id)) : NULL;
}

static void on_marked(struct task *task)
{
    struct log_write *write = CONTAINER_OF(task, struct log_write, done);
    topic_release(&(struct topic *){write->stream->topic});
    free(write);
}

void marker_append(struct stream *stream, const struct batch_marker *marker)
{
    OWNED(buf_free) struct buf batch = {0};
    batch_put_marker(&batch, marker);
    batch_stamp(batch.data, stream->accepted_end, stream->bounds.epoch);
    struct log_write *write = mem_zeroed(sizeof *write);
    *write = (struct log_write){{on_marked}, .stream = stream, .producer_id = NO_PRODUCER};
    topic_retain(stream->topic);
    stream_add_batch(write, FRAME_BATCH, buf_view(&batch), stream->accepted_end + 1);
}

void markers_pay(struct stream *stream)
{
    struct debts *debts = debts_of(stream);
    if (debts == NULL || !stream->topic->owner->log.running || !stream_is_ours(stream))
        return;
    vec_each(debt, debts) {
        if (!debt->queued)
            marker_append(stream, &debt->marker);
        debt->queued = true;
    }
}

void markers_pay_all(struct streams *streams)
{
    struct map *owing = &streams->shared.owing;
    for (struct map_walk walk = {0}; map_next(owing, &walk);) {
        struct stream *stream = map_get(&streams->by_id, walk.key);
        if (stream != NULL)
            markers_pay(stream);
        else
            markers_free(map_remove(owing, walk.key));
    }
}

void markers_owe(struct stream *stream, const struct batch_marker *marker)
{
    struct shared_state *shared = &stream->topic->owner->shared;
    struct debts *debts = debts_of(stream);
    if (debts == NULL)
        map_put(&shared->owing, MAP_KEY(stream->id), debts = mem_zeroed(sizeof *debts));
    vec_push(debts, (struct debt){*marker, ++shared->debts_made});
    markers_pay(stream);
}

void markers_note_paid(struct stream *stream, int64_t producer_id)
{
    struct debts *debts = debts_of(stream);
    for (size_t i = 0; debts != NULL && i < debts->count; i++) {
        if (debts->items[i].marker.producer_id == producer_id) {
            vec_remove(debts, i, 1);
            break;
        }
    }
    if (debts != NULL && debts->count == 0)
        markers_free(map_remove(&stream->topic->owner->shared.owing, MAP_KEY(stream->id)));
}

void markers_forget_queued(struct stream *stream)
{
    struct debts *debts = debts_of(stream);
    for (size_t i = 0; debts != NULL && i < debts->count; i++)
        debts->items[i].queued = false;
}

void markers_stage(struct streams *streams, struct meta_batch *batch)
{
    OWNED(buf_free) struct buf value = {0};
    for (struct map_walk walk = {0}; map_next(&streams->shared.owing, &walk);) {
        const struct debts *debts = walk.value;
        vec_each(debt, debts) {
            buf_put_uvarint(&value, map_key_u64(walk.key));
            buf_put_varint(&value, debt->marker.producer_id);
            buf_put_varint(&value, debt->marker.producer_epoch);
            buf_put_u8(&value, debt->marker.commit);
            buf_put_varint(&value, debt->marker.timestamp);
        }
    }
    if (streams->shared.debts_made > 0)
        batch_put(batch, key_of(KEY_OWED_MARKERS), buf_view(&value));
}

enum status markers_load(struct streams *streams, struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    enum status status = meta_get(streams->meta, key_of(KEY_OWED_MARKERS), &value, err);
    if (status != OK)
        return status == ERR_NOT_FOUND ? OK : status;
    struct cursor in = cursor_of(buf_view(&value));
    while (cursor_left(&in) > 0) {
        uint64_t id = cursor_uvarint(&in);
        struct batch_marker marker = {cursor_varint(&in)};
        marker.producer_epoch = (int16_t)cursor_varint(&in);
        marker.commit = cursor_u8(&in);
        marker.timestamp = cursor_varint(&in);
        struct stream *stream = map_get(&streams->by_id, MAP_KEY(id));
        if (stream != NULL)
            markers_owe(stream, &marker);
    }
    return in.failed ? meta_damaged(err, "the markers that are owed") : OK;
}

static bool owes_any_until(struct topic *topic, uint64_t serial)
{
    struct streams *streams = topic->owner;
    LOCKED(&streams->lock);
    for (struct map_walk walk = {0}; map_next(&streams->shared.owing, &walk);) {
        const struct stream *stream = map_get(&streams->by_id, walk.key);
        const struct debts *debts = walk.value;
        if (stream != NULL && stream->topic == topic && debts->items[0].serial <= serial)
            return true;
    }
    return false;
}

void topic_await_markers(struct topic *topic, int64_t deadline_ms)
{
    uint64_t serial = topic->owner->shared.debts_made;
    while (owes_any_until(topic, serial) && steady_ms() < deadline_ms)
        usleep(POLL_US);
}
