/* Compiles an Avro schema. On the way its JSON takes the normal form: names are in full, and a
 * primitive with no attributes is just its name. */
#include "base/map.h"
#include "format/wire_languages.h"

#include <ctype.h>

enum {
    DEPTH_MAX = 200,
    FIXED_MAX_BYTES = 1 << 20,
};

static const struct primitive {
    const char *name;
    enum wire_coding coding;
    enum wire_meaning meaning;
    enum field_type column;
} primitives[] = {
    {"null"},
    {"boolean", CODING_BYTE, MEANS_BOOLEAN, TYPE_BOOLEAN},
    {"int", CODING_ZIGZAG, MEANS_INT, TYPE_INT},
    {"long", CODING_ZIGZAG, MEANS_LONG, TYPE_LONG},
    {"float", CODING_FIXED32, MEANS_FLOAT, TYPE_FLOAT},
    {"double", CODING_FIXED64, MEANS_DOUBLE, TYPE_DOUBLE},
    {"bytes", CODING_SIZED, MEANS_BYTES, TYPE_BINARY},
    {"string", CODING_SIZED, MEANS_STRING, TYPE_STRING},
};

/* Debezium states its types by `connect.name` alone. */
static const struct logical {
    const char *name;
    const char *base;
    enum wire_meaning meaning;
    enum field_type column;
} logicals[] = {
    {"uuid", "string", MEANS_UUID_TEXT, TYPE_UUID},
    {"date", "int", MEANS_DAYS, TYPE_DATE},
    {"time-millis", "int", MEANS_MILLIS, TYPE_TIME},
    {"time-micros", "long", MEANS_MICROS, TYPE_TIME},
    {"timestamp-millis", "long", MEANS_MILLIS, TYPE_TIMESTAMPTZ},
    {"timestamp-micros", "long", MEANS_MICROS, TYPE_TIMESTAMPTZ},
    {"timestamp-nanos", "long", MEANS_NANOS, TYPE_TIMESTAMPTZ},
    {"local-timestamp-millis", "long", MEANS_MILLIS, TYPE_TIMESTAMP},
    {"local-timestamp-micros", "long", MEANS_MICROS, TYPE_TIMESTAMP},
    {"local-timestamp-nanos", "long", MEANS_NANOS, TYPE_TIMESTAMP},
    {"io.debezium.time.Date", "int", MEANS_DAYS, TYPE_DATE},
    {"io.debezium.time.Timestamp", "long", MEANS_MILLIS, TYPE_TIMESTAMP},
    {"io.debezium.time.MicroTimestamp", "long", MEANS_MICROS, TYPE_TIMESTAMP},
    {"io.debezium.time.NanoTimestamp", "long", MEANS_NANOS, TYPE_TIMESTAMP},
    {"io.debezium.time.ZonedTimestamp", "string", MEANS_TIME_TEXT, TYPE_TIMESTAMPTZ},
    {"io.debezium.time.Time", "int", MEANS_MILLIS, TYPE_TIME},
    {"io.debezium.time.MicroTime", "long", MEANS_MICROS, TYPE_TIME},
    {"io.debezium.time.NanoTime", "long", MEANS_NANOS, TYPE_TIME},
};

struct compiling {
    struct wire_schema *schema;
    struct map *named;
    struct view space;
    int depth;
    struct error *err;
};

/* Letters beyond ASCII pass, as they do in Java. */
static bool is_name(const char *name)
{
    if (name == NULL || name[0] == 0 || isdigit((unsigned char)name[0]) ||
        strlen(name) > WIRE_NAME_MAX_BYTES)
        return false;
    for (const unsigned char *at = (const unsigned char *)name; *at != 0; at++)
        if (!isalnum(*at) && *at != '_' && *at < 0x80)
            return false;
    return true;
}

static const char *qualify(struct compiling at, const char *name)
{
    bool is_full = strchr(name, '.') != NULL || at.space.size == 0;
    return arena_printf(&at.schema->arena, "%.*s%s%s", is_full ? 0 : (int)at.space.size,
                        (const char *)at.space.data, is_full ? "" : ".", name);
}

static struct wire_type *new_primitive(struct wire_schema *schema, const char *name)
{
    for (const struct primitive *row = primitives; row < primitives + COUNT_OF(primitives); row++) {
        if (strcmp(row->name, name) != 0)
            continue;
        struct wire_type *type =
            wire_type_new(schema, row->coding ? WIRE_SCALAR : WIRE_NULL, row->name, 0);
        type->scalar = (struct wire_scalar){row->coding, row->meaning};
        type->column = row->column;
        return type;
    }
    return NULL;
}

/* As the specification says, a logical type that makes no sense is ignored. */
static void apply_logical_type(struct wire_type *type, const json_t *json)
{
    const char *name = json_get_text(json, "logicalType");
    name = name ? name : json_get_text(json, "connect.name");
    if (name == NULL)
        return;
    for (const struct logical *row = logicals; row < logicals + COUNT_OF(logicals); row++) {
        if (strcmp(row->name, name) == 0 && strcmp(row->base, type->base) == 0) {
            type->scalar.meaning = row->meaning;
            type->column = row->column;
        }
    }
    if (strcmp(name, "uuid") == 0 && type->scalar.size == 16) {
        type->column = TYPE_UUID;
        type->precision = 0;
    }
    int64_t precision = json_get_integer(json, "precision");
    int64_t scale = json_get_integer(json, "scale");
    if (strcmp(name, "decimal") == 0 && type->scalar.meaning == MEANS_BYTES && precision >= 1 &&
        precision <= DECIMAL_DIGITS_MAX && scale >= 0 && scale <= precision) {
        type->scalar.meaning = MEANS_DECIMAL;
        type->column = TYPE_DECIMAL;
        type->precision = (int32_t)precision;
        type->scale = (int32_t)scale;
    }
}

static enum status compile(struct compiling at, json_t *json, const struct wire_type **out);

/* A new reference to the normal form of what `compile` has been through. */
static json_t *normal_form(json_t *json, const struct wire_type *type)
{
    INVARIANT(type != NULL);
    if (type->definition == json || json_is_array(json) || json_object_size(json) > 1)
        return json_incref(json);
    return json_string(type->name ? type->name : type->base);
}

static enum status compile_member(struct compiling at, json_t *parent, const char *key,
                                  const struct wire_type **out)
{
    json_t *json = json_object_get(parent, key);
    if (json == NULL)
        return error_set(at.err, ERR_INVALID, "'%s' is missing", key);
    TRY(compile(at, json, out));
    json_object_set_new(parent, key, normal_form(json, *out));
    return OK;
}

static enum status compile_union(struct compiling at, json_t *json, const struct wire_type **out)
{
    struct wire_type *type = wire_type_new(at.schema, WIRE_UNION, "union", json_array_size(json));
    OWNED(map_free) struct map seen = {0};
    vec_each(branch, &type->fields) {
        size_t index = (size_t)(branch - type->fields.items);
        TRY(compile(at, json_array_get(json, index), &branch->type));
        json_array_set_new(json, index, normal_form(json_array_get(json, index), branch->type));
        const char *name = branch->type->name ? branch->type->name : branch->type->base;
        if (branch->type->kind == WIRE_UNION || map_put(&seen, view_text(name), type) != NULL)
            return error_set(at.err, ERR_INVALID, "a union has another union, or %s twice", name);
        branch->name = wire_short_name(name);
    }
    *out = type;
    return OK;
}

static enum status compile_fields(struct compiling at, json_t *json, struct wire_type *type)
{
    const json_t *fields = json_object_get(json, "fields");
    if (!json_is_array(fields))
        return error_set(at.err, ERR_INVALID, "record %s has no list of fields", type->name);
    type->kind = WIRE_RECORD;
    arena_array(&at.schema->arena, &type->fields, json_array_size(fields));
    OWNED(map_free) struct map seen = {0};
    vec_each(field, &type->fields) {
        json_t *definition = json_array_get(fields, (size_t)(field - type->fields.items));
        field->definition = definition;
        field->name = json_get_text(definition, "name");
        if (!is_name(field->name) || map_put(&seen, view_text(field->name), type) != NULL)
            return error_set(at.err, ERR_INVALID, "record %s has a bad or repeated field name '%s'",
                             type->name, field->name ? field->name : "");
        if (compile_member(at, definition, "type", &field->type) != OK)
            return error_prefix(at.err, "field %s", field->name);
    }
    return OK;
}

static enum status compile_symbols(struct compiling at, const json_t *json, struct wire_type *type)
{
    const json_t *list = json_object_get(json, "symbols");
    if (!json_is_array(list))
        return error_set(at.err, ERR_INVALID, "enum %s has no list of symbols", type->name);
    type->scalar = (struct wire_scalar){CODING_ZIGZAG, MEANS_SYMBOL};
    type->column = TYPE_STRING;
    arena_array(&at.schema->arena, &type->scalar.symbols, json_array_size(list));
    OWNED(map_free) struct map seen = {0};
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = json_string_value(json_array_get(list, i));
        if (!is_name(name) || map_put(&seen, view_text(name), type) != NULL)
            return error_set(at.err, ERR_INVALID, "enum %s has a bad or repeated symbol '%s'",
                             type->name, name ? name : "");
        type->scalar.symbols.items[i] = (struct wire_symbol){(int64_t)i, view_text(name)};
    }
    const char *fallback = json_get_text(json, "default");
    if (fallback != NULL && map_get(&seen, view_text(fallback)) == NULL)
        return error_set(at.err, ERR_INVALID, "the default of enum %s is no symbol", type->name);
    return OK;
}

static enum status compile_fixed(struct compiling at, const json_t *json, struct wire_type *type)
{
    int64_t size = json_get_integer(json, "size");
    if (!json_is_integer(json_object_get(json, "size")) || size < 0 || size > FIXED_MAX_BYTES)
        return error_set(at.err, ERR_INVALID, "fixed %s needs a size of up to 1 MiB", type->name);
    type->scalar = (struct wire_scalar){CODING_FIXED, MEANS_BYTES, (uint32_t)size};
    type->column = size > 0 ? TYPE_FIXED : TYPE_BINARY;
    type->precision = (int32_t)size;
    apply_logical_type(type, json);
    return OK;
}

static enum status compile_named(struct compiling at, json_t *json, const char *base,
                                 const struct wire_type **out)
{
    const char *name = json_get_text(json, "name");
    const char *space = json_get_text(json, "namespace");
    bool is_in_space = at.space.size > 0;
    at.space = space ? view_text(space) : at.space;
    if (name == NULL || !is_name(wire_short_name(name)) ||
        at.space.size + strlen(name) > WIRE_NAME_MAX_BYTES)
        return error_set(at.err, ERR_INVALID, "a %s has a bad name '%s'", base, name ? name : "");
    struct wire_type *type = wire_type_new(at.schema, WIRE_SCALAR, base, 0);
    *out = type;
    type->name = qualify(at, name);
    type->definition = json;
    if (map_put(at.named, view_text(type->name), type) != NULL)
        return error_set(at.err, ERR_INVALID, "%s is defined twice", type->name);
    size_t stem = (size_t)(wire_short_name(type->name) - type->name);
    at.space = view_of(type->name, stem ? stem - 1 : 0);
    json_set_text(json, "name", type->name);
    json_object_del(json, "namespace");
    if (is_in_space && stem == 0)
        json_set_text(json, "namespace", "");
    if (strcmp(base, "record") == 0)
        return compile_fields(at, json, type);
    return strcmp(base, "enum") == 0 ? compile_symbols(at, json, type)
                                     : compile_fixed(at, json, type);
}

static enum status compile_collection(struct compiling at, json_t *json, bool is_map,
                                      const struct wire_type **out)
{
    struct wire_type *type = wire_type_new(at.schema, is_map ? WIRE_MAP : WIRE_ARRAY,
                                           is_map ? "map" : "array", 1 + is_map);
    *out = type;
    if (is_map)
        type->fields.items[0].type = new_primitive(at.schema, "string");
    return compile_member(at, json, is_map ? "values" : "items", &vec_last(&type->fields)->type);
}

static enum status compile(struct compiling at, json_t *json, const struct wire_type **out)
{
    if (++at.depth > DEPTH_MAX)
        return error_set(at.err, ERR_INVALID, "it is nested more than %d levels deep", DEPTH_MAX);
    if (json_is_array(json))
        return compile_union(at, json, out);
    const char *name = json_is_object(json) ? json_get_text(json, "type") : json_string_value(json);
    if (name == NULL)
        return error_set(at.err, ERR_INVALID, "a type is no name, union, or object with a 'type'");
    struct wire_type *primitive = new_primitive(at.schema, name);
    if (primitive != NULL) {
        apply_logical_type(primitive, json);
        *out = primitive;
        return OK;
    }
    if (json_text_is(json, "type", "record") || json_text_is(json, "type", "error"))
        return compile_named(at, json, "record", out);
    if (json_text_is(json, "type", "enum") || json_text_is(json, "type", "fixed"))
        return compile_named(at, json, name, out);
    if (json_text_is(json, "type", "array") || json_text_is(json, "type", "map"))
        return compile_collection(at, json, strcmp(name, "map") == 0, out);
    *out = map_get(at.named, view_text(qualify(at, name)));
    *out = *out ? *out : map_get(at.named, view_text(name));
    return *out ? OK : error_set(at.err, ERR_INVALID, "the type %s is not defined", name);
}

enum status avro_schema_compile(const struct wire_sources *sources, bool normalize,
                                struct wire_schema *out, struct error *err)
{
    OWNED(map_free) struct map named = {0};
    json_t *json = NULL;
    vec_each(source, sources) {
        TRY(wire_add_document(out, source, &json, err));
        if (source == vec_last(sources) && out->text.data == NULL && !normalize)
            out->text = wire_print(out, json, false);
        TRY(compile((struct compiling){out, &named, view_text(""), 0, err}, json, &out->root));
    }
    json_auto_t *normal = normal_form(json, out->root);
    out->identity = wire_print(out, normal, true);
    out->text = out->text.data ? out->text : out->identity;
    if (out->root->scalar.coding == CODING_SIZED && out->root->column == TYPE_BINARY) {
        /* Confluent's serializers write a value that is only bytes with no length. */
        struct wire_type *rest = new_primitive(out, "bytes");
        rest->scalar.coding = CODING_REST;
        out->root = rest;
    }
    return OK;
}
