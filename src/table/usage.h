/* Which objects the tables use. For each, a table counts its holds, and how many of them are by
 * its current state. Paths outside our S3 are not counted.
 *
 * A hold that stops being current is retired with the versions for which it stood, and is released
 * once no snapshot has one of those.
 */
#pragma once

#include "table/catalog.h"

/* ERR_FENCED if any snapshot has the name "bucket/key", even if its object has been deleted. */
MUST_USE enum status table_check_overwrite(struct meta_batch *batch, struct view name,
                                           struct error *err);
/* ERR_FENCED if the object is current in a table that has not been dropped, or a locked table has
 * it. Engines delete the others themselves, when they expire snapshots or purge a table. */
MUST_USE enum status table_check_delete(struct meta_batch *batch, struct view name,
                                        struct error *err);

/* Appends the tables that hold the object. */
MUST_USE enum status usage_list_tables(struct meta_batch *batch, struct view name,
                                       struct table_list *out, struct error *err);

struct usage {
    int64_t holds;
    int64_t current;
};

#define USAGE_HOLD ((struct usage){1, 1})
#define USAGE_RELEASE_ALL ((struct usage){INT32_MIN, INT32_MIN})

/* Adds to the table's counts. `unused`, which may be NULL, says whether no table has any left. */
MUST_USE enum status usage_change(struct meta_batch *batch, const struct table *table,
                                  struct view path, struct usage change, bool *unused,
                                  struct error *err);
/* Gives all the table's counts on one object to another, which may be null. */
MUST_USE enum status usage_transfer(struct meta_batch *batch, const struct table *table,
                                    struct view from, struct view to, bool *unused,
                                    struct error *err);
MUST_USE enum status usage_is_held(struct meta_batch *batch, struct view name, bool *out,
                                   struct error *err);
/* Whether a table holds any name in a bucket. `root` is its name and a slash. */
MUST_USE enum status usage_holds_any(struct meta *meta, struct view root, bool *out,
                                     struct error *err);

struct retired {
    int64_t since_version;
    int64_t until_version; /* the first without it */
    int64_t size_bytes;    /* that count towards the table's history_bytes */
    struct view path;
    struct view index_key; /* may be null */
};

MUST_USE enum status usage_retire(struct meta_batch *batch, const struct table *table,
                                  const struct retired *retired, struct error *err);
/* Only stores it, and changes no count. */
MUST_USE enum status retired_stage(struct meta_batch *batch, const struct table *table,
                                   const struct retired *retired, bool *repeated,
                                   struct error *err);
MUST_USE bool retired_decode(struct view value, struct retired *out);
