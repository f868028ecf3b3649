#include "convert/keyed_objects.h"

#include "convert/inference_internal.h"
#include "format/json_token.h"

enum {
    /* How many columns a struct may get. Values of several types make fields more likely. */
    ALIKE_COLUMNS = 100,
    MIXED_COLUMNS = 250,
    LEAST_COLUMNS = 16,
    LEAST_MEMBERS = 500, /* of one object */
};

#define NO_TYPE TYPE_MAP
#define MIXED TYPE_STRUCT

static enum field_type unite(enum field_type a, enum field_type b)
{
    b = b == TYPE_TIMESTAMPTZ ? TYPE_STRING : type_is_nested(b) ? MIXED : b;
    if (a == NO_TYPE || a == b)
        return b;
    return (a == TYPE_LONG || a == TYPE_DOUBLE) && (b == TYPE_LONG || b == TYPE_DOUBLE)
               ? TYPE_DOUBLE
               : MIXED;
}

static enum field_type type_of(const struct json_node *node)
{
    struct json_number number;
    if (node->kind != NODE_NUMBER)
        return node->kind == NODE_STRING    ? TYPE_STRING
               : node->kind == NODE_BOOLEAN ? TYPE_BOOLEAN
                                            : MIXED;
    json_number_scan(node->text.data, node->text.data + node->text.size, &number);
    return number.kind == NUMBER_LONG     ? TYPE_LONG
           : number.kind == NUMBER_DOUBLE ? TYPE_DOUBLE
                                          : MIXED;
}

static void make_model(enum field_type values, struct map_model *out)
{
    bool is_json = type_is_nested(values);
    *out = (struct map_model){
        .map = {.type = TYPE_MAP, .children = {out->parts, COUNT_OF(out->parts)}},
        .key.type = TYPE_STRING,
        .value = {.type = is_json ? TYPE_STRING : values, .form = is_json ? FORM_JSON : FORM_USUAL},
        .parts = {&out->key, &out->value},
    };
}

static bool ends_with(const char *text, const char *ending)
{
    size_t size = strlen(text);
    return size >= strlen(ending) && strcasecmp(text + size - strlen(ending), ending) == 0;
}

bool object_looks_keyed(const struct inference *inference, const char *key,
                        const struct json_node *node, struct map_model *out)
{
    if (node->kind != NODE_OBJECT)
        return false;
    size_t members = 0;
    enum field_type values = NO_TYPE;
    json_each_child(member, node) {
        members++;
        values = member->kind == NODE_NULL ? values : unite(values, type_of(member));
    }
    make_model(values, out);
    return members > MAX(inference->columns_max / 2, LEAST_MEMBERS) ||
           (values == TYPE_STRING && (ends_with(key, "labels") || ends_with(key, "annotations")));
}

static bool has_fixed_column(const struct inference *inference, const struct field *field)
{
    vec_each(child, &field->children)
        if (has_fixed_column(inference, *child))
            return true;
    return field->form != FORM_JSON && !inference_may_retype(inference, field);
}

bool struct_proves_keyed(const struct inference *inference, const struct field *field,
                         struct map_model *out)
{
    size_t columns = field->children.count;
    size_t share = MAX(inference->columns_max / 4, LEAST_COLUMNS);
    if (columns < MIN(share, ALIKE_COLUMNS) &&
        (inference->columns_left > 0 || columns < LEAST_COLUMNS))
        return false;
    int64_t widest = note_get(inference, NOTE_WIDEST, field);
    if (widest < 0 || (int64_t)columns < 2 * widest || has_fixed_column(inference, field))
        return false;
    enum field_type values = NO_TYPE;
    size_t leaves = 0;
    vec_each(child, &field->children) {
        values = unite(values, (*child)->type);
        leaves += MAX((*child)->children.count, 1);
    }
    make_model(values, out);
    return values != MIXED || leaves >= MIN(share, MIXED_COLUMNS);
}

void struct_grew_for(struct inference *inference, const struct field *field,
                     const struct json_node *object)
{
    int64_t widest = note_get(inference, NOTE_WIDEST, field);
    int64_t members = 0;
    json_each_child(member, object)
        members++;
    if (widest >= 0 && members > widest)
        note_set(inference, NOTE_WIDEST, field, members);
}
