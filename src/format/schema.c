#include "format/schema.h"

#include <stdio.h>

static const char *const type_names[] = {
    "boolean", "int",     "long", "double", "timestamptz", "string", "binary", "struct", "list",
    "float",   "decimal", "date", "time",   "timestamp",   "uuid",   "fixed",  "map",
};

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
    free(field->doc);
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
    bool in_list = parent->type == TYPE_LIST || parent->type == TYPE_MAP;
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

typedef int name_compare(const char *a, const char *b, size_t size);

/* A name may itself hold dots, so every child that the path starts with is tried. */
static const struct field *find_below(const struct field *parent, struct view path,
                                      name_compare *compare)
{
    vec_each(child, &parent->children) {
        size_t size = strlen((*child)->name);
        if (size > path.size || compare((*child)->name, (const char *)path.data, size) != 0)
            continue;
        if (size == path.size)
            return *child;
        if ((*child)->type != TYPE_STRUCT || path.data[size] != '.')
            continue;
        const struct field *found = find_below(*child, view_from(path, size + 1), compare);
        if (found != NULL)
            return found;
    }
    return NULL;
}

const struct field *schema_find(const struct schema *schema, struct view path)
{
    return path.data ? find_below(schema->root, path, strncmp) : NULL;
}

const struct field *schema_find_ignoring_case(const struct schema *schema, struct view path)
{
    return path.data ? find_below(schema->root, path, strncasecmp) : NULL;
}

static const struct field *field_below(const struct field *parent, int32_t id)
{
    vec_each(child, &parent->children) {
        const struct field *found = (*child)->id == id ? *child : field_below(*child, id);
        if (found != NULL)
            return found;
    }
    return NULL;
}

const struct field *schema_field(const struct schema *schema, int32_t id)
{
    return field_below(schema->root, id);
}

static json_t *struct_to_json(const struct field *field)
{
    json_t *fields = json_array();
    vec_each(child, &field->children)
        json_array_append_new(fields,
                              json_pack("{si ss sb so ss*}", "id", (*child)->id, "name",
                                        (*child)->name, "required", (*child)->required, "type",
                                        type_to_json(*child), "doc", (*child)->doc));
    return json_pack("{ss so}", "type", "struct", "fields", fields);
}

json_t *type_to_json(const struct field *field)
{
    struct field *const *inner = field->children.items;
    switch (field->type) {
    case TYPE_STRUCT:
        return struct_to_json(field);
    case TYPE_LIST:
        return json_pack("{ss si so sb}", "type", "list", "element-id", inner[0]->id, "element",
                         type_to_json(inner[0]), "element-required", inner[0]->required);
    case TYPE_MAP:
        return json_pack("{ss si so si so sb}", "type", "map", "key-id", inner[0]->id, "key",
                         type_to_json(inner[0]), "value-id", inner[1]->id, "value",
                         type_to_json(inner[1]), "value-required", inner[1]->required);
    case TYPE_DECIMAL:
        return json_sprintf("decimal(%d, %d)", field->precision, field->scale);
    case TYPE_FIXED:
        return json_sprintf("fixed[%d]", field->precision);
    default:
        return json_string(type_name(field->type));
    }
}

json_t *schema_to_json(const struct schema *schema, int32_t schema_id)
{
    json_t *json = type_to_json(schema->root);
    json_set_integer(json, "schema-id", schema_id);
    return json;
}

static bool find_type(const char *name, enum field_type *out)
{
    for (*out = 0; name != NULL && *out < COUNT_OF(type_names); ++*out)
        if (strcmp(name, type_names[*out]) == 0)
            return true;
    return false;
}

bool type_parse(const char *text, struct field *out)
{
    if (text == NULL)
        return false;
    int end = 0;
    /* NOLINTBEGIN(bugprone-unchecked-string-to-number-conversion): too few digits to overflow. */
    if (sscanf(text, "decimal(%2d ,%2d )%n", &out->precision, &out->scale, &end) == 2) {
        out->type = TYPE_DECIMAL;
        return text[end] == 0 && out->precision >= 1 && out->precision <= DECIMAL_DIGITS_MAX &&
               out->scale >= 0 && out->scale <= out->precision;
    }
    if (sscanf(text, "fixed[%7d ]%n", &out->precision, &end) == 1) {
        out->type = TYPE_FIXED;
        return text[end] == 0 && out->precision >= 1;
    }
    /* NOLINTEND(bugprone-unchecked-string-to-number-conversion) */
    return find_type(text, &out->type) && !type_is_nested(out->type) && out->type != TYPE_DECIMAL &&
           out->type != TYPE_FIXED;
}

struct parsing {
    struct schema *schema;
    int depth;
    struct error *err;
};

static enum status parse_children(struct parsing parsing, struct field *parent, const json_t *type);

static enum status parse_field(struct parsing parsing, struct field *parent, const json_t *id,
                               const char *name, bool required, const json_t *type)
{
    int64_t number = json_integer_value(id);
    if (name == NULL || !json_is_integer(id) || number < 0 || number > INT32_MAX)
        return error_set(parsing.err, ERR_INVALID, "a schema has a field with no name or no id");
    struct field *field = schema_add(parent, parent->children.count, (int32_t)number, name, 0);
    field->required = required;
    parsing.schema->last_id = MAX(parsing.schema->last_id, field->id);
    const char *text = json_is_object(type) ? json_get_text(type, "type") : json_string_value(type);
    if (json_is_object(type) ? !find_type(text, &field->type) || !type_is_nested(field->type)
                             : !type_parse(text, field))
        return error_set(parsing.err, ERR_UNSUPPORTED,
                         "field %s has type %s, which is not one of Iceberg's format version 2",
                         name, text ? text : "null");
    return type_is_nested(field->type) ? parse_children(parsing, field, type) : OK;
}

/* A list's element, or a map's key or value. */
static enum status parse_part(struct parsing parsing, struct field *parent, const json_t *type,
                              const char *name)
{
    char id[16];
    char required[24];
    snprintf(id, sizeof id, "%s-id", name);
    snprintf(required, sizeof required, "%s-required", name);
    return parse_field(parsing, parent, json_object_get(type, id), name,
                       strcmp(name, "key") == 0 || json_is_true(json_object_get(type, required)),
                       json_object_get(type, name));
}

static enum status parse_children(struct parsing parsing, struct field *parent, const json_t *type)
{
    if (++parsing.depth > SCHEMA_DEPTH_MAX)
        return error_set(parsing.err, ERR_INVALID, "a schema is nested more than %d levels deep",
                         SCHEMA_DEPTH_MAX);
    if (parent->type == TYPE_LIST)
        return parse_part(parsing, parent, type, "element");
    if (parent->type == TYPE_MAP) {
        TRY(parse_part(parsing, parent, type, "key"));
        return parse_part(parsing, parent, type, "value");
    }
    if (!json_is_array(json_object_get(type, "fields")))
        return error_set(parsing.err, ERR_INVALID, "a schema or struct has no list of fields");
    size_t i;
    const json_t *field;
    json_array_foreach(json_object_get(type, "fields"), i, field) {
        TRY(parse_field(parsing, parent, json_object_get(field, "id"), json_get_text(field, "name"),
                        json_is_true(json_object_get(field, "required")),
                        json_object_get(field, "type")));
        const char *doc = json_get_text(field, "doc");
        parent->children.items[i]->doc = doc ? mem_text(doc) : NULL;
    }
    return OK;
}

enum status schema_from_json(const json_t *json, struct schema *out, struct error *err)
{
    schema_init(out);
    TRY(parse_children((struct parsing){out, 0, err}, out->root, json));
    schema_index(out);
    return OK;
}
