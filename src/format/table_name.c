#include "format/table_name.h"

#include "format/text.h"

#include <ctype.h>
#include <stdio.h>

bool table_name_of(struct view space, struct view name, struct table_name *out)
{
    *out = (struct table_name){0};
    snprintf(out->space, sizeof out->space, "%.*s", VIEW_ARGS(space));
    snprintf(out->name, sizeof out->name, "%.*s", VIEW_ARGS(name));
    return strlen(out->space) == space.size && strlen(out->name) == name.size &&
           utf8_is_valid(space) && utf8_is_valid(name);
}

static bool is_plain(struct view part)
{
    for (size_t i = 0; i < part.size; i++)
        if (!isalnum(part.data[i]) && part.data[i] != '_' && part.data[i] != '-')
            return false;
    return part.size > 0;
}

enum status table_name_parse(const char *text, struct table_name *out, struct error *err)
{
    struct view name = view_text(text);
    struct view space = strchr(text, '.') ? view_split(&name, '.') : view_text(DEFAULT_NAMESPACE);
    if (is_plain(space) && is_plain(name) && table_name_of(space, name, out))
        return OK;
    return error_set(err, ERR_INVALID,
                     "must be NAMESPACE.TABLE, of at most %d and %d letters, digits, '_' and '-'",
                     NAMESPACE_MAX_BYTES, TABLE_NAME_MAX_BYTES);
}

struct table_name table_name_for_topic(const char *topic)
{
    struct table_name out = {.space = DEFAULT_NAMESPACE};
    for (size_t i = 0; topic[i] != 0 && i < TABLE_NAME_MAX_BYTES; i++)
        out.name[i] = (char)(topic[i] == '.' || topic[i] == '-' ? '_' : topic[i]);
    return out;
}

bool table_name_equal(const struct table_name *a, const struct table_name *b)
{
    return strcmp(a->space, b->space) == 0 && strcmp(a->name, b->name) == 0;
}
