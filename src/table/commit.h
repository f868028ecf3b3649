/* The server's own commits, which add files to the main branch and remove others. One is a few
 * keys for each file, whatever the table's size or history: its Iceberg files are written later.
 *
 * They have snapshot isolation. A commit goes on top of whatever came first, unless that removed
 * one of the files that it removes, or deleted rows from one.
 */
#pragma once

#include "table/snapshots.h"

/* What a commit leaves for MetaFresher: a key for each file, and last one for the snapshot. */
enum pending_kind {
    PENDING_SNAPSHOT,
    PENDING_ADDED,
    PENDING_REMOVED,
};

struct table_change {
    const char *operation; /* Iceberg's word for it */
    int64_t base_version;  /* of the table, when the removed files were chosen */
    struct data_files added;
    struct data_files removed;
    bool background; /* no user is waiting for it */
};

/* `table` must have come from table_get on the same batch, and is updated. Delete files that no
 * longer apply to any file are removed too. */
MUST_USE enum status table_stage_change(struct meta_batch *batch, struct table *table,
                                        const struct table_change *change, int64_t now_ms,
                                        struct error *err);
/* The same, but `snapshot` has the id, time and schema to use. */
MUST_USE enum status table_stage_snapshot(struct meta_batch *batch, struct table *table,
                                          const struct table_change *change, json_t *snapshot,
                                          struct error *err);
