/* Ties a topic to its table by the table's id, so through renames and drops. */
#pragma once

#include "convert/inference.h"
#include "stream/dispatcher.h"
#include "table/edit.h"

/* The table, which may be a dropped one. ERR_NOT_FOUND if there is none yet, or it was purged. */
MUST_USE enum status binding_get(struct meta_batch *batch, const struct topic *topic,
                                 struct table *out, struct error *err);
/* Binds the topic to the table of its name, which is created if need be; after a purge, only once
 * there are records for it. Also gives the table the retention and the columns that have changed.
 */
MUST_USE enum status binding_ensure(struct tables *tables, struct topic *topic, struct error *err);
/* Whether those settings differ between the two. No `a` stands for the defaults. */
bool binding_settings_differ(const struct topic_options *a, const struct topic_options *b);

/* Checks that conversion can append to the table. ERR_FENCED means that it has been dropped. */
MUST_USE enum status binding_check(struct meta_batch *batch, const struct table *table,
                                   struct error *err);
/* Finds or adds a spec with no fields, for a file of many partitions. Needs the table's turn. */
MUST_USE enum status binding_add_catch_all(struct tables *tables, struct uuid table,
                                           int32_t *spec_id, struct error *err);
/* Refuses an edit that would stop conversion, and has a renamed column keep its JSON key. */
MUST_USE enum status binding_review(struct table_edit *edit, struct error *err);

/* Free `out` even on failure. */
MUST_USE enum status binding_load_inference(struct meta *meta, const struct table *table,
                                            size_t columns_max, struct inference *out,
                                            struct error *err);
/* Stores the schema without its hidden columns, if it has grown, and the fields' sources. */
void binding_stage_schema(struct meta_batch *batch, struct table *table,
                          struct inference *inference);
/* The same, as a part of an edit. */
MUST_USE enum status binding_edit_schema(struct table_edit *edit, const struct inference *inference,
                                         struct error *err);
/* ERR_CONFLICT if files that were begun for the second no longer suit the first. */
MUST_USE enum status binding_require_same(const struct table *table, const struct table *began,
                                          struct error *err);
