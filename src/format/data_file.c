#include "format/data_file.h"

#include <unistr.h>

enum {
    BOUND_UNITS = 16,
    CHARACTER_MAX_BYTES = 4,
    LAST_CHARACTER = 0x10ffff,
    BEFORE_SURROGATES = 0xd7ff,
    AFTER_SURROGATES = 0xe000,
};

static struct view prefix_of(struct view value, enum field_type type)
{
    size_t size = 0;
    for (size_t units = 0; size < value.size; size++)
        if ((type == TYPE_BINARY || (value.data[size] & 0xc0) != 0x80) && units++ == BOUND_UNITS)
            break;
    return view_of(value.data, size);
}

/* The least value that is greater than all that start with `prefix`, or null if there is none. */
static struct view successor(struct view prefix, enum field_type type, struct arena *arena)
{
    uint8_t *bytes = arena_alloc(arena, prefix.size + CHARACTER_MAX_BYTES);
    memcpy(bytes, prefix.data, prefix.size);
    for (uint8_t *end = bytes + prefix.size; end > bytes;) {
        if (type == TYPE_BINARY) {
            if (++*--end != 0)
                return view_of(bytes, (size_t)(end + 1 - bytes));
            continue;
        }
        ucs4_t last;
        end = (uint8_t *)u8_prev(&last, end, bytes);
        if (end == NULL)
            break;
        if (last == LAST_CHARACTER)
            continue;
        end += u8_uctomb(end, last == BEFORE_SURROGATES ? AFTER_SURROGATES : last + 1,
                         CHARACTER_MAX_BYTES);
        return view_of(bytes, (size_t)(end - bytes));
    }
    return (struct view){0};
}

void column_stats_truncate(struct column_stats *stats, enum field_type type, struct arena *arena)
{
    if (!type_is_bytes(type) || stats->lower.data == NULL)
        return;
    stats->lower = prefix_of(stats->lower, type);
    struct view prefix = prefix_of(stats->upper, type);
    if (prefix.size < stats->upper.size)
        stats->upper = successor(prefix, type, arena);
}
