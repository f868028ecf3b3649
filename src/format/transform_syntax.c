#include "format/type_syntax.h"

static const struct {
    const char *suffix;
    const char *const *words;
} transforms[] = {
    [TRANSFORM_YEAR] = {"_year", PHRASES("year", "years")},
    [TRANSFORM_MONTH] = {"_month", PHRASES("month", "months")},
    [TRANSFORM_DAY] = {"_day", PHRASES("day", "days", "date")},
    [TRANSFORM_HOUR] = {"_hour", PHRASES("hour", "hours", "date_hour")},
    [TRANSFORM_IDENTITY] = {"", PHRASES("identity")},
    [TRANSFORM_VOID] = {"_null", PHRASES("void")},
    [TRANSFORM_BUCKET] = {"_bucket", PHRASES("bucket")},
    [TRANSFORM_TRUNCATE] = {"_trunc", PHRASES("truncate")},
};

/* The size may come before or after the column, or in square brackets as in Iceberg's metadata. */
static enum status parse_arguments(struct parser *parser, path_reader *read_path,
                                   struct transform_call *out, struct error *err)
{
    bool has_size = out->transform >= TRANSFORM_BUCKET;
    if (has_size && parser_accept(parser, "[")) {
        TRY(parser_integer(parser, 1, INT32_MAX, &out->size, err));
        TRY(parser_expect(parser, "]", err));
    }
    TRY(parser_expect(parser, "(", err));
    if (has_size && out->size == 0 && view_to_integer(parser_peek(parser), &(int64_t){0})) {
        TRY(parser_integer(parser, 1, INT32_MAX, &out->size, err));
        TRY(parser_expect(parser, ",", err));
    }
    TRY(read_path(parser, &out->column, err));
    if (has_size && out->size == 0) {
        TRY(parser_expect(parser, ",", err));
        TRY(parser_integer(parser, 1, INT32_MAX, &out->size, err));
    }
    return parser_expect(parser, ")", err);
}

enum status transform_call_parse(struct parser *parser, path_reader *read_path,
                                 struct transform_call *out, struct error *err)
{
    *out = (struct transform_call){0};
    for (; out->transform < COUNT_OF(transforms); out->transform++) {
        struct parser ahead = *parser;
        if (parser_accept_any(&ahead, transforms[out->transform].words) &&
            parser_sees(&ahead, PHRASES("(", "["))) {
            *parser = ahead;
            return parse_arguments(parser, read_path, out, err);
        }
    }
    out->transform = TRANSFORM_IDENTITY;
    TRY(read_path(parser, &out->column, err));
    if (parser_accept(parser, "("))
        return error_set(err, ERR_INVALID,
                         "%s is not a partition transform; there are year, month, day, hour, "
                         "bucket and truncate",
                         out->column.items[0]);
    return OK;
}

void transform_call_put_suffix(const struct transform_call *call, struct buf *out)
{
    buf_put_text(out, transforms[call->transform].suffix);
    if (call->size > 0)
        buf_printf(out, "_%d", (int)call->size);
}

json_t *transform_call_to_json(const struct transform_call *call, const char *name,
                               int64_t source_id)
{
    const char *transform = transform_name(call->transform);
    return json_pack("{ss so sI}", "name", name, "transform",
                     call->size ? json_sprintf("%s[%d]", transform, (int)call->size)
                                : json_string(transform),
                     "source-id", (json_int_t)source_id);
}
