/* Writes Avro container files. Longs, strings and bytes are as buf_put_varint and buf_put_sized
 * write them. The Avro C library cannot be used: it drops field ids and extra header keys. */
#pragma once

#include "base/json.h"

/* `metadata` is an object of strings, and `records` holds `count` encoded records. */
void avro_write_container(const json_t *schema, const json_t *metadata, size_t count,
                          struct view records, struct buf *out);

/* The branch of a ["null", T] union. The value follows if `present`. */
static inline bool avro_put_optional(struct buf *out, bool present)
{
    buf_put_varint(out, present);
    return present;
}
