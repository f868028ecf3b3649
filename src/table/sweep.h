/* Deletes the objects that a table no longer needs. Each of these runs in the table's turn.
 *
 * 1. An object goes only if no table holds it, and no snapshot that is outside the file index, in
 *    this table or in one that shares its folder, lists it.
 * 2. A hold is released in the commit that deletes its object.
 * 3. With the property gc.enabled=false, only a purge deletes anything, and only in the folder.
 */
#pragma once

#include "table/catalog.h"

/* Whether sweep_retired has work: the files of a removed snapshot may now go. */
MUST_USE enum status sweep_is_due(struct tables *tables, const struct table *table, bool *out,
                                  struct error *err);
/* A later `now_ms` cuts short the grace that those files have. */
MUST_USE enum status sweep_retired(struct tables *tables, struct uuid id, int64_t now_ms,
                                   struct error *err);
/* What was written to the table's own folder before `before_ms`, and never committed. This one
 * needs no turn. */
MUST_USE enum status sweep_orphans(struct tables *tables, const struct table *table,
                                   int64_t before_ms, struct error *err);
/* A table that is marked as being purged, down to its last key. */
MUST_USE enum status sweep_everything(struct tables *tables, const struct table *table,
                                      struct error *err);
