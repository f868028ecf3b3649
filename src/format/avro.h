/* Avro container files. Longs, strings and bytes are as buf_put_varint and buf_put_sized write
 * them. The Avro C library cannot be used: it drops field ids and extra header keys. */
#pragma once

#include "base/arena.h"
#include "base/cursor.h"
#include "base/json.h"
#include "base/random.h"

struct avro_writer {
    struct buf file;
    struct buf block; /* records are encoded here */
    int64_t block_records;
    struct uuid marker;
};

/* `metadata` is an object of strings. */
void avro_writer_start(struct avro_writer *writer, const json_t *schema, const json_t *metadata);
void avro_end_record(struct avro_writer *writer);
/* The whole file, which lasts as long as the writer. */
struct view avro_writer_finish(struct avro_writer *writer);
void avro_writer_free(struct avro_writer *writer);

/* The branch of a ["null", T] union. The value follows if `present`. */
static inline bool avro_put_optional(struct buf *out, bool present)
{
    buf_put_varint(out, present);
    return present;
}

enum avro_kind {
    AVRO_NULL,
    AVRO_BOOLEAN,
    AVRO_INT,
    AVRO_LONG,
    AVRO_FLOAT,
    AVRO_DOUBLE,
    AVRO_BYTES,
    AVRO_STRING,
    AVRO_FIXED,
    AVRO_ENUM,
    AVRO_RECORD,
    AVRO_ARRAY,
    AVRO_MAP,
    AVRO_UNION,
};

/* A node of the writer's schema. */
struct avro_type {
    enum avro_kind kind;
    int32_t field_id;        /* if it is a record's field and has one; else -1 */
    size_t size;             /* of a fixed */
    struct avro_type *items; /* the fields, the branches, or the one type of the items */
    size_t count;
};

/* Reads one record from `in`, or fails the cursor. Any status but OK ends the file's reading. */
typedef enum status avro_visit(void *context, const struct avro_type *type, struct cursor *in,
                               struct error *err);

/* ERR_INVALID if the file is not sound. */
MUST_USE enum status avro_read(struct view file, avro_visit *visit, void *context,
                               struct error *err);

/* These take any type, and read a union's branch first. One of the wrong kind fails the cursor. */

/* NULL if the value is null. */
const struct avro_type *avro_resolve(struct cursor *in, const struct avro_type *type);
void avro_skip(struct cursor *in, const struct avro_type *type);
/* An int, a long or a boolean. */
int64_t avro_integer(struct cursor *in, const struct avro_type *type, int64_t if_null);
/* A string, bytes or a fixed, or the bytes of a float or a double. */
struct view avro_bytes(struct cursor *in, const struct avro_type *type);

struct avro_items {
    const struct avro_type *type; /* NULL if the array is null */
    int64_t left;                 /* in this block */
};

struct avro_items avro_array(struct cursor *in, const struct avro_type *type);
/* Whether another item follows. */
bool avro_next_item(struct cursor *in, struct avro_items *items);
