/* Finds what an old file has in place of a column of the table: the columns that a retype folded
 * into it, a dropped one of its name, or that of a topic's earlier table. Queries read those as
 * NULL, but erasure must not. `plan` is an erasure's listing. */
#pragma once

#include "format/schema.h"

/* What a file is to a condition. */
enum reading {
    READ_AS_USUAL,
    READ_FORMER,   /* it names a column that has former ones there */
    READ_IN_DOUBT, /* and no cast is sure to give what one of those would have become */
};

/* `table` is the name by which the condition may take a whole row. */
enum reading former_reading(const json_t *plan, const struct schema *wanted,
                            const struct schema *stored, const char *table, const char *condition);
/* Whether a field of a file, with the wanted one's id, can be read as that. */
bool former_is_alike(const struct field *wanted, const struct field *stored);
/* Appends ", " and a cast for each former column of `wanted` among the members of `stored_parent`,
 * which is the expression `parent`. */
void former_put_values(const json_t *plan, const struct field *wanted,
                       const struct field *stored_parent, const char *parent, struct buf *out);
