#include "base/clock.h"
#include "base/log.h"
#include "cluster/internal.h"

#include <unistd.h>

enum {
    FOLLOW_MS = 20,
    RENEWALS_PER_LEASE = 8,
    WATCH_MS = 200,
};

static struct cluster *owner_of(struct meta *meta)
{
    return CONTAINER_OF(meta, struct cluster, fenced);
}

static enum status scan(struct meta *meta, struct view prefix, struct view from, meta_visit *visit,
                        void *context, struct error *err)
{
    struct meta *real = owner_of(meta)->real;
    TRY(lease_check_reach(owner_of(meta), err));
    return real->ops->scan(real, prefix, from, visit, context, err);
}

static enum status get(struct meta *meta, struct view key, struct buf *value, struct error *err)
{
    struct meta *real = owner_of(meta)->real;
    TRY(lease_check_reach(owner_of(meta), err));
    return real->ops->get(real, key, value, err);
}

static void add_all(struct map *to, const struct map *from)
{
    for (struct map_walk walk = {0}; map_next(from, &walk);)
        map_put(to, walk.key, walk.value);
}

static enum status commit(struct meta *meta, const struct meta_batch *batch, struct error *err)
{
    struct cluster *cluster = owner_of(meta);
    TRY(cluster_check(cluster, err));
    TRY(lease_check_reach(cluster, err));
    OWNED(map_free) struct map conditions = {0};
    add_all(&conditions, &batch->conditions);
    add_all(&conditions, &cluster->lease.conditions);
    struct meta_batch fenced = {cluster->real, batch->writes, conditions};
    return cluster->real->ops->commit(cluster->real, &fenced, err);
}

static enum status maintain(struct meta *meta, bool rewrite, struct error *err)
{
    struct meta *real = owner_of(meta)->real;
    return real->ops->maintain(real, rewrite, err);
}

static void survey(struct meta *meta, struct meta_survey *out)
{
    meta_survey(owner_of(meta)->real, out);
}

static const struct meta_ops fenced_ops = {
    .scan = scan, .get = get, .commit = commit, .maintain = maintain, .survey = survey};

struct meta *cluster_meta(struct cluster *cluster)
{
    return &cluster->fenced;
}

struct cluster *cluster_of(struct meta *meta)
{
    return meta->ops == &fenced_ops ? owner_of(meta) : NULL;
}

/* Whoever needs the feed meets its failures too. */
static void follow(void *cluster)
{
    (void)!feed_sync(cluster, &(struct error){0});
}

static void cluster_free(struct cluster *cluster)
{
    batch_free(&cluster->lease);
    roster_release(&cluster->roster);
    map_free_with(&cluster->sightings, free);
    free(cluster);
}

enum status cluster_join(struct meta *meta, const struct node *self, struct cluster **out,
                         struct error *err)
{
    struct cluster *cluster = mem_zeroed(sizeof *cluster);
    cluster->fenced.ops = &fenced_ops;
    cluster->real = meta;
    cluster->self = *self;
    cluster->self.life = random_u64() | 1;
    cluster->self.serving = false;
    pthread_mutex_init(&cluster->lock, NULL);
    pthread_mutex_init(&cluster->feed.lock, NULL);
    for (size_t i = 0; i < CLUSTER_LOCKS; i++)
        pthread_mutex_init(&cluster->locks[i].lock, NULL);
    if (lease_take(cluster, err) != OK) {
        cluster_free(cluster);
        return error_prefix(err, "join the cluster");
    }
    cluster->tickers[0] =
        ticker_start("lease", self->lease_ms / RENEWALS_PER_LEASE, lease_renew, cluster);
    cluster->tickers[1] = ticker_start("node watch", WATCH_MS, lease_watch, cluster);
    cluster->tickers[2] = ticker_start("feed", FOLLOW_MS, follow, cluster);
    *out = cluster;
    return OK;
}

void cluster_leave(struct cluster *cluster)
{
    if (cluster == NULL)
        return;
    for (size_t i = 0; i < COUNT_OF(cluster->tickers); i++)
        ticker_stop(cluster->tickers[i]);
    struct error err;
    if (!cluster->over && lease_end(cluster, cluster->self.life, &err) != OK)
        log_warn("the other nodes must wait out this one's lease: %s", err.message);
    cluster_free(cluster);
}

/* Another life at this node's address, or NULL. */
static const struct node *find_twin(const struct cluster *cluster, const struct roster *roster)
{
    vec_each(node, &roster->nodes)
        if (node->id == cluster->self.id && node->life != cluster->self.life)
            return node;
    return NULL;
}

enum status cluster_serve(struct cluster *cluster, struct error *err)
{
    for (int64_t began_ms = steady_ms();; usleep(FOLLOW_MS * 1000)) {
        TRY(feed_sync(cluster, err));
        OWNED(roster_release) struct roster *roster = cluster_roster(cluster);
        const struct node *twin = find_twin(cluster, roster);
        if (twin == NULL)
            break;
        if (steady_ms() - began_ms > 2 * (int64_t)twin->lease_ms + 5 * SECOND_MS)
            return error_set(err, ERR_EXISTS,
                             "another node is known by the address %s; set kafka.advertise",
                             address_format(&twin->kafka.items[0]).text);
    }
    cluster->wants_work = true;
    return lease_set_serving(cluster, true, err);
}

void cluster_set_fit(struct cluster *cluster, bool fit)
{
    cluster->unfit = !fit;
}

void cluster_stand_aside(struct cluster *cluster)
{
    if (cluster == NULL)
        return;
    cluster->wants_work = false;
    (void)!lease_set_serving(cluster, false, &(struct error){0});
}

enum status cluster_end(struct cluster *cluster, const char *why, struct error *err)
{
    {
        LOCKED(&cluster->lock);
        if (!cluster->over)
            error_set(&cluster->ending, ERR_UNAVAILABLE, "this node is out of the cluster: %s",
                      why);
        cluster->over = true;
    }
    return cluster_check(cluster, err);
}

enum status cluster_check(struct cluster *cluster, struct error *err)
{
    if (cluster == NULL || !cluster->over)
        return OK;
    *err = cluster->ending;
    return ERR_UNAVAILABLE;
}

uint64_t cluster_life(const struct cluster *cluster)
{
    return cluster ? cluster->self.life : 0;
}

struct roster *cluster_roster(struct cluster *cluster)
{
    if (cluster == NULL)
        return NULL;
    LOCKED(&cluster->lock);
    return roster_retain(cluster->roster);
}

bool cluster_is_self(const struct cluster *cluster, const struct node *node)
{
    return node != NULL && node->life == cluster->self.life && !cluster->over &&
           steady_ms() < cluster->valid_until_ms;
}

bool cluster_is_steward(struct cluster *cluster)
{
    OWNED(roster_release) struct roster *roster = cluster_roster(cluster);
    return cluster == NULL || cluster_is_self(cluster, roster_steward(roster));
}

bool cluster_owns_table(struct cluster *cluster, const struct table_name *name)
{
    OWNED(roster_release) struct roster *roster = cluster_roster(cluster);
    return cluster == NULL || cluster_is_self(cluster, roster_table_owner(roster, name));
}
