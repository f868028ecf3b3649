/* Iceberg's metadata file for a table. One is written when a client asks for a table that has
 * changed, and by MetaFresher. Any thread may call these. */
#pragma once

#include "table/objects.h"

struct metadata_file {
    struct buf path;
    struct buf text;
};

/* The table as it is now, in its turn. `out` may be NULL. */
MUST_USE enum status metadata_publish(struct tables *tables, struct uuid id,
                                      struct metadata_file *out, struct error *err);
/* Writes a new one even if nothing has changed, and deletes all the earlier ones. */
MUST_USE enum status metadata_publish_alone(struct tables *tables, struct uuid id,
                                            struct error *err);
void metadata_file_free(struct metadata_file *file);
/* The revision that the newest file has, or 0. */
MUST_USE enum status metadata_revision(struct meta *meta, const struct table *table, int64_t *out,
                                       struct error *err);

/* All but the schemas, the snapshots and the logs. */
json_t *metadata_outline(const struct table *table, const json_t *definition);
/* Makes a file that a registered table came from its current one. `log` is that file's. */
MUST_USE enum status metadata_stage_adoption(struct meta_batch *batch, const struct table *table,
                                             const char *path, const json_t *log,
                                             struct error *err);
