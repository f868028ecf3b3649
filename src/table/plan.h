/* Scan planning: the files of one state of a table that can hold rows which match a filter, each
 * with the delete files that apply to it. Any thread may call it.
 *
 * Every state that the main branch has had is planned from the file index. The snapshots that only
 * other branches have are planned from their manifests.
 */
#pragma once

#include "table/objects.h"
#include "table/scan.h"

struct plan {
    struct tables *tables;
    struct table table;
    json_t *definition;
    struct table_state state;
    int32_t schema_id; /* to read it with */

    struct specs specs;
    struct view position;      /* where the last page ended; may be null */
    int64_t after_snapshot_id; /* if it is not NO_SNAPSHOT, only what was appended since */
    bool is_listing;           /* no file will be read, so the query log is not told */
    struct meta_batch reading; /* is never committed */
    struct arena arena;
};

/* `choice` may have a "snapshot-id", a "timestamp-ms", a "ref" or a "version", and is otherwise the
 * newest state. ERR_NOT_FOUND if there is no such. Free the plan even on failure. */
MUST_USE enum status plan_open(struct plan *plan, struct tables *tables, const struct table *table,
                               const json_t *choice, struct error *err);
void plan_free(struct plan *plan);
/* The filter, and what it finds, go to the table's query log. */
MUST_USE enum status plan_run(struct plan *plan, const json_t *filter, bool ignore_case,
                              task_visit *visit, void *context, struct error *err);
/* Any schema that the plan or one of its files names. */
MUST_USE enum status plan_get_schema(struct plan *plan, int32_t id, json_t **out,
                                     struct error *err);

/* What it takes to go on after a task, whatever is committed meanwhile. */
json_t *plan_bookmark(const struct plan *plan, struct view position);
/* Like plan_open. */
MUST_USE enum status plan_resume(struct plan *plan, struct tables *tables,
                                 const struct table *table, const json_t *bookmark,
                                 struct error *err);
