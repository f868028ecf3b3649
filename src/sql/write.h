/* Writes rows as a table's data files, and commits them.
 *
 * 1. Rows are sorted by partition, so one file is open at a time. It is built in the scratch
 *    folder, and uploaded whole.
 * 2. The files are deleted after a failure, unless the commit may have been applied.
 */
#pragma once

#include "sql/lookup.h"

/* Where new rows wait, out of memory if need be, until they are written. */
#define STAGED "_streamlake_staged"

struct write {
    struct table_ref table;
    /* Its location, schema, spec and properties, as the admin API gives them. */
    const json_t *about;
    const char *rows;     /* a query with the schema's columns in order, or NULL */
    json_t *commit;       /* the request, but for the new files */
    int64_t changed_rows; /* to report; -1 for as many as are written */
    /* May be NULL. Called once the files are written, and may add to the request. */
    enum status (*check)(const void *context, json_t *commit, struct error *err);
    const void *context;
};

/* Prints what was done. A change that adds and removes nothing makes no snapshot. */
MUST_USE enum status write_and_commit(struct job *job, const struct write *write,
                                      struct error *err);
/* Creates STAGED with the columns of `schema`, unless that is NULL, and runs `statement`, which
 * fills it from `query`. Errors speak of `table` instead. `*rows` is a query for what to write. */
MUST_USE enum status write_stage(struct job *job, struct table_ref table, const json_t *schema,
                                 const char *statement, const char *query, const char **rows,
                                 struct error *err);
