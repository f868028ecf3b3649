/* Decodes values in the schema registry's wire format: a zero, a schema id in 4 bytes, for Protobuf
 * the path to a message, and the body. All but the body may be in a header instead, where a 1 and a
 * GUID can stand for the first two. It serves one shredder. */
#pragma once

#include "convert/wire_split.h"
#include "format/record_batch.h"
#include "schema/resolver.h"

/* For the records that start alike. */
struct wire_plan {
    enum wire_format format;
    struct view prefix; /* what comes before the body in a value */
    struct wire_node *root;
    const struct wire_type *envelope; /* set if the columns are those of a row inside it */
    struct view recipe;               /* null if it would be too large */
    int32_t code;                     /* in the shape column; 0 until a row of the block has it */
};

/* Start one zeroed, and set its first three members. */
struct wire {
    struct inference *inference;
    struct resolver *resolver; /* NULL if no schema is known */
    bool debezium;

    struct arena arena;
    struct map plans;
    struct wire_plan *last;
    struct buf scratch;
    struct splitter split;
    char op;              /* of the last record, if it was a change event */
    struct error failure; /* the registry could not be read, so no row may be kept */
};

/* Gives NULL if the record is not in the wire format, or if it has changed the table's schema.
 * `wanted` is the one format that may have columns, or NULL for any. */
MUST_USE enum status wire_find_plan(struct wire *wire, const struct record *record,
                                    const enum wire_format *wanted, struct wire_plan **out,
                                    struct error *err);
/* Fills `split` from a value of Avro or Protobuf. Adds to `cost_bytes` even if it fails. */
MUST_USE enum status wire_split(struct wire *wire, const struct wire_plan *plan, struct view value,
                                size_t *cost_bytes, struct error *err);
/* With `forget`, as new columns need, the plans are made anew. */
void wire_start_block(struct wire *wire, bool forget);
void wire_free(struct wire *wire);
