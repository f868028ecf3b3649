#include "format/record_batch.h"

#include "base/checksum.h"

enum {
    LENGTH_AT = 8,
    LEADER_EPOCH_AT = 12,
    CRC_AT = 17,
    ATTRIBUTES_AT = 21,
    MAX_TIMESTAMP_AT = 35,

    CODEC_MASK = 0x07,
    LOG_APPEND_TIME = 0x08,
    TRANSACTIONAL = 0x10,
    CONTROL = 0x20,
    DELETE_HORIZON = 0x40,
};

bool batch_parse_header(struct view bytes, struct batch_header *out)
{
    struct cursor in = cursor_of(bytes);
    out->first_offset = (int64_t)cursor_u64(&in);
    out->size = (size_t)cursor_u32(&in) + LEADER_EPOCH_AT;
    cursor_u32(&in);
    out->magic = (int8_t)cursor_u8(&in);
    out->crc = cursor_u32(&in);
    out->attributes = cursor_u16(&in);
    out->last_offset = (int64_t)((uint64_t)out->first_offset + cursor_u32(&in));
    out->base_timestamp = (int64_t)cursor_u64(&in);
    out->max_timestamp = (int64_t)cursor_u64(&in);
    out->producer_id = (int64_t)cursor_u64(&in);
    out->producer_epoch = (int16_t)cursor_u16(&in);
    out->first_sequence = (int32_t)cursor_u32(&in);
    out->count = (int32_t)cursor_u32(&in);
    return !in.failed && out->size >= BATCH_HEADER_BYTES && out->size <= bytes.size;
}

enum codec batch_codec(const struct batch_header *header)
{
    return header->attributes & CODEC_MASK;
}

static uint32_t batch_crc(const uint8_t *batch, size_t size)
{
    return crc32c(0, view_of(batch + ATTRIBUTES_AT, size - ATTRIBUTES_AT));
}

void batch_stamp(uint8_t *batch, int64_t first_offset, int32_t leader_epoch)
{
    store_u64(batch, (uint64_t)first_offset);
    store_u32(batch + LEADER_EPOCH_AT, (uint32_t)leader_epoch);
}

enum status batch_reader_open(struct batch_reader *reader, struct view batch, struct error *err)
{
    if (!batch_parse_header(batch, &reader->header))
        return error_set(err, ERR_CORRUPT, "a batch is cut short");
    struct view records =
        view_of(batch.data + BATCH_HEADER_BYTES, reader->header.size - BATCH_HEADER_BYTES);
    if (batch_codec(&reader->header) != CODEC_NONE) {
        TRY(decompress(batch_codec(&reader->header), records, BATCH_DECOMPRESSED_MAX_BYTES,
                       &reader->decompressed, err));
        records = buf_view(&reader->decompressed);
    }
    reader->records = cursor_of(records);
    return OK;
}

static bool headers_are_sound(struct view headers)
{
    struct cursor in = cursor_of(headers);
    int64_t count = cursor_varint(&in);
    for (; count > 0 && !in.failed; count--) {
        if (cursor_sized(&in).data == NULL)
            return false;
        cursor_sized(&in);
    }
    return count == 0 && cursor_done(&in);
}

bool batch_reader_next(struct batch_reader *reader, struct record *out)
{
    if (cursor_left(&reader->records) == 0)
        return false;
    struct cursor in = cursor_of(cursor_sized(&reader->records));
    /* Every client writes no attributes, and some cannot read past a record that has any. */
    if (cursor_u8(&in) != 0)
        cursor_fail(&in);
    /* The sums wrap, as they do in Java. */
    out->timestamp =
        (int64_t)((uint64_t)reader->header.base_timestamp + (uint64_t)cursor_varint(&in));
    out->offset = (int64_t)((uint64_t)reader->header.first_offset + (uint64_t)cursor_varint(&in));
    out->key = cursor_sized(&in);
    out->value = cursor_sized(&in);
    out->headers = cursor_rest(&in);
    if (!headers_are_sound(out->headers))
        cursor_fail(&reader->records);
    return !reader->records.failed;
}

void batch_reader_free(struct batch_reader *reader)
{
    buf_free(&reader->decompressed);
}

static enum status check_header(const uint8_t *batch, size_t size, struct batch_header *header,
                                struct error *err)
{
    bool whole = batch_parse_header(view_of(batch, size), header);
    if (size > CRC_AT && header->magic != 2)
        return error_set(err, ERR_INVALID, "only record batches of format 2 are accepted");
    if (!whole)
        return error_set(err, ERR_CORRUPT, "a batch is cut short");
    if (header->size != size)
        return error_set(err, ERR_INVALID, "a request must hold one batch for each partition");
    if (header->crc != batch_crc(batch, size))
        return error_set(err, ERR_CORRUPT, "a batch fails its CRC");
    if (header->attributes & (TRANSACTIONAL | CONTROL))
        return error_set(err, ERR_INVALID, "transactions are not supported in this version");
    if (header->producer_id < NO_PRODUCER ||
        (header->producer_id >= 0 && (header->producer_epoch < 0 || header->first_sequence < 0)))
        return error_set(err, ERR_INVALID, "a batch has a negative producer id, epoch or sequence");
    return OK;
}

enum status batch_admit(uint8_t *batch, size_t size, struct batch_header *out, struct error *err)
{
    if (size >= BATCH_HEADER_BYTES)
        batch_stamp(batch, 0, 0);
    TRY(check_header(batch, size, out, err));
    OWNED(batch_reader_free) struct batch_reader reader = {0};
    TRY(batch_reader_open(&reader, view_of(batch, size), err));
    int64_t count = 0;
    int64_t max_timestamp = NO_TIMESTAMP;
    for (struct record record; batch_reader_next(&reader, &record); count++) {
        if (record.offset != count)
            return error_set(err, ERR_INVALID, "the offsets in a batch do not count up from 0");
        if (record.key.size + record.value.size + record.headers.size > RECORD_MAX_BYTES)
            return error_set(err, ERR_TOO_LARGE,
                             "a record is larger than 64 MiB once decompressed");
        max_timestamp = MAX(max_timestamp, record.timestamp);
    }
    if (reader.records.failed)
        return error_set(err, ERR_INVALID, "a batch holds a malformed record");
    if (count == 0 || count != out->count || count != out->last_offset + 1)
        return error_set(err, ERR_INVALID, "a batch's count of records is wrong");

    /* Some clients leave the greatest timestamp unset, and only a broker may set these flags. */
    uint16_t attributes = out->attributes & ~(LOG_APPEND_TIME | DELETE_HORIZON);
    if (max_timestamp != out->max_timestamp || attributes != out->attributes) {
        store_u64(batch + MAX_TIMESTAMP_AT, (uint64_t)(out->max_timestamp = max_timestamp));
        store_u16(batch + ATTRIBUTES_AT, out->attributes = attributes);
        store_u32(batch + CRC_AT, out->crc = batch_crc(batch, size));
    }
    return OK;
}

/* Clients differ on a delta that overflows, and on a base timestamp that is absent. */
static bool fits_batch(const struct batch_header *header, const struct record *record)
{
    return record->offset - header->first_offset <= INT32_MAX &&
           (record->timestamp == header->base_timestamp ||
            (record->timestamp >= 0 && header->base_timestamp >= 0));
}

void batch_writer_add(struct batch_writer *writer, const struct record *record)
{
    struct batch_header *header = &writer->header;
    struct buf *out = writer->out;
    if (header->count > 0 && !fits_batch(header, record))
        batch_writer_flush(writer);
    if (header->count++ == 0) {
        writer->start = out->size;
        buf_extend(out, BATCH_HEADER_BYTES);
        header->first_offset = record->offset;
        header->base_timestamp = record->timestamp;
        header->max_timestamp = NO_TIMESTAMP;
    }
    header->last_offset = record->offset;
    header->max_timestamp = MAX(header->max_timestamp, record->timestamp);

    uint64_t time_delta = zigzag(record->timestamp - header->base_timestamp);
    uint64_t offset_delta = zigzag(record->offset - header->first_offset);
    size_t size = 1 + uvarint_size(time_delta) + uvarint_size(offset_delta) +
                  sized_bytes(record->key) + sized_bytes(record->value) + record->headers.size;
    buf_put_varint(out, (int64_t)size);
    buf_put_u8(out, 0);
    buf_put_uvarint(out, time_delta);
    buf_put_uvarint(out, offset_delta);
    buf_put_sized(out, record->key);
    buf_put_sized(out, record->value);
    buf_put_view(out, record->headers);
}

void batch_writer_flush(struct batch_writer *writer)
{
    struct batch_header *header = &writer->header;
    struct buf *out = writer->out;
    if (header->count == 0)
        return;
    size_t size = out->size - writer->start;
    out->size = writer->start;
    buf_put_u64(out, (uint64_t)header->first_offset);
    buf_put_u32(out, (uint32_t)(size - LEADER_EPOCH_AT));
    buf_put_u32(out, (uint32_t)writer->leader_epoch);
    buf_put_u8(out, 2);
    buf_put_u32(out, 0);
    buf_put_u16(out, CODEC_NONE);
    buf_put_u32(out, (uint32_t)(header->last_offset - header->first_offset));
    buf_put_u64(out, (uint64_t)header->base_timestamp);
    buf_put_u64(out, (uint64_t)header->max_timestamp);
    buf_put_u64(out, (uint64_t)NO_PRODUCER);
    buf_put_u16(out, UINT16_MAX);
    buf_put_u32(out, UINT32_MAX);
    buf_put_u32(out, (uint32_t)header->count);
    out->size = writer->start + size;
    store_u32(out->data + writer->start + CRC_AT, batch_crc(out->data + writer->start, size));
    header->count = 0;
}
