/* Scoped locks, a queue of tasks served by threads, and work that repeats. */
#pragma once

#include "base/memory.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

static inline pthread_mutex_t *mutex_acquire(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void mutex_release(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* Holds `mutex` until the end of the scope. */
#define LOCKED(mutex) LOCKED_AT(mutex, __LINE__)
#define LOCKED_AT(mutex, line) LOCKED_AS(mutex, line)
#define LOCKED_AS(mutex, line) \
    OWNED(mutex_release) __attribute__((unused)) pthread_mutex_t *held_##line = mutex_acquire(mutex)

/* Returns false once steady_ms() has reached the deadline. */
bool cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline_ms);
pthread_t thread_start(const char *name, void *(*run)(void *), void *argument);

/* Lives inside the struct that it works on. */
struct task {
    void (*run)(struct task *task);
    struct task *next;
};

struct task_list {
    struct task *first;
    struct task *last;
};

void task_list_push(struct task_list *list, struct task *task);
struct task *task_list_pop(struct task_list *list);

/* With one thread, tasks run in the order they were submitted. */
struct executor;
struct executor *executor_start(const char *name, size_t threads);
void executor_submit(struct executor *executor, struct task *task);
/* Runs what is queued, then ends the threads. Accepts NULL. */
void executor_stop(struct executor *executor);

/* Calls `run` on a thread of its own, again after each interval. */
struct ticker;
struct ticker *ticker_start(const char *name, int64_t interval_ms, void (*run)(void *),
                            void *argument);
void ticker_stop(struct ticker *ticker); /* Accepts NULL. */
