/* Makes tables in a rig, and commits files to them that hold no Parquet. */
#pragma once

#include "rig.h"
#include "table/commit.h"
#include "table/plan.h"
#include "table/transaction.h"

/* Parses JSON that has single quotes for double ones. */
json_t *json_of(const char *text);
/* Its columns are `n` (long, id 1), `s` (string, 2) and `at` (timestamptz, 3). `spec_fields` is as
 * json_of takes it. */
MUST_USE enum status rig_create_table(struct rig *rig, const char *name, const char *spec_fields,
                                      struct error *err);
/* In the table's own folder. */
struct view rig_file_path(const struct table *table, int number, struct arena *arena);
int rig_file_number(const struct data_file *file);
