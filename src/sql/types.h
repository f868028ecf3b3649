/* Column types between SQL and Iceberg. */
#pragma once

#include "format/type_syntax.h"

/* These append what format/type_syntax.h reads back. */
void types_put(const json_t *type, struct buf *out);
void types_put_field(const json_t *field, struct buf *out);
/* In quotes, unless it is a plain word. */
void types_put_name(const char *name, struct buf *out);
/* The type that holds the field's values in DuckDB. */
void types_put_duckdb(const struct field *field, struct buf *out);

/* A field in a schema's JSON: a struct's member, a list's element, or a map's key or value. */
struct column_place {
    json_t *holder; /* the object that has these keys */
    const char *type_key;
    const char *required_key; /* NULL for a map's key */
    int64_t id;
    json_t *siblings; /* NULL unless it is a struct's member */
    size_t position;
};

/* Looks up the first `parts` of the path, at least one. A step into a list of structs may be left
 * out. */
MUST_USE enum status types_find(json_t *schema, const struct path *path, size_t parts,
                                struct column_place *out, struct error *err);
