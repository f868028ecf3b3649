#include "sql/statement.h"

#include "format/parser.h"
#include "format/table_name.h"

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
