#include "sql/statement.h"

#include "format/table_name.h"

#include <ctype.h>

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

static size_t escape_string_size(struct view text)
{
    size_t at = 2;
    while (at < text.size && text.data[at] != '\'')
        at += text.data[at] == '\\' ? 2 : 1;
    return at < text.size ? at + 1 : text.size;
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

static size_t token_size(struct view text)
{
    uint8_t first = text.data[0];
    if (first == '\'' || first == '"')
        return through(text, 1, view_of(text.data, 1));
    if (view_starts_with(text, view_text("--")))
        return through(text, 2, view_text("\n"));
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

bool statement_take(struct view *rest, bool at_end, struct buf *out)
{
    out->size = 0;
    struct view text = *rest;
    while (text.size > 0 && text.data[0] != ';') {
        struct view token = view_of(text.data, token_size(text));
        text = view_from(text, token.size);
        if (token.size == strlen(DEFAULT_NAMESPACE) && text.size > 0 && text.data[0] == '.' &&
            strncasecmp((const char *)token.data, DEFAULT_NAMESPACE, token.size) == 0)
            buf_put_text(out, "\"" DEFAULT_NAMESPACE "\"");
        else
            buf_put_view(out, token);
    }
    if (text.size == 0 && !at_end)
        return false;
    *rest = view_from(text, text.size > 0);
    return true;
}
