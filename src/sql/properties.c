#include "sql/statements.h"

/* A string, or bare text such as write.format.default, 12 or true. */
static enum status parse_text(struct parser *parser, const char **out, struct error *err)
{
    if (parser_sees_string(parser))
        return parser_string(parser, out, err);
    if (view_starts_with(parser_peek(parser), view_text("\"")))
        return parser_name(parser, out, err);
    *out = parser_until(parser, PHRASES("=", ","));
    return **out ? OK : parser_fail(parser, "a string in single quotes", err);
}

enum status properties_parse(struct parser *parser, bool keys_only, json_t *out, struct error *err)
{
    TRY(parser_expect(parser, "(", err));
    do {
        const char *key;
        const char *value = "";
        TRY(parse_text(parser, &key, err));
        if (!keys_only) {
            TRY(parser_expect(parser, "=", err));
            TRY(parse_text(parser, &value, err));
        }
        json_set_text(out, key, value);
    } while (parser_accept(parser, ","));
    return parser_expect(parser, ")", err);
}
