#include "access/kafka/connection.h"

enum {
    POOL_THREADS = 16,
    TICK_MS = 50,
    DRAIN_TICK_MS = 10,
    TICKS_PER_STALL_CHECK = 4,
    TICKS_PER_IDLE_CHECK = 20,
};

void kafka_server_post(struct kafka_server *server, struct task *task)
{
    /* The bell is rung under the lock, so the loop cannot run the task and end before that. */
    LOCKED(&server->mailbox_lock);
    task_list_push(&server->mailbox, task);
    uv_async_send(&server->doorbell);
}

static void empty_mailbox(uv_async_t *doorbell)
{
    struct kafka_server *server = CONTAINER_OF(doorbell, struct kafka_server, doorbell);
    struct task_list tasks;
    {
        LOCKED(&server->mailbox_lock);
        tasks = server->mailbox;
        server->mailbox = (struct task_list){0};
    }
    for (struct task *task; (task = task_list_pop(&tasks)) != NULL;)
        task->run(task);
}

/* It repeats, as a request that was queued may start to wait. No member can be heard now, so none
 * times out. */
static void wind_up(uv_timer_t *tick)
{
    struct kafka_server *server = CONTAINER_OF(tick, struct kafka_server, tick);
    coordinator_dismiss_waiters(server->coordinator);
    bool has_open = false;
    for (struct map_walk walk = {0}; map_next(&server->connections, &walk);) {
        struct connection *connection = walk.value;
        connection_wind_up(connection);
        has_open |= !connection->closed;
    }
    if (!has_open)
        server->is_drained = true;
}

static void on_tick(uv_timer_t *tick)
{
    struct kafka_server *server = CONTAINER_OF(tick, struct kafka_server, tick);
    coordinator_tick(server->coordinator, steady_ms());
    if (++server->ticks % TICKS_PER_STALL_CHECK == 0)
        budget_cut_off_stalled(server);
    if (server->ticks % TICKS_PER_IDLE_CHECK != 0)
        return;
    quota_forget_idle(server);
    for (struct map_walk walk = {0}; map_next(&server->connections, &walk);)
        connection_close_if_idle(walk.value);
}

static void before_waiting(uv_prepare_t *handle)
{
    budget_resume(CONTAINER_OF(handle, struct kafka_server, before_waiting));
}

static void on_connection(uv_stream_t *handle, int status)
{
    if (status == 0)
        connection_accept(CONTAINER_OF(handle, struct listening, handle));
}

static void *run_loop(void *argument)
{
    struct kafka_server *server = argument;
    uv_run(&server->loop, UV_RUN_DEFAULT);
    return NULL;
}

static int64_t setting(const struct kafka_options *options, const char *name)
{
    return setting_integer(setting_named(options->server_settings, name),
                           options->given_server_settings);
}

static void read_settings(struct kafka_options *options)
{
    options->transaction_max_timeout_ms = setting(options, "transaction.max.timeout.ms");
    options->max_idle_ms = setting(options, "connections.max.idle.ms");
    options->max_connections_per_ip = (size_t)setting(options, "max.connections.per.ip");
    options->queued_request_bytes = (size_t)setting(options, "queued.max.request.bytes");
    options->queued_response_bytes = (size_t)setting(options, "queued.max.response.bytes");
}

struct kafka_server *kafka_server_start(const struct kafka_options *options)
{
    struct kafka_server *server = mem_zeroed(sizeof *server);
    server->options = *options;
    read_settings(&server->options);
    server->coordinator = streams_coordinator(options->streams);
    server->pool = executor_start("kafka-pool", POOL_THREADS);
    pthread_mutex_init(&server->mailbox_lock, NULL);
    int failed = uv_loop_init(&server->loop) ||
                 uv_async_init(&server->loop, &server->doorbell, empty_mailbox) ||
                 uv_prepare_init(&server->loop, &server->before_waiting) ||
                 uv_prepare_start(&server->before_waiting, before_waiting) ||
                 uv_timer_init(&server->loop, &server->tick) ||
                 uv_timer_start(&server->tick, on_tick, TICK_MS, TICK_MS);
    server->listeners = mem_zeroed(options->listener_count * sizeof *server->listeners);
    for (size_t i = 0; i < options->listener_count && !failed; i++) {
        struct listening *listening = &server->listeners[i];
        listening->server = server;
        failed = uv_tcp_init(&server->loop, &listening->handle) ||
                 uv_tcp_open(&listening->handle, options->listeners[i].socket) ||
                 uv_listen((uv_stream_t *)&listening->handle, SOMAXCONN, on_connection);
    }
    ASSERT(!failed);
    server->thread = thread_start("kafka-loop", run_loop, server);
    return server;
}

void kafka_server_end_if_idle(struct kafka_server *server)
{
    if (!server->stopping || server->connections.count > 0)
        return;
    uv_close((uv_handle_t *)&server->doorbell, NULL);
    uv_close((uv_handle_t *)&server->before_waiting, NULL);
}

static void begin_drain(struct task *task)
{
    struct kafka_server *server = CONTAINER_OF(task, struct kafka_server, drain);
    server->draining = true;
    for (struct map_walk walk = {0}; map_next(&server->connections, &walk);)
        connection_pace_reading(walk.value);
    uv_timer_start(&server->tick, wind_up, 0, DRAIN_TICK_MS);
}

void kafka_server_drain(struct kafka_server *server)
{
    server->drain.run = begin_drain;
    kafka_server_post(server, &server->drain);
}

bool kafka_server_is_drained(const struct kafka_server *server)
{
    return server->is_drained;
}

static void begin_stop(struct task *task)
{
    struct kafka_server *server = CONTAINER_OF(task, struct kafka_server, stop);
    server->stopping = true;
    uv_close((uv_handle_t *)&server->tick, NULL);
    for (size_t i = 0; i < server->options.listener_count; i++)
        uv_close((uv_handle_t *)&server->listeners[i].handle, NULL);
    for (struct map_walk walk = {0}; map_next(&server->connections, &walk);)
        connection_close(walk.value);
    coordinator_dismiss_waiters(server->coordinator);
    kafka_server_end_if_idle(server);
}

void kafka_server_stop(struct kafka_server *server)
{
    if (server == NULL)
        return;
    server->stop.run = begin_stop;
    kafka_server_post(server, &server->stop);
    pthread_join(server->thread, NULL);
    executor_stop(server->pool);
    uv_loop_close(&server->loop);
    map_free(&server->connections);
    map_free(&server->hosts);
    map_free(&server->budget.paused);
    map_free_with(&server->quotas, free);
    free(server->listeners);
    free(server);
}
