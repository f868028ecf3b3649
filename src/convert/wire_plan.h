/* A plan binds one registered schema to a table's columns, and grows the table's schema to suit.
 *
 * 1. It is a tree: a type that is used twice, or within itself, is unrolled.
 * 2. A field goes to the first column of its name that holds its type without loss, or that Iceberg
 *    can promote to do so, and otherwise to a new sibling.
 * 3. It is good only until the table's schema changes.
 */
#pragma once

#include "convert/inference.h"
#include "format/wire_schema.h"

/* Files store these numbers. */
enum wire_role {
    ROLE_NULL = 0,
    ROLE_EXTRA = 1, /* it has no column */
    ROLE_LEAF = 2,
    ROLE_JSON = 3,     /* a string column shows it as JSON */
    ROLE_PRESENCE = 4, /* a record with nothing in it: a boolean column that is true */
    ROLE_RECORD = 5,
    ROLE_LIST = 6,
    ROLE_MAP = 7,
    ROLE_UNION = 8,
};

struct wire_node {
    enum wire_role role;
    const struct wire_type *type;
    const struct wire_field *source; /* NULL for the root */
    struct wire_node *parent;
    /* An optional value and a wrapper share theirs with their child. NULL if it has none. */
    struct field *field;
    struct {
        struct wire_node *items; /* one for each of the type's fields */
        size_t count;
    } children;

    /* Set by wire_plan_locate. */
    int16_t definition;
    bool wide;
    uint32_t first_leaf;
    uint32_t end_leaf;
    struct {
        uint32_t *items; /* leaves of its struct that only other schemas fill */
        size_t count;
    } others;

    size_t index; /* in a list: of the element that is being read */
};

/* `type` is a record. For JSON Schema only the new columns matter, and not the result.
 * NULL if it has over 100,000 nodes; the columns that it has added by then stay. */
struct wire_node *wire_plan_bind(struct inference *inference, enum wire_format format,
                                 const struct wire_type *type, struct arena *arena);
/* Finds the columns' positions, once the schema is indexed. */
void wire_plan_locate(struct wire_node *node, struct arena *arena);
/* What is left of a union of one type and perhaps null, or of a wrapper. */
const struct wire_type *wire_unwrap(const struct wire_type *type);
/* NULL if the type has none. */
const struct wire_field *wire_field_named(const struct wire_type *type, const char *name);
