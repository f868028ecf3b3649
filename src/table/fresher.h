/* MetaFresher writes a table's commits out as Iceberg files: in the background, and always before a
 * REST client is shown them. Any thread may call it. */
#pragma once

#include "base/clock.h"
#include "object/blob.h"
#include "table/catalog.h"

struct fresher;

struct fresher *fresher_new(struct meta *meta, struct blobs *blobs, const struct clock *clock);
void fresher_free(struct fresher *fresher); /* Accepts NULL. */
/* Appends the location and the contents of a metadata file that is at least as new as `table`. */
MUST_USE enum status fresher_load(struct fresher *fresher, const struct table *table,
                                  struct buf *location, struct buf *metadata, struct error *err);
/* Brings every table up to date. */
MUST_USE enum status fresher_run(struct fresher *fresher, struct error *err);
