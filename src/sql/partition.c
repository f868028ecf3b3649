/* The transforms are written in SQL, beside those of format/partitioning.c, because DuckDB sorts
 * the rows by partition, and ADBC cannot give it a function of ours. */
#include "sql/partition.h"

/* Murmur3 (x86, 32 bits, seed 0) of a long, and of bytes written in hex. A macro's argument is
 * evaluated wherever it is used, so a rotation is a product, and a lambda names the last state. */
static const char murmur[] =
    "CREATE MACRO _streamlake_low(a) AS a & 4294967295::UBIGINT;"
    "CREATE MACRO _streamlake_times(a, b) AS _streamlake_low(a * b::UBIGINT);"
    "CREATE MACRO _streamlake_rotate(a, n) AS "
    "  _streamlake_low((a * 4294967297::UBIGINT) >> (32 - n)::UBIGINT);"
    "CREATE MACRO _streamlake_scramble(k) AS "
    "  _streamlake_times(_streamlake_rotate(_streamlake_times(k, 3432918353), 15), 461845907);"
    "CREATE MACRO _streamlake_mix(h, k) AS _streamlake_low("
    "  _streamlake_rotate(xor(h, _streamlake_scramble(k)), 13) * 5 + 3864292196::UBIGINT);"
    "CREATE MACRO _streamlake_fold(h, n) AS xor(h, h >> n::UBIGINT);"
    "CREATE MACRO _streamlake_finish(state, size) AS list_transform([xor(state, size::UBIGINT)], "
    "  lambda _h: _streamlake_fold(_streamlake_times(_streamlake_fold(_streamlake_times("
    "    _streamlake_fold(_h, 16), 2246822507), 13), 3266489909), 16))[1];"
    "CREATE MACRO _streamlake_hash_long(v) AS _streamlake_finish(_streamlake_mix(_streamlake_mix("
    "  0::UBIGINT, (v & 4294967295)::UBIGINT), ((v >> 32) & 4294967295)::UBIGINT), 8);"
    "CREATE MACRO _streamlake_word(x, i) AS ('0x0' || substr(x, 8 * i + 7, 2) || "
    "  substr(x, 8 * i + 5, 2) || substr(x, 8 * i + 3, 2) || substr(x, 8 * i + 1, 2))::UBIGINT;"
    "CREATE MACRO _streamlake_hash_hex(digits) AS list_transform([digits], lambda _x: "
    "  _streamlake_finish(xor(list_reduce("
    "    list_transform(range(strlen(_x) // 8), lambda _i: _streamlake_word(_x, _i)), "
    "    lambda _s, _k: _streamlake_mix(_s, _k), 0::UBIGINT), "
    "  _streamlake_scramble(_streamlake_word(_x, strlen(_x) // 8))), strlen(_x) // 2))[1]";

enum status partition_parse_field(struct job *job, struct parser *parser, json_t *schema,
                                  json_t **out, struct error *err)
{
    struct transform_call call;
    TRY(transform_call_parse(parser, parser_path, &call, err));
    OWNED(buf_free) struct buf name = {0};
    struct column_place place = {0};
    for (size_t parts = 1; parts <= call.column.count; parts++) {
        TRY(types_find(schema, &call.column, parts, &place, err));
        buf_printf(&name, "%s%s", parts > 1 ? "." : "",
                   place.siblings ? json_get_text(place.holder, "name") : place.type_key);
    }
    transform_call_put_suffix(&call, &name);
    const char *chosen = buf_text(&name);
    if (parser_accept(parser, "AS"))
        TRY(parser_name(parser, &chosen, err));
    *out = job_keep(job, transform_call_to_json(&call, chosen, place.id));
    return OK;
}

enum status partition_parse(struct job *job, struct parser *parser, json_t *schema, json_t **out,
                            struct error *err)
{
    *out = job_keep(job, json_array());
    TRY(parser_expect(parser, "(", err));
    do {
        json_t *field = NULL;
        TRY(partition_parse_field(job, parser, schema, &field, err));
        json_array_append(*out, field);
    } while (parser_accept(parser, ","));
    return parser_expect(parser, ")", err);
}

struct spec_field {
    struct view transform;
    int size;
    const struct field *source; /* NULL if it was dropped */
};

static struct spec_field read_field(const json_t *json, const struct schema *schema)
{
    struct view rest = json_view(json_object_get(json, "transform"));
    struct spec_field field = {
        view_split(&rest, '['),
        .source = schema_field(schema, (int32_t)json_get_integer(json, "source-id"))};
    int64_t size;
    if (rest.data != NULL && view_to_integer(view_split(&rest, ']'), &size))
        field.size = (int)size;
    return field;
}

static void put_column(const struct field *field, bool always_quoted, struct buf *out)
{
    if (field->parent->parent != NULL) {
        put_column(field->parent, always_quoted, out);
        buf_put_u8(out, '.');
    }
    if (always_quoted)
        sql_put_name(out, field->name);
    else
        types_put_name(field->name, out);
}

void partition_put(const json_t *fields, const struct schema *schema, struct buf *out)
{
    const char *separator = "";
    size_t i;
    json_t *json;
    json_array_foreach(fields, i, json) {
        struct spec_field field = read_field(json, schema);
        bool is_call = !view_is(field.transform, "identity");
        if (field.source == NULL)
            continue;
        buf_put_text(out, separator);
        if (is_call)
            buf_printf(out, "%.*s(", VIEW_ARGS(field.transform));
        if (field.size > 0)
            buf_printf(out, "%d, ", field.size);
        put_column(field.source, false, out);
        buf_put_text(out, is_call ? ")" : "");
        separator = ", ";
    }
}

/* A value in the form that the server takes. Those that Iceberg hashes as longs are integers. */
static const char *literal(struct arena *arena, const struct field *field, const char *value)
{
    switch (field->type) {
    case TYPE_DATE:
        return arena_printf(arena, "(%s - DATE '1970-01-01')", value);
    case TYPE_TIME:
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return arena_printf(arena, "epoch_us(%s)", value);
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        return arena_printf(arena,
                            "CASE WHEN isfinite(%1$s) THEN to_json(%1$s::DOUBLE) WHEN isnan(%1$s) "
                            "THEN to_json('NaN') ELSE to_json(replace(%1$s::VARCHAR, 'inf', "
                            "'Infinity')) END",
                            value);
    case TYPE_DECIMAL:
        return arena_printf(arena, "%s::DECIMAL(38, %d)::VARCHAR", value, (int)field->scale);
    case TYPE_FIXED:
    case TYPE_BINARY:
        return arena_printf(arena, "hex(%s)", value);
    default:
        return value;
    }
}

static const char *hash(struct arena *arena, const struct field *field, const char *value)
{
    switch (field->type) {
    case TYPE_STRING:
    case TYPE_FIXED:
    case TYPE_BINARY:
        return arena_printf(arena, "_streamlake_hash_hex(hex(%s))", value);
    case TYPE_UUID:
        return arena_printf(arena, "_streamlake_hash_hex(replace(%s::VARCHAR, '-', ''))", value);
    case TYPE_DECIMAL: /* the unscaled value, in the fewest bytes of two's complement */
        return arena_printf(arena,
                            "_streamlake_hash_hex(regexp_replace(lpad(hex(replace(%s::VARCHAR, "
                            "'.', '')::HUGEINT), 32, '0'), '^(?:00)+([0-7])|^(?:FF)+([89A-F])', "
                            "'\\1\\2'))",
                            value);
    default:
        return arena_printf(arena, "_streamlake_hash_long(%s::BIGINT)",
                            literal(arena, field, value));
    }
}

static const char *truncated(struct arena *arena, const struct field *field, const char *value,
                             int width)
{
    if (field->type == TYPE_STRING)
        return arena_printf(arena, "left(%s, %d)", value, width);
    if (field->type == TYPE_BINARY)
        return arena_printf(arena, "%s[1:%d]", value, width);
    const char *step = arena_printf(arena, "%d::BIGINT", width);
    if (field->type == TYPE_DECIMAL) { /* the width counts its last digit */
        const char *digits = arena_printf(arena, "%0*d", (int)field->scale + 1, width);
        int whole = (int)strlen(digits) - (int)field->scale;
        step = arena_printf(arena, "'%.*s.%s'::DECIMAL(38, %d)", whole, digits, digits + whole,
                            (int)field->scale);
    }
    return arena_printf(arena, "(%1$s - (%1$s %% %2$s + %2$s) %% %2$s)", value, step);
}

/* NULL for a transform that we do not know. */
static const char *transformed(struct arena *arena, struct spec_field field)
{
    if (field.source == NULL || view_is(field.transform, "void"))
        return "NULL";
    OWNED(buf_free) struct buf column = {0};
    put_column(field.source, true, &column);
    const char *value = arena_printf(arena, "(%s)", buf_text(&column));
    const char *utc = arena_printf(arena, "make_timestamp(epoch_us(%s))", value);
    if (view_is(field.transform, "identity"))
        return literal(arena, field.source, value);
    if (view_is(field.transform, "year"))
        return arena_printf(arena, "year(%s) - 1970", utc);
    if (view_is(field.transform, "month"))
        return arena_printf(arena, "(year(%1$s) - 1970) * 12 + month(%1$s) - 1", utc);
    if (view_is(field.transform, "day"))
        return arena_printf(arena, "%s::DATE - DATE '1970-01-01'", utc);
    if (view_is(field.transform, "hour"))
        return arena_printf(arena, "epoch_us(date_trunc('hour', %s)) // 3600000000", utc);
    if (view_is(field.transform, "bucket"))
        return arena_printf(arena, "(%s & 2147483647) %% %d", hash(arena, field.source, value),
                            field.size);
    if (view_is(field.transform, "truncate"))
        return literal(arena, field.source, truncated(arena, field.source, value, field.size));
    return NULL;
}

enum status partition_key(struct job *job, const json_t *fields, const struct schema *schema,
                          const char **out, struct error *err)
{
    OWNED(buf_free) struct buf values = {0};
    bool hashes = false;
    size_t i;
    json_t *json;
    json_array_foreach(fields, i, json) {
        struct spec_field field = read_field(json, schema);
        const char *value = transformed(&job->arena, field);
        if (value == NULL)
            return error_set(err, ERR_UNSUPPORTED, "the partition transform %.*s is not known",
                             VIEW_ARGS(field.transform));
        hashes |= view_is(field.transform, "bucket");
        buf_printf(&values, "%s%s", i > 0 ? ", " : "", value);
    }
    *out = arena_printf(&job->arena, "json_array(%s)::VARCHAR", buf_text(&values));
    return hashes ? job_execute(job, murmur, err) : OK;
}
