#include "sql/types.h"

#include "sql/duckdb.h"

enum {
    DEPTH_MAX = 64,
    PRECISION_MAX = 38,
    FIXED_MAX_BYTES = 1 << 20,
};

/* Longer phrases come first. A type that Iceberg lacks gets the smallest that holds its values. */
static const struct {
    const char *type;
    const char *const *phrases;
} spellings[] = {
    {"boolean", PHRASES("boolean", "bool")},
    {"int", PHRASES("int", "integer", "int4", "smallint", "int2", "short", "tinyint", "byte",
                    "utinyint", "usmallint")},
    {"long", PHRASES("long", "bigint", "int8", "uinteger")},
    {"decimal(20, 0)", PHRASES("ubigint")},
    {"decimal(38, 0)", PHRASES("hugeint", "uhugeint")},
    {"float", PHRASES("float", "real", "float4")},
    {"double", PHRASES("double precision", "double", "float8")},
    {"date", PHRASES("date")},
    {NULL, PHRASES("time with time zone")},
    {"time", PHRASES("time without time zone", "time")},
    {"timestamptz", PHRASES("timestamptz", "timestamp with time zone", "timestamp_ltz")},
    {"timestamp", PHRASES("timestamp without time zone", "timestamp", "datetime", "timestamp_ntz",
                          "timestamp_s", "timestamp_ms")},
    {"string", PHRASES("string", "varchar", "text", "character varying", "char", "json", "enum")},
    {"uuid", PHRASES("uuid")},
    {"binary", PHRASES("binary", "blob", "bytea", "varbinary")},
};

struct reader {
    struct parser *parser;
    int64_t *last_id;
    int depth;
};

static enum status read_type(struct reader reader, json_t **out, struct error *err);

static enum status read_decimal(struct parser *parser, json_t **out, struct error *err)
{
    int64_t precision = 18; /* as in DuckDB */
    int64_t scale = 3;
    if (parser_accept(parser, "(")) {
        TRY(parser_integer(parser, 1, PRECISION_MAX, &precision, err));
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

static enum status read_primitive(struct parser *parser, json_t **out, struct error *err)
{
    if (parser_accept_any(parser, PHRASES("decimal", "numeric", "dec")))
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
    *out = json_string(spellings[i].type);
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

static enum status refuse_constraint(const struct parser *parser, struct error *err)
{
    if (!parser_sees(parser, PHRASES("PRIMARY KEY", "FOREIGN KEY", "UNIQUE", "CHECK", "DEFAULT",
                                     "REFERENCES", "CONSTRAINT", "GENERATED")))
        return OK;
    return error_set(err, ERR_UNSUPPORTED,
                     "%.*s: Iceberg v2 has no defaults, and no constraint but NOT NULL",
                     VIEW_ARGS(parser_peek(parser)));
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
        return read_struct(reader, closer, out, err);
    closer = accept_opening(reader.parser, "map");
    if (closer != NULL)
        return read_collection(reader, "map", PHRASES("key", "value"), closer, out, err);
    closer = accept_opening(reader.parser, "list");
    closer = closer ? closer : accept_opening(reader.parser, "array");
    if (closer != NULL)
        return read_collection(reader, "list", PHRASES("element"), closer, out, err);
    return read_primitive(reader.parser, out, err);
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

void types_put_name(const char *name, struct buf *out)
{
    struct parser word = {view_text(name)};
    if (name[0] != '"' && parser_sees_name(&word) && parser_peek(&word).size == word.rest.size &&
        refuse_constraint(&word, &(struct error){0}) == OK)
        buf_put_text(out, name);
    else
        sql_put_name(out, name);
}

static void put_required(const json_t *holder, const char *key, struct buf *out)
{
    buf_put_text(out, json_is_true(json_object_get(holder, key)) ? " NOT NULL" : "");
}

void types_put_field(const json_t *field, struct buf *out)
{
    types_put_name(json_get_text(field, "name"), out);
    buf_put_u8(out, ' ');
    types_put(json_object_get(field, "type"), out);
    put_required(field, "required", out);
    if (json_get_text(field, "doc") != NULL) {
        buf_put_text(out, " COMMENT ");
        sql_put_string(out, json_view(json_object_get(field, "doc")));
    }
}

void types_put(const json_t *type, struct buf *out)
{
    if (!json_is_object(type)) {
        buf_put_view(out, json_view(type));
        return;
    }
    buf_printf(out, "%.*s<", VIEW_ARGS(json_view(json_object_get(type, "type"))));
    size_t i;
    json_t *field;
    json_array_foreach(json_object_get(type, "fields"), i, field) {
        buf_put_text(out, i > 0 ? ", " : "");
        types_put_field(field, out);
    }
    if (json_text_is(type, "type", "list")) {
        types_put(json_object_get(type, "element"), out);
        put_required(type, "element-required", out);
    } else if (json_text_is(type, "type", "map")) {
        types_put(json_object_get(type, "key"), out);
        buf_put_text(out, ", ");
        types_put(json_object_get(type, "value"), out);
        put_required(type, "value-required", out);
    }
    buf_put_u8(out, '>');
}

void types_put_duckdb(const struct field *field, struct buf *out)
{
    static const char *const names[] = {
        [TYPE_BOOLEAN] = "BOOLEAN",
        [TYPE_INT] = "INTEGER",
        [TYPE_LONG] = "BIGINT",
        [TYPE_FLOAT] = "FLOAT",
        [TYPE_DOUBLE] = "DOUBLE",
        [TYPE_DECIMAL] = "DECIMAL",
        [TYPE_DATE] = "DATE",
        [TYPE_TIME] = "TIME",
        [TYPE_TIMESTAMP] = "TIMESTAMP",
        [TYPE_TIMESTAMPTZ] = "TIMESTAMPTZ",
        [TYPE_STRING] = "VARCHAR",
        [TYPE_UUID] = "UUID",
        [TYPE_FIXED] = "BLOB",
        [TYPE_BINARY] = "BLOB",
        [TYPE_STRUCT] = "STRUCT(",
        [TYPE_LIST] = "",
        [TYPE_MAP] = "MAP(",
    };
    buf_put_text(out, names[field->type]);
    if (field->type == TYPE_DECIMAL)
        buf_printf(out, "(%d, %d)", (int)field->precision, (int)field->scale);
    vec_each(child, &field->children) {
        if (field->type == TYPE_STRUCT) {
            sql_put_name(out, (*child)->name);
            buf_put_u8(out, ' ');
        }
        types_put_duckdb(*child, out);
        const char *closer = field->type == TYPE_LIST ? "[]" : ")";
        buf_put_text(out, child == vec_last(&field->children) ? closer : ", ");
    }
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

static bool find_child(json_t *type, const char *name, struct column_place *out)
{
    static const char *const parts[][3] = {{"element", "element-required", "element-id"},
                                           {"key", NULL, "key-id"},
                                           {"value", "value-required", "value-id"}};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (strcasecmp(name, parts[i][0]) == 0 && json_object_get(type, parts[i][0]) != NULL) {
            *out = (struct column_place){type, parts[i][0], parts[i][1],
                                         json_get_integer(type, parts[i][2])};
            return true;
        }
    }
    if (json_text_is(type, "type", "list"))
        return find_child(json_object_get(type, "element"), name, out);
    json_t *fields = json_object_get(type, "fields");
    size_t at = types_member(fields, name);
    json_t *field = json_array_get(fields, at);
    *out =
        (struct column_place){field, "type", "required", json_get_integer(field, "id"), fields, at};
    return field != NULL;
}

enum status types_find(json_t *schema, const struct path *path, size_t parts,
                       struct column_place *out, struct error *err)
{
    OWNED(buf_free) struct buf name = {0};
    json_t *type = schema;
    *out = (struct column_place){0};
    for (size_t i = 0; i < parts; i++) {
        buf_printf(&name, "%s%s", i > 0 ? "." : "", path->items[i]);
        if (!find_child(type, path->items[i], out))
            return error_set(err, ERR_NOT_FOUND, "there is no column %s", buf_text(&name));
        type = json_object_get(out->holder, out->type_key);
    }
    return OK;
}
