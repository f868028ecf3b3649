/* JSON scalars as values of the types that are never inferred, in the form of format/column.h.
 * Stored files depend on what typed_print writes, so that can never change.
 *
 * Numbers may be in quotes, but for ints and floats. Binaries are base64.
 */
#pragma once

#include "format/column.h"

/* What a value does not say about its text. */
struct spelling {
    bool quoted;    /* of a number */
    bool variant;   /* a space for the T, or upper-case hex */
    bool zulu;      /* a Z after a timestamp */
    uint8_t digits; /* of the fraction */
    uint16_t nanos; /* beyond the microsecond */
};

struct typed_value {
    int64_t number;
    struct view bytes; /* null for a number */
    struct spelling spelling;
};

static inline bool field_is_typed(const struct field *field)
{
    if (field->form != FORM_USUAL)
        return field->form != FORM_JSON;
    return !type_is_nested(field->type) && field->type != TYPE_BOOLEAN &&
           field->type != TYPE_LONG && field->type != TYPE_DOUBLE &&
           field->type != TYPE_TIMESTAMPTZ && field->type != TYPE_STRING;
}

/* `text` is one well-formed JSON value. False if the type cannot hold it. Bytes are appended to
 * `room`, and last until that changes. */
MUST_USE bool typed_parse(const struct field *type, struct view text, struct buf *room,
                          struct typed_value *out);
void typed_print(const struct field *type, const struct typed_value *value, struct buf *out);
