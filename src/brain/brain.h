/* LakeBrain: compacts tables, and lays them out for their queries. Any thread may call these.
 *
 * 1. The background works in rounds, one table at a time, and only while its budget lasts.
 * 2. It decides only when files are rewritten. Each rewrite is a commit like any other.
 * 3. What it remembers between rounds is a hint. Only its decisions are stored.
 */
#pragma once

#include "convert/compaction.h"

#define BRAIN_ROUND_MS (5 * SECOND_MS)

struct brain_options {
    bool only_on_request;
    int64_t cpu_percent; /* of one core; like the next, 0 is no limit */
    int64_t io_bytes_per_second;
};

struct brain;

struct brain *brain_new(const struct brain_options *options,
                        const struct conversion_options *conversion, struct streams *streams,
                        struct compactor *compactor);
void brain_free(struct brain *brain); /* Accepts NULL. */

/* The chore: a round for each table. Call it every BRAIN_ROUND_MS. */
MUST_USE enum status brain_run(struct brain *brain, struct error *err);
/* One table's next round, now. Appends what it did to `decisions`, a JSON array. */
MUST_USE enum status brain_run_table(struct brain *brain, struct uuid table, json_t *decisions,
                                     struct error *err);

struct optimization {
    const json_t *workload; /* may be NULL */
    bool dry_run;
    struct compaction_report compaction;
    json_t *layout; /* for the caller to release; NULL if there is nothing to say */
};

/* Both halves, as far as they go, whatever the budget and the table's properties say. */
MUST_USE enum status brain_optimize(struct brain *brain, const struct table *table,
                                    struct optimization *job, struct error *err);
/* Adds to a JSON object what it knows of the table, has decided, and would decide now. */
MUST_USE enum status brain_explain(struct brain *brain, const struct table *table, json_t *out,
                                   struct error *err);
