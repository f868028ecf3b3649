/* Finding one's way in a compiled JSON Schema. */
#pragma once

#include "format/wire_schema.h"

/* A subschema, and the document that its `$ref`s start from. */
struct json_place {
    const json_t *documents;
    const json_t *document;
    const json_t *node; /* NULL stands for a schema that accepts anything */
};

struct json_place json_schema_root(const struct wire_schema *schema);
/* Goes to another node of the same document, and follows its `$ref`s. Nothing is ever fetched: one
 * that leads nowhere gives NULL. */
struct json_place json_schema_enter(struct json_place from, const json_t *node);
/* Whether `type` is this name, or lists it. */
bool json_schema_names_type(const json_t *node, const char *type);
