/* A scrub of the whole pool, a slice at a time. Its place is kept in metadata across restarts. */
#pragma once

#include "store/keeper.h"

struct scrub_run {
    bool loaded;
    uint64_t next_id;
    uint64_t end_id;  /* 0 unless one is under way */
    int64_t began_ms; /* of the last one, or when the pool was first seen */
    int64_t ended_ms;
    struct job_progress progress;
};

MUST_USE enum status scrub_run_load(struct scrub_run *run, struct pool *pool, struct error *err);
MUST_USE enum status scrub_run_begin(struct scrub_run *run, struct pool *pool, struct error *err);
/* Goes on until steady_ms() has passed the deadline, with one PLog at least. */
MUST_USE enum status scrub_run_advance(struct scrub_run *run, struct pool *pool,
                                       int64_t deadline_ms, uint64_t *found, struct error *err);
