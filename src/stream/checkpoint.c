/* Moves what recovery would otherwise replay into metadata: slices, the ends of streams, producer
 * state, transactions and group offsets, all as of one position in the log and in one commit.
 *
 * In a cluster an entry of the feed marks that position. Every node captures the same state there,
 * and one stores it. Each later change names the checkpoint that is stored, so the others learn
 * whether to let go of what they captured, even if that one node has died.
 */
#include "stream/internal.h"

enum {
    OWN_LOG = 0,
    THE_FEED = 1,
};

/* A stream that a checkpoint covers, and how far. */
struct covered {
    struct stream *stream;
    struct frame_refs frames;
    size_t aborted;
};

struct checkpoint {
    struct log_position position;
    uint64_t entry; /* of the feed */
    size_t groups;  /* how many of the uncovered PLogs it covers */
    VEC(struct covered) streams;
    struct meta_batch batch;
};

void checkpoint_drop(struct streams *streams)
{
    struct checkpoint *checkpoint = streams->captured;
    if (checkpoint == NULL)
        return;
    vec_each(covered, &checkpoint->streams)
        vec_free(&covered->frames);
    vec_free(&checkpoint->streams);
    batch_free(&checkpoint->batch);
    free(checkpoint);
    streams->captured = NULL;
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

void checkpoint_capture(struct streams *streams, uint64_t entry)
{
    struct checkpoint *checkpoint = streams->captured = mem_zeroed(sizeof *checkpoint);
    LOCKED(&streams->lock);
    *checkpoint = (struct checkpoint){streams->log.applied, entry, streams->shared.uncovered.count,
                                      .batch.meta = streams->meta};
    for (struct map_walk walk = {0}; map_next(&streams->by_id, &walk);)
        if (((struct stream *)walk.value)->tail.count > 0)
            capture_stream(checkpoint, walk.value);
    group_offsets_stage(streams, &checkpoint->batch);
    transactions_stage(streams, &checkpoint->batch);
    markers_stage(streams, &checkpoint->batch);
}

void checkpoint_conclude(struct streams *streams, uint64_t stored_entry)
{
    struct checkpoint *checkpoint = streams->captured;
    if (checkpoint != NULL && checkpoint->entry == stored_entry) {
        LOCKED(&streams->lock);
        streams->checkpointed = checkpoint->position;
        streams->shared.covered = checkpoint->entry;
        if (checkpoint->groups > 0)
            vec_remove(&streams->shared.uncovered, 0, checkpoint->groups);
        vec_each(covered, &checkpoint->streams) {
            vec_remove(&covered->stream->tail, 0, covered->frames.count);
            if (covered->aborted > 0)
                vec_remove(&covered->stream->aborted, 0, covered->aborted);
        }
        transactions_checkpointed(streams);
        group_offsets_checkpointed(streams);
    }
    checkpoint_drop(streams);
}

bool checkpoint_covers(const struct streams *streams, const struct plog_info *info)
{
    struct log_position covered = streams->checkpointed;
    if (info->kind == PLOG_LOG && info->size > PLOG_FIRST_POSITION &&
        (info->id > covered.plog || (info->id == covered.plog && info->size > covered.position)))
        return false;
    for (size_t i = 0; info->kind == PLOG_GROUP && i < streams->shared.uncovered.count; i++)
        if (streams->shared.uncovered.items[i] == info->id)
            return false;
    return info->state >= PLOG_SEALED;
}

static enum status read_stored_entry(struct meta *meta, uint64_t *out, struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    enum status status = meta_get(meta, key_of_u64(KEY_LOG_POSITION, THE_FEED), &value, err);
    struct cursor in = cursor_of(buf_view(&value));
    *out = status == OK ? cursor_uvarint(&in) : 0;
    if (in.failed)
        return meta_damaged(err, "a checkpoint of the streams");
    return status == ERR_NOT_FOUND ? OK : status;
}

enum status checkpoint_settle(struct streams *streams, struct error *err)
{
    uint64_t stored_entry;
    if (streams->shared.may_capture)
        TRY(feed_sync(streams->shared.cluster, err));
    streams->shared.may_capture = false;
    if (streams->captured == NULL)
        return OK;
    TRY(read_stored_entry(streams->meta, &stored_entry, err));
    checkpoint_conclude(streams, stored_entry);
    streams->shared.owes_news = true;
    return OK;
}

/* One checkpoint covers the whole of a cluster's group, so its shares need not be looked up. */
static void start_shares(struct streams *streams, struct checkpoint *checkpoint)
{
    OWNED(map_free) struct map groups = {0};
    {
        LOCKED(&streams->lock);
        for (size_t i = 0; i < checkpoint->groups; i++)
            map_put(&groups, MAP_KEY(streams->shared.uncovered.items[i]), streams);
    }
    vec_each(covered, &checkpoint->streams)
        vec_each(frame, &covered->frames)
            if (map_get(&groups, MAP_KEY(frame->entry.plog)) != NULL)
                plog_share_start(&checkpoint->batch, frame->entry.plog, covered->stream->id);
}

static enum status store(struct streams *streams, struct checkpoint *checkpoint, struct error *err)
{
    if (checkpoint->groups > 0)
        start_shares(streams, checkpoint);
    vec_each(covered, &checkpoint->streams)
        TRY(slices_stage(&checkpoint->batch, covered->stream->id, &covered->frames, err));
    OWNED(buf_free) struct buf value = {0};
    buf_put_uvarint(&value, checkpoint->position.plog);
    buf_put_uvarint(&value, checkpoint->position.position);
    batch_put(&checkpoint->batch, key_of_u64(KEY_LOG_POSITION, OWN_LOG), buf_view(&value));
    value.size = 0;
    buf_put_uvarint(&value, checkpoint->entry);
    if (checkpoint->entry > streams->shared.covered)
        batch_put(&checkpoint->batch, key_of_u64(KEY_LOG_POSITION, THE_FEED), buf_view(&value));
    return batch_commit(&checkpoint->batch, err);
}

static bool has_news(struct streams *streams)
{
    LOCKED(&streams->lock);
    return !view_equal(MAP_KEY(streams->log.applied), MAP_KEY(streams->checkpointed)) ||
           streams->shared.last_news > streams->shared.covered;
}

/* The commit can be large, so it is kept apart from the feed, where appends would wait for it. */
static enum status write_shared(struct streams *streams, struct error *err)
{
    OWNED(batch_free) struct meta_batch empty = {.meta = streams->meta};
    OWNED(buf_free) struct buf stored = {0};
    TRY(checkpoint_settle(streams, err));
    buf_put_uvarint(&stored, streams->shared.covered);
    streams->shared.may_capture = true;
    TRY(feed_add(streams->shared.cluster, &empty,
                 (struct feed_addition){FEED_CHECKPOINT, buf_view(&stored)}, err));
    streams->shared.may_capture = false;
    TRY(store(streams, streams->captured, err));
    return admin_announce(streams, err);
}

enum status checkpoint_write(struct streams *streams, struct error *err)
{
    struct shared_state *shared = &streams->shared;
    if (!has_news(streams))
        return OK;
    if (shared->cluster != NULL)
        return write_shared(streams, err);
    checkpoint_capture(streams, MAX(shared->last_news, shared->covered));
    enum status status = store(streams, streams->captured, err);
    if (status == OK)
        checkpoint_conclude(streams, streams->captured->entry);
    checkpoint_drop(streams);
    return status;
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
    if (key.data[0] == KEY_LOG_POSITION && id == THE_FEED) {
        streams->shared.covered = cursor_uvarint(&in);
    } else if (key.data[0] == KEY_LOG_POSITION) {
        streams->checkpointed.plog = cursor_uvarint(&in);
        streams->checkpointed.position = cursor_uvarint(&in);
    } else if (stream != NULL && key.data[0] == KEY_STREAM) {
        cursor_varint(&in); /* the epoch then */
        stream->bounds.end = stream->accepted_end = cursor_varint(&in);
        stream->last_arrival_ms = cursor_varint(&in);
        isolation_load(stream, &in);
    } else if (stream != NULL && key.data[0] == KEY_PRODUCER) {
        in.failed = !producers_load(&stream->producers, (int64_t)cursor_u64(&parts), value);
    } else {
        in.failed = !admin_apply_to_stream(streams, key, value);
    }
    loading->damaged |= in.failed;
    return true;
}

enum status checkpoint_load(struct streams *streams, struct error *err)
{
    struct loading loading = {streams, false};
    const char spaces[] = {KEY_LOG_POSITION, KEY_STREAM,   KEY_PRODUCER,
                           KEY_FLOOR,        KEY_CLEANING, KEY_BOUNDS};
    for (size_t i = 0; i < COUNT_OF(spaces); i++)
        TRY(meta_scan(streams->meta, key_of(spaces[i]), load_value, &loading, err));
    if (loading.damaged)
        return meta_damaged(err, "a checkpoint of the streams");
    TRY(markers_load(streams, err));
    TRY(transactions_load(streams, err));
    return group_offsets_load(streams, err);
}
