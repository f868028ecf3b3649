#include "convert/rebuild.h"

#include "convert/recipe.h"
#include "format/json_token.h"

#include <xxhash.h>

/* Enough for any hole but a string or a double. */
#define HOLE_ROOM_BYTES ((size_t)64)

struct residue {
    struct cursor in;
    enum residue_kind kind; /* of the next part; 0 at the end */
    size_t hole;            /* that it is for; SIZE_MAX if for none */
};

bool rebuilder_start(struct rebuilder *rebuilder, const struct columns *columns)
{
    rebuilder_free(rebuilder);
    rebuilder->columns = columns;
    rebuilder->next_values = arena_alloc(&rebuilder->arena, columns->count * sizeof(size_t));
    rebuilder->marks = arena_alloc(&rebuilder->arena, columns->count * sizeof *rebuilder->marks);
    shape_index_columns(columns, &rebuilder->index);
    return layout_find(columns, rebuilder->own);
}

void rebuilder_free(struct rebuilder *rebuilder)
{
    map_free(&rebuilder->index);
    arena_free(&rebuilder->arena);
    vec_free(&rebuilder->shapes);
    *rebuilder = (struct rebuilder){0};
}

/* Of a column that is in no list. */
static inline bool is_null(struct rebuilder *rebuilder, size_t position)
{
    return column_is_null(&rebuilder->columns->items[position], rebuilder->row);
}

static inline bool has_next(struct rebuilder *rebuilder, size_t position)
{
    bool found =
        rebuilder->next_values[position] < rebuilder->columns->items[position].values.count;
    if (!found)
        rebuilder->failed = true;
    return found;
}

static inline int64_t next_number(struct rebuilder *rebuilder, size_t position)
{
    if (!has_next(rebuilder, position))
        return 0;
    return rebuilder->columns->items[position].values.items[rebuilder->next_values[position]++];
}

static inline struct view next_bytes(struct rebuilder *rebuilder, size_t position)
{
    static const uint8_t nothing[COLUMN_SLACK_BYTES];
    if (!has_next(rebuilder, position))
        return view_of(nothing, 0);
    return column_bytes(&rebuilder->columns->items[position], rebuilder->next_values[position]++);
}

static struct view own_bytes(struct rebuilder *rebuilder, enum own_column column)
{
    size_t position = rebuilder->own[column];
    return is_null(rebuilder, position) ? (struct view){0} : next_bytes(rebuilder, position);
}

static void residue_advance(struct residue *residue)
{
    residue->kind = cursor_left(&residue->in) > 0 ? cursor_u8(&residue->in) : 0;
    residue->hole = residue->kind >= RESIDUE_HOLE_TEXT ? cursor_uvarint(&residue->in) : SIZE_MAX;
}

/* Null unless the next part is of this kind. */
static struct view residue_take_bytes(struct residue *residue, enum residue_kind kind)
{
    if (residue->kind != kind)
        return (struct view){0};
    struct view bytes = cursor_sized(&residue->in);
    residue_advance(residue);
    return bytes;
}

static void put_time(struct buf *out, int64_t micros, struct time_style style)
{
    uint8_t *to = out->data + out->size;
    *to = '"';
    to = timestamp_print(to + 1, micros, style);
    *to = '"';
    out->size = (size_t)(to + 1 - out->data);
}

static void put_string(struct buf *out, struct view text, unsigned style)
{
    buf_put_u8(out, '"');
    json_escape(text, style, out);
    buf_put_u8(out, '"');
}

static double as_double(int64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static void put_typed(struct rebuilder *rebuilder, const struct hole *hole,
                      struct spelling spelling, struct buf *out)
{
    struct typed_value value = {.spelling = spelling};
    if (rebuilder->columns->items[hole->column].holds_bytes)
        value.bytes = next_bytes(rebuilder, hole->column);
    else
        value.number = next_number(rebuilder, hole->column);
    typed_print(&hole->detail->type, &value, out);
}

static void put_map(struct rebuilder *rebuilder, const struct hole *hole, struct view residues,
                    struct buf *out);

static void fill_with_residue(struct rebuilder *rebuilder, const struct hole *hole,
                              struct residue *residue, struct buf *out)
{
    struct cursor *in = &residue->in;
    if (residue->kind == RESIDUE_HOLE_ENTRIES && hole->kind == HOLE_MAP) {
        put_map(rebuilder, hole, cursor_sized(in), out);
    } else if (residue->kind == RESIDUE_HOLE_SPELLING && hole->kind == HOLE_TYPED) {
        put_typed(rebuilder, hole, spelling_unpack(cursor_uvarint(in)), out);
    } else if (residue->kind == RESIDUE_HOLE_TEXT) {
        next_number(rebuilder, hole->column);
        buf_put_view(out, cursor_sized(in));
    } else if (residue->kind == RESIDUE_HOLE_ZEROS && hole->kind == HOLE_DOUBLE) {
        json_double_print(as_double(next_number(rebuilder, hole->column)), cursor_u8(in), out);
    } else if (residue->kind == RESIDUE_HOLE_ESCAPES && hole->kind == HOLE_STRING) {
        put_string(out, next_bytes(rebuilder, hole->column), cursor_u8(in));
    } else if (residue->kind == RESIDUE_HOLE_TIME_STYLE && hole->kind == HOLE_TIME) {
        struct time_style style = {.digits = cursor_u8(in)};
        style.zone_minutes = (int16_t)cursor_varint(in);
        style.nanos = (int16_t)cursor_uvarint(in);
        put_time(out, next_number(rebuilder, hole->column), style);
    } else {
        rebuilder->failed = true;
    }
    residue_advance(residue);
}

static void fill(struct rebuilder *rebuilder, const struct hole *hole, struct buf *out)
{
    uint8_t *to = out->data + out->size;
    switch (hole->kind) {
    case HOLE_STRING:
        put_string(out, next_bytes(rebuilder, hole->column), 0);
        break;
    case HOLE_LONG:
        out->size += (size_t)(json_long_print(to, next_number(rebuilder, hole->column)) - to);
        break;
    case HOLE_DOUBLE:
        json_double_print(as_double(next_number(rebuilder, hole->column)), 0, out);
        break;
    case HOLE_TIME:
        put_time(out, next_number(rebuilder, hole->column), hole->style);
        break;
    case HOLE_BOOLEAN:
        buf_put_text(out, next_number(rebuilder, hole->column) ? "true" : "false");
        break;
    case HOLE_TYPED:
        put_typed(rebuilder, hole, hole->detail->spelling, out);
        break;
    case HOLE_MAP:
        put_map(rebuilder, hole, (struct view){0}, out);
        break;
    default:
        buf_put_view(out, next_bytes(rebuilder, hole->column));
    }
}

/* Copies by whole steps, which a column's slack allows. NULL if the text needs escapes. */
static inline uint8_t *copy_plain_string(uint8_t *to, struct view text)
{
    *to++ = '"';
    size_t at = 0;
    size_t plain;
    do {
        memcpy(to + at, text.data + at, JSON_STEP_BYTES);
        plain = json_step_to_special(text.data + at);
        at += plain;
    } while (at < text.size && plain == JSON_STEP_BYTES);
    to[text.size] = '"';
    return at >= text.size ? to + text.size + 1 : NULL;
}

/* A map's keys and values are numbered as holes are, for residues of their own. */
static void put_map_part(struct rebuilder *rebuilder, const struct hole *hole, size_t number,
                         struct residue *residue, struct buf *out)
{
    buf_reserve(out, HOLE_ROOM_BYTES);
    if (residue->hole == number)
        fill_with_residue(rebuilder, hole, residue, out);
    else
        fill(rebuilder, hole, out);
}

static void put_map(struct rebuilder *rebuilder, const struct hole *hole, struct view residues,
                    struct buf *out)
{
    const struct hole_detail *map = hole->detail;
    const struct column *keys = &rebuilder->columns->items[hole->column];
    const struct column *values = &rebuilder->columns->items[map->value.column];
    struct level_mark *mark = &rebuilder->marks[hole->column];
    for (; mark->row < rebuilder->row; mark->row++)
        mark->level = row_end(keys, mark->level);
    size_t end = row_end(keys, mark->level);
    if (end > MIN(keys->definitions.count, values->definitions.count)) {
        rebuilder->failed = true;
        return;
    }
    int missing = keys->max_definition - keys->definitions.items[mark->level];
    if (missing > 0) {
        buf_put_text(out, missing == 1 ? "{}" : "null");
        return;
    }
    struct residue residue = {.in = cursor_of(residues)};
    residue_advance(&residue);
    for (size_t entry = 0; entry < end - mark->level; entry++) {
        buf_put_view(out, entry == 0 ? map->marks.open : map->marks.comma);
        put_map_part(rebuilder, &map->key, 2 * entry, &residue, out);
        buf_put_view(out, map->marks.colon);
        if (values->definitions.items[mark->level + entry] == values->max_definition)
            put_map_part(rebuilder, &map->value, 2 * entry + 1, &residue, out);
        else
            buf_put_text(out, "null");
    }
    buf_put_view(out, map->marks.close);
    rebuilder->failed |= residue.in.failed || residue.kind != 0;
}

/* Does what `fill` would for as long as holes are longs and plain strings, and `out` has room. Most
 * of a replay's time goes here. Returns the first hole that it did not do, literal included. */
static const struct hole *fill_plain(struct rebuilder *rebuilder, const struct hole *hole,
                                     const struct hole *stop, struct buf *out)
{
    const struct column *columns = rebuilder->columns->items;
    size_t *next_values = rebuilder->next_values;
    size_t row = rebuilder->row;
    uint8_t *to = out->data + out->size;
    const uint8_t *end = out->data + out->capacity;
    for (; hole != stop && (hole->kind == HOLE_LONG || hole->kind == HOLE_STRING); hole++) {
        const struct column *column = &columns[hole->column];
        size_t index = next_values[hole->column];
        size_t room = (size_t)(end - to);
        if (hole->literal.size > LITERAL_READABLE_BYTES || index >= column->values.count ||
            room < LITERAL_READABLE_BYTES + HOLE_ROOM_BYTES ||
            (hole->nullable && column_is_null(column, row)))
            break;
        __builtin_prefetch(column->values.items + index + 16);
        memcpy(to, hole->literal.data, LITERAL_READABLE_BYTES);
        uint8_t *after = to + hole->literal.size;
        if (hole->kind == HOLE_LONG) {
            after = json_long_print(after, column->values.items[index]);
        } else {
            struct view text = column_bytes(column, index);
            __builtin_prefetch(text.data + 192);
            bool fits = room >= LITERAL_READABLE_BYTES + text.size + HOLE_ROOM_BYTES;
            after = fits ? copy_plain_string(after, text) : NULL;
        }
        if (after == NULL)
            break;
        to = after;
        next_values[hole->column] = index + 1;
    }
    out->size = (size_t)(to - out->data);
    return hole;
}

static void put_shape(struct rebuilder *rebuilder, const struct shape *shape,
                      struct residue *residue, struct buf *out)
{
    if (shape->recipe != NULL) {
        rebuilder->failed |= !recipe_encode(shape->recipe, rebuilder->row, rebuilder->next_values,
                                            residue_take_bytes(residue, RESIDUE_VALUE), out);
        return;
    }
    buf_reserve(out, HOLE_ROOM_BYTES);
    for (const struct hole *hole = shape->items; hole < shape->items + shape->count; hole++) {
        const struct hole *odd = residue->hole < shape->count ? &shape->items[residue->hole] : NULL;
        hole = fill_plain(rebuilder, hole, odd, out);
        buf_reserve(out, hole->literal.size + HOLE_ROOM_BYTES);
        buf_put_view(out, hole->literal);
        if (hole->kind == HOLE_NONE)
            break;
        if (hole == odd)
            fill_with_residue(rebuilder, hole, residue, out);
        else if (hole->nullable && is_null(rebuilder, hole->column))
            buf_put_text(out, "null");
        else
            fill(rebuilder, hole, out);
    }
}

/* Returns false for a null value. */
static bool put_value(struct rebuilder *rebuilder, struct residue *residue, struct buf *out)
{
    struct view new_shape = own_bytes(rebuilder, COLUMN_SHAPE_TEXT);
    if (new_shape.data != NULL) {
        struct shape shape = {0};
        rebuilder->failed |= !shape_parse(new_shape, rebuilder->columns, &rebuilder->index,
                                          &rebuilder->arena, &shape);
        vec_push(&rebuilder->shapes, shape);
    }
    uint64_t code = (uint64_t)next_number(rebuilder, rebuilder->own[COLUMN_SHAPE]);
    if (code == VALUE_IS_TEXT || code == VALUE_IS_RAW)
        buf_put_view(out, own_bytes(rebuilder, code == VALUE_IS_TEXT ? COLUMN_TEXT : COLUMN_RAW));
    else if (code == VALUE_IS_RESIDUE)
        buf_put_view(out, residue_take_bytes(residue, RESIDUE_VALUE));
    else if (code >= VALUE_FIRST_SHAPE && code - VALUE_FIRST_SHAPE < rebuilder->shapes.count)
        put_shape(rebuilder, &rebuilder->shapes.items[code - VALUE_FIRST_SHAPE], residue, out);
    else
        rebuilder->failed |= code != VALUE_IS_NULL;
    return code != VALUE_IS_NULL;
}

static void put_headers(struct rebuilder *rebuilder, struct buf *out)
{
    size_t keys = rebuilder->own[COLUMN_HEADER_KEY];
    size_t values = rebuilder->own[COLUMN_HEADER_VALUE];
    const struct column *levels = &rebuilder->columns->items[values];
    size_t first = rebuilder->next_header_level;
    if (first >= levels->definitions.count) {
        rebuilder->failed = true;
        return;
    }
    size_t end = row_end(levels, first);
    rebuilder->next_header_level = end;
    if (levels->definitions.items[first] < HEADER_DEFINITION)
        end = first;
    buf_put_varint(out, (int64_t)(end - first));
    for (size_t i = first; i < end; i++) {
        buf_put_sized(out, next_bytes(rebuilder, keys));
        bool has_value = levels->definitions.items[i] > HEADER_DEFINITION;
        buf_put_sized(out, has_value ? next_bytes(rebuilder, values) : (struct view){0});
    }
}

bool rebuild_row(struct rebuilder *rebuilder, struct buf *out, struct row *row)
{
    const size_t *own = rebuilder->own;
    struct residue residue = {.in = cursor_of(own_bytes(rebuilder, COLUMN_RESIDUE))};
    residue_advance(&residue);
    row->partition = (int32_t)next_number(rebuilder, own[COLUMN_PARTITION]);
    row->offset = next_number(rebuilder, own[COLUMN_OFFSET]);
    row->timestamp = is_null(rebuilder, own[COLUMN_TIMESTAMP])
                         ? NO_TIMESTAMP
                         : next_number(rebuilder, own[COLUMN_TIMESTAMP]) / 1000;
    if (residue.kind == RESIDUE_TIMESTAMP) {
        row->timestamp = cursor_varint(&residue.in);
        residue_advance(&residue);
    }
    struct view odd_headers = residue_take_bytes(&residue, RESIDUE_HEADERS);

    row->start = out->size;
    bool has_value = put_value(rebuilder, &residue, out);
    row->value_size = has_value ? (int32_t)(out->size - row->start) : -1;
    struct view key = own_bytes(rebuilder, COLUMN_KEY);
    buf_put_view(out, key);
    row->key_size = key.data ? (int32_t)key.size : -1;
    size_t headers_start = out->size;
    put_headers(rebuilder, out);
    if (odd_headers.data != NULL) {
        out->size = headers_start;
        buf_put_view(out, odd_headers);
    }
    row->headers_size = (int32_t)(out->size - headers_start);
    rebuilder->row++;
    return !rebuilder->failed && !residue.in.failed && residue.kind == 0;
}

static struct view take(const uint8_t **at, int32_t size)
{
    if (size < 0)
        return (struct view){0};
    *at += size;
    return view_of(*at - size, (size_t)size);
}

struct record row_record(const struct row *row, const struct buf *bytes)
{
    const uint8_t *at = buf_view(bytes).data + row->start;
    struct record record = {.offset = row->offset, .timestamp = row->timestamp};
    record.value = take(&at, row->value_size);
    record.key = take(&at, row->key_size);
    record.headers = take(&at, row->headers_size);
    return record;
}

static uint64_t hash_part(struct view part)
{
    return htobe64(part.data ? XXH3_64bits(part.data, part.size) : 0);
}

uint64_t record_checksum(uint64_t sum, int32_t partition, const struct record *record)
{
    const uint64_t parts[] = {
        htobe64(sum),
        htobe64((uint64_t)partition),
        htobe64((uint64_t)record->offset),
        htobe64((uint64_t)record->timestamp),
        hash_part(record->key),
        hash_part(record->value),
        hash_part(record->headers),
    };
    return XXH3_64bits(parts, sizeof parts);
}
