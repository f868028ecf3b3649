/* Frees the log's PLogs. One with no live slice is removed. One that stays mostly dead has its live
 * slices regrouped, stream by stream, into a new PLog.
 * Either happens only once the checkpoint has passed its end. For a cluster, see reclaim_shared.c.
 */
#include "stream/reclaim.h"

#include "stream/regroup.h"

/* What is left of a PLog often dies a moment later, when it too is converted. */
#define REGROUP_AFTER_MS (10 * SECOND_MS)
#define ROLL_SPARSE_BYTES MIB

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

static bool is_settled(struct streams *streams, const struct plog_info *info)
{
    LOCKED(&streams->lock);
    return checkpoint_covers(streams, info);
}

static enum status remove_plog(struct streams *streams, uint64_t plog,
                               const struct plog_shares *shares, struct error *err)
{
    OWNED(regroup_free) struct regroup regroup = {streams};
    regroup_add(&regroup, plog, shares);
    return regroup_run(&regroup, err);
}

/* `*regrouped` keeps a pass to one regrouping, so that checkpoints are not held up. */
static enum status reclaim_plog(struct streams *streams, const struct plog_info *info,
                                bool *regrouped, struct error *err)
{
    OWNED(vec_free) struct plog_shares shares = {0};
    TRY(plog_shares_list(streams->meta, info->id, &shares, err));
    uint64_t live = shares_live_bytes(streams, &shares);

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
    /* Should it fail, it waits its time again, and others get their turn. */
    free(map_remove(&streams->sparse_since, MAP_KEY(info->id)));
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
    /* In a cluster, only its writer knows whether a commit that names it is still to come. */
    *found =
        shares->count == 0 && is_settled(streams, info) && !pool_is_shared(streams->options.pool);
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
