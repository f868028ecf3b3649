#include "format/data_file.h"

#include "base/cursor.h"

#include <unistr.h>

enum {
    BOUND_UNITS = 16,
    CHARACTER_MAX_BYTES = 4,
    LAST_CHARACTER = 0x10ffff,
    BEFORE_SURROGATES = 0xd7ff,
    AFTER_SURROGATES = 0xe000,
};

struct view bytes_prefix(struct view value, enum field_type type, size_t units)
{
    size_t size = 0;
    for (size_t seen = 0; size < value.size; size++)
        if ((type == TYPE_BINARY || (value.data[size] & 0xc0) != 0x80) && seen++ == units)
            break;
    return view_of(value.data, size);
}

struct view bytes_successor(struct view prefix, enum field_type type, struct arena *arena)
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
    stats->lower = bytes_prefix(stats->lower, type, BOUND_UNITS);
    struct view prefix = bytes_prefix(stats->upper, type, BOUND_UNITS);
    if (prefix.size < stats->upper.size)
        stats->upper = bytes_successor(prefix, type, arena);
}

#define VIEWS_OF(file)                                                                             \
    {&(file)->path,          &(file)->format,     &(file)->partition,       &(file)->equality_ids, \
     &(file)->split_offsets, &(file)->sort_order, &(file)->referenced_path, &(file)->key_metadata}

struct data_file data_file_copy(const struct data_file *file, struct arena *arena)
{
    struct data_file copy = *file;
    struct view *const views[] = VIEWS_OF(&copy);
    for (size_t i = 0; i < COUNT_OF(views); i++)
        *views[i] = arena_copy(arena, *views[i]);
    arena_array(arena, &copy.stats, file->stats.count);
    for (size_t i = 0; i < file->stats.count; i++) {
        struct column_stats *stats = &copy.stats.items[i];
        *stats = file->stats.items[i];
        stats->lower = arena_copy(arena, stats->lower);
        stats->upper = arena_copy(arena, stats->upper);
    }
    return copy;
}

void data_file_encode(const struct data_file *file, struct buf *out)
{
    /* No version is negative, which tells this from an entry that has no arrival. */
    if (file->arrival_ms > 0)
        buf_put_varint(out, -file->arrival_ms);
    const int64_t numbers[] = {file->since_version, file->content,       file->size_bytes,
                               file->rows,          file->spec_id,       file->schema_id,
                               file->sequence,      file->file_sequence, file->snapshot_id};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buf_put_varint(out, numbers[i]);
    const struct view *const views[] = VIEWS_OF(file);
    for (size_t i = 0; i < COUNT_OF(views); i++)
        buf_put_sized(out, *views[i]);
    vec_each(stats, &file->stats) {
        const int64_t counts[] = {stats->field_id, stats->values, stats->nulls, stats->nans,
                                  stats->size_bytes};
        for (size_t i = 0; i < COUNT_OF(counts); i++)
            buf_put_varint(out, counts[i]);
        buf_put_sized(out, stats->lower);
        buf_put_sized(out, stats->upper);
    }
}

bool data_file_decode(struct view bytes, struct stats_room *room, struct data_file *out)
{
    struct cursor in = cursor_of(bytes);
    int64_t first = cursor_varint(&in);
    out->arrival_ms = first < 0 ? (int64_t)(0 - (uint64_t)first) : 0;
    out->since_version = first < 0 ? cursor_varint(&in) : first;
    out->content = (enum file_content)cursor_varint(&in);
    out->size_bytes = cursor_varint(&in);
    out->rows = cursor_varint(&in);
    out->spec_id = (int32_t)cursor_varint(&in);
    out->schema_id = (int32_t)cursor_varint(&in);
    out->sequence = cursor_varint(&in);
    out->file_sequence = cursor_varint(&in);
    out->snapshot_id = cursor_varint(&in);
    struct view *const views[] = VIEWS_OF(out);
    for (size_t i = 0; i < COUNT_OF(views); i++)
        *views[i] = cursor_sized(&in);
    out->stats = (struct column_stats_list){0};
    if (room == NULL)
        return !in.failed;
    for (room->count = 0; cursor_left(&in) > 0;) {
        struct column_stats stats = {.field_id = (int32_t)cursor_varint(&in)};
        stats.values = cursor_varint(&in);
        stats.nulls = cursor_varint(&in);
        stats.nans = cursor_varint(&in);
        stats.size_bytes = cursor_varint(&in);
        stats.lower = cursor_sized(&in);
        stats.upper = cursor_sized(&in);
        vec_push(room, stats);
    }
    out->stats = (struct column_stats_list){room->items, room->count};
    return !in.failed;
}

const struct column_stats *data_file_stats(const struct data_file *file, int32_t field_id)
{
    vec_each(stats, &file->stats)
        if (stats->field_id == field_id)
            return stats;
    return NULL;
}

json_t *varints_to_json(struct view varints)
{
    json_t *array = varints.data ? json_array() : NULL;
    for (struct cursor in = cursor_of(varints); cursor_left(&in) > 0;)
        json_array_append_new(array, json_integer(cursor_varint(&in)));
    return array;
}

struct view location_object(struct view location)
{
    static const char *const schemes[] = {"s3://", "s3a://", "s3n://"};
    for (size_t i = 0; i < COUNT_OF(schemes); i++)
        if (view_starts_with(location, view_text(schemes[i])))
            return view_from(location, strlen(schemes[i]));
    return (struct view){0};
}
