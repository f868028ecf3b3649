/* An Iceberg schema: a tree of fields with ids, and its JSON form. */
#pragma once

#include "base/json.h"
#include "base/memory.h"

/* Shapes store these numbers, and those of the forms below. */
enum field_type {
    TYPE_BOOLEAN,
    TYPE_INT,
    TYPE_LONG,
    TYPE_DOUBLE,
    TYPE_TIMESTAMPTZ,
    TYPE_STRING,
    TYPE_BINARY,
    TYPE_STRUCT,
    TYPE_LIST, /* its one child is the element */
    TYPE_FLOAT,
    TYPE_DECIMAL,
    TYPE_DATE,
    TYPE_TIME,
    TYPE_TIMESTAMP,
    TYPE_UUID,
    TYPE_FIXED,
    TYPE_MAP, /* its two children are the key and the value */
};

enum {
    SCHEMA_DEPTH_MAX = 100,
    DECIMAL_DIGITS_MAX = 38,
};

/* How a topic's JSON spells a column's values, where the type does not say. */
enum json_form {
    FORM_USUAL,
    FORM_EPOCH_S,
    FORM_EPOCH_MS,
    FORM_EPOCH_US,
    FORM_EPOCH_NS,
    FORM_JSON, /* a string column that takes the text of any value */
};

struct field {
    int32_t id;
    char *name;
    enum field_type type;
    int32_t precision; /* a decimal's digits, or a fixed's bytes */
    int32_t scale;
    bool required;
    char *doc; /* may be NULL */
    struct field *parent;
    VEC(struct field *) children;

    /* Set by schema_index. Parquet's levels are those at which the field is not null. */
    int16_t definition;
    int16_t repetition;
    size_t leaf;

    enum json_form form; /* not a part of the schema's JSON */
};

struct schema {
    struct field *root;
    int32_t last_id;
    VEC(struct field *) leaves; /* set by schema_index, in Parquet's order */
};

static inline bool type_is_nested(enum field_type type)
{
    return type == TYPE_STRUCT || type == TYPE_LIST || type == TYPE_MAP;
}

static inline bool type_is_bytes(enum field_type type)
{
    return type == TYPE_STRING || type == TYPE_BINARY;
}

const char *type_name(enum field_type type);
/* As a schema spells it: a string such as "decimal(9, 2)", or an object for a nested type. */
json_t *type_to_json(const struct field *field);
/* Sets the type, precision and scale of a primitive from its spelling. */
MUST_USE bool type_parse(const char *text, struct field *out);

void schema_init(struct schema *schema);
void schema_free(struct schema *schema);
/* Adds an optional field as the child at `position`. */
struct field *schema_add(struct field *parent, size_t position, int32_t id, const char *name,
                         enum field_type type);
/* Call it again after adding fields. */
void schema_index(struct schema *schema);
/* Appends the names from the root down, joined by dots. */
void field_path(const struct field *field, struct buf *out);
/* A field that is in no list or map, by its dotted path; or NULL. */
const struct field *schema_find(const struct schema *schema, struct view path);
const struct field *schema_find_ignoring_case(const struct schema *schema, struct view path);
/* Any field, by its id; or NULL. */
const struct field *schema_field(const struct schema *schema, int32_t id);

json_t *schema_to_json(const struct schema *schema, int32_t schema_id);
/* The result is indexed. Free it even on failure. */
MUST_USE enum status schema_from_json(const json_t *json, struct schema *out, struct error *err);
