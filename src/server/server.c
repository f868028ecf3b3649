/* The process: its signals, and starting the services again when a node has lost its lease, or
 * around a restore. */
#include "server/server.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/metrics.h"
#include "format/adapters.h"
#include "server/services.h"

#include <malloc.h>
#include <signal.h>
#include <stdio.h>

enum {
    CHECK_MS = 200,
    RETRY_MS = 500,
    TRIM_MS = 30000,
};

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

/* Otherwise the process would stay as large as its busiest moment made it. */
static void give_back_memory(int64_t *due_ms)
{
    if (steady_ms() < *due_ms)
        return;
    malloc_trim(0);
    *due_ms = steady_ms() + TRIM_MS;
}

static void open_log(const struct config *config)
{
    log_configure((enum log_format)config_integer(config, "log.format"),
                  (enum log_level)config_integer(config, "log.level"));
    size_t i;
    json_t *warning;
    json_array_foreach(config->warnings, i, warning)
        log_warn("%s", json_string_value(warning));
}

static bool is_told_to_stop(const sigset_t *stop_signals, long within_ms)
{
    bool told = sigtimedwait(stop_signals, NULL, &(struct timespec){0, within_ms * 1000000}) > 0;
    if (told)
        log_info("stopping");
    return told;
}

static enum status welcome(struct server *server, struct error *err)
{
    OWNED(buf_free) struct buf banner = {0};
    TRY(services_welcome(server, &banner, err));
    fputs(buf_text(&banner), stdout);
    fflush(stdout);
    return OK;
}

/* Leaves no server if it was told to stop first. */
static enum status start_again(const struct site *site, const sigset_t *stop_signals,
                               struct server **server, struct error *err)
{
    for (bool has_failed = false;; has_failed = true) {
        services_stop(server);
        if (has_failed && is_told_to_stop(stop_signals, RETRY_MS))
            return OK;
        enum status status = services_start(site, server, err);
        if (status != ERR_UNAVAILABLE && status != ERR_UNKNOWN_OUTCOME && status != ERR_CONFLICT)
            return status;
        if (!has_failed)
            log_warn("cannot start yet, and will keep trying: %s", err->message);
    }
}

enum status server_run(const char *data_dir, const struct config *config, struct error *err)
{
    sigset_t stop_signals;
    prepare_process(&stop_signals);
    open_log(config);
    metric_set(METRIC_START_TIME, NO_LABELS, (double)clock_now_ms(&system_clock) / SECOND_MS);
    OWNED(site_close) struct site site = {.data_dir_lock = -1};
    OWNED(services_stop) struct server *server = NULL;
    TRY(adapters_load(err));
    TRY(site_open(&site, data_dir, config, err));
    TRY(services_start(&site, &server, err));
    TRY(welcome(server, err));
    int64_t trim_due_ms = steady_ms() + TRIM_MS;
    while (server != NULL && !is_told_to_stop(&stop_signals, CHECK_MS)) {
        give_back_memory(&trim_due_ms);
        if (services_check(server, err) == OK)
            continue;
        log_warn("%s; starting again", err->message);
        metric_count(METRIC_RESTARTS, 1);
        TRY(start_again(&site, &stop_signals, &server, err));
    }
    if (server != NULL)
        services_drain(server);
    return OK;
}
