#include "server/services.h"

#include "access/admin/access.h"
#include "access/admin/admin.h"
#include "access/admin/backup.h"
#include "access/admin/buckets.h"
#include "access/admin/erase.h"
#include "access/admin/metrics.h"
#include "access/admin/nodes.h"
#include "access/admin/optimize.h"
#include "access/admin/pool.h"
#include "access/admin/retype.h"
#include "access/admin/volumes.h"
#include "access/console/console.h"
#include "access/iceberg/rest.h"
#include "access/nbd/server.h"
#include "access/registry/routes.h"
#include "access/s3/s3.h"
#include "base/log.h"
#include "base/thread.h"
#include "base/version.h"
#include "meta/postgres.h"
#include "server/chores.h"
#include "server/pools.h"
#include "server/security.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

#define FILE_INPUT_BYTES (256 * MIB)
/* A node keeps a PLog in memory until it is written as one object. */
#define SHARED_PLOG_MAX_BYTES (32 * MIB)
#define JOURNAL_CHECKPOINT_BYTES MIB
#define DRAIN_MS (5 * SECOND_MS)

struct server {
    const struct config *config;
    struct arena arena;
    const struct site *site;
    struct meta *shared_meta;
    struct lake lake;
    struct converter *converter;
    struct chores *chores;

    struct listeners kafka_listeners; /* with sockets of their own */
    struct security security;
    json_t *identity;
    struct rest_service rest;
    struct admin_service admin;
    struct pool_service pool;
    struct erase_service erase;
    struct brain_service brain;
    struct backup_service backup;
    struct metrics_service metrics;
    struct console_service console;
    struct s3_service s3;
    struct kafka_server *kafka_server;
    struct http_server *http_server;
    struct http_server *s3_server;
    struct nbd_server *nbd_server;
};

static void list_problems(void *chores, json_t *problems)
{
    chores_list_problems(chores, problems);
}

static void start_background(struct server *server)
{
    server->converter = converter_start(server->lake.streams, &server->lake.conversion,
                                        (size_t)config_integer(server->config, "convert.threads"));
    server->chores = chores_start(&server->lake);
}

/* Catches a wrong or unmounted pool.hot.disks, which would otherwise look like an empty server. */
static enum status wrong_pool(const struct members_options *disks, const char *id_path,
                              struct error *err)
{
    const char *listed = disks->tiers[TIER_HOT].disks;
    return error_set(
        err, ERR_INVALID,
        "%s is not the pool that this data dir was used with; check pool.hot.disks, or "
        "remove %s to use it anyway",
        listed ? listed : disks->default_disk, id_path);
}

static void log_pool_warnings(struct lake *lake)
{
    json_auto_t *warnings = json_array();
    members_list_warnings(lake->members, warnings);
    size_t i;
    json_t *warning;
    json_array_foreach(warnings, i, warning)
        log_warn("%s", json_string_value(warning));
}

static enum status open_as_node(struct server *server, struct lake_options *options,
                                struct error *err)
{
    TRY(site_describe_node(server->site, &options->node, err));
    TRY(postgres_open(config_text(server->config, "meta.url"), &server->shared_meta, err));
    options->shared_meta = server->shared_meta;
    options->group_interval_ms = config_integer(server->config, "cluster.group.ms");
    options->plog_size_bytes = MIN(options->plog_size_bytes, SHARED_PLOG_MAX_BYTES);
    return lake_open(&server->lake, options, err);
}

static enum status open_storage(struct server *server, struct error *err)
{
    const struct config *config = server->config;
    const char *data_dir = server->site->data_dir;
    struct lake_options options = {
        .disks = pools_disk_options(config, data_dir, &server->arena),
        .keeper = pools_keeper_options(config),
        .brain = {config_integer(config, "brain.enable") == 0,
                  config_integer(config, "brain.cpu.percent"),
                  config_integer(config, "brain.io.bytes.per.second")},
        .journal_mark_path = arena_printf(&server->arena, "%s/journal-mark", data_dir),
        .clock = &system_clock,
        .index_path = arena_printf(&server->arena, "%s/index", data_dir),
        .topic_defaults = config->topic_defaults,
        .workers = (size_t)config_integer(config, "stream.workers"),
        .cache_bytes = (size_t)config_integer(config, "cache.bytes"),
        .replay_cache_bytes = (size_t)config_integer(config, "replay.cache.bytes"),
        .plog_size_bytes = (uint64_t)config_integer(config, "plog.size.bytes"),
        .journal_checkpoint_bytes = JOURNAL_CHECKPOINT_BYTES,
        .file_input_bytes = FILE_INPUT_BYTES,
    };
    if (config_text(config, "meta.url") != NULL)
        return open_as_node(server, &options, err);
    const char *id_path = arena_printf(&server->arena, "%s/pool-id", data_dir);
    struct uuid_text noted = {0};
    options.disks.must_exist = readlink(id_path, noted.text, sizeof noted.text - 1) > 0;
    if (lake_open(&server->lake, &options, err) != OK)
        return err->code == ERR_NOT_FOUND && options.disks.must_exist && !server->lake.members
                   ? wrong_pool(&options.disks, id_path, err)
                   : err->code;
    log_pool_warnings(&server->lake);
    struct uuid_text id = uuid_format(server->lake.cluster_id);
    if (options.disks.must_exist)
        return strcmp(noted.text, id.text) == 0 ? OK : wrong_pool(&options.disks, id_path, err);
    return symlink(id.text, id_path) == 0 ? OK : error_from_errno(err, errno, "write %s", id_path);
}

static json_t *advertised(const struct listeners *listeners, const char *scheme)
{
    return json_sprintf("%s%s", scheme, address_format(&listeners->items[0].advertised).text);
}

static void describe(struct server *server)
{
    struct lake *lake = &server->lake;
    struct security *security = &server->security;
    const char *scheme = security_scheme(security);
    /* The keys are there only because clients refuse to go on without any. */
    server->identity = json_pack(
        "{ss ss so so so s{so ss ss ss ss ss}}", "version", STREAMLAKE_VERSION, "cluster_id",
        uuid_format(lake->cluster_id).text, "kafka", advertised(&server->site->kafka, ""), "http",
        advertised(&server->site->http, scheme), "s3", advertised(&server->site->s3, scheme),
        "s3_config", "s3.endpoint", advertised(&server->site->s3, scheme), "s3.region", S3_REGION,
        "client.region", S3_REGION, "s3.path-style-access", "true", "s3.access-key-id",
        "streamlake", "s3.secret-access-key", "streamlake");
    security_describe(security, server->identity);
    bool nbd_has_tls = security->auth->options.enabled || security->certificate.context != NULL;
    if (server->site->nbd.count > 0)
        json_object_set_new(server->identity, "nbd",
                            advertised(&server->site->nbd, nbd_has_tls ? "nbds://" : "nbd://"));
    server->backup = (struct backup_service){&lake->pool, server->site->data_dir, server->identity,
                                             lake->is_restoring};
}

static enum status serve_http(struct server *server, const struct http_routes *routes, size_t count,
                              struct error *err)
{
    struct http_options options = security_http_options(&server->security, routes, count);
    options.streams = server->lake.streams;
    options.tls_ca_file = config_text(server->config, "tls.ca.file");
    return http_server_start(dup(server->site->http.items[0].socket), options, &server->http_server,
                             err);
}

static enum status start_restoring(struct server *server, struct error *err)
{
    server->chores = chores_start(&server->lake);
    struct http_routes http[] = {backup_routes(&server->backup),
                                 access_routes(server->security.auth),
                                 restoring_routes(&server->backup)};
    return serve_http(server, http, COUNT_OF(http), err);
}

static struct http_routes open_console(struct server *server)
{
    const struct config *config = server->config;
    server->console = (struct console_service){&server->admin,
                                               server->lake.blobs,
                                               {config_integer(config, "console.sql.timeout.ms"),
                                                config_integer(config, "console.sql.memory.bytes"),
                                                config_integer(config, "console.sql.concurrency"),
                                                server->site->http.items[0].socket,
                                                server->site->s3.items[0].socket}};
    return console_routes(&server->console);
}

static enum status start_http(struct server *server, struct error *err)
{
    struct lake *lake = &server->lake;
    struct security *security = &server->security;
    server->rest =
        (struct rest_service){lake->tables, server->converter,
                              json_object_get(server->identity, "s3_config"), lake->compactor};
    server->admin = (struct admin_service){
        .meta = lake->meta,
        .tables = lake->tables,
        .streams = lake->streams,
        .converter = server->converter,
        .default_partitions = (int32_t)config_integer(server->config, "num.partitions"),
        .identity = server->identity,
        .list_problems = list_problems,
        .context = server->chores,
    };
    server->pool = (struct pool_service){&lake->pool, lake->keeper};
    server->brain = (struct brain_service){lake->brain, server->converter, lake->meta};
    server->erase = (struct erase_service){
        {&lake->conversion, lake->streams, lake->compactor, &lake->pool, lake->replay},
        server->converter};
    server->s3 = (struct s3_service){lake->meta, lake->blobs,
                                     config_integer(server->config, "s3.governance.bypass") != 0};
    struct http_routes s3 = s3_routes(&server->s3);
    struct http_options s3_options = security_http_options(security, &s3, 1);
    s3_options.port = "s3";
    TRY(http_server_start(dup(server->site->s3.items[0].socket), s3_options, &server->s3_server,
                          err));
    server->metrics = (struct metrics_service){&lake->pool, lake->keeper, lake->streams,
                                               server->converter, lake->volumes};
    OWNED(vec_free) VEC(struct http_routes) http = {0};
    vec_push(&http, registry_routes(lake->meta));
    vec_push(&http, rest_routes(&server->rest));
    vec_push(&http, pool_routes(&server->pool));
    vec_push(&http, erase_routes(&server->erase));
    vec_push(&http, brain_routes(&server->brain));
    vec_push(&http, access_routes(security->auth));
    vec_push(&http, bucket_routes(lake->meta));
    vec_push(&http, node_routes(lake->streams));
    vec_push(&http, backup_routes(&server->backup));
    vec_push(&http, metrics_routes(&server->metrics));
    vec_push(&http, retype_routes(&server->admin));
    vec_push(&http, volume_routes(lake->volumes));
    vec_push(&http, open_console(server));
    vec_push(&http, admin_routes(&server->admin)); /* last, as it answers every path */
    return serve_http(server, http.items, http.count, err);
}

static size_t raise_open_files_limit(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

static void start_kafka(struct server *server)
{
    const struct config *config = server->config;
    size_t open_files = raise_open_files_limit();
    vec_each(listener, &server->site->kafka)
        vec_push(&server->kafka_listeners,
                 (struct kafka_listener){dup(listener->socket), listener->advertised});
    server->kafka_server = kafka_server_start(&(struct kafka_options){
        .streams = server->lake.streams,
        .converter = server->converter,
        .auth = server->security.auth,
        .tls = server->security.certificate.context,
        .listeners = server->kafka_listeners.items,
        .listener_count = server->kafka_listeners.count,
        .cluster_id = arena_printf(&server->arena, "%s", uuid_format(server->lake.cluster_id).text),
        .auto_create_topics = config_integer(config, "auto.create.topics.enable") != 0,
        .default_partitions = (int32_t)config_integer(config, "num.partitions"),
        .initial_rebalance_delay_ms = config_integer(config, "group.initial.rebalance.delay.ms"),
        .max_request_bytes = (size_t)config_integer(config, "socket.request.max.bytes"),
        .max_connections = MIN((size_t)config_integer(config, "max.connections"), open_files / 2),
        .server_settings = &server_settings,
        .given_server_settings = config->given,
    });
}

static void start_nbd(struct server *server)
{
    struct nbd_options options = {server->lake.volumes, server->security.auth,
                                  server->security.certificate.context,
                                  (size_t)config_integer(server->config, "nbd.max.connections")};
    if (server->site->nbd.count > 0)
        server->nbd_server = nbd_server_start(server->site->nbd.items[0].socket, &options);
}

enum status services_start(const struct site *site, struct server **out, struct error *err)
{
    struct server *server = *out = mem_zeroed(sizeof *server);
    server->site = site;
    server->config = site->config;
    TRY(open_storage(server, err));
    TRY(security_open(&server->security, site->config, server->lake.meta, site->data_dir, err));
    describe(server);
    if (server->lake.is_restoring)
        return start_restoring(server, err);
    start_background(server);
    start_kafka(server);
    start_nbd(server);
    TRY(start_http(server, err));
    return lake_serve(&server->lake, err);
}

enum status services_welcome(struct server *server, struct buf *banner, struct error *err)
{
    const json_t *identity = server->identity;
    buf_printf(banner, "StreamLake %s is serving %s\n  Kafka    %s\n  Catalog  %s\n  S3       %s\n",
               STREAMLAKE_VERSION, server->site->data_dir, json_get_text(identity, "kafka"),
               json_get_text(identity, "http"), json_get_text(identity, "s3"));
    if (json_get_text(identity, "nbd") != NULL)
        buf_printf(banner, "  Volumes  %s\n", json_get_text(identity, "nbd"));
    return security_welcome(&server->security, server->config, banner, err);
}

enum status services_check(struct server *server, struct error *err)
{
    return lake_check(&server->lake, err);
}

static bool is_drained(const struct server *server)
{
    return kafka_server_is_drained(server->kafka_server) &&
           http_server_is_drained(server->http_server) && http_server_is_drained(server->s3_server);
}

void services_drain(struct server *server)
{
    if (server->lake.is_restoring)
        return;
    int64_t deadline_ms = steady_ms() + DRAIN_MS;
    cluster_stand_aside(server->lake.cluster);
    compactor_stop(server->lake.compactor);
    kafka_server_drain(server->kafka_server);
    http_server_drain(server->http_server);
    http_server_drain(server->s3_server);
    while (!is_drained(server) && steady_ms() < deadline_ms)
        usleep(2000);
    if (!is_drained(server))
        log_warn("closing connections whose requests are still under way");
}

void services_stop(struct server **reference)
{
    struct server *server = *reference;
    *reference = NULL;
    if (server == NULL)
        return;
    cluster_stand_aside(server->lake.cluster);
    compactor_stop(server->lake.compactor);
    kafka_server_stop(server->kafka_server);
    http_server_stop(server->http_server);
    http_server_stop(server->s3_server);
    nbd_server_stop(server->nbd_server);
    metrics_service_free(&server->metrics);
    converter_stop(server->converter);
    chores_stop(server->chores);
    security_close(&server->security);
    lake_close(&server->lake);
    meta_close(server->shared_meta);
    vec_free(&server->kafka_listeners);
    json_decref(server->identity);
    arena_free(&server->arena);
    free(server);
}
