/* One look at every PLog: what ought to be moved, most urgent first. */
#pragma once

#include "store/move.h"

struct agenda_rules {
    int64_t given_up_ms;    /* see plan_move */
    int64_t cold_before_ms; /* what was sealed by then belongs in the cold pool */
    int64_t hot_fill_percent;
    bool balances;
    const struct map *skipped; /* by id */
};

struct agenda_item {
    uint64_t plog;
    uint64_t bytes;
    enum pool_job job;
    int spare;
    enum tier tier;
    struct member *from; /* these two are for JOB_BALANCE */
    struct member *to;
};

struct agenda {
    VEC(struct agenda_item) items;
    bool holds[MEMBERS_MAX]; /* by place in the roll: some PLog has a piece there */
};

/* Free `out` even on failure. */
MUST_USE enum status agenda_draw(struct pool *pool, const struct agenda_rules *rules,
                                 struct agenda *out, struct error *err);
void agenda_free(struct agenda *agenda);
/* Plans the item again, as things stand now, and carries it out. */
MUST_USE enum status agenda_run(struct pool *pool, const struct agenda_rules *rules,
                                const struct agenda_item *item, struct error *err);
