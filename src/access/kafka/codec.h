/* Reads and writes any Kafka message, at any version, from its description. */
#pragma once

#include "base/arena.h"
#include "base/cursor.h"
#include "base/memory.h"
#include "base/random.h"

enum {
    KAFKA_REQUEST_ITEMS_MAX = 250000 /* in all the arrays of one request */
};

typedef bool kafka_boolean;
typedef int8_t kafka_int8;
typedef int16_t kafka_int16;
typedef int32_t kafka_int32;
typedef int64_t kafka_int64;
typedef struct uuid kafka_uuid;
typedef struct view kafka_string;
typedef struct view kafka_string_or_null;
typedef struct view kafka_bytes;
typedef struct view kafka_bytes_or_null;

/* Spelled as the types above are, so that one word in messages.def names both. */
enum kafka_kind {
    KAFKA_boolean,
    KAFKA_int8,
    KAFKA_int16,
    KAFKA_int32,
    KAFKA_int64,
    KAFKA_uuid,
    KAFKA_string,
    KAFKA_string_or_null,
    KAFKA_bytes,
    KAFKA_bytes_or_null,
    KAFKA_struct,
};

struct kafka_field {
    enum kafka_kind kind;
    size_t offset;
    int16_t first_version;
    int16_t last_version;
    bool repeated;
    bool is_error;
    int64_t absent;
    const struct kafka_type *(*item)(void);
};

struct kafka_type {
    size_t size;
    const struct kafka_field *items;
    size_t count;
};

struct kafka_format {
    int16_t version;
    bool flexible;
};

/* Large byte strings are not copied. Each is to be sent at its position in `bytes`. */
struct kafka_splice {
    size_t position;
    struct view bytes;
};

struct kafka_output {
    struct buf bytes;
    VEC(struct kafka_splice) splices;
    int16_t first_error; /* of the codes that were written, at any depth */
};

void kafka_skip_tags(struct cursor *in);
/* Strings and bytes in the result point into the input. On failure, `in->failed` is set. */
void *kafka_decode(const struct kafka_type *type, struct kafka_format format, struct cursor *in,
                   struct arena *arena);
/* A null view is written as an empty one where the type does not allow null. */
void kafka_encode(const struct kafka_type *type, struct kafka_format format, const void *message,
                  struct kafka_output *out);
