/* Each table's recent decisions, with their reasons, in metadata. Any thread may call these. */
#pragma once

#include "meta/meta.h"

enum {
    KEY_DECISIONS = 'Y', /* table */
    DECISIONS_KEPT = 20,
};

/* `decisions` is a JSON array of objects, oldest first. */
MUST_USE enum status decisions_add(struct meta *meta, struct uuid table, const json_t *decisions,
                                   struct error *err);
MUST_USE enum status decisions_get(struct meta *meta, struct uuid table, json_t **out,
                                   struct error *err);
/* Removes those of tables whose ids are not keys of `tables`. */
MUST_USE enum status decisions_trim(struct meta *meta, const struct map *tables, struct error *err);
/* For erasure, as they name partitions. */
MUST_USE enum status decisions_forget(struct meta *meta, struct uuid table, struct error *err);
