#include "base/clock.h"
#include "cluster/internal.h"

#include <inttypes.h>
#include <unistd.h>

#define GIVE_WAY_MS (2 * SECOND_MS)
#define READ_AT_ONCE_BYTES (16 * MIB)

enum {
    LAST_ADDED = 0,
    LAST_TRIMMED = 1,
    ATTEMPTS = 30,
    PATIENCE = 5, /* attempts before the others are asked to wait */
    POLL_US = 1000,
    TRIMMED_AT_ONCE = 20000,
};

static enum status get_end(struct meta_batch *batch, uint64_t which, uint64_t *out,
                           struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    enum status status = batch_get(batch, key_of_u64(KEY_FEED_ENDS, which), &value, err);
    struct cursor in = cursor_of(buf_view(&value));
    *out = status == OK ? cursor_u64(&in) : 0;
    if (in.failed)
        return meta_damaged(err, "the end of the feed");
    return status == ERR_NOT_FOUND ? OK : status;
}

static void put_end(struct meta_batch *batch, uint64_t which, uint64_t number)
{
    uint8_t value[8];
    store_u64(value, number);
    batch_put(batch, key_of_u64(KEY_FEED_ENDS, which), view_of(value, sizeof value));
}

/* The token tells its writer whether an entry is the one whose outcome it does not know. */
static void stage_entry(struct meta_batch *batch, const struct feed_entry *entry, uint64_t token)
{
    OWNED(buf_free) struct buf value = {0};
    buf_put_u64(&value, token);
    buf_put_u8(&value, entry->kind);
    buf_put_view(&value, entry->payload);
    batch_put(batch, key_of_u64(KEY_FEED, entry->number), buf_view(&value));
    put_end(batch, LAST_ADDED, entry->number);
}

enum status feed_stage_first(struct meta_batch *batch, struct view roster, uint64_t *number,
                             struct error *err)
{
    TRY(get_end(batch, LAST_ADDED, number, err));
    stage_entry(batch, &(struct feed_entry){FEED_ROSTER, roster, ++*number}, 0);
    return OK;
}

/* Entries are copied out first, so that no scan stays open while they are applied. */
struct run {
    uint64_t next;
    struct buf values;
    bool has_gap;
};

static bool collect(void *context, struct view key, struct view value)
{
    struct run *run = context;
    struct cursor parts = key_parts(key);
    run->has_gap = cursor_u64(&parts) != run->next++;
    buf_put_sized(&run->values, value);
    return !run->has_gap && run->values.size < READ_AT_ONCE_BYTES;
}

static enum status visit_run(struct view values, uint64_t number, feed_visit *visit, void *context,
                             struct error *err)
{
    for (struct cursor all = cursor_of(values); cursor_left(&all) > 0; number++) {
        struct cursor in = cursor_of(cursor_sized(&all));
        cursor_u64(&in);
        struct feed_entry entry = {cursor_u8(&in), .number = number};
        entry.payload = cursor_rest(&in);
        TRY(in.failed ? meta_damaged(err, "an entry of the feed") : visit(context, &entry, err));
    }
    return OK;
}

enum status feed_read(struct meta *meta, uint64_t after, feed_visit *visit, void *context,
                      struct error *err)
{
    struct run run = {after + 1};
    enum status status = OK;
    do {
        uint64_t first = run.next;
        run.values.size = 0;
        status =
            meta_scan_from(meta, key_of(KEY_FEED), key_of_u64(KEY_FEED, first), collect, &run, err);
        if (status == OK && run.has_gap)
            status =
                error_set(err, ERR_CORRUPT, "the feed no longer has entry %" PRIu64, run.next - 1);
        if (status == OK)
            status = visit_run(buf_view(&run.values), first, visit, context, err);
    } while (status == OK && run.values.size >= READ_AT_ONCE_BYTES);
    buf_free(&run.values);
    return status;
}

static enum status adopt(struct cluster *cluster, struct view payload, struct error *err)
{
    const struct feed_follower *follower = &cluster->feed.follower;
    OWNED(roster_release) struct roster *roster = roster_decode(payload);
    if (roster == NULL)
        return meta_damaged(err, "the roster");
    /* Its locks are another's now, so it must not apply what they do. */
    if (roster_find(roster, cluster->self.life) == NULL)
        return cluster_end(cluster, "its lease has ended", err);
    if (follower->adopt != NULL)
        TRY(follower->adopt(follower->context, roster, err));
    LOCKED(&cluster->lock);
    roster_release(&cluster->roster);
    cluster->roster = roster_retain(roster);
    return OK;
}

static enum status apply(void *context, const struct feed_entry *entry, struct error *err)
{
    struct cluster *cluster = context;
    const struct feed_follower *follower = &cluster->feed.follower;
    if (entry->kind == FEED_ROSTER)
        TRY(adopt(cluster, entry->payload, err));
    else if (entry->kind >= FEED_FIRST_FREE_KIND && follower->apply != NULL)
        TRY(follower->apply(follower->context, entry, err));
    cluster->feed.give_way_until_ms = entry->kind == FEED_GIVE_WAY ? steady_ms() + GIVE_WAY_MS : 0;
    cluster->feed.applied = entry->number;
    return OK;
}

/* Memory that may be half changed is only fit to be thrown away. */
static enum status end_unless_passing(struct cluster *cluster, enum status status,
                                      struct error *err)
{
    return status == OK || status == ERR_UNAVAILABLE ? status
                                                     : cluster_end(cluster, err->message, err);
}

static enum status catch_up(struct cluster *cluster, struct error *err)
{
    TRY(cluster_check(cluster, err));
    TRY(lease_check_reach(cluster, err));
    return end_unless_passing(
        cluster, feed_read(cluster->real, cluster->feed.applied, apply, cluster, err), err);
}

uint64_t feed_ticket(const struct cluster *cluster)
{
    return cluster ? cluster->feed.syncs_begun : 0;
}

enum status feed_sync(struct cluster *cluster, struct error *err)
{
    return feed_sync_since(cluster, feed_ticket(cluster), err);
}

enum status feed_sync_since(struct cluster *cluster, uint64_t ticket, struct error *err)
{
    if (cluster == NULL)
        return OK;
    struct feed *feed = &cluster->feed;
    LOCKED(&feed->lock);
    /* Callers that waited together share the next one. */
    if (feed->syncs_begun == ticket) {
        feed->syncs_begun++;
        feed->last_sync.code = catch_up(cluster, &feed->last_sync);
    }
    if (feed->last_sync.code != OK)
        *err = feed->last_sync;
    return feed->last_sync.code;
}

struct replay {
    uint64_t last;
    feed_visit *visit;
    void *context;
};

static enum status replay_if_applied(void *context, const struct feed_entry *entry,
                                     struct error *err)
{
    const struct replay *replay = context;
    return entry->number <= replay->last ? replay->visit(replay->context, entry, err) : OK;
}

enum status feed_follow(struct cluster *cluster, uint64_t after, feed_visit *replay,
                        struct feed_follower follower, struct error *err)
{
    LOCKED(&cluster->feed.lock);
    TRY(feed_read(cluster->real, after, replay_if_applied,
                  &(struct replay){cluster->feed.applied, replay, follower.context}, err));
    TRY(follower.adopt(follower.context, cluster->roster, err));
    cluster->feed.follower = follower;
    return OK;
}

void feed_unfollow(struct cluster *cluster)
{
    if (cluster == NULL)
        return;
    LOCKED(&cluster->feed.lock);
    cluster->feed.follower = (struct feed_follower){0};
}

/* OK if the entry is there, and ERR_CONFLICT if another has its place. */
static enum status find_outcome(struct meta *meta, uint64_t number, uint64_t token,
                                struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    if (meta_get(meta, key_of_u64(KEY_FEED, number), &value, &(struct error){0}) != OK)
        return ERR_UNKNOWN_OUTCOME;
    struct cursor in = cursor_of(buf_view(&value));
    return err->code = cursor_u64(&in) == token ? OK : ERR_CONFLICT;
}

static enum status try_add(struct cluster *cluster, struct meta_batch *batch,
                           const struct feed_addition *addition, struct error *err)
{
    struct feed_entry entry = {addition->kind, addition->payload, cluster->feed.applied + 1};
    uint64_t token = random_u64();
    uint8_t last[8];
    store_u64(last, cluster->feed.applied);
    batch_require(batch, key_of_u64(KEY_FEED_ENDS, LAST_ADDED), view_of(last, sizeof last));
    stage_entry(batch, &entry, token);
    enum status status = batch_commit(batch, err);
    batch_forget(batch, key_of_u64(KEY_FEED, entry.number));
    if (status == ERR_UNKNOWN_OUTCOME)
        status = find_outcome(cluster->real, entry.number, token, err);
    TRY(status);
    if (end_unless_passing(cluster, apply(cluster, &entry, err), err) != OK)
        return err->code = ERR_UNKNOWN_OUTCOME;
    return OK;
}

/* For a conflict that no new entry explains. */
static enum status check_not_rewound(struct cluster *cluster, struct error *err)
{
    OWNED(batch_free) struct meta_batch reading = {.meta = cluster->real};
    uint64_t last;
    TRY(get_end(&reading, LAST_ADDED, &last, err));
    if (last < cluster->feed.applied)
        return cluster_end(cluster, "the metadata has gone back to an earlier state", err);
    return error_set(err, ERR_CONFLICT, "the metadata was changed meanwhile");
}

static enum status give_way(struct cluster *cluster, struct error *err)
{
    while (steady_ms() < cluster->feed.give_way_until_ms) {
        usleep(POLL_US);
        TRY(catch_up(cluster, err));
    }
    return OK;
}

/* A large commit would never beat small ones that keep coming. */
static enum status ask_for_way(struct cluster *cluster, struct meta *meta, struct error *err)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        OWNED(batch_free) struct meta_batch batch = {.meta = meta};
        TRY(give_way(cluster, err));
        enum status status = try_add(cluster, &batch, &(struct feed_addition){FEED_GIVE_WAY}, err);
        if (status == OK)
            cluster->feed.asked_at = cluster->feed.applied;
        if (status != ERR_CONFLICT)
            return status == OK ? OK : (err->code = ERR_UNAVAILABLE);
        TRY(catch_up(cluster, err));
    }
    return OK;
}

static enum status add(struct cluster *cluster, struct meta_batch *batch,
                       struct feed_addition addition, struct error *err)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        TRY(attempt >= PATIENCE ? ask_for_way(cluster, batch->meta, err) : give_way(cluster, err));
        uint64_t applied = cluster->feed.applied;
        if (addition.check != NULL)
            TRY(addition.check(addition.context, err));
        enum status status = try_add(cluster, batch, &addition, err);
        if (status != ERR_CONFLICT)
            return status;
        TRY(catch_up(cluster, err));
        if (cluster->feed.applied == applied)
            return check_not_rewound(cluster, err);
    }
    return error_set(err, ERR_UNAVAILABLE, "other nodes keep getting into the feed first");
}

enum status feed_add(struct cluster *cluster, struct meta_batch *batch,
                     struct feed_addition addition, struct error *err)
{
    LOCKED(&cluster->feed.lock);
    enum status status = add(cluster, batch, addition, err);
    OWNED(batch_free) struct meta_batch empty = {.meta = batch->meta};
    if (status != OK && cluster->feed.asked_at == cluster->feed.applied)
        (void)!try_add(cluster, &empty, &(struct feed_addition){FEED_GO_ON}, &(struct error){0});
    return status;
}

enum status feed_trim(struct meta *meta, uint64_t last, struct error *err)
{
    for (;;) {
        OWNED(batch_free) struct meta_batch batch = {.meta = meta};
        uint64_t trimmed;
        TRY(get_end(&batch, LAST_TRIMMED, &trimmed, err));
        if (trimmed >= last)
            return OK;
        while (trimmed < last && batch.writes.count < TRIMMED_AT_ONCE)
            batch_delete(&batch, key_of_u64(KEY_FEED, ++trimmed));
        put_end(&batch, LAST_TRIMMED, trimmed);
        TRY(batch_commit(&batch, err));
    }
}
