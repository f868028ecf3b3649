/* Renames, drops, brings back and purges tables. Any thread may call these.
 *
 * A dropped table gives up its name and keeps all else, until table.drop.retention.ms has passed.
 * A purge first marks the table, so one that a crash cuts short is finished afterwards.
 */
#pragma once

#include "table/catalog.h"

MUST_USE enum status table_rename(struct tables *tables, const struct table_name *from,
                                  const struct table_name *to, struct error *err);
MUST_USE enum status table_drop(struct tables *tables, const struct table_name *name, bool purge,
                                struct error *err);
MUST_USE enum status table_stage_drop(struct meta_batch *batch, struct table *table, int64_t now_ms,
                                      struct error *err);
/* Brings back the last table that was dropped under `name`, as `as`. */
MUST_USE enum status table_undrop(struct tables *tables, const struct table_name *name,
                                  const struct table_name *as, struct table *out,
                                  struct error *err);
/* ERR_INVALID if a file of the dropped table has been deleted, so that it cannot come back. */
MUST_USE enum status table_check_restorable(struct meta *meta, const struct table *table,
                                            struct error *err);
/* Purges every table that was dropped under `name`. ERR_NOT_FOUND if there is none. */
MUST_USE enum status table_purge_dropped(struct tables *tables, const struct table_name *name,
                                         struct error *err);
/* Does nothing if it has been brought back since it was read. */
MUST_USE enum status table_purge(struct tables *tables, const struct table *dropped,
                                 struct error *err);
