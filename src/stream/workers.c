/* A change of number replaces the whole crew. The new one takes tasks at once, but runs none until
 * the old one has finished, which keeps each stream's order. */
#include "stream/workers.h"

#include "base/latch.h"

struct worker {
    struct executor *executor;
    struct task first;
    struct latch may_start;
};

struct crew {
    struct worker *items;
    size_t count;
};

struct workers {
    struct meta *meta;
    size_t configured;
    pthread_mutex_t change_lock;
    pthread_mutex_t lock;
    struct crew crew; /* these two change under both locks */
    bool set_online;
};

static void await_start(struct task *task)
{
    latch_await(&CONTAINER_OF(task, struct worker, first)->may_start);
}

static void crew_stop(struct crew *crew)
{
    vec_each(worker, crew)
        executor_stop(worker->executor);
    free(crew->items);
}

static void replace_crew(struct workers *workers, size_t online_count)
{
    size_t count = online_count ? online_count : workers->configured;
    struct crew crew = {mem_zeroed(count * sizeof *crew.items), count};
    vec_each(worker, &crew) {
        *worker = (struct worker){executor_start("worker", 1), {await_start}};
        latch_init(&worker->may_start);
        executor_submit(worker->executor, &worker->first);
    }
    struct crew old = workers->crew;
    {
        LOCKED(&workers->lock);
        workers->crew = crew;
        workers->set_online = online_count > 0;
    }
    crew_stop(&old);
    vec_each(worker, &crew)
        latch_open(&worker->may_start);
}

enum status workers_start(struct meta *meta, size_t configured, struct workers **out,
                          struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    enum status status = meta_get(meta, key_of(KEY_WORKERS), &value, err);
    if (status != OK && status != ERR_NOT_FOUND)
        return status;
    struct cursor in = cursor_of(buf_view(&value));
    uint64_t online_count = status == OK ? cursor_uvarint(&in) : 0;
    if (in.failed || online_count > WORKERS_MAX)
        return meta_damaged(err, "the number of workers");
    struct workers *workers = *out = mem_zeroed(sizeof *workers);
    workers->meta = meta;
    workers->configured = configured;
    pthread_mutex_init(&workers->change_lock, NULL);
    pthread_mutex_init(&workers->lock, NULL);
    replace_crew(workers, online_count);
    return OK;
}

void workers_stop(struct workers *workers)
{
    if (workers == NULL)
        return;
    crew_stop(&workers->crew);
    free(workers);
}

void workers_submit(struct workers *workers, uint64_t stream, struct task *task)
{
    LOCKED(&workers->lock);
    executor_submit(workers->crew.items[stream % workers->crew.count].executor, task);
}

struct worker_count workers_count(struct workers *workers)
{
    LOCKED(&workers->lock);
    return (struct worker_count){workers->crew.count, workers->set_online};
}

enum status workers_set_count(struct workers *workers, size_t count, struct error *err)
{
    ASSERT(count <= WORKERS_MAX);
    LOCKED(&workers->change_lock);
    OWNED(batch_free) struct meta_batch batch = {.meta = workers->meta};
    OWNED(buf_free) struct buf value = {0};
    buf_put_uvarint(&value, count);
    batch_put(&batch, key_of(KEY_WORKERS), buf_view(&value));
    TRY(batch_commit(&batch, err));
    replace_crew(workers, count);
    return OK;
}
