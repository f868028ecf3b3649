#include "base/thread.h"

#include "base/clock.h"
#include "base/error.h"

struct executor {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct task_list queue;
    bool stopping;
    VEC(pthread_t) threads;
};

struct ticker {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t thread;
    int64_t interval_ms;
    void (*run)(void *);
    void *argument;
    bool stopping;
};

bool cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline_ms)
{
    struct timespec deadline = {deadline_ms / SECOND_MS, deadline_ms % SECOND_MS * 1000000};
    return pthread_cond_clockwait(cond, mutex, CLOCK_MONOTONIC, &deadline) == 0;
}

pthread_t thread_start(const char *name, void *(*run)(void *), void *argument)
{
    pthread_t thread;
    int failed = pthread_create(&thread, NULL, run, argument);
    ASSERT(!failed);
    pthread_setname_np(thread, name);
    return thread;
}

void task_list_push(struct task_list *list, struct task *task)
{
    task->next = NULL;
    *(list->first ? &list->last->next : &list->first) = task;
    list->last = task;
}

struct task *task_list_pop(struct task_list *list)
{
    struct task *task = list->first;
    if (task != NULL)
        list->first = task->next;
    return task;
}

static struct task *await_task(struct executor *executor)
{
    LOCKED(&executor->lock);
    while (executor->queue.first == NULL && !executor->stopping)
        pthread_cond_wait(&executor->changed, &executor->lock);
    return task_list_pop(&executor->queue);
}

static void *serve_tasks(void *executor)
{
    for (struct task *task; (task = await_task(executor)) != NULL;)
        task->run(task);
    return NULL;
}

struct executor *executor_start(const char *name, size_t threads)
{
    struct executor *executor = mem_zeroed(sizeof *executor);
    pthread_mutex_init(&executor->lock, NULL);
    pthread_cond_init(&executor->changed, NULL);
    for (size_t i = 0; i < threads; i++)
        vec_push(&executor->threads, thread_start(name, serve_tasks, executor));
    return executor;
}

void executor_submit(struct executor *executor, struct task *task)
{
    LOCKED(&executor->lock);
    task_list_push(&executor->queue, task);
    pthread_cond_signal(&executor->changed);
}

void executor_stop(struct executor *executor)
{
    if (executor == NULL)
        return;
    {
        LOCKED(&executor->lock);
        executor->stopping = true;
        pthread_cond_broadcast(&executor->changed);
    }
    vec_each(thread, &executor->threads)
        pthread_join(*thread, NULL);
    vec_free(&executor->threads);
    free(executor);
}

static bool await_tick(struct ticker *ticker)
{
    LOCKED(&ticker->lock);
    int64_t deadline_ms = steady_ms() + ticker->interval_ms;
    bool in_time = true;
    while (in_time && !ticker->stopping)
        in_time = cond_wait_until(&ticker->changed, &ticker->lock, deadline_ms);
    return !ticker->stopping;
}

static void *tick(void *argument)
{
    struct ticker *ticker = argument;
    while (await_tick(ticker))
        ticker->run(ticker->argument);
    return NULL;
}

struct ticker *ticker_start(const char *name, int64_t interval_ms, void (*run)(void *),
                            void *argument)
{
    struct ticker *ticker = mem_zeroed(sizeof *ticker);
    *ticker = (struct ticker){.interval_ms = interval_ms, .run = run, .argument = argument};
    pthread_mutex_init(&ticker->lock, NULL);
    pthread_cond_init(&ticker->changed, NULL);
    ticker->thread = thread_start(name, tick, ticker);
    return ticker;
}

void ticker_stop(struct ticker *ticker)
{
    if (ticker == NULL)
        return;
    {
        LOCKED(&ticker->lock);
        ticker->stopping = true;
        pthread_cond_signal(&ticker->changed);
    }
    pthread_join(ticker->thread, NULL);
    free(ticker);
}
