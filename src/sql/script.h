/* Finds the queries in a file of SQL, as people save it: for some other engine or client, among
 * other statements, and perhaps with no semicolons. */
#pragma once

#include "base/arena.h"

struct script_query {
    struct view text;
    size_t line;
    const char *space; /* from the last USE, or NULL */
};

typedef enum status script_visit(void *context, const struct script_query *query,
                                 struct error *err);

MUST_USE enum status script_each_query(struct view script, script_visit *visit, void *context,
                                       struct error *err);

struct script_table {
    const char *space;
    const char *name;
};

/* Other engines put a catalog's name before a table's. The one that stands before this table is
 * taken off all the query's tables. */
void script_drop_catalog(struct script_table table, struct view query, struct arena *arena,
                         struct buf *out);
/* A plain query's FROM and WHERE alone, since its other clauses may use functions that only its own
 * engine has. Empty for any other query. */
const char *script_only_scan(struct view query, struct arena *arena);
