#include "convert/shape.h"

#include "base/cursor.h"

void shape_text_add(struct buf *text, struct view literal, enum hole_kind kind, int32_t field_id,
                    struct time_style style)
{
    buf_put_sized(text, literal);
    buf_put_u8(text, kind);
    if (kind != HOLE_NONE)
        buf_put_uvarint(text, (uint64_t)field_id);
    if (kind == HOLE_TIME) {
        buf_put_u8(text, style.digits);
        buf_put_varint(text, style.zone_minutes);
    }
}

void shape_index_columns(const struct columns *columns, struct map *index)
{
    map_free(index);
    vec_each(column, columns)
        map_put(index, MAP_KEY(column->field_id), column);
}

static bool parse_hole(struct cursor *in, const struct columns *columns, const struct map *index,
                       struct hole *out)
{
    *out = (struct hole){.literal = cursor_sized(in)};
    out->kind = cursor_u8(in);
    if (out->kind == HOLE_NONE)
        return cursor_done(in) && out->literal.data != NULL;
    int32_t field_id = (int32_t)cursor_uvarint(in);
    if (out->kind == HOLE_TIME) {
        out->style.digits = cursor_u8(in);
        out->style.zone_minutes = (int16_t)cursor_varint(in);
    }
    const struct column *column = map_get(index, MAP_KEY(field_id));
    if (column == NULL || in->failed || out->literal.data == NULL || out->kind > HOLE_NUMBER_TEXT)
        return false;
    out->column = (size_t)(column - columns->items);
    out->nullable = column->max_repetition == 0 && column->max_definition > 0;
    return column->holds_bytes == (out->kind >= HOLE_STRING);
}

bool shape_parse(struct view text, const struct columns *columns, const struct map *index,
                 struct arena *arena, struct shape *out)
{
    text.data =
        memcpy(arena_alloc(arena, text.size + LITERAL_READABLE_BYTES), text.data, text.size);
    OWNED(vec_free) VEC(struct hole) holes = {0};
    struct cursor in = cursor_of(text);
    struct hole hole;
    do {
        if (!parse_hole(&in, columns, index, &hole))
            return false;
        vec_push(&holes, hole);
    } while (hole.kind != HOLE_NONE);
    arena_array(arena, out, holes.count);
    memcpy(out->items, holes.items, holes.count * sizeof hole);
    return true;
}
