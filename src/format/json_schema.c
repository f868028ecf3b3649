/* Compiles a JSON Schema. Its types are only those that the schema states plainly. Anything else is
 * WIRE_NULL, and gets its columns from the records, as JSON with no schema does. */
#include "format/json_schema.h"

#include "format/wire_languages.h"

enum {
    HOPS_MAX = 32,
    TYPED_DEPTH_MAX = 12,
    TYPED_NODES_MAX = 100000,
};

static const char *const type_names[] = {"null",   "boolean", "integer", "number",
                                         "string", "array",   "object"};

/* What follows the '#' of a reference: a JSON pointer. */
static const json_t *follow_pointer(const json_t *node, struct view pointer)
{
    OWNED(buf_free) struct buf key = {0};
    if (view_split(&pointer, '/').size > 0)
        return NULL;
    while (node != NULL && pointer.data != NULL) {
        struct view step = view_split(&pointer, '/');
        key.size = 0;
        for (size_t i = 0; i < step.size; i++) {
            bool escaped = step.data[i] == '~' && i + 1 < step.size;
            buf_put_u8(&key, !escaped ? step.data[i] : step.data[++i] == '1' ? '/' : '~');
        }
        int64_t index;
        node = json_is_array(node) && view_to_integer(step, &index)
                   ? json_array_get(node, (size_t)index)
                   : json_object_get(node, buf_text(&key));
    }
    return node;
}

static const json_t *find_document(struct json_place from, struct view name)
{
    if (name.size == 0)
        return from.document;
    const json_t *found = json_object_getn(from.documents, (const char *)name.data, name.size);
    const char *key;
    json_t *document;
    json_object_foreach((json_t *)from.documents, key, document)
        if (found == NULL && view_equal(json_view(json_object_get(document, "$id")), name))
            found = document;
    return found;
}

struct json_place json_schema_enter(struct json_place from, const json_t *node)
{
    for (int hops = 0; json_get_text(node, "$ref") != NULL; hops++) {
        struct view pointer = json_view(json_object_get(node, "$ref"));
        const json_t *document = find_document(from, view_split(&pointer, '#'));
        from.document = document ? document : from.document;
        node = hops == HOPS_MAX ? NULL
               : pointer.size   ? follow_pointer(document, pointer)
                                : document;
    }
    from.node = node;
    return from;
}

struct json_place json_schema_root(const struct wire_schema *schema)
{
    const json_t *document = json_object_get(schema->documents, "");
    return json_schema_enter((struct json_place){schema->documents, document}, document);
}

bool json_schema_names_type(const json_t *node, const char *type)
{
    size_t i;
    const json_t *name;
    json_array_foreach(json_object_get(node, "type"), i, name)
        if (view_is(json_view(name), type))
            return true;
    return json_text_is(node, "type", type);
}

static bool is_type_name(const json_t *name)
{
    for (size_t i = 0; i < COUNT_OF(type_names); i++)
        if (view_is(json_view(name), type_names[i]))
            return true;
    return false;
}

static bool has_sound_type(const json_t *node)
{
    const json_t *type = json_object_get(node, "type");
    size_t i;
    const json_t *name;
    json_array_foreach(type, i, name)
        if (!is_type_name(name))
            return false;
    return type == NULL || json_is_array(type) || is_type_name(type);
}

static enum status check(const json_t *node, struct error *err);

static enum status check_each(const json_t *list, struct error *err)
{
    size_t i;
    const char *key;
    json_t *item;
    json_array_foreach(list, i, item)
        TRY(check(item, err));
    json_object_foreach((json_t *)list, key, item)
        if (check(item, err) != OK)
            return error_prefix(err, "%s", key);
    return OK;
}

static enum status check(const json_t *node, struct error *err)
{
    static const char *const objects[] = {"properties", "patternProperties", "definitions",
                                          "$defs"};
    static const char *const arrays[] = {"allOf", "anyOf", "oneOf", "prefixItems"};
    static const char *const either[] = {"items", "additionalProperties", "not"};
    if (!json_is_object(node) && !json_is_boolean(node))
        return error_set(err, ERR_INVALID, "a schema must be an object or a boolean");
    if (!has_sound_type(node))
        return error_set(err, ERR_INVALID, "'type' names none of JSON Schema's types");
    for (size_t i = 0; i < COUNT_OF(objects) + COUNT_OF(arrays); i++) {
        bool is_object = i < COUNT_OF(objects);
        const char *key = is_object ? objects[i] : arrays[i - COUNT_OF(objects)];
        const json_t *list = json_object_get(node, key);
        if (list != NULL && json_typeof(list) != (is_object ? JSON_OBJECT : JSON_ARRAY))
            return error_set(err, ERR_INVALID, "'%s' must be an %s", key,
                             is_object ? "object" : "array");
        TRY(check_each(list, err));
    }
    for (size_t i = 0; i < COUNT_OF(either); i++) {
        const json_t *inner = json_object_get(node, either[i]);
        if (inner != NULL)
            TRY(json_is_array(inner) ? check_each(inner, err) : check(inner, err));
    }
    return OK;
}

struct typing {
    struct wire_schema *schema;
    const struct wire_type *unknown;
    const json_t *path[TYPED_DEPTH_MAX];
    size_t depth;
    size_t nodes;
};

static const struct wire_type *type_of(struct typing *typing, struct json_place at);

/* The one type, besides null, that a node allows; or "". */
static const char *only_type(const json_t *node)
{
    const char *found = NULL;
    for (size_t i = 1; i < COUNT_OF(type_names); i++)
        if (json_schema_names_type(node, type_names[i]))
            found = found ? "" : type_names[i];
    return found ? found : json_object_get(node, "properties") ? "object" : "";
}

/* Generators write an optional value as a choice between it and null. */
static const json_t *only_choice(const json_t *node)
{
    const json_t *choices = json_object_get(node, "oneOf");
    const json_t *found = NULL;
    size_t count = 0;
    size_t i;
    const json_t *choice;
    choices = choices ? choices : json_object_get(node, "anyOf");
    choices = choices ? choices : json_object_get(node, "allOf");
    json_array_foreach(choices, i, choice) {
        if (!json_text_is(choice, "type", "null")) {
            found = choice;
            count++;
        }
    }
    return count == 1 ? found : NULL;
}

static const struct wire_type *scalar_of(struct typing *typing, enum field_type column)
{
    struct wire_type *type = wire_type_new(typing->schema, WIRE_SCALAR, type_name(column), 0);
    type->scalar.meaning = MEANS_BYTES; /* any would do, as only `column` is used */
    type->column = column;
    return type;
}

static const struct wire_type *collection_of(struct typing *typing, struct json_place at,
                                             bool is_map)
{
    const json_t *items = json_object_get(at.node, is_map ? "additionalProperties" : "items");
    const struct wire_type *inner = type_of(typing, json_schema_enter(at, items));
    if (inner == typing->unknown)
        return inner;
    struct wire_type *type = wire_type_new(typing->schema, is_map ? WIRE_MAP : WIRE_ARRAY,
                                           is_map ? "map" : "array", 1 + is_map);
    type->fields.items[0].type = scalar_of(typing, TYPE_STRING);
    vec_last(&type->fields)->type = inner;
    return type;
}

static const struct wire_type *object_of(struct typing *typing, struct json_place at)
{
    json_t *properties = json_object_get(at.node, "properties");
    if (json_object_size(properties) == 0)
        return typing->depth > 1 ? collection_of(typing, at, true) : typing->unknown;
    typing->nodes += json_object_size(properties);
    struct wire_type *type =
        wire_type_new(typing->schema, WIRE_RECORD, "object", json_object_size(properties));
    type->fields.count = 0;
    const char *key;
    json_t *property;
    json_object_foreach(properties, key, property) {
        const struct wire_type *inner = type_of(typing, json_schema_enter(at, property));
        if (inner != typing->unknown && key[0] != 0 && strlen(key) <= WIRE_NAME_MAX_BYTES)
            type->fields.items[type->fields.count++] = (struct wire_field){key, inner};
    }
    return type->fields.count > 0 ? type : typing->unknown;
}

static const struct wire_type *stated_type(struct typing *typing, struct json_place at)
{
    struct view name = view_text(only_type(at.node));
    if (view_is(name, "object"))
        return object_of(typing, at);
    if (view_is(name, "array"))
        return collection_of(typing, at, false);
    if (view_is(name, "string"))
        return scalar_of(typing, json_text_is(at.node, "format", "date-time") ? TYPE_TIMESTAMPTZ
                                 : json_text_is(at.node, "format", "date")    ? TYPE_DATE
                                                                              : TYPE_STRING);
    if (name.size > 0)
        return scalar_of(typing, view_is(name, "boolean")   ? TYPE_BOOLEAN
                                 : view_is(name, "integer") ? TYPE_LONG
                                                            : TYPE_DOUBLE);
    return type_of(typing, json_schema_enter(at, only_choice(at.node)));
}

static const struct wire_type *type_of(struct typing *typing, struct json_place at)
{
    bool recurs = false;
    for (size_t i = 0; i < typing->depth; i++)
        recurs |= typing->path[i] == at.node;
    if (!json_is_object(at.node) || recurs || typing->depth == TYPED_DEPTH_MAX ||
        ++typing->nodes > TYPED_NODES_MAX)
        return typing->unknown;
    typing->path[typing->depth++] = at.node;
    const struct wire_type *type = stated_type(typing, at);
    typing->depth--;
    return type;
}

enum status json_schema_compile(const struct wire_sources *sources, bool normalize,
                                struct wire_schema *out, struct error *err)
{
    json_t *json = NULL;
    vec_each(source, sources)
        TRY(wire_add_document(out, source, &json, err));
    TRY(check(json, err));
    out->identity = wire_print(out, json, true);
    if (out->text.data == NULL)
        out->text = normalize ? out->identity : wire_print(out, json, false);
    struct typing typing = {out, wire_type_new(out, WIRE_NULL, "null", 0)};
    out->root = type_of(&typing, json_schema_root(out));
    return OK;
}
