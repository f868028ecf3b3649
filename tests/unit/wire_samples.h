/* Registered schemas that use every kind of type, and seeded records of them. */
#pragma once

#include "convert/shredder.h"

enum {
    /* Their ids count from 1. The first two are Avro, and the next two Protobuf. */
    SAMPLE_SCHEMAS = 4
};

extern const char *const sample_schemas[SAMPLE_SCHEMAS];

/* A copy to free, with double quotes for the single ones. */
char *sample_text(const char *sample);
/* A resolver that knows them all, and no longer needs a store. */
void sample_resolver(struct resolver *out);
/* Appends a value in the wire format. With `odd`, it is encoded in ways that serializers avoid, and
 * has values that no column can hold. Without, Avro is as serializers write it. */
void put_wire_sample(struct resolver *resolver, uint32_t id, bool odd, uint64_t *seed,
                     struct buf *out);
/* Of a new table, with the hidden columns. */
void start_inference(struct inference *out, size_t columns_max);
