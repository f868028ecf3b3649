/* Takes old rows out of a table, and old snapshots out of its history. Each does nothing, and takes
 * no turn, unless something is due. */
#pragma once

#include "table/catalog.h"

/* Removes the files whose rows are all older than table.retention.ms, and are not locked. */
MUST_USE enum status expire_rows(struct tables *tables, const struct table *table,
                                 const json_t *definition, struct error *err);
/* Keeps the snapshots that were main's head, or were made, within table.snapshot.retention.ms, and
 * those that branches and tags ask for. */
MUST_USE enum status expire_snapshots(struct tables *tables, const struct table *table,
                                      const json_t *definition, struct error *err);
