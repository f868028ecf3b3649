/* The little that we add to jansson, which reads and writes every control message. */
#pragma once

#include "base/buffer.h"

#include <jansson.h>

/* NULL if `text` is not JSON. */
json_t *json_from_view(struct view text);
void json_to_buf(const json_t *json, struct buf *out);
/* A JSON string of any bytes: where they are not UTF-8, those above 127 become '?'. */
json_t *json_lossy_string(struct view text);

/* Appends the string "WHAT: WHY" to an array. */
void json_append_text(json_t *array, const char *what, const char *why);
/* Visits every object in `json`, at any depth. */
void json_each_object(const json_t *json, void (*visit)(void *context, const json_t *object),
                      void *context);

/* Null for anything but a string. */
static inline struct view json_view(const json_t *string)
{
    return view_of(json_string_value(string), json_string_length(string));
}

/* These give NULL and 0 for a member that is missing or has another type. */
static inline const char *json_get_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static inline int64_t json_get_integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static inline bool json_text_is(const json_t *object, const char *key, const char *text)
{
    const char *found = json_get_text(object, key);
    return found != NULL && strcmp(found, text) == 0;
}

static inline void json_set_integer(json_t *object, const char *key, int64_t value)
{
    json_object_set_new(object, key, json_integer(value));
}

static inline void json_set_text(json_t *object, const char *key, const char *text)
{
    json_object_set_new(object, key, json_lossy_string(view_text(text)));
}
