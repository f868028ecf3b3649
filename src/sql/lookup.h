/* From names as people type them to the catalog's. Letter case does not matter, and the levels of a
 * namespace, which the catalog joins with LEVEL_SEPARATOR, are joined by dots. */
#pragma once

#include "sql/job.h"

#define LEVEL_SEPARATOR '\x1f'

/* As the catalog spells it, or would. */
struct table_ref {
    const char *space;
    const char *name;
    bool exists;
};

/* In the admin API's list of tables. An exact match comes first, then one but for letter case, and
 * then, with `or_topic`, the table of a topic so named. */
struct table_ref lookup_listed(const json_t *listing, const char *space, const char *name,
                               bool or_topic);
bool lookup_same_space(const char *a, const char *b);
const char *lookup_dotted(struct arena *arena, const char *space);
/* NAMESPACE.TABLE */
const char *lookup_full_name(struct arena *arena, struct table_ref table);
/* The same, quoted for DuckDB. */
const char *lookup_sql_name(struct job *job, struct table_ref table);
/* The levels, as a JSON array. */
json_t *lookup_levels(const char *space);

/* Fills job->listing. */
MUST_USE enum status lookup_list(struct job *job, struct error *err);
MUST_USE enum status lookup_path(struct job *job, const struct path *path, bool or_topic,
                                 struct table_ref *out, struct error *err);
/* These parse a table's name. The second fails if there is no such table. */
MUST_USE enum status lookup_table(struct job *job, struct table_ref *out, struct error *err);
MUST_USE enum status lookup_existing(struct job *job, struct table_ref *out, struct error *err);
enum status lookup_missing(struct job *job, struct table_ref table, struct error *err);
/* The admin API's description. `when` is the query that picks a snapshot, or NULL. */
MUST_USE enum status lookup_load(struct job *job, struct table_ref table, const json_t *when,
                                 json_t **out, struct error *err);
/* The files that `request` asks the admin API for. */
MUST_USE enum status lookup_plan(struct job *job, struct table_ref table, const json_t *request,
                                 json_t **out, struct error *err);

/* The namespaces directly below `parent`, or at the top if it is NULL, as arrays of levels. */
MUST_USE enum status lookup_children(struct job *job, const char *parent, json_t **out,
                                     struct error *err);
/* Respells `*space` as far as it exists. The default namespace always does. */
MUST_USE enum status lookup_respell(struct job *job, const char **space, bool *exists,
                                    struct error *err);
/* Parses a namespace's name. */
MUST_USE enum status lookup_namespace(struct job *job, const char **space, bool *exists,
                                      struct error *err);
enum status lookup_missing_namespace(struct job *job, const char *space, struct error *err);
