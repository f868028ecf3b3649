/* Reads the values of Avro and Protobuf records, by their schema's types. */
#pragma once

#include "base/cursor.h"
#include "format/wire_schema.h"

#define WIRE_INLINE inline __attribute__((always_inline)) /* for what runs for every value */
#define VARINT_MORE_BITS 0x8080808080808080
#define WIRE_TOO_DEEP "it is nested more than 512 levels deep"

enum {
    WIRE_DEPTH_MAX = 512,
    WIRE_VALUES_MAX = 1000000,
};

/* What a Protobuf tag says of the value after it. */
enum proto_wire_type {
    PROTO_VARINT = 0,
    PROTO_FIXED64 = 1,
    PROTO_DELIMITED = 2,
    PROTO_GROUP_START = 3,
    PROTO_GROUP_END = 4,
    PROTO_FIXED32 = 5,
};

/* One occurrence of a field in a Protobuf message. */
struct proto_item {
    struct wire_value value;
    uint32_t next; /* 0 after the last */
    uint32_t last; /* in a field's first item; 0 if the field is absent */
};

/* For one record after another. Start one zeroed. Failure is sticky. */
struct wire_reader {
    const char *fault; /* why the record cannot be read, or NULL */
    size_t values;
    int depth;
    VEC(struct proto_item) items;
    struct arena arena;
};

void wire_reader_reset(struct wire_reader *reader);
void wire_reader_free(struct wire_reader *reader);

static inline void wire_fail(struct wire_reader *reader, const char *fault)
{
    reader->fault = reader->fault ? reader->fault : fault;
}

/* Counts values against the limit. Returns whether reading may go on. */
static inline bool wire_count(struct wire_reader *reader, uint64_t values)
{
    reader->values += MIN(values, (uint64_t)WIRE_VALUES_MAX + 1);
    if (reader->values > WIRE_VALUES_MAX)
        wire_fail(reader, "it has more than 1 million values");
    return reader->fault == NULL;
}

/* A whole word at once, because a branch on each byte would be mispredicted at most numbers. */
static WIRE_INLINE uint64_t wire_read_varint(struct cursor *in)
{
    uint64_t word = UINT64_MAX;
    if (cursor_left(in) >= sizeof word)
        memcpy(&word, in->at, sizeof word);
    word = le64toh(word);
    uint64_t ends = ~word & VARINT_MORE_BITS;
    if (ends == 0)
        return cursor_uvarint(in);
    in->at += __builtin_ctzll(ends) / 8 + 1;
    word &= ends ^ (ends - 1);
    word = (word & 0x007f007f007f007f) | (word >> 1 & 0x3f803f803f803f80);
    word = (word & 0x00003fff00003fff) | (word >> 2 & 0x0fffc0000fffc000);
    return (word & 0x0fffffff) | (word >> 4 & 0x00fffffff0000000);
}

static WIRE_INLINE uint64_t wire_read_zigzag(struct cursor *in)
{
    uint64_t value = wire_read_varint(in);
    return (value >> 1) ^ (0 - (value & 1));
}

static WIRE_INLINE struct wire_value wire_read(struct cursor *in, const struct wire_scalar *scalar)
{
    struct wire_value value = {0};
    switch (scalar->coding) {
    case CODING_NONE:
        break;
    case CODING_BYTE:
        value.number = cursor_u8(in);
        break;
    case CODING_VARINT:
        value.number = wire_read_varint(in);
        break;
    case CODING_ZIGZAG:
        value.number = wire_read_zigzag(in);
        break;
    case CODING_FIXED32:
        value.number = __builtin_bswap32(cursor_u32(in));
        break;
    case CODING_FIXED64:
        value.number = __builtin_bswap64(cursor_u64(in));
        break;
    case CODING_SIZED:
        value.bytes = cursor_bytes(in, wire_read_zigzag(in));
        break;
    case CODING_DELIMITED:
        value.bytes = cursor_bytes(in, wire_read_varint(in));
        break;
    case CODING_FIXED:
        value.bytes = cursor_bytes(in, scalar->size);
        break;
    case CODING_REST:
        value.bytes = cursor_rest(in);
        break;
    }
    return value;
}

/* Turns a value of a type that has a meaning, but for MEANS_JSON, into its column's form. `wide`
 * asks for a decimal in bytes. False leaves it as it was: either the column cannot hold it, or the
 * reader has failed. */
MUST_USE bool wire_convert(struct wire_reader *reader, const struct wire_type *type, bool wide,
                           struct wire_value *value);

/* How many items the next block of an Avro array or map has; 0 at its end, or after a failure. */
uint64_t avro_read_block(struct wire_reader *reader, struct cursor *in);
/* The number of a union's branch. False, and the reader has failed, if there is no such. */
MUST_USE bool avro_read_branch(struct wire_reader *reader, struct cursor *in,
                               const struct wire_type *type, size_t *out);
void avro_pass_over(struct wire_reader *reader, struct cursor *in, const struct wire_type *type);

static inline enum proto_wire_type proto_wire_type_of(enum wire_coding coding)
{
    return coding == CODING_DELIMITED ? PROTO_DELIMITED
           : coding == CODING_FIXED64 ? PROTO_FIXED64
           : coding == CODING_FIXED32 ? PROTO_FIXED32
                                      : PROTO_VARINT;
}

/* Finds a message's fields as parsers do: in any order, packed or not, the last of a single value
 * or of a oneof, and unknown ones passed over. Field i's first item is at the result plus i. Cut
 * `items` back to the result when they are done with. */
size_t proto_scan(struct wire_reader *reader, const struct wire_type *message, struct view body);
/* The value of a field that is present and not repeated. A message's occurrences are joined. */
struct wire_value proto_single(struct wire_reader *reader, size_t item);

/* The slow way, for values that have no typed column. Each gives a new reference. */
json_t *avro_to_json(struct wire_reader *reader, struct cursor *in, const struct wire_type *type);
json_t *proto_value_to_json(struct wire_reader *reader, const struct wire_type *type,
                            struct wire_value value);
json_t *proto_field_to_json(struct wire_reader *reader, const struct wire_type *type, size_t item);
