/* Record batches, and the framing of each codec. */
#include "base/checksum.h"
#include "format/record_batch.h"
#include "fuzz.h"

#include <lz4frame.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

enum {
    LENGTH_AT = 8,
    CRC_AT = 17,
    ATTRIBUTES_AT = 21,
    XERIAL = CODEC_ZSTD + 1, /* snappy in Java's framing */
    SEED_ROOM_BYTES = 4096,
};

#define LIMIT_BYTES MIB

static size_t gzip(struct view plain, uint8_t *to)
{
    z_stream stream = {.next_in = (uint8_t *)plain.data, .avail_in = (uInt)plain.size};
    stream.next_out = to;
    stream.avail_out = SEED_ROOM_BYTES;
    ASSERT(deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY) == Z_OK);
    ASSERT(deflate(&stream, Z_FINISH) == Z_STREAM_END && deflateEnd(&stream) == Z_OK);
    return stream.total_out;
}

static void put_compressed(struct buf *out, int form, struct view plain)
{
    uint8_t packed[SEED_ROOM_BYTES];
    size_t size = sizeof packed;
    if (form == CODEC_GZIP)
        size = gzip(plain, packed);
    else if (form == CODEC_LZ4)
        size = LZ4F_compressFrame(packed, size, plain.data, plain.size, NULL);
    else if (form == CODEC_ZSTD)
        size = ZSTD_compress(packed, size, plain.data, plain.size, 1);
    else
        snappy_compress((const char *)plain.data, plain.size, (char *)packed, &size);
    if (form == XERIAL) {
        buf_put(out, "\x82SNAPPY\0\0\0\0\1\0\0\0\1", 16);
        buf_put_u32(out, (uint32_t)size);
    }
    buf_put_view(out, form == CODEC_NONE ? plain : view_of(packed, size));
}

static uint8_t codec_of(int form)
{
    return (uint8_t)(form == XERIAL ? CODEC_SNAPPY : form);
}

/* Whatever is admitted can be read to its end, as conversion and compaction will. */
static void check_admitted(struct view batch, const struct batch_header *header)
{
    OWNED(batch_reader_free) struct batch_reader reader = {0};
    struct error err;
    ASSERT(batch_reader_open(&reader, batch, &err) == OK);
    int32_t count = 0;
    for (struct record record; batch_reader_next(&reader, &record);)
        count++;
    ASSERT(!reader.records.failed && count == header->count);
}

static void admit(struct view input, struct batch_rules rules)
{
    OWNED(mem_release) uint8_t *batch = exact_copy(input);
    if (input.size >= BATCH_HEADER_BYTES && batch[0] == 0) { /* so that damage gets past them */
        store_u32(batch + LENGTH_AT, (uint32_t)input.size - LENGTH_AT - 4);
        store_u32(batch + CRC_AT,
                  crc32c(0, view_of(batch + ATTRIBUTES_AT, input.size - ATTRIBUTES_AT)));
    }
    struct batch_header header;
    struct error err;
    if (batch_admit(batch, input.size, rules, &header, &err) == OK)
        check_admitted(view_of(batch, input.size), &header);
}

static void run_produced(struct view input)
{
    admit(input, (struct batch_rules){0});
}

static void run_imported(struct view input)
{
    admit(input, (struct batch_rules){.imported = true});
}

static void seed_batches(struct seeds *seeds)
{
    OWNED(buf_free) struct buf plain = {0};
    struct batch_writer writer = {.out = &plain};
    batch_writer_add(&writer, &(struct record){0, 1000, .headers = view_of("", 1)});
    batch_writer_add(&writer, &(struct record){1, 900, view_text("key"), view_text("value"),
                                               view_text("\4\2a\1\2b\2c")});
    batch_writer_flush(&writer);
    for (int form = CODEC_NONE; form <= XERIAL; form++) {
        OWNED(buf_free) struct buf batch = {0};
        buf_put(&batch, plain.data, BATCH_HEADER_BYTES);
        store_u16(batch.data + ATTRIBUTES_AT, codec_of(form));
        put_compressed(&batch, form, view_from(buf_view(&plain), BATCH_HEADER_BYTES));
        seed_bytes(seeds, buf_view(&batch));
    }
}

static void run_codec(struct view input)
{
    if (input.size == 0 || input.data[0] == CODEC_NONE || input.data[0] > CODEC_ZSTD)
        return;
    OWNED(buf_free) struct buf out = {0};
    struct error err;
    if (decompress(input.data[0], view_from(input, 1), LIMIT_BYTES, &out, &err) == OK)
        ASSERT(out.size <= LIMIT_BYTES);
}

static void seed_codecs(struct seeds *seeds)
{
    for (int form = CODEC_GZIP; form <= XERIAL; form++) {
        OWNED(buf_free) struct buf input = {0};
        buf_put_u8(&input, codec_of(form));
        for (int frames = 0; frames < 2; frames++) {
            put_compressed(&input, form, view_text("again and again and again and again"));
            seed_bytes(seeds, buf_view(&input));
        }
    }
}

const struct subject batches_subjects[] = {
    {run_produced, seed_batches},
    {run_codec, seed_codecs},
    {run_imported, seed_batches},
    {0},
};
