/* Applies Iceberg's requirements and updates to one table, in a batch. It all happens in the
 * table's turn, and after any failure the batch must not be committed. */
#pragma once

#include "table/objects.h"

struct table_edit;

/* Decides which of the store's objects a client may bring into a table. */
struct edit_guard {
    /* With a null `path`, it is asked about the table's location alone. */
    enum status (*admit)(struct edit_guard *guard, struct table_edit *edit, struct view path,
                         struct error *err);
};

struct table_edit {
    struct tables *tables;
    struct meta_batch *batch;
    struct edit_guard *guard; /* may be NULL */
    int64_t now_ms;
    bool creating;
    struct table before;
    struct table table;
    json_t *definition;

    bool changed;
    bool main_moved;
    int64_t removed_files;
    int64_t snapshot_grace_ms; /* how long the files of removed snapshots stay */
    int64_t last_added[3];     /* schema, spec and sort order, for the id -1 */
    VEC(int64_t) added_snapshots;
    struct map removed_snapshots; /* by id */
    struct arena arena;
};

/* Every path that comes from a client passes here before it is opened or held. */
MUST_USE static inline enum status edit_admit(struct table_edit *edit, struct view path,
                                              struct error *err)
{
    return edit->guard ? edit->guard->admit(edit->guard, edit, path, err) : OK;
}

/* Both take a zeroed edit with its tables and batch. Free it even on failure. */
MUST_USE enum status edit_open(struct table_edit *edit, struct uuid id, struct error *err);
MUST_USE enum status edit_create(struct table_edit *edit, const struct table_name *name,
                                 struct error *err);
void edit_free(struct table_edit *edit);

/* Each takes an array, or NULL. A requirement that does not hold is ERR_CONFLICT. */
MUST_USE enum status edit_require(struct table_edit *edit, const json_t *requirements,
                                  struct error *err);
MUST_USE enum status edit_apply(struct table_edit *edit, const json_t *updates, struct error *err);
/* Applies one update, and takes the reference to it. */
MUST_USE enum status edit_apply_new(struct table_edit *edit, json_t *update, struct error *err);
/* Checks the result and stages it. */
MUST_USE enum status edit_finish(struct table_edit *edit, struct error *err);
/* Checks that the files which the edit has not removed can be read with the new schema. */
MUST_USE enum status edit_check_evolution(struct table_edit *edit, struct error *err);

/* Makes a new table as a REST request to create one says. */
MUST_USE enum status edit_define(struct table_edit *edit, const json_t *request, struct error *err);
/* Makes a new table of what a metadata file holds, and stages it. */
MUST_USE enum status edit_import(struct table_edit *edit, const char *path, struct error *err);
