/* Lets one thread wait until another says so, once. */
#pragma once

#include <semaphore.h>

struct latch {
    sem_t opened;
};

static inline void latch_init(struct latch *latch)
{
    sem_init(&latch->opened, 0, 0);
}

static inline void latch_open(struct latch *latch)
{
    sem_post(&latch->opened);
}

static inline void latch_await(struct latch *latch)
{
    while (sem_wait(&latch->opened) != 0)
        continue;
}
