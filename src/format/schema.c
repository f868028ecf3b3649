#include "format/schema.h"

static const char *const type_names[] = {"boolean", "int",    "long",   "double", "timestamptz",
                                         "string",  "binary", "struct", "list"};

const char *type_name(enum field_type type)
{
    return type_names[type];
}

void schema_init(struct schema *schema)
{
    *schema = (struct schema){.root = mem_zeroed(sizeof *schema->root)};
    schema->root->type = TYPE_STRUCT;
    schema->root->required = true;
}

static void field_free(struct field *field)
{
    vec_each(child, &field->children)
        field_free(*child);
    vec_free(&field->children);
    free(field->name);
    free(field);
}

void schema_free(struct schema *schema)
{
    if (schema->root != NULL)
        field_free(schema->root);
    vec_free(&schema->leaves);
    schema->root = NULL;
}

struct field *schema_add(struct field *parent, size_t position, int32_t id, const char *name,
                         enum field_type type)
{
    struct field *field = mem_zeroed(sizeof *field);
    *field = (struct field){.id = id, .name = mem_text(name), .type = type, .parent = parent};
    vec_push(&parent->children, field);
    for (size_t i = parent->children.count - 1; i > position; i--)
        parent->children.items[i] = parent->children.items[i - 1];
    parent->children.items[position] = field;
    return field;
}

static void index_children(struct schema *schema, struct field *parent)
{
    bool in_list = parent->type == TYPE_LIST;
    vec_each(slot, &parent->children) {
        struct field *field = *slot;
        field->definition = (int16_t)(parent->definition + in_list + !field->required);
        field->repetition = (int16_t)(parent->repetition + in_list);
        field->leaf = schema->leaves.count;
        if (type_is_nested(field->type))
            index_children(schema, field);
        else
            vec_push(&schema->leaves, field);
    }
}

void schema_index(struct schema *schema)
{
    schema->leaves.count = 0;
    index_children(schema, schema->root);
}

void field_path(const struct field *field, struct buf *out)
{
    if (field->parent->parent != NULL) {
        field_path(field->parent, out);
        buf_put_u8(out, '.');
    }
    buf_put_text(out, field->name);
}

/* A name may itself hold dots, so every child that the path starts with is tried. */
static const struct field *find_below(const struct field *parent, struct view path)
{
    vec_each(child, &parent->children) {
        struct view name = view_text((*child)->name);
        if (view_equal(path, name))
            return *child;
        if ((*child)->type != TYPE_STRUCT || !view_starts_with(path, name) ||
            path.data[name.size] != '.')
            continue;
        const struct field *found = find_below(*child, view_from(path, name.size + 1));
        if (found != NULL)
            return found;
    }
    return NULL;
}

const struct field *schema_find(const struct schema *schema, struct view path)
{
    return find_below(schema->root, path);
}

static json_t *type_to_json(const struct field *field)
{
    if (field->type == TYPE_LIST) {
        const struct field *element = field->children.items[0];
        return json_pack("{ss si so sb}", "type", "list", "element-id", element->id, "element",
                         type_to_json(element), "element-required", element->required);
    }
    if (field->type != TYPE_STRUCT)
        return json_string(type_name(field->type));
    json_t *fields = json_array();
    vec_each(child, &field->children)
        json_array_append_new(fields, json_pack("{si ss sb so}", "id", (*child)->id, "name",
                                                (*child)->name, "required", (*child)->required,
                                                "type", type_to_json(*child)));
    return json_pack("{ss so}", "type", "struct", "fields", fields);
}

json_t *schema_to_json(const struct schema *schema, int32_t schema_id)
{
    json_t *json = type_to_json(schema->root);
    json_set_integer(json, "schema-id", schema_id);
    return json;
}

static bool parse_children(struct schema *schema, struct field *parent, const json_t *type);

static bool parse_field(struct schema *schema, struct field *parent, int64_t id, const char *name,
                        const json_t *required, const json_t *type)
{
    const char *wanted =
        json_is_object(type) ? json_get_text(type, "type") : json_string_value(type);
    size_t found = 0;
    while (wanted != NULL && found < COUNT_OF(type_names) && strcmp(wanted, type_names[found]) != 0)
        found++;
    if (wanted == NULL || found == COUNT_OF(type_names) || name == NULL || id < 1 || id > INT32_MAX)
        return false;
    struct field *field = schema_add(parent, parent->children.count, (int32_t)id, name, found);
    field->required = json_is_true(required);
    schema->last_id = MAX(schema->last_id, field->id);
    return parse_children(schema, field, type);
}

static bool parse_children(struct schema *schema, struct field *parent, const json_t *type)
{
    if (parent->type == TYPE_LIST)
        return parse_field(schema, parent, json_get_integer(type, "element-id"), "element",
                           json_object_get(type, "element-required"),
                           json_object_get(type, "element"));
    size_t i;
    const json_t *field;
    json_array_foreach(json_object_get(type, "fields"), i, field)
        if (!parse_field(schema, parent, json_get_integer(field, "id"),
                         json_get_text(field, "name"), json_object_get(field, "required"),
                         json_object_get(field, "type")))
            return false;
    return true;
}

enum status schema_from_json(const json_t *json, struct schema *out, struct error *err)
{
    schema_init(out);
    if (!parse_children(out, out->root, json))
        return error_set(err, ERR_UNSUPPORTED,
                         "a schema has a field that this version cannot read");
    schema_index(out);
    return OK;
}
