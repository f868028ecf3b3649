/* Turns a file of SQL, as people save it, into the filters of one table's scans. */
#pragma once

#include "sql/lookup.h"

enum {
    WORKLOAD_QUERIES_MAX = 10000
};

/* `*filters` is a new array. A statement that cannot be understood is left out with a warning, and
 * it is an error if none reads the table. Nothing is run. */
MUST_USE enum status workload_from_sql(struct session *session, struct table_ref table,
                                       struct view sql, json_t **filters, struct error *err);
