/* Record batches from producers, sound and not, in every codec. */
#include "base/random.h"
#include "samples.h"
#include "support.h"

#include <lz4frame.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

enum {
    MAGIC_AT = 16,
    ATTRIBUTES_LOW_AT = 22,
    LAST_DELTA_LOW_AT = 26,
    MAX_TIMESTAMP_AT = 35,
    COUNT_LOW_AT = 60,
    RECORDS = 20,
    XERIAL = CODEC_ZSTD + 1, /* Snappy, as Java frames it */
};

static const struct series series = {1};

static void put_gzip(struct buf *out, struct view in, size_t room)
{
    z_stream stream = {.next_in = (Bytef *)in.data,
                       .avail_in = (uInt)in.size,
                       .next_out = out->data + out->size,
                       .avail_out = (uInt)room};
    assert_int_equal(deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + 16, 8, 0), Z_OK);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    out->size += stream.total_out;
    deflateEnd(&stream);
}

static void put_compressed(struct buf *out, int codec, struct view in)
{
    size_t room = 2 * in.size + KIB;
    uint8_t *to = buf_reserve(out, room);
    if (codec == CODEC_NONE) {
        buf_put_view(out, in);
    } else if (codec == CODEC_GZIP) {
        put_gzip(out, in, room);
    } else if (codec == CODEC_SNAPPY) {
        assert_int_equal(snappy_compress((const char *)in.data, in.size, (char *)to, &room), 0);
        out->size += room;
    } else if (codec == CODEC_LZ4) {
        out->size += LZ4F_compressFrame(to, room, in.data, in.size, NULL);
    } else if (codec == CODEC_ZSTD) {
        out->size += ZSTD_compress(to, room, in.data, in.size, 1);
    } else {
        buf_put(out, "\x82SNAPPY\0\0\0\0\1\0\0\0\1", 16);
        for (size_t half = 0; half < 2; half++) {
            size_t start = out->size;
            buf_put_u32(out, 0);
            put_compressed(out, CODEC_SNAPPY,
                           half ? view_from(in, in.size / 2) : view_of(in.data, in.size / 2));
            store_u32(out->data + start, (uint32_t)(out->size - start - 4));
        }
    }
}

static enum codec codec_of(int codec)
{
    return codec == XERIAL ? CODEC_SNAPPY : codec;
}

static void make_batch(int codec, struct buf *out)
{
    OWNED(buf_free) struct buf plain = {0};
    sample_batch(series, 0, RECORDS, UNMARKED, &plain);
    out->size = 0;
    buf_put(out, plain.data, BATCH_HEADER_BYTES);
    out->data[ATTRIBUTES_LOW_AT] = codec_of(codec);
    put_compressed(out, codec, view_from(buf_view(&plain), BATCH_HEADER_BYTES));
    batch_reseal(out);
}

/* On a copy of the exact size, so that the sanitizer sees a read past its end. */
static enum status admit(const struct buf *batch, struct error *err)
{
    OWNED(mem_release) uint8_t *copy = mem_resize(NULL, batch->size);
    memcpy(copy, batch->data, batch->size);
    struct batch_header header;
    TRY(batch_admit(copy, batch->size, (struct batch_rules){0}, &header, err));
    OWNED(batch_reader_free) struct batch_reader reader = {0};
    assert_int_equal(batch_reader_open(&reader, view_of(copy, batch->size), err), OK);
    int32_t count = 0;
    for (struct record record; batch_reader_next(&reader, &record); count++)
        assert_true(record.offset == count && record.timestamp <= header.max_timestamp);
    assert_false(reader.records.failed);
    assert_int_equal(count, header.count);
    return OK;
}

static void every_codec_is_read(void **state)
{
    (void)state;
    OWNED(buf_free) struct buf batch = {0};
    for (int codec = CODEC_NONE; codec <= XERIAL; codec++) {
        make_batch(codec, &batch);
        assert_ok(admit(&batch, &err));
        int64_t next = 0;
        assert_ok(samples_check(series, buf_view(&batch), &next, &err));
        assert_int_equal(next, RECORDS);
    }
}

static void a_batch_cut_anywhere_is_refused(void **state)
{
    (void)state;
    OWNED(buf_free) struct buf batch = {0};
    struct error err;
    for (int codec = CODEC_NONE; codec <= XERIAL; codec++) {
        make_batch(codec, &batch);
        while (--batch.size > 0) {
            assert_int_equal(admit(&batch, &err), ERR_CORRUPT);
            if (batch.size < BATCH_HEADER_BYTES)
                continue;
            batch_reseal(&batch);
            assert_int_not_equal(admit(&batch, &err), OK);
        }
    }
}

static void a_header_that_lies_is_refused(void **state)
{
    (void)state;
    const struct {
        size_t at;
        uint8_t value;
        enum status status;
    } edits[] = {
        {MAGIC_AT, 1, ERR_INVALID},
        {ATTRIBUTES_LOW_AT, 0x10, ERR_INVALID}, /* transactional */
        {ATTRIBUTES_LOW_AT, 0x20, ERR_INVALID}, /* control */
        {ATTRIBUTES_LOW_AT, 5, ERR_CORRUPT},    /* no such codec */
        {ATTRIBUTES_LOW_AT, CODEC_ZSTD, ERR_CORRUPT},
        {LAST_DELTA_LOW_AT, RECORDS, ERR_INVALID},
        {COUNT_LOW_AT, RECORDS - 1, ERR_INVALID},
        {COUNT_LOW_AT - 3, 0x7f, ERR_INVALID},
        {BATCH_HEADER_BYTES, 1, ERR_INVALID}, /* a record of length -1 */
    };
    OWNED(buf_free) struct buf batch = {0};
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        make_batch(CODEC_NONE, &batch);
        batch.data[edits[i].at] = edits[i].value;
        assert_status(admit(&batch, &err), edits[i].at == MAGIC_AT ? ERR_INVALID : ERR_CORRUPT);
        batch_reseal(&batch);
        assert_status(admit(&batch, &err), edits[i].status);
    }
    sample_batch(series, 0, 1, (struct producer_mark){1, 0, -1}, &batch);
    assert_status(admit(&batch, &err), ERR_INVALID);
    sample_batch(series, 0, 1, UNMARKED, &batch);
    buf_put_u8(&batch, 0);
    assert_status(admit(&batch, &err), ERR_INVALID);
}

static void an_unset_greatest_timestamp_is_corrected(void **state)
{
    (void)state;
    OWNED(buf_free) struct buf sound = {0};
    OWNED(buf_free) struct buf batch = {0};
    make_batch(CODEC_LZ4, &sound);
    make_batch(CODEC_LZ4, &batch);
    store_u64(batch.data + MAX_TIMESTAMP_AT, UINT64_MAX);
    batch_reseal(&batch);
    assert_ok(batch_admit(batch.data, batch.size, (struct batch_rules){0},
                          &(struct batch_header){0}, &err));
    assert_views_equal(buf_view(&batch), buf_view(&sound));
}

static void a_mutated_batch_is_refused_or_wholly_readable(void **state)
{
    (void)state;
    OWNED(buf_free) struct buf sound = {0};
    OWNED(buf_free) struct buf batch = {0};
    uint64_t seed = 1;
    int admitted = 0;
    for (int codec = CODEC_NONE; codec <= XERIAL; codec++) {
        make_batch(codec, &sound);
        for (int round = 0; round < 1000; round++) {
            batch.size = 0;
            buf_put_view(&batch, buf_view(&sound));
            for (uint64_t edits = 1 + seeded_below(&seed, 3); edits > 0; edits--) {
                uint8_t *byte = &batch.data[seeded_below(&seed, batch.size)];
                *byte = round % 2 ? 0xff : (uint8_t)seeded_next(&seed);
            }
            batch_reseal(&batch);
            admitted += admit(&batch, &(struct error){0}) == OK;
        }
    }
    assert_int_in_range(admitted, 500, 5000);
}

static void decompression_stops_at_its_limit(void **state)
{
    (void)state;
    const size_t size = 4 * MIB;
    OWNED(mem_release) uint8_t *zeros = mem_zeroed(size);
    for (int codec = CODEC_GZIP; codec <= XERIAL; codec++) {
        OWNED(buf_free) struct buf bomb = {0};
        OWNED(buf_free) struct buf out = {0};
        put_compressed(&bomb, codec, view_of(zeros, size));
        assert_status(decompress(codec_of(codec), buf_view(&bomb), KIB, &out, &err), ERR_TOO_LARGE);
        assert_true(out.capacity <= MIB);
        assert_status(decompress(codec_of(codec), buf_view(&bomb), size - 1, &out, &err),
                      ERR_TOO_LARGE);
        assert_ok(decompress(codec_of(codec), buf_view(&bomb), size, &out, &err));
        assert_true(view_equal(buf_view(&out), view_of(zeros, size)));
    }
}

static void the_writer_keeps_extreme_timestamps_and_far_offsets(void **state)
{
    (void)state;
    const struct record records[] = {{0, INT64_MAX}, {1, 0},         {2, NO_TIMESTAMP},
                                     {3, INT64_MIN}, {4, INT64_MAX}, {(int64_t)1 << 40, 5}};
    OWNED(buf_free) struct buf out = {0};
    struct batch_writer writer = {&out};
    for (size_t i = 0; i < COUNT_OF(records); i++)
        batch_writer_add(&writer, &(struct record){records[i].offset, records[i].timestamp,
                                                   .headers = view_of("", 1)});
    batch_writer_flush(&writer);
    OWNED(batch_reader_free) struct batch_reader reader = {0};
    size_t count = 0;
    for (struct view rest = buf_view(&out); rest.size; rest = view_from(rest, reader.header.size)) {
        assert_ok(batch_reader_open(&reader, rest, &err));
        for (struct record got; count < COUNT_OF(records) && batch_reader_next(&reader, &got);
             count++) {
            assert_int_equal(got.offset, records[count].offset);
            assert_int_equal(got.timestamp, records[count].timestamp);
        }
        assert_int_equal(reader.header.last_offset, records[count - 1].offset);
    }
    assert_int_equal(count, COUNT_OF(records));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_codec_is_read),
        cmocka_unit_test(a_batch_cut_anywhere_is_refused),
        cmocka_unit_test(a_header_that_lies_is_refused),
        cmocka_unit_test(an_unset_greatest_timestamp_is_corrected),
        cmocka_unit_test(a_mutated_batch_is_refused_or_wholly_readable),
        cmocka_unit_test(decompression_stops_at_its_limit),
        cmocka_unit_test(the_writer_keeps_extreme_timestamps_and_far_offsets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
