/* The index of a table's data files, and the commits that add to it. A commit is a few keys in one
 * metadata transaction; no Iceberg file is written on its path. */
#pragma once

#include "table/catalog.h"

/* Adds a snapshot with one more file, and updates `table`, which must have come from table_get on
 * the same batch. */
void table_stage_append(struct meta_batch *batch, struct table *table, struct data_file *file,
                        int64_t now_ms);

typedef void file_visit(void *context, const struct data_file *file);

/* Visits the files of the snapshot at which `table` was read. */
MUST_USE enum status table_scan_files(struct meta *meta, const struct table *table,
                                      file_visit *visit, void *context, struct error *err);
/* Visits the files that one commit added. */
MUST_USE enum status table_scan_commit(struct meta *meta, const struct table *table,
                                       int64_t sequence, file_visit *visit, void *context,
                                       struct error *err);
/* Iceberg's JSON for a snapshot, less its manifest list. */
MUST_USE enum status table_get_snapshot(struct meta *meta, const struct table *table,
                                        int64_t sequence, json_t **out, struct error *err);
