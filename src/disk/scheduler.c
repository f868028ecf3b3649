#include "disk/scheduler.h"

#include "base/clock.h"

#include <time.h>

#define REST_MAX_US 200000

static const struct {
    int64_t share_percent; /* of its time that a thread may use a contended device */
    int64_t wary_us;       /* for how long after urgent work it expects more */
} classes[IO_CLASSES] = {
    [IO_APPEND] = {100, 0},
    [IO_READ] = {75, 0},
    [IO_CONVERSION] = {40, 0},
    [IO_REPAIR] = {10, 50000},
};

static _Thread_local enum io_class thread_class = IO_READ;
static _Thread_local int64_t thread_rested_us;

enum io_class io_class_now(void)
{
    return thread_class;
}

enum io_class io_class_enter(enum io_class class)
{
    enum io_class outer = thread_class;
    thread_class = class;
    return outer;
}

void io_class_restore(const enum io_class *outer)
{
    thread_class = *outer;
}

int64_t io_rest_us(enum io_class class, int64_t took_us)
{
    int64_t share = classes[class].share_percent;
    return MIN(took_us * (100 - share) / share, REST_MAX_US);
}

int64_t io_start_us(const struct io_load *load, enum io_class class, int64_t rested_us)
{
    int64_t calm_us = 0;
    for (enum io_class urgent = 0; urgent < class; urgent++) {
        if (load->in_flight[urgent] > 0)
            return rested_us;
        calm_us = MAX(calm_us, load->ended_us[urgent] + classes[class].wary_us);
    }
    return MIN(calm_us, rested_us);
}

void io_queue_init(struct io_queue *queue)
{
    *queue = (struct io_queue){0};
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->calmer, NULL);
}

struct io_turn io_begin(struct io_queue *queue)
{
    struct io_turn turn = {queue, thread_class};
    LOCKED(&queue->lock);
    for (;;) {
        turn.began_us = steady_us();
        int64_t start_us = io_start_us(&queue->load, turn.class, thread_rested_us);
        if (start_us <= turn.began_us)
            break;
        struct timespec until = {start_us / 1000000, start_us % 1000000 * 1000};
        pthread_cond_clockwait(&queue->calmer, &queue->lock, CLOCK_MONOTONIC, &until);
    }
    queue->load.in_flight[turn.class]++;
    return turn;
}

void io_end(const struct io_turn *turn)
{
    int64_t now_us = steady_us();
    if (turn->class != IO_APPEND)
        thread_rested_us = now_us + io_rest_us(turn->class, now_us - turn->began_us);
    struct io_queue *queue = turn->queue;
    LOCKED(&queue->lock);
    queue->load.ended_us[turn->class] = now_us;
    if (--queue->load.in_flight[turn->class] == 0)
        pthread_cond_broadcast(&queue->calmer);
}
