/* The updates that edit.c dispatches to, and what they share. */
#pragma once

#include "table/edit.h"

enum added_kind {
    ADDED_SCHEMA,
    ADDED_SPEC,
    ADDED_SORT_ORDER,
};

typedef enum status update_apply(struct table_edit *edit, const json_t *update, struct error *err);

/* In update_layout.c. */
update_apply add_schema, set_current_schema, remove_schemas;
update_apply add_spec, set_default_spec, remove_specs;
update_apply add_sort_order, set_default_sort_order;
MUST_USE enum status check_layout(struct table_edit *edit, struct error *err);

/* In update_snapshots.c. */
update_apply add_snapshot, remove_snapshots, set_ref, remove_ref;
MUST_USE enum status finish_snapshots(struct table_edit *edit, struct error *err);

/* In manifest_diff.c: these read the manifests in which two snapshots differ, and check the files
 * that are new. The first makes a snapshot, or NO_SNAPSHOT, main's head in the file index. The
 * second only holds what a snapshot adds to its parent. */
MUST_USE enum status index_snapshot(struct table_edit *edit, int64_t id, struct error *err);
MUST_USE enum status hold_snapshot(struct table_edit *edit, const struct snapshot *snapshot,
                                   struct error *err);

MUST_USE enum status need_integer(const json_t *object, const char *key, int64_t *out,
                                  struct error *err);
/* The index of the first object in `array` with that integer, or the array's size. */
size_t find_by_id(const json_t *array, const char *key, int64_t id);
/* The snapshot that a branch or tag names, or NO_SNAPSHOT. */
int64_t ref_snapshot(const struct table *table, const json_t *definition, const char *name);
