/* Namespaces, and the names of the tables and views in them. A namespace's levels are joined by
 * the byte 0x1F. Any thread may call these. */
#pragma once

#include "table/keys.h"
#include "table/tables.h"

#define LEVEL_SEPARATOR '\x1f'

/* How errors begin. Iceberg's clients and its compatibility kit go by these words. */
#define NO_SUCH_NAMESPACE "Namespace does not exist"
#define NO_SUCH_TABLE "Table does not exist"
#define NO_SUCH_VIEW "View does not exist"
#define NAMESPACE_NOT_EMPTY "Namespace is not empty"
#define INVALID_VIEW_VERSION "Invalid view version"

/* A name as people write it, with dots. */
struct dotted_name {
    char text[NAMESPACE_MAX_BYTES + TABLE_NAME_MAX_BYTES + 2];
};

struct dotted_name name_dotted(const struct table_name *name);
/* Sets the error "WHAT: NAME". */
enum status name_error(struct error *err, enum status code, const char *what,
                       const struct table_name *name);

/* Start one with where the last page ended and the most names wanted, or zeroed for all. */
struct name_page {
    struct view after;
    size_t size;
    json_t *names; /* an array, to append to */
    bool has_more;
};

/* Lists the whole names of those one level below `parent`, which is "" for the top. */
MUST_USE enum status namespaces_list(struct meta *meta, const char *parent, struct name_page *page,
                                     struct error *err);
/* `kind` is KEY_TABLE_NAME or KEY_VIEW. */
MUST_USE enum status names_list(struct meta *meta, char kind, const char *space,
                                struct name_page *page, struct error *err);

MUST_USE enum status namespace_get(struct meta_batch *batch, const char *space, json_t **properties,
                                   struct error *err);
/* Adds it and its ancestors, where they are missing. */
MUST_USE enum status namespace_stage(struct meta_batch *batch, const char *space,
                                     struct error *err);
MUST_USE enum status namespace_create(struct tables *tables, const char *space,
                                      const json_t *properties, struct error *err);
/* Appends the removals that were not there to `missing`, and the others to `removed`. */
MUST_USE enum status namespace_update(struct tables *tables, const char *space,
                                      const json_t *updates, const json_t *removals,
                                      json_t *removed, json_t *missing, struct error *err);
MUST_USE enum status namespace_drop(struct tables *tables, const char *space, struct error *err);

/* Requires that the namespace exists, and that no table or view has the name. */
MUST_USE enum status name_require_free(struct meta_batch *batch, char kind,
                                       const struct table_name *name, struct error *err);
/* Moves a table's or a view's key. */
MUST_USE enum status name_stage_move(struct meta_batch *batch, char kind,
                                     const struct table_name *from, const struct table_name *to,
                                     struct error *err);

/* Adds an object of strings, or NULL, to `properties`. */
MUST_USE enum status properties_set(json_t *properties, const json_t *updates, struct error *err);
/* Removes those that an array names. */
MUST_USE enum status properties_remove(json_t *properties, const json_t *names, struct error *err);
