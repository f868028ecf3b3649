#include "convert/shape.h"

#include "base/cursor.h"
#include "convert/recipe.h"

void shape_text_add(struct buf *text, struct view literal, enum hole_kind kind, int32_t field_id)
{
    buf_put_sized(text, literal);
    buf_put_u8(text, kind);
    if (kind != HOLE_NONE)
        buf_put_uvarint(text, (uint64_t)field_id);
}

void shape_text_add_style(struct buf *text, struct time_style style)
{
    buf_put_u8(text, style.digits);
    buf_put_varint(text, style.zone_minutes);
}

void shape_text_add_type(struct buf *text, const struct field *type, struct spelling spelling)
{
    buf_put_u8(text, type->type);
    buf_put_u8(text, type->form);
    buf_put_uvarint(text, (uint64_t)type->precision);
    buf_put_u8(text, (uint8_t)type->scale);
    buf_put_uvarint(text, spelling_pack(spelling));
}

void shape_text_add_marks(struct buf *text, const struct map_marks *marks)
{
    buf_put_sized(text, marks->open);
    buf_put_sized(text, marks->colon);
    buf_put_sized(text, marks->comma);
    buf_put_sized(text, marks->close);
}

void shape_index_columns(const struct columns *columns, struct map *index)
{
    map_free(index);
    vec_each(column, columns)
        map_put(index, MAP_KEY(column->field_id), column);
}

struct parsing {
    struct cursor in;
    const struct columns *columns;
    const struct map *index;
    struct arena *arena;
    bool in_map;
};

static bool parse_hole(struct parsing *parsing, struct hole *out);

static bool parse_type(struct cursor *in, const struct column *column, struct hole_detail *out)
{
    struct field *type = &out->type;
    type->type = cursor_u8(in);
    type->form = cursor_u8(in);
    type->precision = (int32_t)cursor_uvarint(in);
    type->scale = cursor_u8(in);
    out->spelling = spelling_unpack(cursor_uvarint(in));
    /* Compaction may have given a decimal more digits. */
    return type->type < TYPE_MAP && type->form < FORM_JSON && field_is_typed(type) &&
           type->scale <= DECIMAL_DIGITS_MAX &&
           (type->type == TYPE_DECIMAL || column->holds_bytes == field_holds_bytes(type));
}

static bool parse_map(struct parsing *parsing, const struct hole *hole, struct hole_detail *out)
{
    out->marks.open = cursor_sized(&parsing->in);
    out->marks.colon = cursor_sized(&parsing->in);
    out->marks.comma = cursor_sized(&parsing->in);
    out->marks.close = cursor_sized(&parsing->in);
    out->key = (struct hole){.kind = HOLE_STRING, .column = hole->column};
    if (parsing->in_map)
        return false;
    parsing->in_map = true;
    bool sound = parse_hole(parsing, &out->value) && out->value.kind != HOLE_NONE;
    parsing->in_map = false;
    out->value.nullable = true;
    const struct column *columns = parsing->columns->items;
    return sound && columns[hole->column].holds_bytes &&
           columns[hole->column].max_repetition == 1 &&
           columns[out->value.column].max_repetition == 1;
}

static bool parse_hole(struct parsing *parsing, struct hole *out)
{
    struct cursor *in = &parsing->in;
    *out = (struct hole){.literal = cursor_sized(in)};
    out->kind = cursor_u8(in);
    if (out->kind == HOLE_NONE)
        return cursor_done(in) && out->literal.data != NULL;
    int32_t field_id = (int32_t)cursor_uvarint(in);
    if (out->kind == HOLE_TIME) {
        out->style.digits = cursor_u8(in);
        out->style.zone_minutes = (int16_t)cursor_varint(in);
    }
    const struct column *column = map_get(parsing->index, MAP_KEY(field_id));
    if (column == NULL || in->failed || out->literal.data == NULL || out->kind > HOLE_MAP)
        return false;
    out->column = (size_t)(column - parsing->columns->items);
    out->nullable = column->max_repetition == 0 && column->max_definition > 0;
    if (out->kind < HOLE_TYPED)
        return column->holds_bytes == (out->kind >= HOLE_STRING);
    struct hole_detail *detail = arena_alloc(parsing->arena, sizeof *detail);
    out->detail = detail;
    return out->kind == HOLE_MAP ? parse_map(parsing, out, detail) : parse_type(in, column, detail);
}

bool shape_parse(struct view text, const struct columns *columns, const struct map *index,
                 struct arena *arena, struct shape *out)
{
    if (is_recipe(text)) {
        out->recipe = recipe_parse(text, columns, index, arena);
        return out->recipe != NULL;
    }
    text.data =
        memcpy(arena_alloc(arena, text.size + LITERAL_READABLE_BYTES), text.data, text.size);
    OWNED(vec_free) VEC(struct hole) holes = {0};
    struct parsing parsing = {cursor_of(text), columns, index, arena};
    struct hole hole;
    do {
        if (!parse_hole(&parsing, &hole))
            return false;
        vec_push(&holes, hole);
    } while (hole.kind != HOLE_NONE);
    arena_array(arena, out, holes.count);
    memcpy(out->items, holes.items, holes.count * sizeof hole);
    return true;
}
