/* Keeps the memory of requests, and that of responses, near their limits. Runs on the loop, but for
 * the counting of responses.
 *
 * 1. Only bytes that have arrived count, so announcing a large request takes nothing from others.
 * 2. As memory fills, each connection's share shrinks, and one that is past its share is not read.
 *    Small requests always pass, and one connection at a time may finish a large one.
 * 3. Clients that sit on memory are cut off, the largest first, but only while it is short and they
 *    hold much of it. Being merely slow costs a client nothing.
 */
#include "access/kafka/connection.h"

#define TIGHT_SHARE_BYTES (2 * MIB) /* past half the limit; above what producers usually send */
#define LEAST_SHARE_BYTES (64 * KIB)
#define STALLED_AFTER_MS (2 * SECOND_MS)

size_t budget_share(const struct kafka_server *server)
{
    size_t limit = server->options.queued_request_bytes;
    if (server->budget.request_bytes <= limit / 2)
        return SIZE_MAX;
    return server->budget.request_bytes <= limit ? TIGHT_SHARE_BYTES : LEAST_SHARE_BYTES;
}

static size_t request_bytes_of(const struct connection *connection)
{
    return connection->queued_bytes + connection->incoming.size;
}

static size_t response_bytes_of(const struct connection *connection)
{
    return connection->response_bytes;
}

bool budget_may_read(struct connection *connection)
{
    struct budget *budget = &connection->server->budget;
    size_t share = budget_share(connection->server);
    if (map_remove(&budget->paused, CONNECTION_KEY(connection)) != NULL)
        connection->step_began_ms = steady_ms();
    if (request_bytes_of(connection) < share)
        return true;
    if (connection->queued > 0)
        return false;
    if (budget->finisher == NULL)
        budget->finisher = connection;
    if (budget->finisher == connection)
        return true;
    budget->paused_share_bytes =
        budget->paused.count > 0 ? MIN(budget->paused_share_bytes, share) : share;
    map_put(&budget->paused, CONNECTION_KEY(connection), connection);
    return false;
}

static void set_response_bytes(struct request *request, size_t bytes)
{
    request->connection->response_bytes += bytes - request->response_bytes;
    request->connection->server->budget.response_bytes += bytes - request->response_bytes;
    request->response_bytes = bytes;
}

void budget_count_response(struct request *request)
{
    size_t bytes = request->frame.size + request->arena.used_bytes - request->received_bytes +
                   request->output.bytes.size;
    vec_each(payload, &request->payloads)
        bytes += payload->size;
    set_response_bytes(request, bytes);
}

void budget_release(struct request *request)
{
    struct connection *connection = request->connection;
    struct budget *budget = &connection->server->budget;
    set_response_bytes(request, 0);
    connection->queued_bytes -= request->received_bytes;
    budget->request_bytes -= request->received_bytes;
    if (budget->finisher == connection)
        budget->finisher = NULL;
}

void budget_forget(struct connection *connection)
{
    struct budget *budget = &connection->server->budget;
    map_remove(&budget->paused, CONNECTION_KEY(connection));
    if (budget->finisher == connection)
        budget->finisher = NULL;
}

static void postpone(struct task *task)
{
    struct request *request = CONTAINER_OF(task, struct request, on_pool);
    task_list_push(&request->connection->server->budget.postponed, task);
}

static void run_on_pool(struct task *task)
{
    struct request *request = CONTAINER_OF(task, struct request, on_pool);
    struct kafka_server *server = request->connection->server;
    size_t limit = server->options.queued_response_bytes;
    size_t held = server->budget.response_bytes - request->response_bytes;
    if (request->payloads.count > 0 && held > limit && !request->abandoned) {
        task->run = postpone;
        kafka_server_post(server, task);
        return;
    }
    request->frugal = held > limit / 2 || request->abandoned;
    request->pool_task->run(request->pool_task);
}

void request_run_on_pool(struct request *request, struct task *task)
{
    request->pool_task = task;
    request->on_pool.run = run_on_pool;
    executor_submit(request->connection->server->pool, &request->on_pool);
}

static void resume_fetches(struct kafka_server *server)
{
    struct budget *budget = &server->budget;
    struct task_list waiting = budget->postponed;
    budget->postponed = (struct task_list){0};
    for (struct task *task; (task = task_list_pop(&waiting)) != NULL;) {
        struct request *request = CONTAINER_OF(task, struct request, on_pool);
        request->abandoned = request->connection->closed;
        if (request->abandoned || budget->response_bytes - request->response_bytes <=
                                      server->options.queued_response_bytes)
            request_run_on_pool(request, request->pool_task);
        else
            task_list_push(&budget->postponed, task);
    }
}

void budget_resume(struct kafka_server *server)
{
    struct budget *budget = &server->budget;
    resume_fetches(server);
    if (budget->paused.count == 0 ||
        (budget->finisher != NULL && budget_share(server) <= budget->paused_share_bytes))
        return;
    OWNED(map_free) struct map paused = budget->paused;
    budget->paused = (struct map){0};
    for (struct map_walk walk = {0}; map_next(&paused, &walk);) {
        ((struct connection *)walk.value)->step_began_ms = steady_ms();
        connection_advance(walk.value);
    }
}

/* Whether the client, and not the server, has kept the connection at one step for long. */
static bool is_stalled(const struct connection *connection, int64_t now_ms)
{
    const struct request *first = connection->first;
    bool our_turn =
        first != NULL && first->stage == REQUEST_RUNNING && first->api->handling != DEFERRED;
    return !connection->closed && !connection->muted && !our_turn &&
           now_ms - connection->step_began_ms > STALLED_AFTER_MS &&
           !map_get(&connection->server->budget.paused, CONNECTION_KEY(connection));
}

struct holder {
    struct connection *connection;
    size_t bytes;
};

static int compare_holders(const void *a, const void *b)
{
    size_t left = ((const struct holder *)a)->bytes;
    size_t right = ((const struct holder *)b)->bytes;
    return (left < right) - (left > right);
}

static void cut_off_largest(struct kafka_server *server, size_t allowed_bytes,
                            size_t (*bytes_of)(const struct connection *), const char *reason)
{
    OWNED(vec_free) VEC(struct holder) stalled = {0};
    size_t total = 0;
    int64_t now_ms = steady_ms();
    for (struct map_walk walk = {0}; map_next(&server->connections, &walk);) {
        if (bytes_of(walk.value) > LEAST_SHARE_BYTES && is_stalled(walk.value, now_ms)) {
            vec_push(&stalled, (struct holder){walk.value, bytes_of(walk.value)});
            total += vec_last(&stalled)->bytes;
        }
    }
    if (stalled.count == 0)
        return;
    qsort(stalled.items, stalled.count, sizeof *stalled.items, compare_holders);
    for (size_t i = 0; i < stalled.count && total > allowed_bytes; i++) {
        total -= stalled.items[i].bytes;
        connection_cut_off(stalled.items[i].connection, reason);
    }
}

void budget_cut_off_stalled(struct kafka_server *server)
{
    static const char requests[] = "it has stalled, and queued.max.request.bytes is running out";
    static const char responses[] = "it has stalled, and queued.max.response.bytes is running out";
    const struct kafka_options *options = &server->options;
    struct budget *budget = &server->budget;
    if (budget->paused.count > 0 && budget->finisher && is_stalled(budget->finisher, steady_ms()))
        connection_cut_off(budget->finisher, requests);
    if (budget->request_bytes > options->queued_request_bytes / 2)
        cut_off_largest(server, options->queued_request_bytes / 4, request_bytes_of, requests);
    if (budget->response_bytes > options->queued_response_bytes / 2)
        cut_off_largest(server, options->queued_response_bytes / 4, response_bytes_of, responses);
}
