/* Turns the filters that DuckDB pushes into its scans into a filter for the server's planner. What
 * cannot be translated is left out, which only makes the plan larger. */
#pragma once

#include "base/json.h"

struct pushdown {
    json_t *filter;  /* a new reference; it covers every scan, and is NULL if all may be needed */
    bool is_unused;  /* no row of the table is read */
    bool is_exact;   /* the query gives every row that passes the filter, and nothing else */
    bool is_misread; /* DuckDB would lose rows if it pushed the filter into the scan */
};

/* `plan` is from json_serialize_plan, or NULL. */
struct pushdown pushdown_find(const json_t *plan, const char *space, const char *table);
