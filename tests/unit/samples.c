#include "samples.h"

#include "base/checksum.h"
#include "support.h"

#include <inttypes.h>

/* From Kafka's description of the format. */
enum {
    LENGTH_AT = 8,
    CRC_AT = 17,
    PRODUCER_ID_AT = 43,
    PRODUCER_EPOCH_AT = 51,
    SEQUENCE_AT = 53,
};

int64_t sample_timestamp(int64_t n)
{
    return 1700000000000 + 10 * n;
}

struct record sample_record(struct series series, int64_t n, struct buf *storage)
{
    storage->size = 0;
    if (series.noise_bytes > 0)
        put_noise(storage, series.noise_bytes, series.tag << 32 ^ (uint64_t)n);
    else
        buf_printf(storage, "{\"tag\":%" PRIu64 ", \"n\":%" PRId64 ",\"price\":%d.50}", series.tag,
                   n, (int)(n % 100));
    struct view value = buf_view(storage);
    struct view one_header = view_text("\x02\x02h\x02v");
    return (struct record){
        .offset = n,
        .timestamp = sample_timestamp(n),
        .key = n % 3 ? view_of(value.data, (size_t)(n % 3 - 1) * 9) : (struct view){0},
        .value = value,
        .headers = n % 2 ? one_header : view_of("", 1),
    };
}

void batch_reseal(struct buf *batch)
{
    store_u32(batch->data + LENGTH_AT, (uint32_t)(batch->size - LENGTH_AT - 4));
    store_u32(batch->data + CRC_AT, crc32c(0, view_from(buf_view(batch), CRC_AT + 4)));
}

void sample_batch(struct series series, int64_t first, int count, struct producer_mark mark,
                  struct buf *out)
{
    out->size = 0;
    OWNED(buf_free) struct buf storage = {0};
    struct batch_writer writer = {out};
    for (int i = 0; i < count; i++) {
        struct record record = sample_record(series, first + i, &storage);
        record.offset = i;
        batch_writer_add(&writer, &record);
    }
    batch_writer_flush(&writer);
    store_u64(out->data + PRODUCER_ID_AT, (uint64_t)mark.id);
    store_u16(out->data + PRODUCER_EPOCH_AT, (uint16_t)mark.epoch);
    store_u32(out->data + SEQUENCE_AT, (uint32_t)mark.sequence);
    batch_reseal(out);
}

bool records_identical(const struct record *a, const struct record *b)
{
    return a->offset == b->offset && a->timestamp == b->timestamp &&
           views_identical(a->key, b->key) && views_identical(a->value, b->value) &&
           views_identical(a->headers, b->headers);
}

enum status samples_check(struct series series, struct view batches, int64_t *next,
                          struct error *err)
{
    OWNED(batch_reader_free) struct batch_reader reader = {0};
    OWNED(buf_free) struct buf storage = {0};
    int64_t from = *next;
    for (; batches.size > 0; batches = view_from(batches, reader.header.size)) {
        TRY(batch_reader_open(&reader, batches, err));
        for (struct record got; batch_reader_next(&reader, &got);) {
            if (got.offset < from && *next == from)
                continue; /* the first batch may start earlier */
            struct record expected = sample_record(series, (*next)++, &storage);
            if (!records_identical(&got, &expected))
                return error_set(err, ERR_CORRUPT, "offset %" PRId64 " is not record %" PRId64,
                                 got.offset, expected.offset);
        }
        if (reader.records.failed)
            return error_set(err, ERR_CORRUPT, "a batch is malformed");
    }
    return OK;
}
