/* Single values of Iceberg's primitive types, in the binary form that bounds have.
 *
 * 1. A null view is NULL.
 * 2. A bound keeps its width when its column is promoted, so a number may have 4 bytes or 8. Those
 *    made here always have 8, and decimals their fewest, so that equal values have equal bytes.
 */
#pragma once

#include "format/schema.h"

/* The types that are counted: ints, longs, dates, times and timestamps. */
bool type_is_integer(enum field_type type);

static inline bool type_is_real(enum field_type type)
{
    return type == TYPE_FLOAT || type == TYPE_DOUBLE;
}

/* False for NULL, NaN, and bytes of the wrong size, which cannot be compared. */
bool value_is_ordered(enum field_type type, struct view value);
/* Both must be ordered. */
int value_compare(enum field_type type, struct view a, struct view b);

int64_t value_integer(struct view value);
double value_real(struct view value);
__int128 value_decimal(struct view value);
void value_put_integer(struct buf *out, int64_t number);
void value_put_real(struct buf *out, double number);
void value_put_decimal(struct buf *out, __int128 unscaled);
/* With the width that Iceberg gives the type. */
void value_put_as_bound(struct buf *out, enum field_type type, struct view value);

/* Reads Iceberg's JSON form, or an integer for a date (days) or a time (microseconds). False if the
 * type cannot hold the value. */
MUST_USE bool value_from_json(const struct field *type, const json_t *json, struct buf *out);
json_t *value_to_json(const struct field *type, struct view value);
