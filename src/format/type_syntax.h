/* Types and partition transforms as people write them, in DuckDB's, Spark's or Iceberg's spelling.
 * Definitions are parsed straight into Iceberg's JSON. */
#pragma once

#include "format/parser.h"
#include "format/partitioning.h"

/* These give a new reference, and number new fields from after `*last_id`. */
MUST_USE enum status types_parse(struct parser *parser, int64_t *last_id, json_t **out,
                                 struct error *err);
/* What follows a field's name: its type, NOT NULL and COMMENT. */
MUST_USE enum status types_parse_field(struct parser *parser, const char *name, int64_t *last_id,
                                       json_t **out, struct error *err);
/* Fields up to and including `closer`, as a struct type. */
MUST_USE enum status types_parse_struct(struct parser *parser, const char *closer, int64_t *last_id,
                                        json_t **out, struct error *err);

/* As a topic's settings have them: the type "json" stays, a name needs quotes only for spaces and
 * punctuation, and a dotted one stands for structs. */
MUST_USE enum status types_parse_declared(struct parser *parser, const char *closer, json_t **out,
                                          struct error *err);
MUST_USE enum status types_parse_loose_path(struct parser *parser, struct path *out,
                                            struct error *err);
/* Whether a constraint comes next, which would be taken for a name. */
bool types_sees_constraint(const struct parser *parser);
/* The position of the member so named, whatever its letter case, or the count if there is none. */
size_t types_member(const json_t *fields, const char *name);

struct transform_call {
    enum transform transform;
    int64_t size; /* 0 if it takes none */
    struct path column;
};

typedef enum status path_reader(struct parser *parser, struct path *out, struct error *err);

/* Reads a column, or a transform of one, such as bucket(16, id). */
MUST_USE enum status transform_call_parse(struct parser *parser, path_reader *read_path,
                                          struct transform_call *out, struct error *err);
/* Appends what Java puts after the column's name, to name the partition field. */
void transform_call_put_suffix(const struct transform_call *call, struct buf *out);
/* A partition spec's field, without an id. */
json_t *transform_call_to_json(const struct transform_call *call, const char *name,
                               int64_t source_id);
