/* What Iceberg asks of a schema, and of the step from one to the next. */
#pragma once

#include "format/schema.h"

/* Ids and names are unique, and there is no default value, which format version 2 lacks. */
MUST_USE enum status schema_check(const json_t *json, const struct schema *schema,
                                  struct error *err);
/* Whether values of one type can be read as the other. Nested types must only be of a kind. */
bool type_promotes(const struct field *from, const struct field *to);

struct field_list {
    const struct field **items;
    size_t count;
    size_t capacity;
};

/* Checks that files written with `before` can be read with `after`. That also needs no NULL in the
 * fields that it adds to `newly_required`. */
MUST_USE enum status schema_check_evolution(const struct schema *before, const struct schema *after,
                                            struct field_list *newly_required, struct error *err);
/* Numbers the fields from 1, as Iceberg does for a new table. Returns the new ids by old id. */
json_t *schema_renumber(struct schema *schema);

/* Gives the fields of a file's schema that have no id (0) the ones of a name mapping, or failing
 * that of the table's fields with the same names. The rest are removed. */
void schema_map_names(struct schema *file, const json_t *mapping, const struct schema *table);
