#include "format/column.h"

enum {
    PREFIX_BYTES = 15
};

__extension__ typedef unsigned __int128 sort_key;

/* A value's first 15 bytes, padded with zeros, and then its size up to 16. Keys sort as their
 * values do, but that longer values which start alike have the same key. */
static inline sort_key key_of(struct view value)
{
    static const uint8_t masks[2 * (PREFIX_BYTES + 1)] = {255, 255, 255, 255, 255, 255, 255, 255,
                                                          255, 255, 255, 255, 255, 255, 255};
    uint64_t words[2];
    uint64_t mask[2];
    memcpy(words, value.data, sizeof words);
    memcpy(mask, masks + PREFIX_BYTES - MIN(value.size, PREFIX_BYTES), sizeof mask);
    return (sort_key)be64toh(words[0] & mask[0]) << 64 | be64toh(words[1] & mask[1]) |
           MIN(value.size, PREFIX_BYTES + 1);
}

/* Of the values with this key, the one that is furthest in the direction of `sign`. */
static struct view furthest_with_key(const struct column *column, sort_key key, int sign)
{
    struct view best = {0};
    for (size_t i = 0; i < column->values.count; i++) {
        struct view value = column_bytes(column, i);
        if (key_of(value) != key)
            continue;
        if (value.size <= PREFIX_BYTES)
            return value;
        if (best.data == NULL || (view_compare(value, best) > 0) == (sign > 0))
            best = value;
    }
    return best;
}

void column_find_bounds(const struct column *column, struct view *least, struct view *greatest)
{
    sort_key low = ~(sort_key)0;
    sort_key high = 0;
    for (size_t i = 0; i < column->values.count; i++) {
        sort_key key = key_of(column_bytes(column, i));
        low = MIN(low, key);
        high = MAX(high, key);
    }
    *least = furthest_with_key(column, low, -1);
    *greatest = furthest_with_key(column, high, 1);
}

void columns_for_schema(const struct schema *schema, struct columns *out)
{
    columns_free(out);
    vec_each(leaf, &schema->leaves)
        vec_push(out, (struct column){(*leaf)->id, field_holds_bytes(*leaf), (*leaf)->definition,
                                      (*leaf)->repetition});
}

size_t columns_bytes(const struct columns *columns)
{
    size_t bytes = 0;
    vec_each(column, columns)
        bytes += column->bytes.size + column->values.count * sizeof(int64_t) +
                 (column->definitions.count + column->repetitions.count) * sizeof(int16_t);
    return bytes;
}

void columns_clear(struct columns *columns)
{
    vec_each(column, columns)
        column->definitions.count = column->repetitions.count = column->values.count =
            column->bytes.size = 0;
}

void columns_free(struct columns *columns)
{
    vec_each(column, columns) {
        vec_free(&column->definitions);
        vec_free(&column->repetitions);
        vec_free(&column->values);
        buf_free(&column->bytes);
    }
    vec_free(columns);
}
