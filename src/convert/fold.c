/* A cell is a leaf's levels for one instance of the struct that has the columns. Values convert by
 * way of their JSON text, so a column takes from its siblings what it would take from a record. */
#include "convert/fold.h"

#include "format/json_token.h"
#include "format/json_typed.h"

enum {
    SHOWN_MAX_BYTES = 60
};

/* A place in one leaf's column. */
struct leaf {
    const struct field *field;
    const struct field *source;
    struct column *column;
    size_t level;
    size_t value;
};

struct folding {
    struct fold *fold;
    VEC(struct leaf) from;
    VEC(struct leaf) to;
    struct buf text;
    struct buf room;
};

static void folding_free(struct folding *folding)
{
    vec_free(&folding->from);
    vec_free(&folding->to);
    buf_free(&folding->text);
    buf_free(&folding->room);
}

static bool has_only_leaves(const struct field *field)
{
    vec_each(child, &field->children)
        if (type_is_nested((*child)->type))
            return false;
    return true;
}

bool fold_can_take(const struct field *target, const struct field *source)
{
    if (target->type == TYPE_LIST)
        return source->type == TYPE_LIST && target->children.items[0]->type != TYPE_MAP &&
               fold_can_take(target->children.items[0], source->children.items[0]);
    if (target->type == TYPE_MAP)
        return (source->type == TYPE_MAP || source->type == TYPE_STRUCT) &&
               has_only_leaves(source) && has_only_leaves(target);
    return !type_is_nested(target->type) && !type_is_nested(source->type);
}

static void put_json(const struct field *field, struct typed_value value, struct buf *out)
{
    struct field type = {.type = field->type, .precision = field->precision, .scale = field->scale};
    double real;
    memcpy(&real, &value.number, sizeof real);
    if (field->form == FORM_JSON) {
        buf_put_view(out, value.bytes);
    } else if (type.type == TYPE_STRING) {
        buf_put_u8(out, '"');
        json_escape(value.bytes, 0, out);
        buf_put_u8(out, '"');
    } else if (type.type == TYPE_BOOLEAN) {
        buf_put_text(out, value.number ? "true" : "false");
    } else if (type.type == TYPE_DOUBLE) {
        json_double_print(real, 0, out);
    } else {
        bool is_number = type.type == TYPE_LONG || type.type == TYPE_INT ||
                         type.type == TYPE_DECIMAL || type.type == TYPE_FLOAT;
        value.spelling.quoted = !is_number;
        value.spelling.zulu = type.type == TYPE_TIMESTAMPTZ;
        value.spelling.digits = (uint8_t)(is_number                      ? type.scale
                                          : value.number % SECOND_MICROS ? 6
                                                                         : 0);
        type.type = type.type == TYPE_LONG ? TYPE_DECIMAL : type.type;
        typed_print(&type, &value, out);
    }
}

static bool read_number(enum field_type type, struct view text, int64_t *out)
{
    struct json_number number;
    if (json_number_scan(text.data, text.data + text.size, &number) == NULL)
        return false;
    *out = number.integer;
    if (type == TYPE_LONG)
        return number.kind == NUMBER_LONG;
    memcpy(out, &number.real, sizeof *out);
    return number.kind != NUMBER_UNBOUNDED && !number.unusual && long_fits_double(number.integer);
}

static bool read_typed(const struct field *field, struct view text, struct buf *room,
                       struct typed_value *out)
{
    if (!typed_parse(field, text, room, out))
        return false;
    if (field->type != TYPE_FLOAT)
        return out->spelling.nanos == 0 || field->form != FORM_USUAL;
    typed_print(field, out, room);
    return view_equal(buf_view(room), text);
}

static bool read_json(const struct field *field, struct view text, struct buf *room,
                      struct typed_value *out)
{
    bool quoted = text.data[0] == '"';
    struct view contents = quoted ? view_of(text.data + 1, text.size - 2) : text;
    *out = (struct typed_value){view_is(contents, "true"), text};
    room->size = 0;
    if (field->type == TYPE_STRING && (field->form == FORM_JSON || !quoted))
        return true;
    if (field->type == TYPE_STRING) {
        bool sound = json_unescape(contents, room, &(unsigned){0});
        out->bytes = buf_view(room);
        return sound;
    }
    if (field->type == TYPE_BOOLEAN)
        return view_is(contents, "true") || view_is(contents, "false");
    if (field->type == TYPE_TIMESTAMPTZ &&
        timestamp_parse(contents, &out->number, &(struct time_style){0}, &(bool){0}))
        return true;
    const uint8_t *end = contents.data + contents.size;
    bool is_number = json_number_scan(contents.data, end, &(struct json_number){0}) == end;
    if (!field_is_typed(field))
        return is_number && field->type != TYPE_TIMESTAMPTZ &&
               read_number(field->type, contents, &out->number);
    return read_typed(field, is_number && !field_holds_bytes(field) ? contents : text, room, out);
}

static bool is_same_type(const struct field *a, const struct field *b)
{
    return a->type == b->type && a->precision == b->precision && a->scale == b->scale &&
           (a->form == FORM_JSON) == (b->form == FORM_JSON);
}

static enum status put_value(struct folding *folding, const struct leaf *from, struct leaf *to,
                             struct error *err)
{
    struct typed_value value = {from->column->values.items[from->value]};
    if (from->column->holds_bytes)
        value.bytes = column_bytes(from->column, from->value);
    if (!is_same_type(from->field, to->field)) {
        folding->text.size = 0;
        put_json(from->field, value, &folding->text);
        struct view text = buf_view(&folding->text);
        bool is_json = text.size > 0 &&
                       json_value_end(text.data, text.data + text.size) == text.data + text.size;
        if (!is_json || !read_json(to->field, text, &folding->room, &value)) {
            folding->fold->failed = from->source;
            return error_set(err, ERR_INVALID, "a row has %.*s, which that type cannot hold",
                             VIEW_ARGS(bytes_prefix(text, TYPE_STRING, SHOWN_MAX_BYTES)));
        }
    }
    if (to->column->holds_bytes)
        column_put_bytes(to->column, value.bytes, false);
    else
        column_put_number(to->column, value.number);
    return OK;
}

static int16_t definition_of(const struct leaf *leaf)
{
    const struct column *column = leaf->column;
    return (int16_t)(leaf->level < column->definitions.count
                         ? column->definitions.items[leaf->level]
                         : column->max_definition);
}

static int16_t repetition_of(const struct leaf *leaf)
{
    const struct column *column = leaf->column;
    return (int16_t)(leaf->level < column->repetitions.count
                         ? column->repetitions.items[leaf->level]
                         : 0);
}

static bool has_value(const struct leaf *leaf)
{
    return definition_of(leaf) == leaf->column->max_definition &&
           leaf->value < leaf->column->values.count;
}

static void put_level(struct leaf *to, int16_t repetition, int16_t definition)
{
    if (to->column->max_repetition > 0)
        column_put_level(to->column, repetition, definition);
    else if (definition != to->column->max_definition)
        column_put_null(to->column, to->level, definition);
    to->level++;
}

/* With no `to`, skips it. */
static enum status copy_cell(struct folding *folding, struct leaf *from, struct leaf *to,
                             struct error *err)
{
    do {
        if (to != NULL)
            put_level(to, repetition_of(from), definition_of(from));
        if (to != NULL && has_value(from))
            TRY(put_value(folding, from, to, err));
        from->value += has_value(from);
        from->level++;
    } while (repetition_of(from) > from->source->parent->repetition);
    return OK;
}

/* Each member of the struct that is not null makes an entry. */
static enum status put_entries(struct folding *folding, const struct leaf *first, struct error *err)
{
    struct leaf *keys = &folding->to.items[0];
    struct leaf *values = &folding->to.items[1];
    int16_t repetition = repetition_of(first);
    for (const struct leaf *member = first; member < first + first->source->children.count;
         member++) {
        if (!has_value(member))
            continue;
        put_level(keys, repetition, keys->column->max_definition);
        column_put_bytes(keys->column,
                         view_text(inference_key_of(folding->fold->names, member->field)), false);
        put_level(values, repetition, values->column->max_definition);
        TRY(put_value(folding, member, values, err));
        repetition = keys->column->max_repetition;
    }
    if (repetition != keys->column->max_repetition)
        vec_each(to, &folding->to)
            put_level(to, repetition, folding->fold->target->definition);
    return OK;
}

static enum status fold_cell(struct folding *folding, struct error *err)
{
    struct leaf *chosen = NULL;
    vec_each(from, &folding->from) {
        if (definition_of(from) < from->source->definition ||
            (chosen && chosen->source == from->source))
            continue;
        if (chosen != NULL) {
            folding->fold->failed = from->source;
            return error_set(err, ERR_INVALID, "a row has a value in two of the columns");
        }
        chosen = from;
    }
    if (chosen == NULL)
        vec_each(to, &folding->to)
            put_level(to, repetition_of(folding->from.items), definition_of(folding->from.items));
    else if (chosen->source->type == TYPE_STRUCT)
        TRY(put_entries(folding, chosen, err));
    vec_each(from, &folding->from) {
        bool copies = chosen && from->source == chosen->source && from->source->type != TYPE_STRUCT;
        TRY(copy_cell(folding, from, copies ? &folding->to.items[from - chosen] : NULL, err));
    }
    return OK;
}

static void find_leaves(struct folding *folding, const struct field *field,
                        const struct field *source, struct columns *columns)
{
    vec_each(child, &field->children)
        find_leaves(folding, *child, source, columns);
    vec_each(column, columns) {
        if (column->field_id == field->id && source == folding->fold->target)
            vec_push(&folding->to, (struct leaf){field, source, column});
        else if (column->field_id == field->id)
            vec_push(&folding->from, (struct leaf){field, source, column});
    }
}

enum status fold_columns(struct fold *fold, struct columns *columns, size_t rows, struct error *err)
{
    OWNED(folding_free) struct folding folding = {fold};
    find_leaves(&folding, fold->target, fold->target, columns);
    vec_each(source, &fold->sources)
        find_leaves(&folding, *source, *source, columns);
    ASSERT(folding.from.count > 0 && folding.to.count > 0);
    vec_each(to, &folding.to)
        columns_clear(&(struct columns){to->column, 1});
    const struct leaf *first = folding.from.items;
    while (first->level < (first->column->max_repetition ? first->column->repetitions.count : rows))
        TRY(fold_cell(&folding, err));
    return OK;
}
