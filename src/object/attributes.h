/* What is said about an object beside its bytes: a run of sized names and sized values. */
#pragma once

#include "base/cursor.h"

struct attribute {
    struct view name;
    struct view value;
};

static inline void attribute_put(struct buf *attributes, struct view name, struct view value)
{
    buf_put_sized(attributes, name);
    buf_put_sized(attributes, value);
}

static inline void attribute_put_text(struct buf *attributes, const char *name, const char *value)
{
    attribute_put(attributes, view_text(name), view_text(value));
}

static inline bool attribute_next(struct cursor *in, struct attribute *out)
{
    if (cursor_left(in) == 0)
        return false;
    out->name = cursor_sized(in);
    out->value = cursor_sized(in);
    return !in->failed;
}

/* Null if there is none. */
static inline struct view attribute_get(struct view attributes, const char *name)
{
    struct cursor in = cursor_of(attributes);
    for (struct attribute found; attribute_next(&in, &found);)
        if (view_is(found.name, name))
            return found.value;
    return (struct view){0};
}
