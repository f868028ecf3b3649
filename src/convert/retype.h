/* Gives a column another type, and folds its siblings into it. Iceberg cannot change a type in
 * place, so a new field takes the column's name and every file is rewritten.
 *
 * 1. The files, the schema and the streams' holds change in one transaction, or not at all.
 * 2. The new files keep the old columns, out of the table's sight, as replay needs them.
 */
#pragma once

#include "convert/conversion.h"
#include "convert/inference.h"
#include "table/catalog.h"

struct retyping {
    const struct conversion_options *options;
    struct uuid table;
    int32_t field_id;         /* of a key's primary */
    const struct field *type; /* a model, as inference_add takes */
    bool by_user; /* its type then counts as declared, and conversion may go on meanwhile */

    /* Of the result. `folded` is a JSON array for the names of the siblings, or NULL. */
    int64_t files;
    json_t *folded;
};

/* ERR_INVALID if the column has a value that the type cannot hold. A sibling that has one stays. */
MUST_USE enum status retype_column(struct retyping *retyping, struct error *err);

/* `column` is a dotted path. With no `type`, it gets the type of the sibling that the path names,
 * or else the one that `topic`, which may be NULL, declares, or else that of its only sibling. Sets
 * members of the JSON object `report`. */
MUST_USE enum status retype_as_asked(const struct conversion_options *options,
                                     const struct table *table, struct topic *topic,
                                     const char *column, const char *type, json_t *report,
                                     struct error *err);
/* If the table is small, retypes those of the outgrown columns whose values allow it. */
MUST_USE enum status retype_outgrown(const struct conversion_options *options,
                                     const struct table *table, const struct inference *inference,
                                     bool *retyped, struct error *err);
