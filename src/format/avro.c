#include "format/avro.h"

#include "base/memory.h"
#include "base/random.h"

#include <zlib.h>

/* Avro's "deflate" is the bare stream, with no zlib header. */
static void deflate_raw(struct view in, struct buf *out)
{
    z_stream stream = {.next_in = (Bytef *)in.data, .avail_in = (uInt)in.size};
    int result = deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, -MAX_WBITS, 8, Z_DEFAULT_STRATEGY);
    ASSERT(result == Z_OK);
    stream.avail_out = (uInt)deflateBound(&stream, in.size);
    stream.next_out = buf_reserve(out, stream.avail_out);
    result = deflate(&stream, Z_FINISH);
    ASSERT(result == Z_STREAM_END);
    out->size += stream.total_out;
    deflateEnd(&stream);
}

static void put_pair(struct buf *out, const char *key, struct view value)
{
    buf_put_sized(out, view_text(key));
    buf_put_sized(out, value);
}

void avro_write_container(const json_t *schema, const json_t *metadata, size_t count,
                          struct view records, struct buf *out)
{
    OWNED(buf_free) struct buf scratch = {0};
    json_to_buf(schema, &scratch);
    buf_put_text(out, "Obj\1");
    buf_put_varint(out, (int64_t)json_object_size(metadata) + 2);
    put_pair(out, "avro.schema", buf_view(&scratch));
    put_pair(out, "avro.codec", view_text("deflate"));
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)metadata, key, value)
        put_pair(out, key, view_text(json_string_value(value)));
    buf_put_varint(out, 0);
    struct uuid marker = uuid_random();
    buf_put(out, &marker, sizeof marker);

    scratch.size = 0;
    deflate_raw(records, &scratch);
    buf_put_varint(out, (int64_t)count);
    buf_put_sized(out, buf_view(&scratch));
    buf_put(out, &marker, sizeof marker);
}
