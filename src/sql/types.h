/* Column types between SQL and Iceberg. Definitions are parsed straight into Iceberg's JSON, in
 * DuckDB's, Spark's or Iceberg's spelling. */
#pragma once

#include "format/schema.h"
#include "sql/parser.h"

/* These give a new reference, and number new fields from after `*last_id`. */
MUST_USE enum status types_parse(struct parser *parser, int64_t *last_id, json_t **out,
                                 struct error *err);
/* What follows a field's name: its type, NOT NULL and COMMENT. */
MUST_USE enum status types_parse_field(struct parser *parser, const char *name, int64_t *last_id,
                                       json_t **out, struct error *err);
/* Fields up to and including `closer`, as a struct type. */
MUST_USE enum status types_parse_struct(struct parser *parser, const char *closer, int64_t *last_id,
                                        json_t **out, struct error *err);

/* These append what the parsers above read back. */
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
/* The position of the member so named, whatever its letter case, or the count if there is none. */
size_t types_member(const json_t *fields, const char *name);
