/* Frees the log's PLogs. One with no live slice is removed. One that stays mostly dead has its live
 * slices regrouped, stream by stream, into a new PLog.
 *
 * 1. A PLog goes only once the checkpoint has passed its end.
 * 2. The commit that repoints slices at their synced copies also marks the old PLog dead.
 */
#include "stream/reclaim.h"

#include "stream/internal.h"

/* What is left of a PLog often dies a moment later, when it too is converted. */
#define REGROUP_AFTER_MS (10 * SECOND_MS)
#define ROLL_SPARSE_BYTES MIB
#define COPY_GROUP_BYTES (4 * MIB)

/* Exact when it is 0. Otherwise it takes a stream's records to be of one size. */
static uint64_t live_bytes(struct streams *streams, const struct plog_share *share)
{
    struct stream *stream = map_get(&streams->by_id, MAP_KEY(share->stream));
    int64_t from = stream ? MAX(stream->first_logged, share->first_offset) : INT64_MAX;
    if (from > share->last_offset)
        return 0;
    double part = (double)(share->last_offset - from + 1) /
                  (double)(share->last_offset - share->first_offset + 1);
    return 1 + (uint64_t)((double)share->bytes * part);
}

struct regroup {
    struct plog_reader reader;
    struct plog_writer writer;
    struct plog_group group;
    struct meta_batch *batch;
    struct plog_share share;
    uint64_t source;
    enum status status;
    struct error *err;
};

static void regroup_free(struct regroup *regroup)
{
    plog_reader_free(&regroup->reader);
    plog_group_free(&regroup->group);
    if (plog_seal(&regroup->writer, &(struct error){0}) != OK)
        plog_abandon(&regroup->writer);
}

static enum status flush_copies(struct regroup *regroup)
{
    if (regroup->group.size > 0)
        TRY(plog_write(&regroup->writer, &regroup->group, &(uint32_t){0}, regroup->err));
    regroup->group.size = 0;
    return OK;
}

static enum status copy_slice(struct regroup *regroup, const struct slice *slice)
{
    OWNED(vec_free) struct frame_refs copies = {0};
    vec_each(frame, &slice->frames) {
        struct view payload;
        TRY(plog_read(&regroup->reader, frame->entry, &payload, regroup->err));
        struct frame_ref copy = *frame;
        copy.entry = plog_group_add(&regroup->group, (struct view){0}, payload);
        copy.entry.plog = regroup->writer.info.id;
        copy.entry.position += (uint32_t)regroup->writer.size;
        vec_push(&copies, copy);
        if (regroup->group.size >= COPY_GROUP_BYTES)
            TRY(flush_copies(regroup));
    }
    return slice_stage(regroup->batch, regroup->share.stream, copies.items, copies.count,
                       regroup->err);
}

static bool visit_slice(void *context, const struct slice *slice)
{
    struct regroup *regroup = context;
    if (slice->plog == regroup->source)
        regroup->status = copy_slice(regroup, slice);
    return regroup->status == OK && slice->last_offset < regroup->share.last_offset;
}

static enum status copy_live_slices(struct streams *streams, uint64_t source,
                                    const struct plog_shares *shares, struct meta_batch *batch,
                                    struct error *err)
{
    OWNED(regroup_free) struct regroup regroup = {
        .reader.pool = streams->options.pool, .batch = batch, .source = source, .err = err};
    TRY(plog_create(streams->options.pool, PLOG_REGROUPED, &regroup.writer, err));
    vec_each(share, shares) {
        if (live_bytes(streams, share) == 0)
            continue;
        regroup.share = *share;
        TRY(slices_scan(streams->meta, share->stream, share->first_offset, visit_slice, &regroup,
                        err));
        TRY(regroup.status);
    }
    TRY(flush_copies(&regroup));
    TRY(plog_sync(&regroup.writer, err));
    return plog_seal(&regroup.writer, err);
}

static bool has_stayed_sparse(struct streams *streams, uint64_t plog)
{
    int64_t *since_ms = map_get(&streams->sparse_since, MAP_KEY(plog));
    if (since_ms == NULL) {
        since_ms = mem_zeroed(sizeof *since_ms);
        *since_ms = streams_now_ms(streams);
        map_put(&streams->sparse_since, MAP_KEY(plog), since_ms);
    }
    return streams_now_ms(streams) - *since_ms >= REGROUP_AFTER_MS;
}

/* Whether no frame can still come to it, or be replayed from it. */
static bool is_settled(const struct streams *streams, const struct plog_info *info)
{
    struct log_position covered = streams->checkpointed;
    bool uncovered =
        info->kind == PLOG_LOG && info->size > PLOG_FIRST_POSITION &&
        (info->id > covered.plog || (info->id == covered.plog && info->size > covered.position));
    return info->state >= PLOG_SEALED && !uncovered;
}

static enum status remove_plog(struct streams *streams, uint64_t plog,
                               const struct plog_shares *shares, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = streams->meta};
    bool has_live = false;
    vec_each(share, shares) {
        has_live |= live_bytes(streams, share) > 0;
        batch_delete(&batch, key_of_pair(KEY_STREAM_IN_PLOG, plog, share->stream));
    }
    /* Should it fail, it waits its time again, and others get their turn. */
    free(map_remove(&streams->sparse_since, MAP_KEY(plog)));
    if (has_live)
        TRY(copy_live_slices(streams, plog, shares, &batch, err));
    return pool_remove(streams->options.pool, plog, &batch, err);
}

/* `*regrouped` keeps a pass to one regrouping, so that checkpoints are not held up. */
static enum status reclaim_plog(struct streams *streams, const struct plog_info *info,
                                bool *regrouped, struct error *err)
{
    OWNED(vec_free) struct plog_shares shares = {0};
    TRY(plog_shares_list(streams->meta, info->id, &shares, err));
    uint64_t live = 0;
    vec_each(share, &shares)
        live += live_bytes(streams, share);

    struct log_position covered = streams->checkpointed;
    uint64_t size = info->state == PLOG_OPEN ? covered.position : info->size;
    bool sparse = size >= ROLL_SPARSE_BYTES && live < size / 2;
    if (info->state == PLOG_OPEN && info->id == covered.plog &&
        (sparse || (live == 0 && shares.count > 0)))
        commit_log_roll(streams);
    if (info->state == PLOG_OPEN && info->kind == PLOG_LOG &&
        pool_wants_sealed(streams->options.pool, info->id))
        commit_log_roll(streams);
    if (!is_settled(streams, info) ||
        (live > 0 && (!sparse || !has_stayed_sparse(streams, info->id) || *regrouped)))
        return OK;
    *regrouped |= live > 0;
    return remove_plog(streams, info->id, &shares, err);
}

enum status reclaim_log(struct streams *streams, struct error *err)
{
    OWNED(vec_free) struct plog_infos plogs = {0};
    TRY(pool_list(streams->options.pool, 0, &plogs, err));
    bool regrouped = false;
    enum status status = OK;
    /* One PLog that cannot be read must not keep the others. */
    vec_each(info, &plogs) {
        struct error failure;
        if (info->kind != PLOG_BLOBS)
            status = error_keep_first(status, reclaim_plog(streams, info, &regrouped, &failure),
                                      &failure, err);
    }
    return status;
}

struct tally {
    uint64_t plog;
    const struct plog_share *share;
    uint64_t bytes;
};

static bool tally_slice(void *context, const struct slice *slice)
{
    struct tally *tally = context;
    tally->bytes += slice->plog == tally->plog ? slice->bytes : 0;
    return slice->last_offset < tally->share->last_offset;
}

/* A deleted stream may have been the topic's. Compaction recounts shares, so they show nothing. */
static enum status find_dead_frames(struct streams *streams, const struct topic *topic,
                                    const struct plog_info *info, const struct plog_shares *shares,
                                    bool *found, struct error *err)
{
    *found = shares->count == 0 && is_settled(streams, info);
    vec_each(share, shares) {
        const struct stream *stream = map_get(&streams->by_id, MAP_KEY(share->stream));
        if (*found || (stream != NULL && stream->topic != topic))
            continue;
        struct tally tally = {info->id, share};
        if (stream != NULL && !topic->options.compact && stream->cleaning.cleaned_to == 0)
            TRY(slices_scan(streams->meta, stream->id, share->first_offset, tally_slice, &tally,
                            err));
        *found = tally.bytes == 0 || tally.bytes < share->bytes;
    }
    return OK;
}

enum status reclaim_purge(struct streams *streams, const struct topic *topic,
                          const struct plog_info *info, struct error *err)
{
    OWNED(vec_free) struct plog_shares shares = {0};
    bool found;
    TRY(plog_shares_list(streams->meta, info->id, &shares, err));
    TRY(find_dead_frames(streams, topic, info, &shares, &found, err));
    if (!found)
        return OK;
    if (is_settled(streams, info))
        return remove_plog(streams, info->id, &shares, err);
    commit_log_roll(streams);
    return error_set(err, ERR_UNAVAILABLE, "the log's open file is not sealed yet");
}
