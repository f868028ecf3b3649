/* Some rows of one Parquet column in memory: Parquet's levels, and the values that are not null. */
#pragma once

#include "format/schema.h"

struct column {
    int32_t field_id;
    bool holds_bytes;
    int16_t max_definition;
    int16_t max_repetition;
    VEC(int16_t) definitions; /* empty if max_definition is 0 */
    VEC(int16_t) repetitions; /* likewise */
    VEC(int64_t) values;      /* a number, a double's bits, or where a value ends in `bytes` */
    struct buf bytes;
};

struct columns {
    struct column *items;
    size_t count;
    size_t capacity;
};

static inline void column_put_level(struct column *column, int16_t repetition, int16_t definition)
{
    vec_push(&column->definitions, definition);
    if (column->max_repetition > 0)
        vec_push(&column->repetitions, repetition);
}

static inline void column_put_bytes(struct column *column, struct view bytes)
{
    buf_put_view(&column->bytes, bytes);
    vec_push(&column->values, (int64_t)column->bytes.size);
}

/* Never null. */
static inline struct view column_bytes(const struct column *column, size_t index)
{
    size_t start = index > 0 ? (size_t)column->values.items[index - 1] : 0;
    return view_of(buf_view(&column->bytes).data + start,
                   (size_t)column->values.items[index] - start);
}

/* One empty column for each leaf of an indexed schema. */
void columns_for_schema(const struct schema *schema, struct columns *out);
/* Empties each column, and keeps its memory. */
void columns_clear(struct columns *columns);
void columns_free(struct columns *columns);
