/* Reads every layer's state for a scrape, on the connection's thread.
 *
 * 1. A series names a topic, group, table or volume only for a caller who may describe that.
 * 2. However often it is scraped, reading metadata takes a small share of the time.
 */
#include "access/admin/metrics.h"

#include "access/admin/admin.h"
#include "access/http/guard.h"
#include "base/process.h"
#include "store/status.h"
#include "stream/coordinator.h"
#include "stream/measure.h"
#include "stream/owners.h"

enum {
    REUSE_FACTOR = 50, /* what was read serves for this many times as long as it took */
    SLOW_READ_US = 20000,
    REUSE_MAX_US = 60000000,
};

struct scraping {
    struct scrape scrape;
    struct http_request *request;
    struct metrics_service *service;
    const char *group; /* whose lag is being measured; NULL if it may not be named */
    int64_t lag;
};

/* A member of an object of the pools' status. */
struct figure {
    enum metric metric;
    const char *key;
};

static void put(struct scraping *scraping, enum metric metric, const char *label, int64_t value)
{
    scrape_put(&scraping->scrape, metric, LABELS(label), (double)value);
}

static const char *label_of(struct scraping *scraping, const json_t *object, const char *key)
{
    return scrape_label(&scraping->scrape, json_view(json_object_get(object, key)));
}

static void put_each(struct scraping *scraping, const json_t *objects, const char *label_key,
                     const struct figure *figures)
{
    size_t i;
    json_t *object;
    json_array_foreach(objects, i, object)
        for (const struct figure *figure = figures; figure->key != NULL; figure++)
            if (json_object_get(object, figure->key) != NULL)
                put(scraping, figure->metric, label_of(scraping, object, label_key),
                    json_get_integer(object, figure->key));
}

static void measure_disks(struct scraping *scraping, const json_t *disks)
{
    put_each(
        scraping, disks, "id",
        (struct figure[]){{METRIC_DISK_USED, "used_bytes"}, {METRIC_DISK_FREE, "free_bytes"}, {0}});
    size_t i;
    json_t *disk;
    json_array_foreach(disks, i, disk) {
        /* An S3 endpoint's URL could hold a password. */
        struct view path = json_view(json_object_get(disk, "path"));
        struct labels labels =
            LABELS(label_of(scraping, disk, "id"), label_of(scraping, disk, "pool"),
                   scrape_label(&scraping->scrape, view_split(&path, '?')));
        scrape_put(&scraping->scrape, METRIC_DISK_UP, labels,
                   json_text_is(disk, "state", "ok") || json_text_is(disk, "state", "leaving"));
    }
}

static void measure_pools(struct scraping *scraping, const json_t *status)
{
    const json_t *pools = json_object_get(status, "pools");
    measure_disks(scraping, json_object_get(status, "disks"));
    put_each(scraping, pools, "pool",
             (struct figure[]){{METRIC_POOL_DATA, "data_bytes"},
                               {METRIC_POOL_USED, "used_bytes"},
                               {METRIC_POOL_FREE, "free_bytes"},
                               {METRIC_POOL_CAPACITY, "capacity_bytes"},
                               {METRIC_POOL_PLOGS, "plogs"},
                               {METRIC_POOL_SPARE, "failures_tolerated"},
                               {0}});
    put_each(scraping, json_object_get(status, "jobs"), "job",
             (struct figure[]){{METRIC_UPKEEP_PENDING, "pending_bytes"},
                               {METRIC_UPKEEP_DONE, "done_bytes"},
                               {0}});
    size_t i;
    json_t *pool;
    json_array_foreach(pools, i, pool)
        put(scraping, METRIC_POOL_HEALTH, label_of(scraping, pool, "pool"),
            json_text_is(pool, "health", "damaged") ? 2 : !json_text_is(pool, "health", "ok"));
}

static void measure_keeper(struct scraping *scraping)
{
    struct keeper_report report = keeper_report(scraping->service->keeper);
    put(scraping, METRIC_DAMAGED_PIECES, NULL, (int64_t)report.pieces_found);
    put(scraping, METRIC_SCRUB_TIME, NULL, report.scrubbed_ms / SECOND_MS);
}

static void measure_tables(struct scraping *scraping, const struct table_list *tables)
{
    struct cluster *cluster = streams_cluster(scraping->service->streams);
    int64_t count = 0;
    vec_each(table, tables) {
        if (table->dropped_ms != 0 || !cluster_owns_table(cluster, &table->name))
            continue;
        count++;
        if (!http_allows_table(scraping->request, RIGHT_DESCRIBE, &table->name))
            continue;
        const char *name =
            scrape_label(&scraping->scrape, view_text(name_dotted(&table->name).text));
        put(scraping, METRIC_TABLE_ROWS, name, table->rows);
        put(scraping, METRIC_TABLE_FILES, name, table->files + table->delete_files);
        put(scraping, METRIC_TABLE_BYTES, name, table->size_bytes + table->delete_bytes);
        put(scraping, METRIC_TABLE_HISTORY, name, table->history_bytes);
        put(scraping, METRIC_TABLE_SNAPSHOTS, name, table->snapshots);
    }
    put(scraping, METRIC_TABLES, NULL, count);
}

static void measure_volumes(struct scraping *scraping, const struct volume_list *volumes)
{
    vec_each(volume, volumes) {
        struct view name = view_text(volume->name.text);
        if (volume_is_snapshot(volume) ||
            !http_allows(scraping->request, RIGHT_DESCRIBE, RESOURCE_VOLUME, name))
            continue;
        const char *label = scrape_label(&scraping->scrape, name);
        put(scraping, METRIC_VOLUME_SIZE, label, (int64_t)volume->size);
        put(scraping, METRIC_VOLUME_USED, label, (int64_t)(volume->blocks * VOLUME_BLOCK_BYTES));
        put(scraping, METRIC_VOLUME_SNAPSHOTS, label, (int64_t)volume->snapshots);
    }
}

void metrics_service_free(struct metrics_service *service)
{
    json_decref(service->pools);
    service->pools = NULL;
    vec_free(&service->tables);
    vec_free(&service->volume_list);
}

/* It goes by processor time, as a wait for a store that is down says nothing of the cost. */
static void read_metadata(struct metrics_service *service)
{
    int64_t began_ms = thread_cpu_ms();
    struct error err;
    metrics_service_free(service);
    service->is_read =
        pool_status(service->pool, service->keeper, &service->pools, &err) == OK &&
        catalog_all_tables(service->pool->meta, &service->tables, &err) == OK &&
        volumes_list(service->volumes, view_text(""), &service->volume_list, &err) == OK;
    int64_t took_us = (thread_cpu_ms() - began_ms) * 1000;
    service->stale_at_us =
        took_us < SLOW_READ_US ? 0 : steady_us() + MIN(took_us * REUSE_FACTOR, REUSE_MAX_US);
}

static void measure_stored(struct scraping *scraping)
{
    struct metrics_service *service = scraping->service;
    LOCKED(&service->lock);
    if (steady_us() >= service->stale_at_us)
        read_metadata(service);
    put(scraping, METRIC_META_UNREADABLE, NULL, !service->is_read);
    if (!service->is_read)
        return;
    measure_pools(scraping, service->pools);
    measure_tables(scraping, &service->tables);
    if (cluster_is_steward(streams_cluster(service->streams)))
        measure_volumes(scraping, &service->volume_list);
}

static void measure_cluster(struct scraping *scraping)
{
    struct cluster *cluster = streams_cluster(scraping->service->streams);
    OWNED(roster_release) struct roster *roster = cluster_roster(cluster);
    int64_t serving = roster ? (int64_t)roster->serving.count : 1;
    put(scraping, METRIC_NODES, "serving", serving);
    put(scraping, METRIC_NODES, "waiting", roster ? (int64_t)roster->nodes.count - serving : 0);
    put(scraping, METRIC_EPOCH, NULL, roster ? roster->epoch : 0);
    put(scraping, METRIC_STEWARD, NULL, cluster_is_steward(cluster));
}

static void measure_topic(struct scraping *scraping, struct topic *topic,
                          const struct topic_figures *figures)
{
    struct view name = view_text(topic_name(topic));
    if (!http_allows(scraping->request, RIGHT_DESCRIBE, RESOURCE_TOPIC, name))
        return;
    const char *label = scrape_label(&scraping->scrape, name);
    put(scraping, METRIC_TOPIC_RECORDS, label, (int64_t)figures->traffic.appended_records);
    put(scraping, METRIC_TOPIC_BYTES, label, (int64_t)figures->traffic.appended_bytes);
    put(scraping, METRIC_TOPIC_FETCHED, label, (int64_t)figures->traffic.fetched_bytes);
    if (!figures->has_table)
        return;
    enum status health = converter_health(scraping->service->converter, topic, &(struct error){0});
    put(scraping, METRIC_TOPIC_UNCONVERTED, label, figures->unconverted);
    put(scraping, METRIC_CONVERSION_FAILING, label, health != OK && health != ERR_FENCED);
}

static void measure_topics(struct scraping *scraping)
{
    struct streams *streams = scraping->service->streams;
    OWNED(topics_release) struct topics topics = {0};
    topics_list(streams, &topics);
    int64_t partitions = 0;
    int64_t unconverted = 0;
    vec_each(topic, &topics) {
        struct topic_figures figures = topic_measure(*topic);
        figures.has_table = figures.has_table && topic_is_tended_here(*topic);
        partitions += figures.partitions;
        unconverted += figures.has_table ? figures.unconverted : 0;
        measure_topic(scraping, *topic, &figures);
    }
    put(scraping, METRIC_TOPICS, NULL, (int64_t)topics.count);
    put(scraping, METRIC_PARTITIONS, NULL, partitions);
    put(scraping, METRIC_UNCONVERTED, NULL, unconverted);
    put(scraping, METRIC_APPENDS_FAILING, NULL, streams_health(streams, &(struct error){0}) != OK);
    put(scraping, METRIC_TRANSACTIONS, NULL, (int64_t)streams_open_transactions(streams));
}

static void put_lag(void *context, struct view topic, int64_t lag)
{
    struct scraping *scraping = context;
    scraping->lag += lag;
    if (scraping->group != NULL &&
        http_allows(scraping->request, RIGHT_DESCRIBE, RESOURCE_TOPIC, topic))
        scrape_put(&scraping->scrape, METRIC_GROUP_LAG,
                   LABELS(scraping->group, scrape_label(&scraping->scrape, topic)), (double)lag);
}

static void measure_groups(struct scraping *scraping)
{
    struct streams *streams = scraping->service->streams;
    struct group_summaries groups =
        coordinator_list(streams_coordinator(streams), &scraping->scrape.arena);
    int64_t counts[GROUP_DEAD + 1] = {0};
    vec_each(group, &groups) {
        counts[group->state]++;
        scraping->group =
            http_allows(scraping->request, RIGHT_DESCRIBE, RESOURCE_GROUP, group->name)
                ? scrape_label(&scraping->scrape, group->name)
                : NULL;
        group_each_lag(streams, group->name, put_lag, scraping);
    }
    for (enum group_state state = GROUP_EMPTY; state < GROUP_DEAD; state++)
        put(scraping, METRIC_GROUPS, group_state_name(state), counts[state]);
    put(scraping, METRIC_LAG, NULL, scraping->lag);
}

static void scraping_free(struct scraping *scraping)
{
    scrape_free(&scraping->scrape);
}

static enum status get_metrics(struct http_request *request, struct error *err)
{
    struct view format = http_query(request, "format");
    if (format.data != NULL && !view_is(format, "json"))
        return error_set(err, ERR_INVALID, "'format' is json, or is left out for Prometheus's");
    OWNED(scraping_free) struct scraping scraping = {.request = request, .service = request->service};
    process_measure(&scraping.scrape);
    measure_stored(&scraping);
    measure_keeper(&scraping);
    measure_cluster(&scraping);
    measure_topics(&scraping);
    measure_groups(&scraping);
    if (format.data != NULL)
        return http_reply_json(request, scrape_to_json(&scraping.scrape));
    scrape_to_text(&scraping.scrape, &request->reply);
    http_set_header(request, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    http_set_header(request, "X-Content-Type-Options", "nosniff");
    return OK;
}

struct http_routes metrics_routes(struct metrics_service *service)
{
    static const struct http_route routes[] = {
        {"GET", "/metrics", get_metrics, NEEDS(DESCRIBE, CLUSTER)},
    };
    pthread_mutex_init(&service->lock, NULL);
    return (struct http_routes){routes, COUNT_OF(routes), service, admin_explain};
}
