/* MetaFresher writes a table's commits out as Iceberg files: in the background, and always before a
 * REST client is shown them. Any thread may call it, in the table's turn. */
#pragma once

#include "table/objects.h"

/* Writes the manifests and manifest lists that the server's own commits still lack. */
MUST_USE enum status fresher_write_snapshots(struct tables *tables, const struct table *table,
                                             struct error *err);
/* When the oldest commit that lacks them was made; INT64_MAX if there is none. */
MUST_USE enum status fresher_pending_since(struct meta *meta, const struct table *table,
                                           int64_t *out_ms, struct error *err);
/* Notes that the main branch has gone from one manifest list to another at `version`. */
MUST_USE enum status fresher_stage_listing(struct meta_batch *batch, const struct table *table,
                                           int64_t version, const struct listing *from,
                                           const struct listing *to, struct error *err);
/* The key that is there while main's newest list has the manifest, or is that list. */
struct key listed_key(const struct table *table, struct view path);
