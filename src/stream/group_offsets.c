#include "stream/group_offsets.h"

#include "stream/internal.h"

/* They are all in memory, and one checkpoint must be able to take them all. */
#define ALL_OFFSETS_MAX_BYTES (256 * MIB)
#define ENTRY_OVERHEAD_BYTES ((size_t)100)

enum progress {
    IN_LOG_ONLY,
    STAGED,
    CHECKPOINTED
};

/* A group is a map of these by stream id. */
struct committed {
    uint64_t stream;
    enum progress state;
    size_t size;
    uint8_t value[]; /* offset, leader epoch and metadata, as in the frame and in metadata */
};

void group_offsets_free(void *group)
{
    map_free_with(group, free);
    free(group);
}

static size_t cost_of(struct view group, const struct committed *committed)
{
    return committed ? ENTRY_OVERHEAD_BYTES + group.size + committed->size : 0;
}

static void discard(struct streams *streams, struct view group, struct committed *committed)
{
    streams->group_offsets_bytes -= cost_of(group, committed);
    free(committed);
}

static struct key offset_key(uint64_t stream, struct view group)
{
    struct key key = key_of_u64(KEY_GROUP_OFFSET, stream);
    key_add(&key, group);
    return key;
}

static void erase(struct streams *streams, struct view name, uint64_t stream)
{
    struct map *group = map_get(&streams->group_offsets, name);
    struct committed *committed = group ? map_remove(group, MAP_KEY(stream)) : NULL;
    if (committed == NULL)
        return;
    discard(streams, name, committed);
    if (group->count == 0)
        group_offsets_free(map_remove(&streams->group_offsets, name));
    struct key key = offset_key(stream, name);
    free(map_put(&streams->deleted_offsets, key_view(&key), mem_zeroed(sizeof(enum progress))));
}

static struct committed *store(struct streams *streams, struct view name, uint64_t stream,
                               struct view value)
{
    if (map_get(&streams->by_id, MAP_KEY(stream)) == NULL)
        return NULL;
    struct map *group = map_get(&streams->group_offsets, name);
    if (group == NULL) {
        group = mem_zeroed(sizeof *group);
        map_put(&streams->group_offsets, name, group);
    }
    struct committed *committed = mem_zeroed(sizeof *committed + value.size);
    committed->stream = stream;
    committed->size = value.size;
    memcpy(committed->value, value.data, value.size);
    streams->group_offsets_bytes += cost_of(name, committed);
    discard(streams, name, map_put(group, MAP_KEY(stream), committed));
    return committed;
}

static struct stream *stream_of(struct streams *streams, const struct group_offset *offset)
{
    return topic_stream(map_get(&streams->topics, offset->topic), offset->partition);
}

enum status group_offsets_encode(struct streams *streams, struct view group,
                                 const struct group_offset_list *offsets, struct buf *body,
                                 struct error *err)
{
    ASSERT(group.size <= GROUP_NAME_MAX_BYTES);
    OWNED(buf_free) struct buf value = {0};
    buf_put_sized(body, group);
    int64_t now_ms = streams_now_ms(streams);
    struct map *known = map_get(&streams->group_offsets, group);
    size_t added_bytes = 0;
    vec_each(offset, offsets) {
        struct stream *stream = stream_of(streams, offset);
        if (stream == NULL)
            continue;
        value.size = 0;
        buf_put_varint(&value, offset->offset);
        buf_put_varint(&value, offset->leader_epoch);
        buf_put_sized(&value, offset->metadata);
        buf_put_varint(&value, now_ms);
        buf_put_uvarint(body, stream->id);
        buf_put_sized(body, buf_view(&value));
        /* An offset that only moves on is always accepted, though its number may be longer. */
        const struct committed *old = known ? map_get(known, MAP_KEY(stream->id)) : NULL;
        if (old == NULL || value.size > old->size + VARINT_MAX_BYTES)
            added_bytes += ENTRY_OVERHEAD_BYTES + group.size + value.size;
    }
    if (added_bytes > 0 && streams->group_offsets_bytes + added_bytes > ALL_OFFSETS_MAX_BYTES)
        return error_set(err, ERR_TOO_LARGE, "committed offsets are limited to 256 MiB in all");
    return OK;
}

enum status group_offsets_commit(struct streams *streams, struct view group,
                                 const struct group_offset_list *offsets, struct log_write *write,
                                 struct error *err)
{
    OWNED(buf_free) struct buf body = {0};
    LOCKED(&streams->lock);
    TRY(group_offsets_encode(streams, group, offsets, &body, err));
    write->stream = NULL;
    struct frame frame = {FRAME_GROUP_OFFSETS, 0, 0, streams_now_ms(streams), buf_view(&body)};
    commit_log_add(streams, write, body.size > sized_bytes(group) ? &frame : NULL);
    return OK;
}

static void put_deletion(struct buf *body, uint64_t stream)
{
    buf_put_uvarint(body, stream);
    buf_put_sized(body, view_text(""));
}

void group_offsets_delete(struct streams *streams, struct view group,
                          const struct group_offset_list *offsets, struct log_write *write)
{
    OWNED(buf_free) struct buf body = {0};
    buf_put_sized(&body, group);
    LOCKED(&streams->lock);
    const struct map *known = map_get(&streams->group_offsets, group);
    if (known != NULL && offsets == NULL)
        for (struct map_walk walk = {0}; map_next(known, &walk);)
            put_deletion(&body, ((const struct committed *)walk.value)->stream);
    for (size_t i = 0; offsets != NULL && i < offsets->count; i++) {
        const struct stream *stream = stream_of(streams, &offsets->items[i]);
        if (stream != NULL)
            put_deletion(&body, stream->id);
    }
    write->stream = NULL;
    struct frame frame = {FRAME_GROUP_OFFSETS, 0, 0, streams_now_ms(streams), buf_view(&body)};
    commit_log_add(streams, write, known ? &frame : NULL);
}

enum status group_offsets_apply(struct streams *streams, const struct frame *frame,
                                struct error *err)
{
    struct cursor in = cursor_of(frame->body);
    struct view group = cursor_sized(&in);
    while (cursor_left(&in) > 0) {
        uint64_t stream = cursor_uvarint(&in);
        struct view value = cursor_sized(&in);
        if (group.size > GROUP_NAME_MAX_BYTES)
            cursor_fail(&in);
        else if (value.size > 0)
            store(streams, group, stream, value);
        else
            erase(streams, group, stream);
    }
    return in.failed ? error_set(err, ERR_CORRUPT, "a frame of group offsets is damaged") : OK;
}

void group_offsets_stage(struct streams *streams, struct meta_batch *batch)
{
    /* These go first, as an offset may have been committed again since. */
    for (struct map_walk walk = {0}; map_next(&streams->deleted_offsets, &walk);) {
        batch_delete(batch, key_of_bytes(KEY_GROUP_OFFSET, view_from(walk.key, 1)));
        *(enum progress *)walk.value = STAGED;
    }
    for (struct map_walk group = {0}; map_next(&streams->group_offsets, &group);) {
        for (struct map_walk walk = {0}; map_next(group.value, &walk);) {
            struct committed *committed = walk.value;
            if (committed->state == CHECKPOINTED)
                continue;
            batch_put(batch, offset_key(committed->stream, group.key),
                      view_of(committed->value, committed->size));
            committed->state = STAGED;
        }
    }
}

void group_offsets_checkpointed(struct streams *streams)
{
    for (struct map_walk walk = {0}; map_next(&streams->deleted_offsets, &walk);)
        if (*(enum progress *)walk.value == STAGED)
            free(map_remove(&streams->deleted_offsets, walk.key));
    for (struct map_walk group = {0}; map_next(&streams->group_offsets, &group);) {
        for (struct map_walk walk = {0}; map_next(group.value, &walk);) {
            struct committed *committed = walk.value;
            if (committed->state == STAGED)
                committed->state = CHECKPOINTED;
        }
    }
}

void group_offsets_forget_deleted(struct streams *streams)
{
    for (struct map_walk group = {0}; map_next(&streams->group_offsets, &group);) {
        struct map *offsets = group.value;
        for (struct map_walk walk = {0}; map_next(offsets, &walk);)
            if (map_get(&streams->by_id, walk.key) == NULL)
                discard(streams, group.key, map_remove(offsets, walk.key));
        if (offsets->count == 0)
            group_offsets_free(map_remove(&streams->group_offsets, group.key));
    }
}

static bool load_offset(void *streams, struct view key, struct view value)
{
    struct cursor parts = key_parts(key);
    uint64_t stream = cursor_u64(&parts);
    struct committed *committed = store(streams, cursor_rest(&parts), stream, value);
    if (committed != NULL)
        committed->state = CHECKPOINTED;
    return true;
}

enum status group_offsets_load(struct streams *streams, struct error *err)
{
    return meta_scan(streams->meta, key_of(KEY_GROUP_OFFSET), load_offset, streams, err);
}

static void decode(const struct committed *committed, struct arena *arena, struct group_offset *out)
{
    struct cursor in = cursor_of(view_of(committed->value, committed->size));
    out->offset = cursor_varint(&in);
    out->leader_epoch = (int32_t)cursor_varint(&in);
    out->metadata = arena_copy(arena, cursor_sized(&in));
}

bool group_offsets_get(struct streams *streams, struct view group, struct arena *arena,
                       struct group_offset *wanted)
{
    LOCKED(&streams->lock);
    struct map *offsets = map_get(&streams->group_offsets, group);
    struct stream *stream = stream_of(streams, wanted);
    struct committed *committed = offsets && stream ? map_get(offsets, MAP_KEY(stream->id)) : NULL;
    if (committed != NULL)
        decode(committed, arena, wanted);
    return committed != NULL;
}

static int compare_places(const void *left, const void *right)
{
    const struct group_offset *a = left;
    const struct group_offset *b = right;
    int order = view_compare(a->topic, b->topic);
    return order ? order : a->partition - b->partition;
}

void group_offsets_list(struct streams *streams, struct view group, struct arena *arena,
                        struct group_offset_list *out)
{
    LOCKED(&streams->lock);
    struct map *offsets = map_get(&streams->group_offsets, group);
    for (struct map_walk walk = {0}; offsets != NULL && map_next(offsets, &walk);) {
        const struct stream *stream = map_get(&streams->by_id, walk.key);
        struct group_offset offset = {.topic = arena_copy(arena, view_text(stream->topic->name)),
                                      .partition = stream->partition};
        decode(walk.value, arena, &offset);
        vec_push(out, offset);
    }
    if (out->count > 0)
        qsort(out->items, out->count, sizeof *out->items, compare_places);
}

bool group_offsets_exist(struct streams *streams, struct view group)
{
    LOCKED(&streams->lock);
    return map_get(&streams->group_offsets, group) != NULL;
}

void group_offsets_each_group(struct streams *streams,
                              void (*visit)(void *context, struct view group), void *context)
{
    LOCKED(&streams->lock);
    for (struct map_walk walk = {0}; map_next(&streams->group_offsets, &walk);)
        visit(context, walk.key);
}
