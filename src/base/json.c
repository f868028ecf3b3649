#include "base/json.h"

#include "base/memory.h"

json_t *json_from_view(struct view text)
{
    return json_loadb((const char *)text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
}

static int append(const char *bytes, size_t size, void *out)
{
    buf_put(out, bytes, size);
    return 0;
}

void json_to_buf(const json_t *json, struct buf *out)
{
    int failed = json_dump_callback(json, append, out, JSON_COMPACT | JSON_ENCODE_ANY);
    ASSERT(!failed);
}

json_t *json_lossy_string(struct view text)
{
    OWNED(mem_release) char *copy = view_to_text(text);
    json_t *string = json_stringn(copy, text.size);
    if (string != NULL)
        return string;
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] > 127)
            copy[i] = '?';
    return json_stringn(copy, text.size);
}

void json_append_text(json_t *array, const char *what, const char *why)
{
    OWNED(buf_free) struct buf text = {0};
    buf_printf(&text, "%s: %s", what, why);
    json_array_append_new(array, json_lossy_string(buf_view(&text)));
}

void json_each_object(const json_t *json, void (*visit)(void *context, const json_t *object),
                      void *context)
{
    if (json_is_object(json))
        visit(context, json);
    size_t i;
    const char *key;
    json_t *child;
    json_array_foreach(json, i, child)
        json_each_object(child, visit, context);
    json_object_foreach((json_t *)json, key, child)
        json_each_object(child, visit, context);
}
