/* The keeper does the pool's background work: it rebuilds, drains, encodes, tiers, balances and
 * scrubs. One thread at a time tends; any may ask and report. */
#pragma once

#include "store/pool.h"

/* In order of urgency. */
enum pool_job {
    JOB_REBUILD,
    JOB_DRAIN,
    JOB_ENCODE,
    JOB_TIER,
    JOB_BALANCE,
    JOB_SCRUB,
    JOBS,
};

struct keeper;

struct keeper_options {
    int64_t rebuild_delay_ms; /* how long a disk that is down is waited for */
    int64_t scrub_interval_ms;
    int64_t cold_after_ms;
    int64_t hot_fill_percent;
};

struct job_progress {
    uint64_t done_bytes; /* since it was last idle */
    uint64_t pending_bytes;
};

struct keeper_report {
    struct job_progress jobs[JOBS];
    uint64_t answered;     /* the last request that has been seen through */
    uint64_t pieces_found; /* lost or damaged, since the start */
    int64_t scrubbed_ms;   /* when the last scrub ended; 0 if none has */
    struct error failure;  /* of a move that is waiting to be tried again */
};

const char *pool_job_name(enum pool_job job);

struct keeper *keeper_new(struct pool *pool, const struct keeper_options *options);
void keeper_free(struct keeper *keeper); /* Accepts NULL. */
/* Works for some seconds at most. `*more` says whether to call it again at once. */
MUST_USE enum status keeper_tend(struct keeper *keeper, bool *more, struct error *err);
/* Tends for as long as there is work, unless the last look was too recent to repeat. */
void keeper_run(struct keeper *keeper);
/* Makes these two return soon, now and from now on. */
void keeper_interrupt(struct keeper *keeper);
/* Asks for all that can be done for today's data to be done now, after a scrub if so wished. The
 * result is the request's number. */
uint64_t keeper_ask(struct keeper *keeper, bool scrub);
struct keeper_report keeper_report(struct keeper *keeper);
