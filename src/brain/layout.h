/* Predicate-aware partitioning: lays a table's files out so that its queries skip most of them.
 * Any thread may call these.
 *
 * 1. The table shows the same rows, and its topic replays the same records, before and after.
 * 2. A window is rewritten only if that cuts a good part of what the workload reads from it, and in
 *    the background only if that also repays the rewrite. Both are checked on the exact leaves.
 * 3. The workload is cumulative and decays slowly, so queries that take turns get one layout.
 */
#pragma once

#include "convert/compaction.h"

struct layouts;

struct layout_request {
    const json_t *workload; /* an array of filters that replace the declared ones; may be NULL */
    bool dry_run;
    bool background; /* it examines one window at most, and gives way to engines */
};

struct layouts *layouts_new(const struct conversion_options *options, struct streams *streams,
                            struct compactor *compactor);
void layouts_free(struct layouts *layouts); /* Accepts NULL. */

/* Saves the table's query log too. `*report` is a new object, or NULL if there is nothing to say.
 * After a failure it may still be set. Its "bytes_moved" are those read and written. */
MUST_USE enum status layout_table(struct layouts *layouts, const struct table *table,
                                  const struct layout_request *request, json_t **report,
                                  struct error *err);
/* A new object: the workload, the last tree, and predicted against observed skipping. */
MUST_USE enum status layout_explain(struct layouts *layouts, const struct table *table,
                                    json_t **out, struct error *err);
