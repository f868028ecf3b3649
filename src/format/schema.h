/* An Iceberg schema: a tree of fields with ids, and its JSON form. */
#pragma once

#include "base/json.h"
#include "base/memory.h"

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
};

struct field {
    int32_t id;
    char *name;
    enum field_type type;
    bool required;
    struct field *parent;
    VEC(struct field *) children;

    /* Set by schema_index. Parquet's levels are those at which the field is not null. */
    int16_t definition;
    int16_t repetition;
    size_t leaf;
};

struct schema {
    struct field *root;
    int32_t last_id;
    VEC(struct field *) leaves; /* set by schema_index, in Parquet's order */
};

static inline bool type_is_nested(enum field_type type)
{
    return type == TYPE_STRUCT || type == TYPE_LIST;
}

static inline bool type_is_bytes(enum field_type type)
{
    return type == TYPE_STRING || type == TYPE_BINARY;
}

const char *type_name(enum field_type type);

void schema_init(struct schema *schema);
void schema_free(struct schema *schema);
/* Adds an optional field as the child at `position`. */
struct field *schema_add(struct field *parent, size_t position, int32_t id, const char *name,
                         enum field_type type);
/* Call it again after adding fields. */
void schema_index(struct schema *schema);
/* Appends the names from the root down, joined by dots. */
void field_path(const struct field *field, struct buf *out);
/* A field that is in no list, by its dotted path; or NULL. */
const struct field *schema_find(const struct schema *schema, struct view path);

json_t *schema_to_json(const struct schema *schema, int32_t schema_id);
/* The result is indexed. Free it even on failure. */
MUST_USE enum status schema_from_json(const json_t *json, struct schema *out, struct error *err);
