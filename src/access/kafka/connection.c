/* One client's socket: it starts the requests that receive.c queues, and answers in their order.
 * Runs on the event loop.
 *
 * 1. A request starts once those before it have been answered; produce requests overlap,
 *    unless a quota may stop those that follow.
 * 2. A connection outlives its socket until its last request has finished.
 * 3. With authentication on, every request passes login_admit as it starts.
 */
#include "access/kafka/connection.h"

#include "access/auth/auth.h"
#include "access/kafka/brokers.h"
#include "base/log.h"
#include "base/metrics.h"

#include <stdio.h>

enum {
    /* Closing a socket with unread bytes resets it, and its client may then drop the answers. */
    LINGER_MS = 50
};

static void on_handle_closed(uv_handle_t *handle)
{
    struct connection *connection = handle->data;
    connection->open_handles--;
    connection_advance(connection);
}

static void on_alarm(uv_timer_t *alarm)
{
    struct connection *connection = alarm->data;
    if (connection->ring != NULL)
        connection->ring(connection->ring_context);
}

void connection_close(struct connection *connection)
{
    if (connection->closed)
        return;
    connection->closed = true;
    connection->muted = false;
    budget_forget(connection);
    on_alarm(&connection->alarm);
    uv_close((uv_handle_t *)&connection->socket, on_handle_closed);
    uv_close((uv_handle_t *)&connection->alarm, on_handle_closed);
    uv_close((uv_handle_t *)&connection->unmute, on_handle_closed);
}

void connection_cut_off(struct connection *connection, const char *reason)
{
    if (!connection->closed)
        log_warn("closed the Kafka connection from %s: %s", connection->host + 1, reason);
    connection_close(connection);
}

static bool has_login(const struct connection *connection)
{
    return connection->server->options.auth->options.enabled;
}

bool connection_awaits_login(const struct connection *connection)
{
    return has_login(connection) && connection->login.stage != LOGIN_DONE;
}

void connection_close_if_idle(struct connection *connection)
{
    if (connection_awaits_login(connection) && steady_ms() - connection->opened_ms > LOGIN_MAX_MS)
        connection_close(connection);
    bool serving = connection->first != NULL && connection->first->stage == REQUEST_RUNNING;
    if (!serving && !connection->muted &&
        steady_ms() - connection->active_ms > connection->server->options.max_idle_ms)
        connection_close(connection);
}

void request_set_alarm(struct request *request, int64_t delay_ms, void (*ring)(void *context),
                       void *context)
{
    struct connection *connection = request->connection;
    budget_count_response(request);
    connection->ring = ring;
    connection->ring_context = context;
    if (connection->closed)
        on_alarm(&connection->alarm);
    else if (ring != NULL)
        uv_timer_start(&connection->alarm, on_alarm, (uint64_t)MAX(delay_ms, 0), 0);
    else
        uv_timer_stop(&connection->alarm);
}

void request_run_on_loop(struct request *request, struct task *task)
{
    kafka_server_post(request->connection->server, task);
}

static void on_finished(struct task *task)
{
    struct request *request = CONTAINER_OF(task, struct request, task);
    request->stage = REQUEST_FINISHED;
    connection_advance(request->connection);
}

void request_finish(struct request *request)
{
    budget_count_response(request);
    request->task.run = on_finished;
    request_run_on_loop(request, &request->task);
}

static void handle_on_loop(struct task *task)
{
    struct request *request = CONTAINER_OF(task, struct request, task);
    request->api->handle(request);
    if (request->api->handling == ON_LOOP)
        on_finished(task);
}

static void handle_on_pool(struct task *task)
{
    struct request *request = CONTAINER_OF(task, struct request, task);
    if (request_sync(request) && request->api->handling != ON_POOL) {
        task->run = handle_on_loop;
        request_run_on_loop(request, task);
        return;
    }
    if (!request->hang_up)
        request->api->handle(request);
    request_finish(request);
}

static void start(struct request *request)
{
    request->stage = REQUEST_RUNNING;
    request->connection->step_began_ms = steady_ms();
    enum kafka_handling handling = request->api->handling;
    const char *refusal = has_login(request->connection) ? login_admit(request) : NULL;
    if (refusal != NULL)
        connection_cut_off(request->connection, refusal);
    /* Records that came just before a close still count: with acks=0 nobody waits for them. */
    if (refusal != NULL || (request->connection->closed && handling != PIPELINED)) {
        request->stage = REQUEST_FINISHED;
    } else if (handling == ON_POOL || request_needs_sync(request)) {
        request->task.run = handle_on_pool;
        request_run_on_pool(request, &request->task);
    } else {
        request->api->handle(request);
        if (handling == ON_LOOP)
            request->stage = REQUEST_FINISHED;
    }
}

static void count_request(const struct request *request, bool was_sent)
{
    char code[8];
    const char *error = was_sent || (request->silent && !request->hang_up) ? NULL : "closed";
    if (request->output.first_error != KAFKA_NONE) {
        snprintf(code, sizeof code, "%d", request->output.first_error);
        error = code;
    }
    metric_request("kafka", request->api->name, error, request->arrived_us);
}

static void drop_first(struct connection *connection, bool was_sent)
{
    struct request *request = connection->first;
    count_request(request, was_sent);
    connection->first = request->next;
    connection->queued--;
    connection->active_ms = connection->step_began_ms = steady_ms();
    budget_release(request);
    request_free(request);
}

static void on_written(uv_write_t *write, int status)
{
    struct connection *connection = CONTAINER_OF(write, struct connection, write);
    drop_first(connection, status == 0);
    if (status != 0 || connection->login.stage == LOGIN_FAILED)
        connection_close(connection);
    connection_advance(connection);
}

static bool send_response(struct connection *connection, struct request *request)
{
    request_encode(request);
    budget_count_response(request);
    connection->step_began_ms = steady_ms();
    const struct kafka_output *output = &request->output;
    OWNED(vec_free) VEC(uv_buf_t) parts = {0};
    size_t done = 0;
    vec_each(splice, &output->splices) {
        vec_push(&parts, (uv_buf_t){(char *)output->bytes.data + done, splice->position - done});
        vec_push(&parts, (uv_buf_t){(char *)splice->bytes.data, splice->bytes.size});
        done = splice->position;
    }
    vec_push(&parts, (uv_buf_t){(char *)output->bytes.data + done, output->bytes.size - done});
    request->stage = REQUEST_SENDING;
    if (connection->tls != NULL)
        return tls_stream_write(connection->tls, &connection->write, parts.items, parts.count,
                                on_written) == 0;
    return uv_write(&connection->write, (uv_stream_t *)&connection->socket, parts.items,
                    (unsigned)parts.count, on_written) == 0;
}

static void on_unmute(uv_timer_t *timer)
{
    struct connection *connection = timer->data;
    connection->muted = false;
    connection->active_ms = connection->step_began_ms = steady_ms();
    connection_advance(connection);
}

void connection_wind_up(struct connection *connection)
{
    if (connection->closed)
        return;
    if (connection->first == NULL && steady_ms() - connection->active_ms >= LINGER_MS) {
        connection_close(connection);
        return;
    }
    on_alarm(&connection->alarm);
    connection->muted = false;
    connection_advance(connection);
}

static void mute_if_asked(struct connection *connection, struct request *request)
{
    if (request->mute_ms > 0 && !connection->closed) {
        connection->muted = true;
        uv_timer_start(&connection->unmute, on_unmute, (uint64_t)request->mute_ms, 0);
    }
    request->mute_ms = 0;
}

static void answer_finished(struct connection *connection)
{
    for (struct request *request; (request = connection->first) != NULL;
         drop_first(connection, false)) {
        if (request->stage == REQUEST_WAITING && !connection->muted)
            start(request);
        if (request->stage != REQUEST_FINISHED)
            return;
        mute_if_asked(connection, request);
        if (connection->muted && request->answer_after_mute)
            return;
        if (request->hang_up)
            connection_close(connection);
        if (connection->closed || request->silent)
            continue;
        if (send_response(connection, request))
            return;
        connection_close(connection);
    }
}

/* Returns how many connections the host has now. */
static size_t count_host(struct connection *connection, int change)
{
    struct map *hosts = &connection->server->hosts;
    struct view host = view_text(connection->host);
    size_t *count = map_get(hosts, host);
    if (count == NULL) {
        count = mem_zeroed(sizeof *count);
        map_put(hosts, host, count);
    }
    size_t now = *count += (size_t)change;
    if (now == 0)
        free(map_remove(hosts, host));
    return now;
}

static void connection_free(struct connection *connection)
{
    struct kafka_server *server = connection->server;
    server->budget.request_bytes -= connection->incoming.size;
    count_host(connection, -1);
    metric_add(METRIC_CONNECTIONS, LABELS("kafka"), -1);
    buf_free(&connection->incoming);
    tls_stream_free(connection->tls);
    scram_free(&connection->login.scram);
    map_remove(&server->connections, CONNECTION_KEY(connection));
    free(connection);
    kafka_server_end_if_idle(server);
}

static void start_pipelined(struct connection *connection)
{
    for (struct request *request = connection->first;
         request != NULL && request->api->handling == PIPELINED && !connection->muted;
         request = request->next) {
        if (request->stage == REQUEST_WAITING)
            start(request);
        if (request->alone)
            return;
    }
}

void connection_advance(struct connection *connection)
{
    answer_finished(connection);
    start_pipelined(connection);
    connection_pace_reading(connection);
    if (connection->open_handles == 0 && connection->first == NULL)
        connection_free(connection);
}

void connection_accept(struct listening *listening)
{
    struct kafka_server *server = listening->server;
    struct connection *connection = mem_zeroed(sizeof *connection);
    *connection = (struct connection){.listening = listening,
                                      .server = server,
                                      .host = "/", /* as Kafka reports a member's host */
                                      .opened_ms = steady_ms(),
                                      .active_ms = steady_ms(),
                                      .open_handles = 3};
    uv_tcp_init(&server->loop, &connection->socket);
    uv_timer_init(&server->loop, &connection->alarm);
    uv_timer_init(&server->loop, &connection->unmute);
    connection->socket.data = connection->alarm.data = connection->unmute.data = connection;
    if (server->options.tls != NULL)
        connection->tls = tls_stream_new(server->options.tls, (uv_stream_t *)&connection->socket);
    map_put(&server->connections, CONNECTION_KEY(connection), connection);

    struct sockaddr_storage peer;
    int peer_size = sizeof peer;
    bool accepted =
        uv_accept((uv_stream_t *)&listening->handle, (uv_stream_t *)&connection->socket) == 0 &&
        uv_tcp_getpeername(&connection->socket, (struct sockaddr *)&peer, &peer_size) == 0;
    if (accepted) {
        uv_ip_name((struct sockaddr *)&peer, connection->host + 1, sizeof connection->host - 1);
        uv_tcp_nodelay(&connection->socket, 1);
    }
    metric_add(METRIC_CONNECTIONS, LABELS("kafka"), 1);
    size_t from_host = count_host(connection, 1);
    if (!accepted)
        connection_close(connection);
    else if (server->connections.count > server->options.max_connections)
        connection_cut_off(connection, "there are already max.connections");
    else if (from_host > server->options.max_connections_per_ip)
        connection_cut_off(connection, "it already has max.connections.per.ip");
    connection_advance(connection);
}
