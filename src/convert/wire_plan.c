#include "convert/wire_plan.h"

#include "convert/layout.h"

/* Past any of these, a value is one column of JSON. */
enum {
    UNROLLED_MAX = 3,
    NESTING_MAX = 32,
    LISTS_MAX = 12,
    PATH_MAX_BYTES = 1024,
    NODES_MAX = 100000,
};

struct binder {
    struct inference *inference;
    enum wire_format format;
    struct arena *arena;
    size_t nodes; /* past NODES_MAX, binding goes on only to give each new struct a field */
};

/* How far below the root a column is. */
struct reach {
    unsigned depth;
    unsigned lists;
    size_t path_bytes;
};

static size_t count_not_null(const struct wire_type *type, const struct wire_type **last)
{
    size_t count = 0;
    vec_each(field, &type->fields) {
        if (field->type->kind != WIRE_NULL) {
            *last = field->type;
            count++;
        }
    }
    return count;
}

const struct wire_type *wire_unwrap(const struct wire_type *type)
{
    const struct wire_type *inner = type;
    bool wraps =
        (type->kind == WIRE_UNION || type->is_wrapper) && count_not_null(type, &inner) == 1;
    return wraps ? inner : type;
}

static struct reach reach_into(struct reach reach)
{
    return (struct reach){reach.depth + 1, reach.lists + 1, reach.path_bytes + strlen(".element")};
}

static bool is_too_far(const struct wire_node *parent, const struct wire_type *type,
                       struct reach reach)
{
    unsigned times = 0;
    for (; parent != NULL; parent = parent->parent)
        times += parent->type == type;
    return times >= UNROLLED_MAX || reach.depth >= NESTING_MAX ||
           reach.path_bytes > PATH_MAX_BYTES ||
           (reach.lists >= LISTS_MAX && (type->kind == WIRE_ARRAY || type->kind == WIRE_MAP));
}

/* Gives `model` the column type that suits `type`, down to its structs, which stay empty. */
static void describe(const struct wire_node *parent, const struct wire_type *type,
                     struct reach reach, struct field *model)
{
    type = wire_unwrap(type);
    if (type->scalar.meaning != MEANS_NOTHING) {
        model->type = type->column;
        model->precision = type->precision;
        model->scale = type->scale;
        model->form = type->scalar.meaning == MEANS_JSON ? FORM_JSON : FORM_USUAL;
    } else if (type->kind == WIRE_ARRAY || type->kind == WIRE_MAP) {
        bool is_map = type->kind == WIRE_MAP;
        model->type = is_too_far(NULL, type, reach) ? TYPE_STRING : is_map ? TYPE_MAP : TYPE_LIST;
        for (size_t i = 0; model->type != TYPE_STRING && i < type->fields.count; i++) {
            const char *name = !is_map ? "element" : i == 0 ? "key" : "value";
            struct field *part = schema_add(model, i, 0, name, TYPE_STRING);
            part->required = is_map && i == 0;
            describe(parent, type->fields.items[i].type, reach_into(reach), part);
        }
    } else if (count_not_null(type, &(const struct wire_type *){NULL}) == 0) {
        model->type = type->kind == WIRE_RECORD ? TYPE_BOOLEAN : TYPE_STRING;
    } else {
        model->type = is_too_far(parent, type, reach) ? TYPE_STRING : TYPE_STRUCT;
    }
    if (model->type == TYPE_STRING && type->scalar.meaning == MEANS_NOTHING)
        model->form = FORM_JSON;
}

/* What a value means to a column of another type that can take it too; else MEANS_NOTHING. */
static enum wire_meaning meaning_in(const struct field *column, const struct wire_type *type)
{
    static const enum wire_meaning epochs[FORM_JSON + 1] = {
        [FORM_EPOCH_S] = MEANS_SECONDS,
        [FORM_EPOCH_MS] = MEANS_MILLIS,
        [FORM_EPOCH_US] = MEANS_MICROS,
        [FORM_EPOCH_NS] = MEANS_NANOS,
    };
    enum wire_meaning meaning = type->scalar.meaning;
    /* An sfixed32 is read without its sign. */
    bool is_integer = meaning == MEANS_LONG || meaning == MEANS_UNSIGNED_INT ||
                      (meaning == MEANS_INT && type->scalar.coding != CODING_FIXED32);
    if (column->type == TYPE_DOUBLE && is_integer)
        return MEANS_WHOLE_DOUBLE;
    if (column->type != TYPE_TIMESTAMPTZ)
        return MEANS_NOTHING;
    if (is_integer || meaning == MEANS_UNSIGNED_LONG)
        return epochs[column->form];
    if (meaning == MEANS_STRING)
        return MEANS_TIME_TEXT;
    return type->column == TYPE_TIMESTAMP ? meaning : MEANS_NOTHING;
}

/* Whether `wide` holds every value of `narrow` as it is. Neither is nested. */
static bool holds(const struct field *wide, const struct field *narrow)
{
    if (wide->type == TYPE_DECIMAL && narrow->type == TYPE_DECIMAL)
        return wide->scale == narrow->scale && wide->precision >= narrow->precision;
    return (wide->type == narrow->type && wide->precision == narrow->precision) ||
           (wide->type == TYPE_LONG && narrow->type == TYPE_INT) ||
           (wide->type == TYPE_DOUBLE && narrow->type == TYPE_FLOAT);
}

/* With a `promoter`, it widens the column if that is all it takes. A map's key never changes. */
static bool fits(struct field *column, const struct field *model, struct inference *promoter)
{
    if (column->form == FORM_JSON)
        return !column->required;
    if (!type_is_nested(model->type))
        return holds(column, model) || (promoter != NULL && holds(model, column) &&
                                        inference_promote(promoter, column, model));
    if (column->type != model->type)
        return false;
    for (size_t i = 0; i < model->children.count; i++)
        if (!fits(column->children.items[i], model->children.items[i],
                  model->children.items[i]->required ? NULL : promoter))
            return false;
    return true;
}

static bool is_bound(const struct wire_node *parent, const struct field *column)
{
    vec_each(child, &parent->children)
        if (child->field == column)
            return true;
    return false;
}

static struct field *find_column(const struct binder *binder, const struct wire_node *parent,
                                 const char *key, const struct field *model)
{
    for (int promoting = 0; promoting < 2; promoting++) {
        struct field *column;
        for (size_t i = 0; (column = inference_column(binder->inference, parent->field, key, i));
             i++)
            if (!is_bound(parent, column) &&
                fits(column, model, promoting ? binder->inference : NULL))
                return column;
    }
    return NULL;
}

const struct wire_field *wire_field_named(const struct wire_type *type, const char *name)
{
    vec_each(field, &type->fields)
        if (strcmp(field->name, name) == 0)
            return field;
    return NULL;
}

/* An Avro field that was renamed keeps its column. */
static const char *key_for(const struct binder *binder, const struct wire_node *node)
{
    const struct field *parent = node->parent->field;
    size_t i;
    const json_t *alias;
    json_array_foreach(json_object_get(node->source->definition, "aliases"), i, alias) {
        const char *old = json_string_value(alias);
        if (old != NULL && inference_column(binder->inference, parent, old, 0) != NULL &&
            inference_column(binder->inference, parent, node->source->name, 0) == NULL &&
            wire_field_named(node->parent->type, old) == NULL)
            return old;
    }
    return node->source->name;
}

static struct field *choose_column(const struct binder *binder, const struct wire_node *node,
                                   struct reach reach)
{
    struct field *parent = node->parent->field;
    const char *key = key_for(binder, node);
    struct field *primary = inference_column(binder->inference, parent, key, 0);
    const struct wire_type *type = wire_unwrap(node->type);
    /* A column that only some of the values would fit must be the user's own choice. */
    if (primary != NULL && !is_bound(node->parent, primary) && meaning_in(primary, type) &&
        (inference_is_declared(binder->inference, primary) || type->column == TYPE_INT))
        return primary;
    OWNED(schema_free) struct schema model = {0};
    schema_init(&model);
    model.root->required = false;
    describe(node->parent, node->type, reach, model.root);
    struct field *column = find_column(binder, node->parent, key, model.root);
    /* A struct needs one field, whatever the limit. JSON gets siblings only by its values. */
    bool may_add = (binder->inference->columns_left > 0 || parent->children.count == 0) &&
                   (binder->format != WIRE_JSON || primary == NULL);
    return column || !may_add ? column : inference_add(binder->inference, parent, key, model.root);
}

static void add_children(struct binder *binder, struct wire_node *node)
{
    const struct wire_field *first = node->type->fields.items;
    size_t count = node->type->fields.count;
    binder->nodes += count;
    if (binder->nodes > NODES_MAX && count > 2) { /* a map needs both of its parts */
        for (; count > 1 && first->type->kind == WIRE_NULL; count--)
            first++;
        count = 1;
    }
    arena_array(binder->arena, &node->children, count);
    for (size_t i = 0; i < count; i++) {
        const struct wire_field *source = &first[i];
        node->children.items[i] = (struct wire_node){
            source->type->kind == WIRE_NULL ? ROLE_NULL : ROLE_EXTRA, source->type, source, node};
    }
}

static void attach_leaf(const struct binder *binder, struct wire_node *node)
{
    enum wire_meaning meaning = node->type->scalar.meaning;
    enum wire_meaning other = meaning_in(node->field, node->type);
    if (other != MEANS_NOTHING) {
        struct wire_type *adapted = arena_alloc(binder->arena, sizeof *adapted);
        *adapted = *node->type;
        adapted->scalar.meaning = other;
        adapted->column = node->field->type;
        node->type = adapted;
    }
    if (meaning == MEANS_NOTHING && node->field->type == TYPE_BOOLEAN)
        node->role = ROLE_PRESENCE;
    else if (meaning == MEANS_NOTHING || meaning == MEANS_JSON || node->field->form == FORM_JSON)
        node->role = ROLE_JSON;
    else
        node->role = ROLE_LEAF;
}

static bool attach(struct binder *binder, struct wire_node *node, struct field *field,
                   struct reach reach);

static bool attach_members(struct binder *binder, struct wire_node *node, struct reach reach)
{
    bool has_column = false;
    vec_each(child, &node->children) {
        if (binder->nodes > NODES_MAX && node->field->children.count > 0)
            break;
        if (child->role == ROLE_NULL)
            continue;
        struct reach inner = {reach.depth + 1, reach.lists,
                              reach.path_bytes + strlen(child->source->name)};
        struct field *column = choose_column(binder, child, inner);
        has_column |= column != NULL && attach(binder, child, column, inner);
    }
    return has_column;
}

static bool attach_children(struct binder *binder, struct wire_node *node, struct reach reach)
{
    const struct wire_type *type = node->type;
    bool is_collection = type->kind == WIRE_ARRAY || type->kind == WIRE_MAP;
    if (!is_collection && wire_unwrap(type) == type)
        return attach_members(binder, node, reach);
    bool whole = true;
    for (size_t i = 0; i < node->children.count; i++) {
        struct wire_node *child = &node->children.items[i];
        if (is_collection)
            whole &= attach(binder, child, node->field->children.items[i], reach_into(reach));
        else if (child->role != ROLE_NULL)
            whole &= attach(binder, child, node->field, reach);
    }
    return whole;
}

/* `field` fits what `describe` gave. False if no part of the node gets a column after all. */
static bool attach(struct binder *binder, struct wire_node *node, struct field *field,
                   struct reach reach)
{
    static const enum wire_role roles[] = {[WIRE_RECORD] = ROLE_RECORD,
                                           [WIRE_ARRAY] = ROLE_LIST,
                                           [WIRE_MAP] = ROLE_MAP,
                                           [WIRE_UNION] = ROLE_UNION};
    const struct wire_type *type = node->type;
    node->field = field;
    if (!type_is_nested(field->type) && wire_unwrap(type) == type) {
        attach_leaf(binder, node);
        return true;
    }
    node->role = roles[type->kind];
    add_children(binder, node);
    if (attach_children(binder, node, reach))
        return true;
    *node = (struct wire_node){ROLE_EXTRA, type, node->source, node->parent};
    return false;
}

struct wire_node *wire_plan_bind(struct inference *inference, enum wire_format format,
                                 const struct wire_type *type, struct arena *arena)
{
    struct binder binder = {inference, format, arena};
    struct wire_node *root = arena_alloc(arena, sizeof *root);
    *root = (struct wire_node){ROLE_RECORD, type, .field = inference->schema.root};
    add_children(&binder, root);
    attach_members(&binder, root, (struct reach){0});
    return binder.nodes > NODES_MAX ? NULL : root;
}

static uint32_t end_leaf_of(const struct field *field)
{
    while (field->children.count > 0)
        field = *vec_last(&field->children);
    return (uint32_t)field->leaf + 1;
}

void wire_plan_locate(struct wire_node *node, struct arena *arena)
{
    const struct field *field = node->field;
    if (field == NULL)
        return;
    node->definition = field->definition;
    node->wide = field_holds_bytes(field);
    node->first_leaf = (uint32_t)field->leaf;
    node->end_leaf = end_leaf_of(field);
    vec_each(child, &node->children)
        wire_plan_locate(child, arena);
    if (field->type != TYPE_STRUCT || is_bound(node, field))
        return;
    node->others.items = arena_alloc(arena, (node->end_leaf - node->first_leaf) * sizeof(uint32_t));
    vec_each(child, &field->children) {
        if (layout_owns((*child)->id) || is_bound(node, *child))
            continue;
        for (uint32_t leaf = (uint32_t)(*child)->leaf, end = end_leaf_of(*child); leaf < end;
             leaf++)
            node->others.items[node->others.count++] = leaf;
    }
}
