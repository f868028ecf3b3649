/* The catalog's tables that a statement reads. Each is loaded once, which pins its snapshot, and
 * declared as an empty DuckDB table. Planning the query over those yields each scan's filters, the
 * server turns the filters into files, and views over the files then take the tables' places. */
#pragma once

#include "sql/lookup.h"
#include "sql/pushdown.h"
#include "sql/scan.h"

struct source {
    struct table_ref table;
    const char *space; /* these two are its name in DuckDB */
    const char *name;
    const char *sql_name; /* the same, quoted and joined */
    json_t *about;        /* the admin API's description */
    json_t *when;         /* the snapshot to plan */
    struct schema schema;
    bool is_target;     /* of a change: its rows come with their places */
    bool drops_covered; /* the query is a DELETE's */
    struct pushdown pushdown;
    json_t *plan;
    file_indexes scanned;
    file_indexes covered; /* with drops_covered: the files that go whole, and are not read */
};

void sources_free(struct job *job);
/* Adds a table under a DuckDB schema of its own, so that it keeps its name, and stands apart from
 * other uses. `when` picks a snapshot, or is NULL. */
MUST_USE enum status sources_add(struct job *job, struct table_ref table, json_t *when,
                                 bool is_target, struct source **out, struct error *err);
/* Gives DuckDB's syntax tree, and refuses what is no query, or none that the session may run. */
MUST_USE enum status sources_parse(struct job *job, const char *query, const json_t **out,
                                   struct error *err);
/* Declares the tables that a query names. `tree` gets its syntax tree, and may be NULL. */
MUST_USE enum status sources_declare(struct job *job, const char *query, const json_t **tree,
                                     struct error *err);
/* Declares them and sets their `pushdown`, but asks for no plan. */
MUST_USE enum status sources_find_filters(struct job *job, const char *query, struct error *err);
/* Declares them and gives them their rows, which are only enough for this query. Once for a job. */
MUST_USE enum status sources_bind(struct job *job, const char *query, struct error *err);
/* Appends a query over some files of a bound source. */
MUST_USE enum status sources_put_scan(const struct source *source, const file_indexes *files,
                                      struct buf *out, struct error *err);
/* Appends the schema's columns, as CREATE TABLE defines them. */
void sources_put_columns(const struct schema *schema, struct buf *out);
/* Prints what a bound query reads and skips, and DuckDB's plan for it. */
MUST_USE enum status sources_explain(struct job *job, const char *query, struct error *err);
