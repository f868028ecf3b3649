/* Turns a survey into orders to compact, each with its reason. The guard, or the table's own
 * threshold rule, speaks first, and the agent is asked only about the other partitions. */
#pragma once

#include "brain/survey.h"
#include "convert/compaction.h"

/* It lasts until the survey's next round. */
struct order {
    struct watched_partition *partition;
    enum decider by;
    struct packing packing;
    const char *reason;
};

struct orders {
    VEC(struct order) list;
    struct arena arena;
};

/* The agent's come last. */
void orders_make(const struct survey *survey, struct orders *out);
void orders_free(struct orders *orders);
/* Sets the members "partition", "by" and "reason". */
void order_describe(const struct order *order, json_t *out);
/* An array with what would be done now, and why, for the partitions with the most small files. */
json_t *orders_outlook(const struct survey *survey);
