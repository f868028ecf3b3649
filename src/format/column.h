/* Some rows of one Parquet column in memory: Parquet's levels, and the values that are not null.
 *
 * A value has one form whatever its file has. Times are microseconds and floats are doubles. A
 * decimal of up to 18 digits is a number, and a wider one is 16 bytes, big-endian.
 */
#pragma once

#include "format/schema.h"

enum {
    /* This many bytes past the end of a value can be read, for copies of a fixed size. */
    COLUMN_SLACK_BYTES = 32,
    NARROW_DECIMAL_DIGITS = 18,
    WIDE_DECIMAL_BYTES = 16,
};

struct column {
    int32_t field_id;
    bool holds_bytes;
    int16_t max_definition;
    int16_t max_repetition;
    /* Outside lists these may stop short: every later row has a value. */
    VEC(int16_t) definitions;
    VEC(int16_t) repetitions; /* empty outside lists */
    VEC(int64_t) values;      /* a number, a double's bits, or where a value ends in `bytes` */
    struct buf bytes;
};

struct columns {
    struct column *items;
    size_t count;
    size_t capacity;
};

static inline bool field_holds_bytes(const struct field *field)
{
    return type_is_bytes(field->type) || field->type == TYPE_UUID || field->type == TYPE_FIXED ||
           (field->type == TYPE_DECIMAL && field->precision > NARROW_DECIMAL_DIGITS);
}

static inline void decimal_widen(int64_t unscaled, uint8_t out[WIDE_DECIMAL_BYTES])
{
    store_u64(out, unscaled < 0 ? UINT64_MAX : 0);
    store_u64(out + sizeof unscaled, (uint64_t)unscaled);
}

/* For a column in a list. */
static inline void column_put_level(struct column *column, int16_t repetition, int16_t definition)
{
    vec_push(&column->definitions, definition);
    vec_push(&column->repetitions, repetition);
}

/* For a column outside lists, whose rows come in order. Only those with no value need it. */
static inline void column_put_null(struct column *column, size_t row, int16_t definition)
{
    vec_reserve(&column->definitions, row + 1 - column->definitions.count);
    while (column->definitions.count < row)
        column->definitions.items[column->definitions.count++] = column->max_definition;
    column->definitions.items[column->definitions.count++] = definition;
}

static inline bool column_is_null(const struct column *column, size_t row)
{
    return row < column->definitions.count &&
           column->definitions.items[row] != column->max_definition;
}

/* A row touches more columns than the processor can follow by itself, hence the prefetches. */
static inline void column_put_number(struct column *column, int64_t number)
{
    vec_push(&column->values, number);
    __builtin_prefetch(column->values.items + column->values.count + 16, 1);
}

/* With `has_slack`, COLUMN_SLACK_BYTES can be read from where `bytes` starts. */
static inline void column_put_bytes(struct column *column, struct view bytes, bool has_slack)
{
    uint8_t *to = buf_reserve(&column->bytes, bytes.size + COLUMN_SLACK_BYTES);
    if (has_slack && bytes.size <= COLUMN_SLACK_BYTES)
        memcpy(to, bytes.data, COLUMN_SLACK_BYTES);
    else if (bytes.size > 0)
        memcpy(to, bytes.data, bytes.size);
    column->bytes.size += bytes.size;
    __builtin_prefetch(to + 192, 1);
    column_put_number(column, (int64_t)column->bytes.size);
}

static inline struct view column_bytes(const struct column *column, size_t index)
{
    size_t start = index > 0 ? (size_t)column->values.items[index - 1] : 0;
    return view_of(column->bytes.data + start, (size_t)column->values.items[index] - start);
}

/* The least and the greatest value of a column that holds bytes, and has some. */
void column_find_bounds(const struct column *column, struct view *least, struct view *greatest);

/* One empty column for each leaf of an indexed schema. */
void columns_for_schema(const struct schema *schema, struct columns *out);
/* About how much memory their contents take. */
size_t columns_bytes(const struct columns *columns);
/* Empties each column, and keeps its memory. */
void columns_clear(struct columns *columns);
void columns_free(struct columns *columns);
