#include "stream/regroup.h"

#define COPY_GROUP_BYTES (4 * MIB)

static uint64_t live_bytes(struct streams *streams, const struct plog_share *share)
{
    LOCKED(&streams->lock);
    struct stream *stream = map_get(&streams->by_id, MAP_KEY(share->stream));
    int64_t from = stream ? MAX(stream->first_logged, share->first_offset) : INT64_MAX;
    if (from > share->last_offset)
        return 0;
    double part = (double)(share->last_offset - from + 1) /
                  (double)(share->last_offset - share->first_offset + 1);
    return 1 + (uint64_t)((double)share->bytes * part);
}

uint64_t shares_live_bytes(struct streams *streams, const struct plog_shares *shares)
{
    uint64_t live = 0;
    vec_each(share, shares)
        live += live_bytes(streams, share);
    return live;
}

void regroup_add(struct regroup *regroup, uint64_t plog, const struct plog_shares *shares)
{
    uint64_t before = regroup->live_bytes;
    vec_push(&regroup->plogs, plog);
    vec_each(share, shares) {
        uint64_t live = live_bytes(regroup->streams, share);
        regroup->live_bytes += live;
        if (live > 0)
            vec_push(&regroup->live, *share);
        batch_delete(&regroup->batch, key_of_pair(KEY_STREAM_IN_PLOG, plog, share->stream));
    }
    if (regroup->live_bytes == before)
        return;
    struct plog_reader *reader = mem_zeroed(sizeof *reader);
    reader->pool = regroup->streams->options.pool;
    map_put(&regroup->sources, MAP_KEY(plog), reader);
}

static void free_reader(void *reader)
{
    plog_reader_free(reader);
    free(reader);
}

void regroup_free(struct regroup *regroup)
{
    vec_free(&regroup->plogs);
    map_free_with(&regroup->sources, free_reader);
    vec_free(&regroup->live);
    batch_free(&regroup->batch);
}

struct copying {
    struct regroup *regroup;
    struct plog_writer writer;
    struct plog_group group;
    struct plog_share span; /* of the stream in hand, over all the sources */
    enum status status;
    struct error *err;
};

static void copying_free(struct copying *copying)
{
    plog_group_free(&copying->group);
    plog_discard(&copying->writer);
}

static enum status flush_copies(struct copying *copying)
{
    if (copying->group.size > 0)
        TRY(plog_write(&copying->writer, &copying->group, &(uint32_t){0}, copying->err));
    copying->group.size = 0;
    return OK;
}

static enum status copy_slice(struct copying *copying, struct plog_reader *reader,
                              const struct slice *slice)
{
    OWNED(vec_free) struct frame_refs copies = {0};
    vec_each(frame, &slice->frames) {
        struct view payload;
        TRY(plog_read(reader, frame->entry, &payload, copying->err));
        struct frame_ref copy = *frame;
        copy.entry = plog_group_add(&copying->group, (struct view){0}, payload);
        copy.entry.plog = copying->writer.info.id;
        copy.entry.position += (uint32_t)copying->writer.size;
        vec_push(&copies, copy);
        if (copying->group.size >= COPY_GROUP_BYTES)
            TRY(flush_copies(copying));
    }
    struct meta_batch *batch = &copying->regroup->batch;
    uint64_t stream = copying->span.stream;
    batch_require(batch, slice_key(stream, slice->last_offset), slice->stored);
    plog_share_start(batch, copying->writer.info.id, stream);
    return slice_stage(batch, stream, copies.items, copies.count, copying->err);
}

static bool visit_slice(void *context, const struct slice *slice)
{
    struct copying *copying = context;
    struct plog_reader *reader = map_get(&copying->regroup->sources, MAP_KEY(slice->plog));
    if (reader != NULL)
        copying->status = copy_slice(copying, reader, slice);
    return copying->status == OK && slice->last_offset < copying->span.last_offset;
}

static int compare_shares(const void *left, const void *right)
{
    const struct plog_share *a = left;
    const struct plog_share *b = right;
    if (a->stream != b->stream)
        return a->stream > b->stream ? 1 : -1;
    return (a->first_offset > b->first_offset) - (a->first_offset < b->first_offset);
}

static enum status copy_live_slices(struct copying *copying)
{
    struct regroup *regroup = copying->regroup;
    struct plog_shares *live = &regroup->live;
    TRY(plog_create_whole(regroup->streams->options.pool, PLOG_REGROUPED, &copying->writer,
                          copying->err));
    for (struct map_walk walk = {0};
         regroup->sources.count > 1 && map_next(&regroup->sources, &walk);)
        plog_preload(walk.value, map_key_u64(walk.key));
    qsort(live->items, live->count, sizeof *live->items, compare_shares);
    for (size_t i = 0; i < live->count;) {
        struct plog_share *span = &copying->span;
        for (*span = live->items[i]; i < live->count && live->items[i].stream == span->stream; i++)
            span->last_offset = MAX(span->last_offset, live->items[i].last_offset);
        TRY(slices_scan(regroup->batch.meta, span->stream, span->first_offset, visit_slice, copying,
                        copying->err));
        TRY(copying->status);
    }
    TRY(flush_copies(copying));
    TRY(plog_sync(&copying->writer, copying->err));
    plog_stage_seal(&copying->writer, &regroup->batch);
    return OK;
}

enum status regroup_run(struct regroup *regroup, struct error *err)
{
    OWNED(copying_free) struct copying copying = {regroup, .err = err};
    regroup->batch.meta = regroup->streams->meta;
    if (regroup->live.count > 0)
        TRY(copy_live_slices(&copying));
    enum status status = pool_remove_all(regroup->streams->options.pool, regroup->plogs.items,
                                         regroup->plogs.count, &regroup->batch, err);
    /* Any other failure may have come after the commit. */
    if (status != ERR_CONFLICT && status != ERR_NOT_FOUND)
        plog_abandon(&copying.writer);
    return status;
}
