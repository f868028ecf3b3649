/* Whose a PLog is to reclaim, in a cluster. Only its writer knows whether a commit that names it is
 * still to come, so it stays that node's while the node has a lease, and is then the steward's. */
#include "cluster/feed.h"
#include "store/pool_internal.h"

struct listing {
    enum plog_kind kind;
    size_t left;
    struct plog_infos *out;
};

static bool collect_info(void *context, const struct plog_record *record)
{
    struct listing *listing = context;
    if (listing->kind == 0 || listing->kind == record->info.kind)
        vec_push(listing->out, record->info);
    return --listing->left > 0;
}

enum status pool_list_all(struct pool *pool, enum plog_kind kind, struct plog_infos *out,
                          struct error *err)
{
    return plog_records_scan(pool->meta, 0, collect_info, &(struct listing){kind, SIZE_MAX, out},
                             err);
}

/* A failure has kept its writer from sealing or removing it. */
static bool is_left_behind(struct pool *pool, const struct plog_info *info)
{
    LOCKED(&pool->lock);
    return info->state < PLOG_SEALED && pool->creating == 0 && !pool_has_sink(pool, info->id);
}

/* Nothing points into one that is being created, and an open one has had its only sync. */
static enum status take_over(struct pool *pool, struct plog_info *info, struct error *err)
{
    struct plog_record record;
    if (info->state == PLOG_CREATING || info->state == PLOG_OPEN) {
        TRY(plog_record_get(pool->meta, info->id, &record, err));
        if (record.info.state != PLOG_SEALED) {
            record.info.state = record.info.state == PLOG_OPEN ? PLOG_SEALED : PLOG_DEAD;
            TRY(pool_update(pool, &record.layout, &record, err));
        }
        *info = record.info;
    }
    return OK;
}

static enum status keep_ours(struct pool *pool, struct plog_infos *infos, struct error *err)
{
    struct cluster *cluster = cluster_of(pool->meta);
    if (cluster == NULL)
        return OK;
    /* After the listing, so that the roster has every writer that is alive. */
    TRY(feed_sync(cluster, err));
    OWNED(roster_release) struct roster *roster = cluster_roster(cluster);
    bool is_steward = cluster_is_self(cluster, roster_steward(roster));
    size_t kept = 0;
    vec_each(info, infos) {
        bool is_own = info->writer == cluster_life(cluster);
        bool abandoned = is_own ? is_left_behind(pool, info)
                                : is_steward && roster_find(roster, info->writer) == NULL;
        if (abandoned ? take_over(pool, info, err) == OK : is_own)
            infos->items[kept++] = *info;
    }
    infos->count = kept;
    return OK;
}

enum status pool_list(struct pool *pool, enum plog_kind kind, struct plog_infos *out,
                      struct error *err)
{
    TRY(pool_list_all(pool, kind, out, err));
    return keep_ours(pool, out, err);
}

enum status pool_list_some(struct pool *pool, uint64_t *next, size_t count, struct plog_infos *out,
                           struct error *err)
{
    TRY(plog_records_scan(pool->meta, *next, collect_info, &(struct listing){0, count, out}, err));
    if (out->count > 0)
        *next = vec_last(out)->id + 1;
    return keep_ours(pool, out, err);
}
