/* Ties a topic to its table by the table's UUID. */
#pragma once

#include "convert/inference.h"
#include "stream/dispatcher.h"
#include "table/catalog.h"

/* ERR_NOT_FOUND if the topic has no table yet. */
MUST_USE enum status binding_get(struct meta_batch *batch, const struct topic *topic,
                                 struct table *out, struct error *err);
/* Binds the topic to the table of its name, which is created if need be. */
MUST_USE enum status binding_ensure(struct meta *meta, struct topic *topic, int64_t now_ms,
                                    struct error *err);
/* Free `out` even on failure. */
MUST_USE enum status binding_load_inference(struct meta *meta, const struct table *table,
                                            size_t columns_max, struct inference *out,
                                            struct error *err);
/* Stores the schema without its hidden columns, if it has grown, and the fields' sources. */
void binding_stage_schema(struct meta_batch *batch, struct table *table,
                          struct inference *inference);
