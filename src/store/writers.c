/* Whose a PLog is to reclaim, in a cluster. Only its writer knows whether a commit that names it is
 * still to come, so it stays that node's while the node has a lease, and is then the steward's. */
#include "cluster/feed.h"
#include "store/pool_internal.h"

struct listing {
    enum plog_kind kind;
    struct plog_infos *out;
};

static bool collect_info(void *context, const struct plog_record *record)
{
    struct listing *listing = context;
    if (listing->kind == 0 || listing->kind == record->info.kind)
        vec_push(listing->out, record->info);
    return true;
}

enum status pool_list_all(struct pool *pool, enum plog_kind kind, struct plog_infos *out,
                          struct error *err)
{
    return plog_records_scan(pool->meta, 0, collect_info, &(struct listing){kind, out}, err);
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

enum status pool_list(struct pool *pool, enum plog_kind kind, struct plog_infos *out,
                      struct error *err)
{
    struct cluster *cluster = cluster_of(pool->meta);
    if (cluster == NULL)
        return pool_list_all(pool, kind, out, err);
    OWNED(vec_free) struct plog_infos all = {0};
    TRY(pool_list_all(pool, kind, &all, err));
    /* After the listing, so that the roster has every writer that is alive. */
    TRY(feed_sync(cluster, err));
    OWNED(roster_release) struct roster *roster = cluster_roster(cluster);
    bool is_steward = cluster_is_self(cluster, roster_steward(roster));
    vec_each(info, &all) {
        bool abandoned = is_steward && roster_find(roster, info->writer) == NULL;
        if (info->writer == cluster_life(cluster) ||
            (abandoned && take_over(pool, info, err) == OK))
            vec_push(out, *info);
    }
    return OK;
}
