#include "format/avro.h"

#include "format/compression.h"

#include "base/memory.h"

#define BLOCK_BYTES (256 * KIB)

static void put_pair(struct buf *out, const char *key, struct view value)
{
    buf_put_sized(out, view_text(key));
    buf_put_sized(out, value);
}

void avro_writer_start(struct avro_writer *writer, const json_t *schema, const json_t *metadata)
{
    struct buf *out = &writer->file;
    OWNED(buf_free) struct buf text = {0};
    json_to_buf(schema, &text);
    buf_put_text(out, "Obj\1");
    buf_put_varint(out, (int64_t)json_object_size(metadata) + 2);
    put_pair(out, "avro.schema", buf_view(&text));
    put_pair(out, "avro.codec", view_text("deflate"));
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)metadata, key, value)
        put_pair(out, key, json_view(value));
    buf_put_varint(out, 0);
    writer->marker = uuid_random();
    buf_put(out, &writer->marker, sizeof writer->marker);
}

static void flush_block(struct avro_writer *writer)
{
    OWNED(buf_free) struct buf packed = {0};
    deflate_raw(buf_view(&writer->block), &packed);
    buf_put_varint(&writer->file, writer->block_records);
    buf_put_sized(&writer->file, buf_view(&packed));
    buf_put(&writer->file, &writer->marker, sizeof writer->marker);
    writer->block.size = 0;
    writer->block_records = 0;
}

void avro_end_record(struct avro_writer *writer)
{
    writer->block_records++;
    if (writer->block.size >= BLOCK_BYTES)
        flush_block(writer);
}

struct view avro_writer_finish(struct avro_writer *writer)
{
    if (writer->block_records > 0)
        flush_block(writer);
    return buf_view(&writer->file);
}

void avro_writer_free(struct avro_writer *writer)
{
    buf_free(&writer->file);
    buf_free(&writer->block);
}
