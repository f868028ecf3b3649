/* Turns the filters that DuckDB pushes into its scans into a filter for the server's planner. What
 * cannot be translated is left out, which only makes the plan larger. */
#pragma once

#include "base/json.h"

/* `plan` is from json_serialize_plan. The result covers every scan of the table in it, and is NULL
 * if nothing can be ruled out. */
json_t *pushdown_filter(const json_t *plan, const char *space, const char *table);
