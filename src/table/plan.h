/* Scan planning: the files of a table that can hold rows which match a filter. */
#pragma once

#include "table/files.h"

/* `filter` is an expression as in Iceberg's REST API, with times as microseconds, or NULL. What is
 * not understood in it rules nothing out. The plan holds the current schema's id, the schemas by
 * id, the files, and the counts of what was skipped. */
MUST_USE enum status table_plan(struct meta *meta, const struct table *table, const json_t *filter,
                                json_t **plan, struct error *err);
