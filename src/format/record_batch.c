#include "format/record_batch.h"

#include "base/checksum.h"

#include <inttypes.h>

enum {
    LENGTH_AT = 8,
    LEADER_EPOCH_AT = 12,
    CRC_AT = 17,
    ATTRIBUTES_AT = 21,
    MAX_TIMESTAMP_AT = 35,

    CODEC_MASK = 0x07,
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
    if (reader->header.attributes & BATCH_LOG_APPEND_TIME)
        out->timestamp = reader->header.max_timestamp;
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
    if (header->attributes & BATCH_CONTROL)
        return error_set(err, ERR_INVALID, "only the server writes control batches");
    if ((header->attributes & BATCH_TRANSACTIONAL) && header->producer_id == NO_PRODUCER)
        return error_set(err, ERR_INVALID, "a batch of a transaction needs a producer id");
    if (header->producer_id < NO_PRODUCER ||
        (header->producer_id >= 0 && (header->producer_epoch < 0 || header->first_sequence < 0)))
        return error_set(err, ERR_INVALID, "a batch has a negative producer id, epoch or sequence");
    return OK;
}

static enum status check_record(const struct record *record, const struct batch_rules *rules,
                                struct error *err)
{
    if (record->key.size + record->value.size + record->headers.size > RECORD_MAX_BYTES)
        return error_set(err, ERR_TOO_LARGE, "a record is larger than 64 MiB once decompressed");
    if (rules->needs_keys && record->key.data == NULL)
        return error_set(err, ERR_INVALID, "a compacted topic takes no record without a key");
    if (rules->limits_time && record->timestamp != NO_TIMESTAMP &&
        (record->timestamp < rules->earliest_ms || record->timestamp > rules->latest_ms))
        return error_set(err, ERR_OUT_OF_RANGE,
                         "timestamp %" PRId64 " is outside %" PRId64 " to %" PRId64
                         ", which message.timestamp.before.max.ms and after.max.ms allow",
                         record->timestamp, rules->earliest_ms, rules->latest_ms);
    return OK;
}

static enum status check_records(struct batch_reader *reader, const struct batch_rules *rules,
                                 int64_t *max_timestamp, struct error *err)
{
    const struct batch_header *header = &reader->header;
    int64_t count = 0;
    int64_t next = header->first_offset;
    for (struct record record; batch_reader_next(reader, &record); count++) {
        if (!rules->imported && record.offset != next)
            return error_set(err, ERR_INVALID, "the offsets in a batch do not count up from 0");
        if (rules->imported && (record.offset < next || record.offset > header->last_offset))
            return error_set(err, ERR_INVALID, "the offsets in a batch are out of order");
        TRY(check_record(&record, rules, err));
        next = record.offset + 1;
        *max_timestamp = MAX(*max_timestamp, record.timestamp);
    }
    if (reader->records.failed)
        return error_set(err, ERR_INVALID, "a batch holds a malformed record");
    if (count == 0 || count != header->count || next != header->last_offset + 1)
        return error_set(err, ERR_INVALID, "a batch's count of records is wrong");
    return OK;
}

static void amend(uint8_t *batch, struct batch_header *header, uint16_t attributes,
                  int64_t max_timestamp)
{
    store_u64(batch + MAX_TIMESTAMP_AT, (uint64_t)(header->max_timestamp = max_timestamp));
    store_u16(batch + ATTRIBUTES_AT, header->attributes = attributes);
    store_u32(batch + CRC_AT, header->crc = batch_crc(batch, header->size));
}

enum status batch_admit(uint8_t *batch, size_t size, struct batch_rules rules,
                        struct batch_header *out, struct error *err)
{
    if (size >= BATCH_HEADER_BYTES && !rules.imported)
        batch_stamp(batch, 0, 0);
    TRY(check_header(batch, size, out, err));
    if (rules.imported && out->producer_id != NO_PRODUCER)
        return error_set(err, ERR_INVALID, "an imported batch has no producer id");
    if (out->first_offset < 0 || out->last_offset < 0 || out->last_offset >= OFFSET_MAX ||
        out->last_offset - out->first_offset > INT32_MAX)
        return error_set(err, ERR_INVALID, "a batch's offsets are out of range");

    /* Some clients leave the greatest timestamp unset, and only a broker may set these flags. */
    uint16_t attributes =
        out->attributes & ~(DELETE_HORIZON | (rules.imported ? 0 : BATCH_LOG_APPEND_TIME));
    OWNED(batch_reader_free) struct batch_reader reader = {0};
    TRY(batch_reader_open(&reader, view_of(batch, size), err));
    reader.header.attributes = attributes;
    int64_t max_timestamp = NO_TIMESTAMP;
    TRY(check_records(&reader, &rules, &max_timestamp, err));
    if (max_timestamp != out->max_timestamp || attributes != out->attributes)
        amend(batch, out, attributes, max_timestamp);
    return OK;
}

void batch_set_append_time(uint8_t *batch, struct batch_header *header, int64_t now_ms)
{
    amend(batch, header, header->attributes | BATCH_LOG_APPEND_TIME, now_ms);
}

/* Writes the header of the batch that takes up `out` from `start` on. */
static void seal(struct buf *out, size_t start, struct batch_header *header, int32_t leader_epoch)
{
    header->size = out->size - start;
    out->size = start;
    buf_put_u64(out, (uint64_t)header->first_offset);
    buf_put_u32(out, (uint32_t)(header->size - LEADER_EPOCH_AT));
    buf_put_u32(out, (uint32_t)leader_epoch);
    buf_put_u8(out, 2);
    buf_put_u32(out, 0);
    buf_put_u16(out, header->attributes);
    buf_put_u32(out, (uint32_t)(header->last_offset - header->first_offset));
    buf_put_u64(out, (uint64_t)header->base_timestamp);
    buf_put_u64(out, (uint64_t)header->max_timestamp);
    buf_put_u64(out, (uint64_t)header->producer_id);
    buf_put_u16(out, (uint16_t)header->producer_epoch);
    buf_put_u32(out, (uint32_t)header->first_sequence);
    buf_put_u32(out, (uint32_t)header->count);
    out->size = start + header->size;
    store_u32(out->data + start + CRC_AT, header->crc = batch_crc(out->data + start, header->size));
}

enum status batch_filter(struct view batch, bool (*keeps)(void *context, int64_t offset),
                         void *context, struct buf *out, struct error *err)
{
    OWNED(batch_reader_free) struct batch_reader reader = {0};
    OWNED(buf_free) struct buf kept = {0};
    TRY(batch_reader_open(&reader, batch, err));
    struct batch_header header = reader.header;
    const uint8_t *start = reader.records.at;
    for (struct record record; batch_reader_next(&reader, &record); start = reader.records.at) {
        if (keeps(context, record.offset))
            buf_put(&kept, start, (size_t)(reader.records.at - start));
        else
            header.count--;
    }
    if (reader.records.failed)
        return error_set(err, ERR_CORRUPT, "a stored batch is malformed");
    out->size = 0;
    buf_extend(out, BATCH_HEADER_BYTES);
    if (header.count > 0)
        compress_into((struct compression){batch_codec(&header)}, buf_view(&kept), out);
    else
        header.attributes &= ~CODEC_MASK;
    struct cursor epoch = cursor_of(view_from(batch, LEADER_EPOCH_AT));
    seal(out, 0, &header, (int32_t)cursor_u32(&epoch));
    return OK;
}

enum status batch_recompress(struct view batch, struct compression how, struct batch_header *header,
                             struct buf *out, struct error *err)
{
    OWNED(batch_reader_free) struct batch_reader reader = {0};
    TRY(batch_reader_open(&reader, batch, err));
    out->size = 0;
    buf_extend(out, BATCH_HEADER_BYTES);
    compress_into(how, cursor_rest(&reader.records), out);
    *header = reader.header;
    header->attributes = (header->attributes & ~CODEC_MASK) | how.codec;
    seal(out, 0, header, 0);
    return OK;
}

static struct batch_header header_without_producer(int64_t first_offset, int64_t base_timestamp)
{
    return (struct batch_header){
        .first_offset = first_offset,
        .last_offset = first_offset,
        .base_timestamp = base_timestamp,
        .max_timestamp = NO_TIMESTAMP,
        .producer_id = NO_PRODUCER,
        .producer_epoch = -1,
        .first_sequence = -1,
    };
}

static inline void put_record(struct buf *out, struct batch_header *header,
                              const struct record *record)
{
    header->count++;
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

bool batch_writer_fits(const struct batch_writer *writer, const struct record *record)
{
    /* Clients differ on a delta that overflows, and on a base timestamp that is absent. */
    const struct batch_header *header = &writer->header;
    return record->offset - header->first_offset <= INT32_MAX &&
           (record->timestamp == header->base_timestamp ||
            (!writer->log_append_time && record->timestamp >= 0 && header->base_timestamp >= 0));
}

void batch_writer_add(struct batch_writer *writer, const struct record *record)
{
    if (writer->header.count > 0 && !batch_writer_fits(writer, record))
        batch_writer_flush(writer);
    if (writer->header.count == 0) {
        writer->start = writer->out->size;
        buf_extend(writer->out, BATCH_HEADER_BYTES);
        writer->header = header_without_producer(record->offset, record->timestamp);
    }
    put_record(writer->out, &writer->header, record);
}

void batch_writer_flush(struct batch_writer *writer)
{
    struct batch_header *header = &writer->header;
    struct buf *out = writer->out;
    if (header->count == 0)
        return;
    if (writer->codec != CODEC_NONE) {
        OWNED(buf_free) struct buf packed = {0};
        size_t records_at = writer->start + BATCH_HEADER_BYTES;
        compress_into((struct compression){writer->codec}, view_from(buf_view(out), records_at),
                      &packed);
        out->size = records_at;
        buf_put_view(out, buf_view(&packed));
    }
    if (writer->log_append_time)
        header->max_timestamp = header->base_timestamp;
    header->attributes = writer->codec | (writer->log_append_time ? BATCH_LOG_APPEND_TIME : 0);
    seal(out, writer->start, header, writer->leader_epoch);
    header->count = 0;
}

void batch_put_flagged_gap(struct buf *out, int64_t first_offset, int64_t last_offset,
                           int32_t leader_epoch, uint16_t attributes)
{
    /* A reader that asks for an earlier offset is given this batch all the same. */
    struct batch_header header =
        header_without_producer(MAX(first_offset, last_offset - INT32_MAX), NO_TIMESTAMP);
    header.last_offset = last_offset;
    header.attributes = attributes;
    if (attributes & BATCH_TRANSACTIONAL)
        header.producer_id = header.producer_epoch = 0;
    buf_extend(out, BATCH_HEADER_BYTES);
    seal(out, out->size - BATCH_HEADER_BYTES, &header, leader_epoch);
}

void batch_put_gap(struct buf *out, int64_t first_offset, int64_t last_offset, int32_t leader_epoch)
{
    batch_put_flagged_gap(out, first_offset, last_offset, leader_epoch, 0);
}

void batch_put_marker(struct buf *out, const struct batch_marker *marker)
{
    /* Each starts with a version of 0. The key has the outcome, the value a coordinator's epoch. */
    const uint8_t key[4] = {0, 0, 0, marker->commit};
    const uint8_t value[6] = {0};
    struct record record = {0, marker->timestamp, view_of(key, sizeof key),
                            view_of(value, sizeof value), view_of("", 1)};
    struct batch_header header = header_without_producer(0, marker->timestamp);
    header.attributes = BATCH_TRANSACTIONAL | BATCH_CONTROL;
    header.producer_id = marker->producer_id;
    header.producer_epoch = marker->producer_epoch;
    size_t start = out->size;
    buf_extend(out, BATCH_HEADER_BYTES);
    put_record(out, &header, &record);
    seal(out, start, &header, 0);
}

bool batch_marker_commits(struct view batch)
{
    OWNED(batch_reader_free) struct batch_reader reader = {0};
    struct record record;
    return batch_reader_open(&reader, batch, &(struct error){0}) == OK &&
           batch_reader_next(&reader, &record) && view_equal(record.key, view_of("\0\0\0\1", 4));
}
