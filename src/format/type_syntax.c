#include "format/type_syntax.h"

#include <ctype.h>

enum {
    DEPTH_MAX = 64,
    FIXED_MAX_BYTES = 1 << 20,
};

/* Longer phrases come first. A type that Iceberg lacks gets the smallest that holds its values. */
static const struct {
    const char *type;
    const char *const *phrases;
} spellings[] = {
    {"boolean", PHRASES("boolean", "bool")},
    {"int", PHRASES("int", "integer", "int4", "smallint", "int2", "short", "tinyint", "byte",
                    "utinyint", "usmallint", "int32", "int16")},
    {"long", PHRASES("long", "bigint", "int8", "uinteger", "int64")},
    {"decimal(20, 0)", PHRASES("ubigint")},
    {"decimal(38, 0)", PHRASES("hugeint", "uhugeint")},
    {"float", PHRASES("float", "real", "float4", "float32")},
    {"double", PHRASES("double precision", "double", "float8", "float64", "number")},
    {"date", PHRASES("date")},
    {NULL, PHRASES("time with time zone")},
    {"time", PHRASES("time without time zone", "time")},
    {"timestamptz", PHRASES("timestamptz", "timestamp with time zone", "timestamp_ltz",
                            "timestamp with local time zone", "timestamp_tz")},
    {"timestamp", PHRASES("timestamp without time zone", "timestamp", "datetime", "timestamp_ntz",
                          "timestamp_s", "timestamp_ms")},
    {"string", PHRASES("string", "varchar", "text", "character varying", "char", "enum", "str")},
    {"json", PHRASES("json", "jsonb", "variant")},
    {"uuid", PHRASES("uuid", "guid")},
    {"binary", PHRASES("binary", "blob", "bytea", "varbinary", "bytes")},
};

struct reader {
    struct parser *parser;
    int64_t *last_id;
    int depth;
    bool declared;
};

static enum status read_type(struct reader reader, json_t **out, struct error *err);

static enum status read_decimal(struct parser *parser, json_t **out, struct error *err)
{
    int64_t precision = 18; /* as in DuckDB */
    int64_t scale = 3;
    if (parser_accept(parser, "(")) {
        TRY(parser_integer(parser, 1, DECIMAL_DIGITS_MAX, &precision, err));
        scale = 0;
        if (parser_accept(parser, ","))
            TRY(parser_integer(parser, 0, precision, &scale, err));
        TRY(parser_expect(parser, ")", err));
    }
    *out = json_sprintf("decimal(%d, %d)", (int)precision, (int)scale);
    return OK;
}

static enum status read_fixed(struct parser *parser, json_t **out, struct error *err)
{
    const char *closer = parser_accept(parser, "[") ? "]" : ")";
    int64_t size;
    if (*closer == ')')
        TRY(parser_expect(parser, "(", err));
    TRY(parser_integer(parser, 1, FIXED_MAX_BYTES, &size, err));
    TRY(parser_expect(parser, closer, err));
    *out = json_sprintf("fixed[%d]", (int)size);
    return OK;
}

/* Such as timestamp(3) with time zone. Every precision up to the microsecond gets the same type. */
static enum status read_precise_time(struct parser *parser, json_t **out, struct error *err)
{
    bool is_time = parser_sees(parser, PHRASES("time"));
    bool has_zone = parser_sees(parser, PHRASES("timestamptz", "timestamp_ltz"));
    parser_next(parser);
    parser_next(parser);
    TRY(parser_integer(parser, 0, 6, &(int64_t){0}, err));
    TRY(parser_expect(parser, ")", err));
    parser_accept(parser, "without time zone");
    has_zone |=
        !is_time && parser_accept_any(parser, PHRASES("with time zone", "with local time zone"));
    *out = json_string(is_time ? "time" : has_zone ? "timestamptz" : "timestamp");
    return OK;
}

static enum status read_primitive(struct reader reader, json_t **out, struct error *err)
{
    struct parser *parser = reader.parser;
    if (parser_sees(parser, PHRASES("time (", "timestamp (", "datetime (", "timestamptz (",
                                    "timestamp_ltz (")))
        return read_precise_time(parser, out, err);
    if (parser_accept_any(parser, PHRASES("decimal", "numeric", "dec")) ||
        (parser_sees(parser, PHRASES("number (")) && parser_accept(parser, "number")))
        return read_decimal(parser, out, err);
    if (parser_accept(parser, "fixed"))
        return read_fixed(parser, out, err);
    struct parser start = *parser;
    size_t i = 0;
    while (i < COUNT_OF(spellings) && !parser_accept_any(parser, spellings[i].phrases))
        i++;
    if (i == COUNT_OF(spellings) && !parser_sees_name(parser))
        return parser_fail(parser, "a type", err);
    if (i == COUNT_OF(spellings) || spellings[i].type == NULL)
        return error_set(err, ERR_UNSUPPORTED, "Iceberg has no type for %s",
                         parser_until(&start, PHRASES(",", ">", "NOT")));
    if (strcmp(spellings[i].type, "string") == 0 && parser_accept(parser, "(")) {
        parser_until(parser, NULL); /* a length, or the values of an enum */
        TRY(parser_expect(parser, ")", err));
    }
    bool is_json = strcmp(spellings[i].type, "json") == 0;
    *out = json_string(is_json && !reader.declared ? "string" : spellings[i].type);
    return OK;
}

static enum status read_field(struct reader reader, const char *name, json_t **out,
                              struct error *err)
{
    json_auto_t *field = json_pack("{sI ss sb}", "id", (json_int_t)++ * reader.last_id, "name",
                                   name, "required", false);
    json_t *type = NULL;
    TRY(read_type(reader, &type, err));
    json_object_set_new(field, "type", type);
    if (parser_accept(reader.parser, "NOT NULL"))
        json_object_set_new(field, "required", json_true());
    else
        parser_accept(reader.parser, "NULL");
    if (parser_accept(reader.parser, "COMMENT")) {
        const char *doc;
        TRY(parser_string(reader.parser, &doc, err));
        json_set_text(field, "doc", doc);
    }
    *out = json_incref(field);
    return OK;
}

bool types_sees_constraint(const struct parser *parser)
{
    return parser_sees(parser, PHRASES("PRIMARY KEY", "FOREIGN KEY", "UNIQUE", "CHECK", "DEFAULT",
                                       "REFERENCES", "CONSTRAINT", "GENERATED"));
}

static enum status refuse_constraint(const struct parser *parser, struct error *err)
{
    if (!types_sees_constraint(parser))
        return OK;
    return error_set(err, ERR_UNSUPPORTED,
                     "%.*s: Iceberg v2 has no defaults, and no constraint but NOT NULL",
                     VIEW_ARGS(parser_peek(parser)));
}

static enum status read_loose_name(struct parser *parser, const char **out, struct error *err)
{
    struct view token = parser_peek(parser);
    struct view rest = view_from(parser->rest, (size_t)(token.data - parser->rest.data));
    size_t quoted = rest.size > 0 && (rest.data[0] == '`' || rest.data[0] == '\'');
    size_t end = quoted;
    while (end < rest.size &&
           (quoted ? rest.data[end] != rest.data[0]
                   : !isspace(rest.data[end]) && !strchr("\".,:;=()<>[]", rest.data[end])))
        end++;
    if (end == quoted || end + quoted > rest.size)
        return parser_name(parser, out, err);
    *out = arena_text(parser->arena, view_of(rest.data + quoted, end - quoted));
    parser->rest = view_from(rest, end + quoted);
    return OK;
}

enum status types_parse_loose_path(struct parser *parser, struct path *out, struct error *err)
{
    out->count = 0;
    do {
        if (out->count == PATH_MAX_PARTS)
            return error_set(err, ERR_TOO_LARGE, "a name has at most %d parts", PATH_MAX_PARTS);
        TRY(read_loose_name(parser, &out->items[out->count++], err));
    } while (parser_accept(parser, "."));
    return OK;
}

/* Fields with a dotted name come out as structs of one member, which may so be there twice. */
static enum status read_declared_struct(struct reader reader, const char *closer, json_t **out,
                                        struct error *err)
{
    json_auto_t *fields = json_array();
    do {
        struct path path;
        json_t *field = NULL;
        if (json_array_size(fields) > 0 && parser_sees(reader.parser, PHRASES(closer)))
            break;
        TRY(types_parse_loose_path(reader.parser, &path, err));
        parser_accept_any(reader.parser, PHRASES(":", "="));
        if (read_field(reader, *vec_last(&path), &field, err) != OK)
            return error_prefix(err, "column %.60s", *vec_last(&path));
        while (--path.count > 0)
            field = json_pack("{ss s{ss s[o]}}", "name", *vec_last(&path), "type", "type", "struct",
                              "fields", field);
        if (json_array_append_new(fields, field) != 0)
            return error_set(err, ERR_INVALID, "a name is not UTF-8");
    } while (parser_accept_any(reader.parser, PHRASES(",", ";")));
    if (!parser_accept(reader.parser, closer))
        return parser_fail(reader.parser, "a comma", err);
    *out = json_pack("{ss sO}", "type", "struct", "fields", fields);
    return OK;
}

static enum status read_struct(struct reader reader, const char *closer, json_t **out,
                               struct error *err)
{
    json_auto_t *fields = json_array();
    do {
        const char *name;
        json_t *field = NULL;
        if (json_array_size(fields) > 0 && parser_sees(reader.parser, PHRASES(closer)))
            break;
        TRY(refuse_constraint(reader.parser, err));
        TRY(parser_name(reader.parser, &name, err));
        if (types_member(fields, name) < json_array_size(fields))
            return error_set(err, ERR_INVALID, "the column %s is there twice", name);
        parser_accept(reader.parser, ":");
        TRY(read_field(reader, name, &field, err));
        json_array_append_new(fields, field);
        TRY(refuse_constraint(reader.parser, err));
    } while (parser_accept(reader.parser, ","));
    TRY(parser_expect(reader.parser, closer, err));
    *out = json_pack("{ss sO}", "type", "struct", "fields", fields);
    return OK;
}

/* Takes over `type`. */
static void set_part(struct reader reader, json_t *holder, const char *part, json_t *type,
                     bool required)
{
    json_object_set_new(holder, part, type);
    json_set_integer(holder, arena_printf(reader.parser->arena, "%s-id", part), ++*reader.last_id);
    if (strcmp(part, "key") != 0)
        json_object_set_new(holder, arena_printf(reader.parser->arena, "%s-required", part),
                            json_boolean(required));
}

static enum status read_collection(struct reader reader, const char *kind, const char *const *parts,
                                   const char *closer, json_t **out, struct error *err)
{
    json_auto_t *holder = json_pack("{ss}", "type", kind);
    for (; *parts != NULL; parts++) {
        json_t *type = NULL;
        TRY(read_type(reader, &type, err));
        set_part(reader, holder, *parts, type, parser_accept(reader.parser, "NOT NULL"));
        TRY(parser_expect(reader.parser, parts[1] ? "," : closer, err));
    }
    *out = json_incref(holder);
    return OK;
}

/* The bracket that will close the type, or NULL if none opens after `word`. */
static const char *accept_opening(struct parser *parser, const char *word)
{
    struct parser ahead = *parser;
    if (!parser_accept(&ahead, word) || !parser_sees(&ahead, PHRASES("(", "<")))
        return NULL;
    const char *closer = view_is(parser_next(&ahead), "(") ? ")" : ">";
    *parser = ahead;
    return closer;
}

static enum status read_base_type(struct reader reader, json_t **out, struct error *err)
{
    const char *closer = accept_opening(reader.parser, "struct");
    if (closer != NULL)
        return (reader.declared ? read_declared_struct : read_struct)(reader, closer, out, err);
    closer = accept_opening(reader.parser, "map");
    if (closer != NULL)
        return read_collection(reader, "map", PHRASES("key", "value"), closer, out, err);
    closer = accept_opening(reader.parser, "list");
    closer = closer ? closer : accept_opening(reader.parser, "array");
    if (closer != NULL)
        return read_collection(reader, "list", PHRASES("element"), closer, out, err);
    return read_primitive(reader, out, err);
}

static enum status descend(struct reader *reader, struct error *err)
{
    if (++reader->depth > DEPTH_MAX)
        return error_set(err, ERR_TOO_LARGE, "a type is nested at most %d deep", DEPTH_MAX);
    return OK;
}

static enum status read_type(struct reader reader, json_t **out, struct error *err)
{
    json_auto_t *type = NULL;
    TRY(descend(&reader, err));
    TRY(read_base_type(reader, &type, err));
    while (parser_accept(reader.parser, "[")) {
        TRY(descend(&reader, err));
        parser_until(reader.parser, NULL); /* the size of an array */
        TRY(parser_expect(reader.parser, "]", err));
        json_t *list = json_pack("{ss}", "type", "list");
        set_part(reader, list, "element", type, false);
        type = list;
    }
    *out = json_incref(type);
    return OK;
}

enum status types_parse(struct parser *parser, int64_t *last_id, json_t **out, struct error *err)
{
    return read_type((struct reader){parser, last_id}, out, err);
}

enum status types_parse_field(struct parser *parser, const char *name, int64_t *last_id,
                              json_t **out, struct error *err)
{
    json_auto_t *field = NULL;
    TRY(read_field((struct reader){parser, last_id}, name, &field, err));
    TRY(refuse_constraint(parser, err));
    *out = json_incref(field);
    return OK;
}

enum status types_parse_struct(struct parser *parser, const char *closer, int64_t *last_id,
                               json_t **out, struct error *err)
{
    return read_struct((struct reader){parser, last_id}, closer, out, err);
}

enum status types_parse_declared(struct parser *parser, const char *closer, json_t **out,
                                 struct error *err)
{
    return read_declared_struct((struct reader){parser, &(int64_t){0}, .declared = true}, closer,
                                out, err);
}

size_t types_member(const json_t *fields, const char *name)
{
    size_t found = json_array_size(fields);
    size_t i;
    json_t *field;
    json_array_foreach(fields, i, field) {
        if (json_text_is(field, "name", name))
            return i;
        found = strcasecmp(json_get_text(field, "name"), name) == 0 ? i : found;
    }
    return found;
}
