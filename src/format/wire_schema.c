#include "format/wire_languages.h"

static const char *const format_names[] = {"AVRO", "PROTOBUF", "JSON"};

const char *wire_format_name(enum wire_format format)
{
    return format_names[format];
}

bool wire_format_parse(const char *name, enum wire_format *out)
{
    for (*out = 0; name != NULL && *out < COUNT_OF(format_names); ++*out)
        if (strcmp(name, format_names[*out]) == 0)
            return true;
    return false;
}

const char *wire_short_name(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

struct wire_type *wire_type_new(struct wire_schema *schema, enum wire_kind kind, const char *base,
                                size_t fields)
{
    struct wire_type *type = arena_alloc(&schema->arena, sizeof *type);
    type->kind = kind;
    type->base = base;
    arena_array(&schema->arena, &type->fields, fields);
    return type;
}

enum status wire_add_document(struct wire_schema *schema, const struct wire_source *source,
                              json_t **out, struct error *err)
{
    json_error_t why;
    const char *text = (const char *)source->text.data;
    size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
    *out = json_loadb(text, source->text.size, flags, &why);
    if (*out == NULL && json_error_code(&why) == json_error_numeric_overflow) {
        /* Such as the bound of an unsigned long. Printing would change it, so the text stays. */
        *out = json_loadb(text, source->text.size, flags | JSON_DECODE_INT_AS_REAL, &why);
        if (source->name[0] == 0)
            schema->text = arena_copy(&schema->arena, source->text);
    }
    if (*out == NULL)
        return error_set(err, ERR_INVALID, "line %d: %s", why.line, why.text);
    json_object_set_new(schema->documents, source->name, *out);
    return OK;
}

struct view wire_print(struct wire_schema *schema, const json_t *json, bool sorted)
{
    OWNED(mem_release) char *text =
        json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY | (sorted ? JSON_SORT_KEYS : 0));
    return arena_copy(&schema->arena, view_text(text));
}

enum status wire_schema_compile(enum wire_format format, const struct wire_sources *sources,
                                bool normalize, struct wire_schema *out, struct error *err)
{
    *out = (struct wire_schema){.format = format, .documents = json_object()};
    if (format == WIRE_AVRO)
        return avro_schema_compile(sources, normalize, out, err);
    if (format == WIRE_PROTOBUF)
        return proto_schema_compile(sources, normalize, out, err);
    return json_schema_compile(sources, normalize, out, err);
}

void wire_schema_free(struct wire_schema *schema)
{
    json_decref(schema->documents);
    arena_free(&schema->arena);
    *schema = (struct wire_schema){0};
}
