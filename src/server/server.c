#include "server/server.h"

#include "access/admin/access.h"
#include "access/admin/admin.h"
#include "access/admin/optimize.h"
#include "access/admin/pool.h"
#include "access/iceberg/rest.h"
#include "access/registry/routes.h"
#include "access/s3/s3.h"
#include "base/log.h"
#include "base/thread.h"
#include "base/version.h"
#include "disk/folder.h"
#include "server/chores.h"
#include "server/listeners.h"
#include "server/pools.h"
#include "server/security.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#define FILE_INPUT_BYTES (256 * MIB)
#define JOURNAL_CHECKPOINT_BYTES MIB

struct server {
    const struct config *config;
    struct arena arena;
    int data_dir_lock;
    struct lake lake;
    struct converter *converter;
    struct chores *chores;

    struct listeners kafka_listeners;
    struct listeners http_listeners;
    struct listeners s3_listeners;
    struct security security;
    json_t *identity;
    struct rest_service rest;
    struct admin_service admin;
    struct pool_service pool;
    struct brain_service brain;
    struct s3_service s3;
    struct kafka_server *kafka_server;
    struct http_server *http_server;
    struct http_server *s3_server;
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

static enum status open_storage(struct server *server, const char *data_dir, struct error *err)
{
    const struct config *config = server->config;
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

static enum status start_http(struct server *server, struct error *err)
{
    struct lake *lake = &server->lake;
    struct security *security = &server->security;
    const char *scheme = security_scheme(security);
    /* The keys are there only because clients refuse to go on without any. */
    server->identity = json_pack(
        "{ss ss so so so s{so ss ss ss ss ss}}", "version", STREAMLAKE_VERSION, "cluster_id",
        uuid_format(lake->cluster_id).text, "kafka", advertised(&server->kafka_listeners, ""),
        "http", advertised(&server->http_listeners, scheme), "s3",
        advertised(&server->s3_listeners, scheme), "s3_config", "s3.endpoint",
        advertised(&server->s3_listeners, scheme), "s3.region", S3_REGION, "client.region",
        S3_REGION, "s3.path-style-access", "true", "s3.access-key-id", "streamlake",
        "s3.secret-access-key", "streamlake");
    security_describe(security, server->identity);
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
    server->s3 = (struct s3_service){lake->meta, lake->blobs};
    struct http_routes s3 = s3_routes(&server->s3);
    TRY(http_server_start(server->s3_listeners.items[0].socket,
                          security_http_options(security, &s3, 1), &server->s3_server, err));
    struct http_routes http[] = {registry_routes(lake->meta),   rest_routes(&server->rest),
                                 pool_routes(&server->pool),    brain_routes(&server->brain),
                                 access_routes(security->auth), admin_routes(&server->admin)};
    return http_server_start(server->http_listeners.items[0].socket,
                             security_http_options(security, http, COUNT_OF(http)),
                             &server->http_server, err);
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

static void server_stop(struct server *server)
{
    compactor_stop(server->lake.compactor);
    kafka_server_stop(server->kafka_server);
    http_server_stop(server->http_server);
    http_server_stop(server->s3_server);
    converter_stop(server->converter);
    chores_stop(server->chores);
    security_close(&server->security);
    lake_close(&server->lake);
    if (server->data_dir_lock >= 0)
        close(server->data_dir_lock);
    vec_free(&server->kafka_listeners);
    vec_free(&server->http_listeners);
    vec_free(&server->s3_listeners);
    json_decref(server->identity);
    arena_free(&server->arena);
}

static void prepare_process(sigset_t *stop_signals)
{
    /* Buffers of a megabyte and more come and go with each request. Fresh pages for each would
     * cost more than filling them does. */
    mallopt(M_MMAP_THRESHOLD, (int)(32 * MIB));
    mallopt(M_TRIM_THRESHOLD, (int)(64 * MIB));
    mallopt(M_ARENA_MAX, 4);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    sigemptyset(stop_signals);
    sigaddset(stop_signals, SIGINT);
    sigaddset(stop_signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, stop_signals, NULL);
}

enum status server_run(const char *data_dir, const struct config *config, struct error *err)
{
    sigset_t stop_signals;
    prepare_process(&stop_signals);
    OWNED(server_stop) struct server server = {.config = config, .data_dir_lock = -1};
    if (folder_lock(data_dir, true, &server.data_dir_lock, err) != OK)
        return error_prefix(err, "data dir");
    TRY(listeners_open(config, "kafka", &server.kafka_listeners, err));
    TRY(listeners_open(config, "http", &server.http_listeners, err));
    TRY(listeners_open(config, "s3", &server.s3_listeners, err));
    TRY(open_storage(&server, data_dir, err));
    TRY(security_open(&server.security, config, server.lake.meta, data_dir, err));
    start_background(&server);
    start_kafka(&server);
    TRY(start_http(&server, err));

    OWNED(buf_free) struct buf welcome = {0};
    TRY(security_welcome(&server.security, config, &welcome, err));
    printf("StreamLake %s is serving %s\n  Kafka    %s\n  Catalog  %s\n  S3       %s\n%s",
           STREAMLAKE_VERSION, data_dir, json_get_text(server.identity, "kafka"),
           json_get_text(server.identity, "http"), json_get_text(server.identity, "s3"),
           buf_text(&welcome));
    fflush(stdout);
    int received;
    sigwait(&stop_signals, &received);
    log_info("stopping");
    return OK;
}
