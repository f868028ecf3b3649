/* Frees and merges the log's PLogs in a cluster, where each group is a PLog of its own. Every node
 * does this for those that it wrote, on one thread, and under no lock of the cluster's. */
#include "stream/regroup.h"

/* Many groups are dead by then, as their records have been converted. */
#define LOOK_AFTER_MS (10 * SECOND_MS)
#define MERGE_AFTER_MS MINUTE_MS
#define SMALL_BYTES (4 * MIB)
#define MERGED_BYTES (32 * MIB)

enum {
    MERGED_PLOGS = 512,
    REMOVED_PLOGS = 4096,
    LINGERING_PLOGS = 512,
    RECENT_IDS = 20000,
    SURVEYED_PLOGS = 2000,
};

struct pass {
    struct streams *streams;
    struct map first_seen; /* takes the place of the service's, so that it has no leftovers */
    struct regroup dead;
    struct regroup lingering; /* dead before, as a backup may keep many for long */
    struct regroup small;
    struct regroup sparse;
    uint64_t small_bytes;
    bool must_merge;
    uint64_t recent_from;
};

static void pass_free(struct pass *pass)
{
    map_free_with(&pass->streams->sparse_since, free);
    pass->streams->sparse_since = pass->first_seen;
    regroup_free(&pass->dead);
    regroup_free(&pass->lingering);
    regroup_free(&pass->small);
    regroup_free(&pass->sparse);
}

static int64_t known_for_ms(struct pass *pass, uint64_t plog)
{
    int64_t now_ms = streams_now_ms(pass->streams);
    int64_t *since_ms = map_remove(&pass->streams->sparse_since, MAP_KEY(plog));
    if (since_ms == NULL)
        *(since_ms = mem_zeroed(sizeof *since_ms)) = now_ms;
    map_put(&pass->first_seen, MAP_KEY(plog), since_ms);
    return now_ms - *since_ms;
}

static bool is_full(const struct pass *pass)
{
    return pass->small.plogs.count >= MERGED_PLOGS || pass->small_bytes >= MERGED_BYTES;
}

static bool is_small(const struct plog_info *info)
{
    return info->kind == PLOG_GROUP && info->size < SMALL_BYTES;
}

static enum status consider_small(struct pass *pass, const struct plog_info *info, int64_t age_ms,
                                  struct error *err)
{
    if (age_ms < LOOK_AFTER_MS || is_full(pass) || pass->dead.plogs.count >= REMOVED_PLOGS)
        return OK;
    OWNED(vec_free) struct plog_shares shares = {0};
    TRY(plog_shares_list(pass->streams->meta, info->id, &shares, err));
    bool is_dead = shares_live_bytes(pass->streams, &shares) == 0;
    regroup_add(is_dead ? &pass->dead : &pass->small, info->id, &shares);
    pass->small_bytes += is_dead ? 0 : info->size;
    pass->must_merge |= is_full(pass) || (!is_dead && age_ms >= MERGE_AFTER_MS);
    return OK;
}

static enum status consider_large(struct pass *pass, const struct plog_info *info,
                                  struct error *err)
{
    OWNED(vec_free) struct plog_shares shares = {0};
    TRY(plog_shares_list(pass->streams->meta, info->id, &shares, err));
    uint64_t live = shares_live_bytes(pass->streams, &shares);
    if (live == 0)
        regroup_add(&pass->dead, info->id, &shares);
    else if (info->size >= SMALL_BYTES && live < info->size / 2 && pass->sparse.plogs.count == 0)
        regroup_add(&pass->sparse, info->id, &shares);
    return OK;
}

static enum status list_settled(struct streams *streams, uint64_t *next, size_t count,
                                struct plog_infos *out, struct error *err)
{
    TRY(pool_list_some(streams->options.pool, next, count, out, err));
    /* This node seals a PLog, and makes the commit that names it, under one hold of this. */
    LOCKED(&streams->admin_lock);
    LOCKED(&streams->lock);
    size_t kept = 0;
    vec_each(info, out)
        if (info->kind != PLOG_BLOBS && checkpoint_covers(streams, info))
            out->items[kept++] = *info;
    out->count = kept;
    return OK;
}

static enum status look_at_recent(struct pass *pass, struct error *err)
{
    struct shared_state *shared = &pass->streams->shared;
    OWNED(vec_free) struct plog_infos plogs = {0};
    uint64_t next = pass->recent_from = shared->next_plog - MIN(shared->next_plog, RECENT_IDS);
    TRY(list_settled(pass->streams, &next, SIZE_MAX, &plogs, err));
    shared->next_plog = MAX(shared->next_plog, next);
    vec_each(info, &plogs)
        if (is_small(info) && info->state != PLOG_DEAD)
            TRY(consider_small(pass, info, known_for_ms(pass, info->id), err));
    return OK;
}

/* Goes round all the others, a part in each pass. */
static enum status survey(struct pass *pass, struct error *err)
{
    struct shared_state *shared = &pass->streams->shared;
    OWNED(vec_free) struct plog_infos plogs = {0};
    uint64_t next = shared->survey_from;
    TRY(list_settled(pass->streams, &next, SURVEYED_PLOGS, &plogs, err));
    shared->survey_from = next > shared->survey_from && next < shared->next_plog ? next : 0;
    vec_each(info, &plogs) {
        if (info->state == PLOG_DEAD && pass->lingering.plogs.count < LINGERING_PLOGS)
            regroup_add(&pass->lingering, info->id, &(struct plog_shares){0});
        if (info->state == PLOG_DEAD)
            continue;
        if (!is_small(info))
            TRY(consider_large(pass, info, err));
        else if (info->id < pass->recent_from)
            TRY(consider_small(pass, info, MERGE_AFTER_MS, err));
    }
    return OK;
}

enum status streams_reclaim_shared(struct streams *streams, struct error *err)
{
    OWNED(pass_free) struct pass pass = {streams, .dead = {streams}, {streams}, {streams}, {streams}};
    TRY(look_at_recent(&pass, err));
    TRY(survey(&pass, err));
    struct regroup *due[] = {&pass.dead, &pass.lingering, &pass.sparse,
                             pass.must_merge ? &pass.small : NULL};
    enum status status = OK;
    for (size_t i = 0; i < COUNT_OF(due); i++) {
        struct error failure;
        /* A PLog that has gone meanwhile was another's to free after all. */
        if (due[i] != NULL && due[i]->plogs.count > 0 && regroup_run(due[i], &failure) != OK &&
            failure.code != ERR_NOT_FOUND)
            status = error_keep_first(status, failure.code, &failure, err);
    }
    return status;
}
