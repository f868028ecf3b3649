#include "table/tables.h"

#include "table/memo.h"
#include "table/query_log.h"

#define MEMO_BYTES (256 * MIB)
#define YIELD_MS (4 * SECOND_MS) /* less than a load waits for conversion */

/* It lasts while anyone is in it, or it is yielding. */
struct queue {
    struct tables *tables;
    struct uuid table;
    size_t users;
    uint64_t next_ticket;
    uint64_t serving;
    int64_t yield_until_ms;
    const void *refused;
    bool reloaded; /* since the refusal */
    size_t passes;
};

struct table_turn {
    struct queue queue;
};

struct table_pass {
    struct queue queue;
};

struct tables *tables_new(struct meta *meta, struct blobs *blobs, const struct clock *clock)
{
    struct tables *tables = mem_zeroed(sizeof *tables);
    *tables = (struct tables){.meta = meta, .blobs = blobs, .clock = clock};
    tables->memo = memo_new(MEMO_BYTES);
    tables->queries = query_log_new(meta, clock);
    pthread_mutex_init(&tables->lock, NULL);
    pthread_cond_init(&tables->moved, NULL);
    return tables;
}

void tables_free(struct tables *tables)
{
    if (tables == NULL)
        return;
    map_free_with(&tables->queues, free);
    map_free_with(&tables->orphan_hunts, free);
    memo_free(tables->memo);
    query_log_free(tables->queries);
    free(tables);
}

/* These three need the lock. */

static bool holds_back(const struct queue *queue)
{
    return queue->passes == 0 && steady_ms() < queue->yield_until_ms;
}

static struct queue *join(struct tables *tables, struct uuid table)
{
    struct queue *queue = map_get(&tables->queues, MAP_KEY(table));
    if (queue == NULL) {
        queue = mem_zeroed(sizeof *queue);
        *queue = (struct queue){tables, table};
        map_put(&tables->queues, MAP_KEY(table), queue);
    }
    queue->users++;
    return queue;
}

static void leave(struct queue *queue)
{
    pthread_cond_broadcast(&queue->tables->moved);
    if (--queue->users == 0 && !holds_back(queue))
        free(map_remove(&queue->tables->queues, MAP_KEY(queue->table)));
}

struct table_turn *table_turn_take(struct tables *tables, struct uuid table, enum writer writer)
{
    LOCKED(&tables->lock);
    struct queue *queue = join(tables, table);
    /* A later refusal does not make this wait longer. */
    int64_t deadline_ms = queue->yield_until_ms;
    while (writer == WRITER_BACKGROUND && holds_back(queue) && steady_ms() < deadline_ms)
        cond_wait_until(&tables->moved, &tables->lock, deadline_ms);
    for (uint64_t ticket = queue->next_ticket++; queue->serving != ticket;)
        pthread_cond_wait(&tables->moved, &tables->lock);
    return CONTAINER_OF(queue, struct table_turn, queue);
}

void table_turn_end(struct table_turn **turn)
{
    if (*turn == NULL)
        return;
    struct queue *queue = &(*turn)->queue;
    *turn = NULL;
    LOCKED(&queue->tables->lock);
    queue->serving++;
    leave(queue);
}

void table_turn_yield(struct table_turn *turn, const void *client)
{
    struct queue *queue = &turn->queue;
    LOCKED(&queue->tables->lock);
    queue->yield_until_ms = steady_ms() + YIELD_MS;
    queue->refused = client;
    queue->reloaded = false;
}

void table_turn_stop_yielding(struct table_turn *turn)
{
    LOCKED(&turn->queue.tables->lock);
    turn->queue.yield_until_ms = 0;
}

bool table_is_yielding(struct tables *tables, struct uuid table)
{
    LOCKED(&tables->lock);
    const struct queue *queue = map_get(&tables->queues, MAP_KEY(table));
    return queue != NULL && holds_back(queue);
}

struct table_pass *table_pass_take(struct tables *tables, struct uuid table, const void *client)
{
    LOCKED(&tables->lock);
    struct queue *queue = map_get(&tables->queues, MAP_KEY(table));
    /* The first load may be the engine's too, on a new connection. */
    if (queue == NULL || (queue->reloaded && queue->refused != client))
        return NULL;
    queue->reloaded = true;
    queue->users++;
    queue->passes++;
    pthread_cond_broadcast(&tables->moved);
    return CONTAINER_OF(queue, struct table_pass, queue);
}

void table_pass_end(struct table_pass **pass)
{
    if (*pass == NULL)
        return;
    struct queue *queue = &(*pass)->queue;
    *pass = NULL;
    LOCKED(&queue->tables->lock);
    queue->passes--;
    leave(queue);
}
