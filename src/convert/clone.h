/* Makes a new table of one state of another, and moves no data. Any thread may call it, except an
 * event loop. Only position delete files are written anew, as they name their rows' paths. */
#pragma once

#include "table/catalog.h"
#include "table/tables.h"

struct clone_request {
    const struct table *source;
    const json_t *choice; /* of its state, as plan_open takes it */
    struct table_name name;
    size_t page_files; /* in one commit; 0 for the usual number */
};

MUST_USE enum status clone_table(struct tables *tables, const struct clone_request *request,
                                 struct table *out, struct error *err);
