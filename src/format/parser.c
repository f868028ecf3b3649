#include "format/parser.h"

#include "base/memory.h"

#include <ctype.h>
#include <inttypes.h>

enum {
    QUOTED_TOKEN_MAX_BYTES = 40
};

static bool is_word_byte(uint8_t byte)
{
    return isalnum(byte) || byte == '_' || byte > 127;
}

/* The length up to and including `closer`, or of all the text if it never comes. */
static size_t through(struct view text, size_t from, struct view closer)
{
    const uint8_t *found = memmem(text.data + from, text.size - from, closer.data, closer.size);
    return found ? (size_t)(found - text.data) + closer.size : text.size;
}

static size_t quoted_size(struct view text)
{
    size_t size = 0;
    while (size < text.size && text.data[size] == text.data[0])
        size = through(text, size + 1, view_of(text.data, 1));
    return size;
}

static size_t escape_string_size(struct view text)
{
    size_t at = 2;
    while (at < text.size && text.data[at] != '\'')
        at += text.data[at] == '\\' ? 2 : 1;
    return at < text.size ? at + 1 : text.size;
}

/* A carriage return ends a line too. */
static size_t line_comment_size(struct view text)
{
    size_t at = 2;
    while (at < text.size && text.data[at] != '\n' && text.data[at] != '\r')
        at++;
    at += view_starts_with(view_from(text, at), view_text("\r\n"));
    return MIN(at + 1, text.size);
}

/* Block comments nest. */
static size_t comment_size(struct view text)
{
    size_t at = 2;
    for (size_t depth = 1; depth > 0 && at < text.size;) {
        bool opens = view_starts_with(view_from(text, at), view_text("/*"));
        bool closes = view_starts_with(view_from(text, at), view_text("*/"));
        depth = depth + opens - closes;
        at += opens || closes ? 2 : 1;
    }
    return at;
}

size_t token_size(struct view text)
{
    uint8_t first = text.data[0];
    if (first == '\'' || first == '"')
        return quoted_size(text);
    if (view_starts_with(text, view_text("--")))
        return line_comment_size(text);
    if (view_starts_with(text, view_text("/*")))
        return comment_size(text);
    if (text.size > 1 && tolower(first) == 'e' && text.data[1] == '\'')
        return escape_string_size(text);
    size_t size = 1;
    while ((is_word_byte(first) || first == '$') && size < text.size &&
           is_word_byte(text.data[size]))
        size++;
    if (first == '$' && size < text.size && text.data[size] == '$')
        return through(text, size + 1, view_of(text.data, size + 1));
    return size;
}

struct view parser_peek(const struct parser *parser)
{
    struct view text = parser->rest;
    while (text.size > 0 && (isspace(text.data[0]) || view_starts_with(text, view_text("--")) ||
                             view_starts_with(text, view_text("/*"))))
        text = view_from(text, token_size(text));
    return view_of(text.data, text.size ? token_size(text) : 0);
}

struct view parser_next(struct parser *parser)
{
    struct view token = parser_peek(parser);
    parser->rest = view_from(parser->rest, (size_t)(token.data - parser->rest.data) + token.size);
    return token;
}

bool parser_accept(struct parser *parser, const char *phrase)
{
    struct parser ahead = *parser;
    for (struct view words = view_text(phrase); words.data != NULL;) {
        struct view word = view_split(&words, ' ');
        struct view token = parser_next(&ahead);
        if (token.size != word.size ||
            strncasecmp((const char *)token.data, (const char *)word.data, word.size) != 0)
            return false;
    }
    *parser = ahead;
    return true;
}

bool parser_accept_any(struct parser *parser, const char *const *phrases)
{
    for (; phrases != NULL && *phrases != NULL; phrases++)
        if (parser_accept(parser, *phrases))
            return true;
    return false;
}

bool parser_sees(const struct parser *parser, const char *const *phrases)
{
    struct parser ahead = *parser;
    return parser_accept_any(&ahead, phrases);
}

bool parser_finds(const struct parser *parser, const char *phrase)
{
    struct parser ahead = *parser;
    while (!parser_accept(&ahead, phrase))
        if (parser_next(&ahead).size == 0)
            return false;
    return true;
}

/* Whether the token is opened and closed by `quote`. */
static bool is_quoted(struct view token, uint8_t quote)
{
    size_t quotes = 0;
    for (size_t i = 0; i < token.size; i++)
        quotes += token.data[i] == quote;
    return token.size > 0 && token.data[0] == quote && quotes % 2 == 0;
}

bool parser_sees_name(const struct parser *parser)
{
    struct view token = parser_peek(parser);
    if (is_quoted(token, '"'))
        return token.size > 2;
    return token.size > 0 && is_word_byte(token.data[0]) && !isdigit(token.data[0]) &&
           memchr(token.data, '\'', token.size) == NULL;
}

bool parser_sees_string(const struct parser *parser)
{
    return is_quoted(parser_peek(parser), '\'');
}

enum status parser_fail(const struct parser *parser, const char *wanted, struct error *err)
{
    struct view token = parser_peek(parser);
    if (token.size == 0)
        return error_set(err, ERR_INVALID, "syntax error at the end: expected %s", wanted);
    token.size = MIN(token.size, QUOTED_TOKEN_MAX_BYTES);
    return error_set(err, ERR_INVALID, "syntax error at or near \"%.*s\": expected %s",
                     VIEW_ARGS(token), wanted);
}

enum status parser_expect(struct parser *parser, const char *phrase, struct error *err)
{
    return parser_accept(parser, phrase) ? OK : parser_fail(parser, phrase, err);
}

enum status parser_expect_end(const struct parser *parser, struct error *err)
{
    return parser_peek(parser).size ? parser_fail(parser, "the end of the statement", err) : OK;
}

static const char *unquote(struct view token, struct arena *arena)
{
    char *text = arena_alloc(arena, token.size);
    size_t size = 0;
    for (size_t at = 1; at + 1 < token.size; at += 1 + (token.data[at] == token.data[0]))
        text[size++] = (char)token.data[at];
    return text;
}

enum status parser_name(struct parser *parser, const char **out, struct error *err)
{
    *out = "";
    if (!parser_sees_name(parser))
        return parser_fail(parser, "a name", err);
    struct view token = parser_next(parser);
    *out = token.data[0] == '"' ? unquote(token, parser->arena) : arena_text(parser->arena, token);
    return OK;
}

enum status parser_path(struct parser *parser, struct path *out, struct error *err)
{
    out->count = 0;
    do {
        if (out->count == PATH_MAX_PARTS)
            return error_set(err, ERR_TOO_LARGE, "a name has at most %d parts", PATH_MAX_PARTS);
        TRY(parser_name(parser, &out->items[out->count++], err));
    } while (parser_accept(parser, "."));
    return OK;
}

enum status parser_string(struct parser *parser, const char **out, struct error *err)
{
    *out = "";
    if (!parser_sees_string(parser))
        return parser_fail(parser, "a string in single quotes", err);
    *out = unquote(parser_next(parser), parser->arena);
    return OK;
}

enum status parser_integer(struct parser *parser, int64_t least, int64_t most, int64_t *out,
                           struct error *err)
{
    if (!view_to_integer(parser_peek(parser), out) || *out < least || *out > most)
        return parser_fail(
            parser,
            arena_printf(parser->arena, "a number from %" PRId64 " to %" PRId64, least, most), err);
    parser_next(parser);
    return OK;
}

const char *parser_until(struct parser *parser, const char *const *stops)
{
    const uint8_t *start = parser_peek(parser).data;
    size_t brackets = 0;
    size_t cases = 0;
    for (struct view token; (token = parser_peek(parser)).size > 0;) {
        bool closes = strchr(")]}", token.data[0]) != NULL;
        if (brackets == 0 && (closes || (cases == 0 && parser_sees(parser, stops))))
            break;
        brackets = brackets + (strchr("([{", token.data[0]) != NULL) - closes;
        if (brackets == 0 && parser_accept(parser, "CASE"))
            cases++;
        else if (brackets == 0 && cases > 0 && parser_accept(parser, "END"))
            cases--;
        else if (!parser_accept(parser, "DISTINCT FROM") && view_is(parser_next(parser), ".") &&
                 parser_sees_name(parser))
            parser_next(parser); /* a member's name is no keyword */
    }
    size_t size = parser->rest.data > start ? (size_t)(parser->rest.data - start) : 0;
    return arena_text(parser->arena, view_of(start, size));
}

enum status parser_expression(struct parser *parser, const char *const *stops, const char **out,
                              struct error *err)
{
    *out = parser_until(parser, stops);
    return **out ? OK : parser_fail(parser, "an expression", err);
}
