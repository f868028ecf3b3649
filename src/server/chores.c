#include "server/chores.h"

#include "base/log.h"
#include "base/metrics.h"
#include "convert/archiver.h"
#include "object/bucket_tree.h"
#include "object/uploads.h"
#include "store/status.h"

struct chore {
    const char *name;
    enum status (*run)(struct lake *lake, struct error *err);
    int64_t interval_ms;
    /* Without this it takes a tenth of a core at most, however much there is to look through. */
    bool paces_itself;
    bool only_in_cluster;
    bool also_in_restore;
    /* In a cluster it is mostly round trips, so it rests three times as long as it took. */
    bool reads_much;
};

static enum status maintain_tables(struct lake *lake, struct error *err)
{
    return tables_maintain(lake->tables, err);
}

static enum status expire_uploads(struct lake *lake, struct error *err)
{
    return uploads_expire(lake->meta, &system_clock, err);
}

static enum status sweep_buckets(struct lake *lake, struct error *err)
{
    return buckets_sweep(lake->meta, err);
}

static enum status optimize_tables(struct lake *lake, struct error *err)
{
    return brain_run(lake->brain, err);
}

static enum status archive_topics(struct lake *lake, struct error *err)
{
    return archiver_run(&lake->conversion, lake->streams, err);
}

static enum status watch_disks(struct lake *lake, struct error *err)
{
    (void)err;
    IO_CLASS(IO_READ);
    members_watch(lake->members);
    return OK;
}

static enum status reclaim_log(struct lake *lake, struct error *err)
{
    return streams_reclaim_shared(lake->streams, err);
}

static enum status reclaim_blobs(struct lake *lake, struct error *err)
{
    return blobs_reclaim(lake->blobs, err);
}

static enum status reclaim_volumes(struct lake *lake, struct error *err)
{
    return volumes_reclaim(lake->volumes, err);
}

static const struct chore table[] = {
    {"maintenance", lake_maintain, SECOND_MS},
    {"MetaFresher", maintain_tables, SECOND_MS, .reads_much = true},
    {"upload expiry", expire_uploads, MINUTE_MS},
    {"bucket sweep", sweep_buckets, SECOND_MS},
    {"LakeBrain", optimize_tables, BRAIN_ROUND_MS, .paces_itself = true},
    {"archiving", archive_topics, SECOND_MS, .paces_itself = true},
    {"volume reclaim", reclaim_volumes, SECOND_MS, .paces_itself = true},
    {"disk watch", watch_disks, SECOND_MS, .also_in_restore = true},
    {"pool upkeep", lake_tend_pool, 200, .paces_itself = true, .also_in_restore = true},
    {"log reclaim", reclaim_log, SECOND_MS, .only_in_cluster = true},
    {"blob reclaim", reclaim_blobs, SECOND_MS, .only_in_cluster = true, .reads_much = true},
};

/* A chore, and how it last went. */
struct running {
    const struct chore *chore;
    struct chores *chores;
    struct ticker *ticker;
    int64_t not_before_ms;
    struct error failure;
};

struct chores {
    struct lake *lake;
    pthread_mutex_t lock; /* guards the failures */
    struct running items[COUNT_OF(table)];
};

static void run_chore(void *context)
{
    struct running *running = context;
    const struct chore *chore = running->chore;
    struct lake *lake = running->chores->lake;
    int64_t began_ms = steady_ms();
    int64_t began_cpu_ms = thread_cpu_ms();
    if (began_ms < running->not_before_ms)
        return;
    IO_CLASS(IO_CONVERSION);
    struct error err;
    bool failed = chore->run(lake, &err) != OK && err.code != ERR_CONFLICT;
    int64_t cpu_ms = thread_cpu_ms() - began_cpu_ms;
    metric_set(METRIC_TASK_FAILING, LABELS(chore->name), failed);
    metric_set(METRIC_TASK_CPU, LABELS(chore->name), (double)thread_cpu_ms() / SECOND_MS);
    int64_t rest_ms = chore->paces_itself ? 0 : cpu_ms * 9;
    if (lake->cluster != NULL && chore->reads_much && !failed)
        rest_ms = MAX(rest_ms, (steady_ms() - began_ms) * 3);
    running->not_before_ms = steady_ms() + rest_ms;
    LOCKED(&running->chores->lock);
    if (failed && running->failure.code == OK)
        log_warn("%s: %s", chore->name, err.message);
    running->failure = failed ? err : (struct error){0};
}

struct chores *chores_start(struct lake *lake)
{
    struct chores *chores = mem_zeroed(sizeof *chores);
    chores->lake = lake;
    pthread_mutex_init(&chores->lock, NULL);
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        struct running *running = &chores->items[i];
        *running = (struct running){&table[i], chores};
        if (lake->is_restoring ? table[i].also_in_restore
                               : lake->cluster != NULL || !table[i].only_in_cluster)
            running->ticker = ticker_start(table[i].name, table[i].interval_ms, run_chore, running);
    }
    return chores;
}

void chores_stop(struct chores *chores)
{
    if (chores == NULL)
        return;
    keeper_interrupt(chores->lake->keeper);
    for (size_t i = 0; i < COUNT_OF(table); i++)
        ticker_stop(chores->items[i].ticker);
    free(chores);
}

void chores_list_problems(struct chores *chores, json_t *problems)
{
    json_auto_t *pools = NULL;
    struct error err;
    if (pool_status(&chores->lake->pool, chores->lake->keeper, &pools, &err) == OK)
        json_array_extend(problems, json_object_get(pools, "problems"));
    else
        json_append_text(problems, "the pools", err.message);
    LOCKED(&chores->lock);
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (chores->items[i].failure.code != OK)
            json_append_text(problems, table[i].name, chores->items[i].failure.message);
}
