/* What each kind of statement does, from after its first words. The table in session.c lists them.
 */
#pragma once

#include "sql/job.h"

/* query.c */
MUST_USE enum status sql_query(struct job *job, struct error *err);
MUST_USE enum status sql_describe(struct job *job, struct error *err);
MUST_USE enum status sql_copy(struct job *job, struct error *err);

/* insert.c, change.c and merge.c */
MUST_USE enum status sql_insert(struct job *job, struct error *err);
/* From after the name of the table that COPY fills. */
MUST_USE enum status sql_copy_from(struct job *job, const struct path *name, struct error *err);
MUST_USE enum status sql_update(struct job *job, struct error *err);
MUST_USE enum status sql_delete(struct job *job, struct error *err);
MUST_USE enum status sql_merge(struct job *job, struct error *err);

/* create.c and alter.c */
MUST_USE enum status sql_create_table(struct job *job, struct error *err);
MUST_USE enum status sql_replace_table(struct job *job, struct error *err);
MUST_USE enum status sql_drop_table(struct job *job, struct error *err);
MUST_USE enum status sql_alter_table(struct job *job, struct error *err);

/* namespaces.c */
MUST_USE enum status sql_create_namespace(struct job *job, struct error *err);
MUST_USE enum status sql_drop_namespace(struct job *job, struct error *err);
MUST_USE enum status sql_use(struct job *job, struct error *err);
/* Respells the namespace of a new table, which must exist unless it is the default one. */
MUST_USE enum status namespace_prepare(struct job *job, const char **space, struct error *err);

/* show.c */
MUST_USE enum status sql_show_tables(struct job *job, struct error *err);
MUST_USE enum status sql_show_all_tables(struct job *job, struct error *err);
MUST_USE enum status sql_show_namespaces(struct job *job, struct error *err);
MUST_USE enum status sql_show_properties(struct job *job, struct error *err);
MUST_USE enum status sql_show_create(struct job *job, struct error *err);

/* Reads ('key' = 'value', ...) into an object, or with `keys_only` ('key', ...). In properties.c.
 */
MUST_USE enum status properties_parse(struct parser *parser, bool keys_only, json_t *out,
                                      struct error *err);
