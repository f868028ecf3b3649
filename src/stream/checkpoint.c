/* Moves what recovery would otherwise replay into metadata: slices, the ends of streams, producer
 * state, transactions and group offsets, all as of one position in the log and in one commit. */
#include "stream/internal.h"

enum {
    THIS_NODE = 0
};

/* A stream that a checkpoint covers, and how far. */
struct covered {
    struct stream *stream;
    struct frame_refs frames;
    size_t aborted;
};

struct checkpoint {
    struct log_position position;
    VEC(struct covered) streams;
    struct meta_batch batch;
};

static void checkpoint_free(struct checkpoint *checkpoint)
{
    vec_each(covered, &checkpoint->streams)
        vec_free(&covered->frames);
    vec_free(&checkpoint->streams);
    batch_free(&checkpoint->batch);
}

static void capture_stream(struct checkpoint *checkpoint, struct stream *stream)
{
    struct covered covered = {.stream = stream, .aborted = stream->aborted.count};
    vec_each(frame, &stream->tail)
        vec_push(&covered.frames, *frame);
    vec_push(&checkpoint->streams, covered);

    OWNED(buf_free) struct buf value = {0};
    buf_put_varint(&value, stream->bounds.epoch);
    buf_put_varint(&value, stream->bounds.end);
    buf_put_varint(&value, stream->last_arrival_ms);
    isolation_stage(stream, &value, &checkpoint->batch);
    batch_put(&checkpoint->batch, key_of_u64(KEY_STREAM, stream->id), buf_view(&value));
    producers_stage(&stream->producers, stream->id, stream->tail.items[0].first_offset,
                    &checkpoint->batch);
}

/* Returns whether the log has moved since the last checkpoint. */
static bool capture(struct streams *streams, struct checkpoint *checkpoint)
{
    LOCKED(&streams->lock);
    checkpoint->position = streams->log.applied;
    if (view_equal(MAP_KEY(checkpoint->position), MAP_KEY(streams->checkpointed)))
        return false;
    for (struct map_walk walk = {0}; map_next(&streams->by_id, &walk);)
        if (((struct stream *)walk.value)->tail.count > 0)
            capture_stream(checkpoint, walk.value);
    group_offsets_stage(streams, &checkpoint->batch);
    transactions_stage(streams, &checkpoint->batch);
    return true;
}

enum status checkpoint_write(struct streams *streams, struct error *err)
{
    OWNED(checkpoint_free) struct checkpoint checkpoint = {.batch.meta = streams->meta};
    if (!capture(streams, &checkpoint))
        return OK;
    vec_each(covered, &checkpoint.streams)
        TRY(slices_stage(&checkpoint.batch, covered->stream->id, &covered->frames, err));
    OWNED(buf_free) struct buf value = {0};
    buf_put_uvarint(&value, checkpoint.position.plog);
    buf_put_uvarint(&value, checkpoint.position.position);
    batch_put(&checkpoint.batch, key_of_u64(KEY_LOG_POSITION, THIS_NODE), buf_view(&value));
    TRY(batch_commit(&checkpoint.batch, err));

    streams->checkpointed = checkpoint.position;
    LOCKED(&streams->lock);
    vec_each(covered, &checkpoint.streams) {
        vec_remove(&covered->stream->tail, 0, covered->frames.count);
        if (covered->aborted > 0)
            vec_remove(&covered->stream->aborted, 0, covered->aborted);
    }
    transactions_checkpointed(streams);
    group_offsets_checkpointed(streams);
    return OK;
}

struct loading {
    struct streams *streams;
    bool damaged;
};

static bool load_value(void *context, struct view key, struct view value)
{
    struct loading *loading = context;
    struct streams *streams = loading->streams;
    struct cursor parts = key_parts(key);
    struct cursor in = cursor_of(value);
    uint64_t id = cursor_u64(&parts);
    struct stream *stream = map_get(&streams->by_id, MAP_KEY(id));
    if (key.data[0] == KEY_LOG_POSITION) {
        streams->checkpointed.plog = cursor_uvarint(&in);
        streams->checkpointed.position = cursor_uvarint(&in);
    } else if (stream != NULL && key.data[0] == KEY_STREAM) {
        stream->bounds.epoch = (int32_t)cursor_varint(&in);
        stream->bounds.end = stream->accepted_end = cursor_varint(&in);
        stream->last_arrival_ms = cursor_varint(&in);
        isolation_load(stream, &in);
    } else if (stream != NULL && key.data[0] == KEY_FLOOR) {
        stream->retained.floor = cursor_varint(&in);
        stream->retained.log_floor = cursor_varint(&in);
    } else if (stream != NULL && key.data[0] == KEY_CLEANING) {
        cleaning_load(&stream->cleaning, &in);
    } else if (stream != NULL) {
        in.failed = !producers_load(&stream->producers, (int64_t)cursor_u64(&parts), value);
    }
    loading->damaged |= in.failed;
    return true;
}

enum status checkpoint_load(struct streams *streams, struct error *err)
{
    struct loading loading = {streams, false};
    const char spaces[] = {KEY_LOG_POSITION, KEY_STREAM, KEY_PRODUCER, KEY_FLOOR, KEY_CLEANING};
    for (size_t i = 0; i < COUNT_OF(spaces); i++)
        TRY(meta_scan(streams->meta, key_of(spaces[i]), load_value, &loading, err));
    if (loading.damaged)
        return meta_damaged(err, "a checkpoint of the streams");
    TRY(transactions_load(streams, err));
    return group_offsets_load(streams, err);
}
