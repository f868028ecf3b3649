/* The three compilers behind wire_schema_compile, and what they share. */
#pragma once

#include "format/wire_schema.h"

MUST_USE enum status avro_schema_compile(const struct wire_sources *sources, bool normalize,
                                         struct wire_schema *out, struct error *err);
MUST_USE enum status proto_schema_compile(const struct wire_sources *sources, bool normalize,
                                          struct wire_schema *out, struct error *err);
MUST_USE enum status json_schema_compile(const struct wire_sources *sources, bool normalize,
                                         struct wire_schema *out, struct error *err);

/* Appends the text of a file that may be imported with no reference. False if there is none. */
bool proto_builtin(const char *name, struct buf *out);
/* Sets the coding, meaning and column that a Protobuf type's base calls for. */
void proto_describe(struct wire_type *type);
/* Gives a well-known message its meaning, if its fields are what its name promises. */
void proto_check_well_known(struct wire_type *message);

struct wire_type *wire_type_new(struct wire_schema *schema, enum wire_kind kind, const char *base,
                                size_t fields);
/* Parses a source into the schema's documents, which own the result. */
MUST_USE enum status wire_add_document(struct wire_schema *schema, const struct wire_source *source,
                                       json_t **out, struct error *err);
/* Compact text in the schema's arena. */
struct view wire_print(struct wire_schema *schema, const json_t *json, bool sorted);
