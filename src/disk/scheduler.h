/* The I/O scheduler: one queue for each device, and four classes of work. Any thread may call it.
 *
 * 1. An append never waits.
 * 2. While a more urgent class is using the device, a thread rests after each transfer, for a
 *    multiple of the time that the transfer took. So each class keeps a share, and none starves.
 * 3. With nothing more urgent to do, any class has the whole device.
 */
#pragma once

#include "base/thread.h"

enum io_class {
    IO_APPEND,
    IO_READ, /* what a thread is unless it says otherwise */
    IO_CONVERSION,
    IO_REPAIR,
    IO_CLASSES,
};

/* What a device is doing. */
struct io_load {
    unsigned in_flight[IO_CLASSES];
    int64_t ended_us[IO_CLASSES];
};

struct io_queue {
    pthread_mutex_t lock;
    pthread_cond_t calmer;
    struct io_load load;
};

/* A transfer that is under way. */
struct io_turn {
    struct io_queue *queue;
    enum io_class class;
    int64_t began_us;
};

enum io_class io_class_now(void);
/* Returns the class that the thread had. */
enum io_class io_class_enter(enum io_class class);
void io_class_restore(const enum io_class *outer);
/* Puts this thread's transfers in a class until the end of the scope. */
#define IO_CLASS(class)     \
    OWNED(io_class_restore) \
    __attribute__((unused)) enum io_class outer_class = io_class_enter(class)

void io_queue_init(struct io_queue *queue);
/* Waits for this thread's turn. */
struct io_turn io_begin(struct io_queue *queue);
void io_end(const struct io_turn *turn);

/* The policy, apart from the waiting. How long a thread rests after a transfer: */
int64_t io_rest_us(enum io_class class, int64_t took_us);
/* and when it may go on, unless the load changes first. */
int64_t io_start_us(const struct io_load *load, enum io_class class, int64_t rested_us);
