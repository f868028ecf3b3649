/* Leases, and the changes to the roster that come with them.
 *
 * 1. A node has a lease key exactly while it is on the roster.
 * 2. No clocks are compared. A node ends another's lease once it has itself watched that node's
 *    pulse stand still for the lease's length, with the metadata in reach all the while.
 */
#include "base/clock.h"
#include "base/log.h"
#include "cluster/internal.h"

enum {
    ATTEMPTS = 50
};

/* The next roster, while it is being made. */
struct revision {
    struct meta_batch batch;
    VEC(struct node) nodes;
    int32_t epoch;
    struct buf encoded;
};

static void revision_free(struct revision *revision)
{
    batch_free(&revision->batch);
    vec_free(&revision->nodes);
    buf_free(&revision->encoded);
}

static enum status revision_begin(struct revision *revision, struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    enum status status = batch_get(&revision->batch, key_of(KEY_ROSTER), &value, err);
    if (status != OK)
        return status == ERR_NOT_FOUND ? OK : status;
    OWNED(roster_release) struct roster *roster = roster_decode(buf_view(&value));
    if (roster == NULL)
        return meta_damaged(err, "the roster");
    revision->epoch = roster->epoch;
    vec_each(node, &roster->nodes)
        vec_push(&revision->nodes, *node);
    return OK;
}

static struct node *revision_find(struct revision *revision, uint64_t life)
{
    vec_each(node, &revision->nodes)
        if (node->life == life)
            return node;
    return NULL;
}

static enum status revision_stage(struct revision *revision, bool moves_work, struct error *err)
{
    uint64_t epoch = (uint64_t)revision->epoch;
    if (moves_work)
        TRY(batch_take_ids(&revision->batch, EPOCH_COUNTER, 1, &epoch, err));
    roster_encode((int32_t)epoch, revision->nodes.items, revision->nodes.count, &revision->encoded);
    batch_put(&revision->batch, key_of(KEY_ROSTER), buf_view(&revision->encoded));
    return OK;
}

static enum status revision_commit(struct cluster *cluster, struct revision *revision,
                                   bool moves_work, struct error *err)
{
    TRY(revision_stage(revision, moves_work, err));
    return feed_add(cluster, &revision->batch,
                    (struct feed_addition){FEED_ROSTER, buf_view(&revision->encoded)}, err);
}

static enum status try_take(struct cluster *cluster, struct error *err)
{
    OWNED(revision_free) struct revision revision = {{.meta = cluster->real}};
    int64_t began_ms = steady_ms();
    TRY(revision_begin(&revision, err));
    if (revision.nodes.count == NODES_MAX)
        return error_set(err, ERR_TOO_LARGE, "a cluster has %d nodes at most", NODES_MAX);
    vec_push(&revision.nodes, cluster->self);
    batch_put(&revision.batch, key_of_u64(KEY_LEASE, cluster->self.life), view_text(""));
    batch_put(&revision.batch, key_of_u64(KEY_PULSE, cluster->self.life), view_text(""));
    TRY(revision_stage(&revision, false, err));
    TRY(feed_stage_first(&revision.batch, buf_view(&revision.encoded), &cluster->feed.applied,
                         err));
    TRY(batch_commit(&revision.batch, err));
    cluster->roster = roster_decode(buf_view(&revision.encoded));
    cluster->valid_until_ms = began_ms + cluster->self.lease_ms;
    return OK;
}

enum status lease_take(struct cluster *cluster, struct error *err)
{
    batch_require(&cluster->lease, key_of_u64(KEY_LEASE, cluster->self.life), view_text(""));
    enum status status = ERR_CONFLICT;
    for (int i = 0; i < 20 * ATTEMPTS && status == ERR_CONFLICT; i++)
        status = try_take(cluster, err);
    return status;
}

/* With a `pulse`, only if that is still the node's last. */
static enum status try_remove(struct cluster *cluster, uint64_t life, struct view pulse,
                              struct error *err)
{
    OWNED(revision_free) struct revision revision = {{.meta = &cluster->fenced}};
    TRY(revision_begin(&revision, err));
    const struct node *node = revision_find(&revision, life);
    if (node == NULL)
        return error_set(err, ERR_NOT_FOUND, "the node is gone already");
    bool was_serving = node->serving;
    vec_remove(&revision.nodes, (size_t)(node - revision.nodes.items), 1);
    if (pulse.data != NULL)
        batch_require(&revision.batch, key_of_u64(KEY_PULSE, life), pulse);
    batch_delete(&revision.batch, key_of_u64(KEY_LEASE, life));
    batch_delete(&revision.batch, key_of_u64(KEY_PULSE, life));
    return revision_commit(cluster, &revision, was_serving, err);
}

enum status lease_end(struct cluster *cluster, uint64_t life, struct error *err)
{
    enum status status = ERR_CONFLICT;
    for (int i = 0; i < ATTEMPTS && status == ERR_CONFLICT; i++)
        status = try_remove(cluster, life, (struct view){0}, err);
    return cluster->over ? OK : status;
}

static enum status try_set_serving(struct cluster *cluster, bool serving, struct error *err)
{
    OWNED(revision_free) struct revision revision = {{.meta = &cluster->fenced}};
    TRY(revision_begin(&revision, err));
    struct node *self = revision_find(&revision, cluster->self.life);
    if (self == NULL)
        return cluster_end(cluster, "its lease has ended", err);
    if (self->serving == serving)
        return feed_sync(cluster, err);
    self->serving = serving;
    return revision_commit(cluster, &revision, true, err);
}

enum status lease_set_serving(struct cluster *cluster, bool serving, struct error *err)
{
    TRY(cluster_check(cluster, err));
    enum status status = ERR_CONFLICT;
    for (int i = 0; i < ATTEMPTS && status == ERR_CONFLICT; i++)
        status = try_set_serving(cluster, serving, err);
    return status;
}

enum status lease_check_reach(struct cluster *cluster, struct error *err)
{
    if (steady_ms() < cluster->valid_until_ms)
        return OK;
    LOCKED(&cluster->lock);
    if (cluster->last_renewal.code == OK)
        return OK;
    return error_set(err, ERR_UNAVAILABLE, "%s", cluster->last_renewal.message);
}

void lease_renew(void *context)
{
    struct cluster *cluster = context;
    if (cluster->over)
        return;
    /* Not through the fence, which shuts while renewals fail. */
    OWNED(batch_free) struct meta_batch batch = {
        .meta = cluster->real};
    struct error err = {0};
    int64_t began_ms = steady_ms();
    cluster->pulses++;
    batch_require(&batch, key_of_u64(KEY_LEASE, cluster->self.life), view_text(""));
    batch_put(&batch, key_of_u64(KEY_PULSE, cluster->self.life), MAP_KEY(cluster->pulses));
    enum status status = batch_commit(&batch, &err);
    if (status == OK)
        cluster->valid_until_ms = began_ms + cluster->self.lease_ms;
    OWNED(buf_free) struct buf value = {0};
    if (status == ERR_CONFLICT && meta_get(cluster->real, key_of_u64(KEY_LEASE, cluster->self.life),
                                           &value, &err) == ERR_NOT_FOUND)
        cluster_end(cluster, "its lease has ended", &err);
    LOCKED(&cluster->lock);
    cluster->last_renewal = err;
    cluster->last_renewal.code = status;
}

struct sighting {
    int64_t since_ms;
    size_t size;
    uint8_t pulse[8];
};

struct look {
    struct map before;
    struct map *now;
};

static bool note_pulse(void *context, struct view key, struct view value)
{
    struct look *look = context;
    struct cursor parts = key_parts(key);
    uint64_t life = cursor_u64(&parts);
    struct sighting *seen = map_remove(&look->before, MAP_KEY(life));
    if (seen == NULL || !view_equal(view_of(seen->pulse, seen->size), value)) {
        free(seen);
        seen = mem_zeroed(sizeof *seen);
        *seen = (struct sighting){steady_ms(), MIN(value.size, sizeof seen->pulse)};
        memcpy(seen->pulse, value.data, seen->size);
    }
    map_put(look->now, MAP_KEY(life), seen);
    return true;
}

static void end_silent_leases(struct cluster *cluster, const struct roster *roster)
{
    struct look look = {cluster->sightings, &cluster->sightings};
    struct error err;
    int64_t began_ms = steady_ms();
    cluster->sightings = (struct map){0};
    enum status status = meta_scan(cluster->real, key_of(KEY_PULSE), note_pulse, &look, &err);
    map_free_with(&look.before, free);
    /* What kept this node from the metadata may have kept the others from it too. */
    if (status != OK || steady_ms() >= cluster->valid_until_ms)
        map_free_with(&cluster->sightings, free);
    vec_each(node, &roster->nodes) {
        const struct sighting *seen = map_get(&cluster->sightings, MAP_KEY(node->life));
        if (seen != NULL && node->life != cluster->self.life &&
            began_ms - seen->since_ms > node->lease_ms &&
            try_remove(cluster, node->life, view_of(seen->pulse, seen->size), &err) == OK)
            log_warn("node %s has gone silent, and its work moves to the others", node->url);
    }
}

void lease_watch(void *context)
{
    struct cluster *cluster = context;
    OWNED(roster_release) struct roster *roster = cluster_roster(cluster);
    if (cluster->over)
        return;
    end_silent_leases(cluster, roster);
    locks_release_stale(cluster);
    /* The last node stays even if it is unfit, to tell clients to try again. */
    bool serving = roster_find(roster, cluster->self.life)->serving;
    bool should = !cluster->unfit || roster->serving.count == serving;
    if (cluster->wants_work && serving != should &&
        try_set_serving(cluster, should, &(struct error){0}) == OK)
        log_info(should ? "this node takes work again"
                        : "this node cannot reach the pool, so its work moves to the others");
}
