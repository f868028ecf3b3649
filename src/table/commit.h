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
    bool keeps_rows; /* the server wrote the added files, of the rows that the removed ones show */
};

/* `table` must have come from table_get on the same batch, and is updated. Delete files that no
 * longer apply to any file are removed too. ERR_LOCKED if the table's lock forbids it. */
MUST_USE enum status table_stage_change(struct meta_batch *batch, struct table *table,
                                        const struct table_change *change, int64_t now_ms,
                                        struct error *err);
/* For commits that are made again: `snapshot` has the id, time and schema, and no lock is asked. */
MUST_USE enum status table_stage_snapshot(struct meta_batch *batch, struct table *table,
                                          const struct table_change *change, json_t *snapshot,
                                          struct error *err);
/* `kept` is the table after the removals, and before the additions. */
json_t *snapshot_summary(const char *operation, const struct table *before,
                         const struct table *kept, const struct table *after);
