/* A registered schema, compiled: Avro, Protobuf and JSON Schema as one graph of types, which may
 * have cycles. Compatibility checks and conversion both read it. It never changes once made. */
#pragma once

#include "base/arena.h"
#include "format/schema.h"

#define WIRE_SCHEMA_MAX_BYTES (4 * MIB)

enum {
    WIRE_NAME_MAX_BYTES = 1024
};

/* Files store the numbers of the next three enums. */
enum wire_format {
    WIRE_AVRO = 0,
    WIRE_PROTOBUF = 1,
    WIRE_JSON = 2,
};

/* How a value lies in a record's bytes. */
enum wire_coding {
    CODING_NONE = 0,
    CODING_BYTE = 1,
    CODING_VARINT = 2,
    CODING_ZIGZAG = 3,
    CODING_FIXED32 = 4,
    CODING_FIXED64 = 5,
    CODING_SIZED = 6,     /* after a zigzag length */
    CODING_DELIMITED = 7, /* after a plain one */
    CODING_FIXED = 8,     /* a stated number of bytes */
    CODING_REST = 9,      /* all that is left */
};

/* How what was read becomes a column's value. */
enum wire_meaning {
    MEANS_NOTHING = 0, /* it is no single value */
    MEANS_BOOLEAN = 1,
    MEANS_INT = 2,
    MEANS_UNSIGNED_INT = 3,
    MEANS_LONG = 4,
    MEANS_UNSIGNED_LONG = 5,
    MEANS_FLOAT = 6,
    MEANS_DOUBLE = 7,
    MEANS_BYTES = 8,
    MEANS_STRING = 9,
    MEANS_SYMBOL = 10,
    MEANS_DECIMAL = 11,
    MEANS_UUID_TEXT = 12,
    MEANS_DAYS = 13,
    MEANS_MILLIS = 14,
    MEANS_MICROS = 15,
    MEANS_NANOS = 16,
    MEANS_TIMESTAMP_MESSAGE = 17,
    MEANS_DATE_MESSAGE = 18,
    MEANS_TIME_MESSAGE = 19,
    MEANS_JSON = 20, /* the column shows it as JSON text, from which it cannot be rebuilt */
    MEANS_SECONDS = 21,
    MEANS_TIME_TEXT = 22,
    MEANS_WHOLE_DOUBLE = 23, /* an integer in a column of doubles */
};

enum wire_kind {
    WIRE_NULL,
    WIRE_SCALAR,
    WIRE_RECORD,
    WIRE_ARRAY, /* its one field is the element */
    WIRE_MAP,   /* its two are the key and the value */
    WIRE_UNION,
};

struct wire_symbol {
    int64_t number;
    struct view name;
};

struct wire_symbols {
    struct wire_symbol *items;
    size_t count;
};

struct wire_scalar {
    enum wire_coding coding;
    enum wire_meaning meaning;
    uint32_t size;               /* for CODING_FIXED */
    struct wire_symbols symbols; /* by number in a schema, and by name in a recipe */
};

/* A number or some bytes, as a record has them or as a column does. */
struct wire_value {
    uint64_t number;
    struct view bytes;
};

struct wire_field {
    const char *name;
    const struct wire_type *type;
    const json_t *definition; /* Avro's, for its default and aliases */

    /* Protobuf's. */
    uint32_t number;
    uint32_t oneof; /* counted from 1 */
    const char *oneof_name;
    bool is_group;
    bool packed;
    bool required;
    bool has_implied;
    struct wire_value implied; /* what its absence stands for */
};

struct wire_type {
    enum wire_kind kind;
    const char *base; /* as its language calls it: "long", "enum", "sfixed32", "message" */
    const char *name; /* in full; NULL if it has none */
    const json_t *definition;
    struct {
        struct wire_field *items; /* as they were declared */
        size_t count;
    } fields;

    /* A record has a meaning too if it is a well-known message that makes one column. */
    struct wire_scalar scalar;
    enum field_type column;
    int32_t precision;
    int32_t scale;

    /* Protobuf's. */
    const struct wire_field **by_number;
    uint32_t oneofs;
    bool is_wrapper;
    struct {
        const struct wire_type **items;
        size_t count;
    } nested;
};

/* A schema's text, under the name that others refer to it by. */
struct wire_source {
    const char *name;
    struct view text;
};

struct wire_sources {
    struct wire_source *items; /* each after those that it refers to; the last is the schema */
    size_t count;
    size_t capacity;
};

struct wire_schema {
    enum wire_format format;
    /* For Protobuf, the file: its name is the package, and its messages are nested in it. */
    const struct wire_type *root;
    struct view text;       /* as the registry shows it */
    struct view identity;   /* the same for all spellings that count as one schema */
    struct view serialized; /* Protobuf's FileDescriptorProto, in base64 */
    json_t *documents;      /* the parsed sources by name; the schema's own is "" */
    struct arena arena;
};

/* Protobuf may be a .proto file's text, or be serialized. Free `out` even on failure. */
MUST_USE enum status wire_schema_compile(enum wire_format format,
                                         const struct wire_sources *sources, bool normalize,
                                         struct wire_schema *out, struct error *err);
void wire_schema_free(struct wire_schema *schema);

/* "AVRO", "PROTOBUF" or "JSON". */
const char *wire_format_name(enum wire_format format);
MUST_USE bool wire_format_parse(const char *name, enum wire_format *out);
/* What follows a name's last dot. */
const char *wire_short_name(const char *name);

/* NULL if the message has none. */
static inline const struct wire_field *wire_field_numbered(const struct wire_type *message,
                                                           uint64_t number)
{
    size_t count = message->fields.count;
    if (number - 1 < count && message->by_number[number - 1]->number == number)
        return message->by_number[number - 1];
    for (size_t low = 0, high = count; low < high;) {
        const struct wire_field *field = message->by_number[(low + high) / 2];
        if (field->number == number)
            return field;
        if (field->number < number)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    }
    return NULL;
}
