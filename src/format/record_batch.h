/* Kafka's record batch, format 2: checking, reading and writing. */
#pragma once

#include "base/cursor.h"
#include "base/memory.h"
#include "format/compression.h"

#define BATCH_DECOMPRESSED_MAX_BYTES (128 * MIB)

/* A replay is not compressed, and clients refuse a response of 100 MB. */
#define RECORD_MAX_BYTES (64 * MIB)

enum {
    BATCH_HEADER_BYTES = 61,
    NO_TIMESTAMP = -1,
    NO_PRODUCER = -1,
};

struct batch_header {
    size_t size; /* of the whole batch */
    int64_t first_offset;
    int64_t last_offset;
    int8_t magic;
    uint32_t crc;
    uint16_t attributes;
    int64_t base_timestamp;
    int64_t max_timestamp;
    int64_t producer_id;
    int16_t producer_epoch;
    int32_t first_sequence;
    int32_t count;
};

struct record {
    int64_t offset;
    int64_t timestamp;
    struct view key;
    struct view value;
    struct view headers; /* as encoded: their count, then each key and value */
};

/* Reads the header of the batch that `bytes` starts with, if the whole batch is there. */
MUST_USE bool batch_parse_header(struct view bytes, struct batch_header *out);
enum codec batch_codec(const struct batch_header *header);
/* Checks a producer's batch down to every record, and corrects its greatest timestamp. */
MUST_USE enum status batch_admit(uint8_t *batch, size_t size, struct batch_header *out,
                                 struct error *err);
/* Gives a batch its place in a stream. The CRC does not cover these. */
void batch_stamp(uint8_t *batch, int64_t first_offset, int32_t leader_epoch);

/* Start one zeroed. It may be opened again and again. */
struct batch_reader {
    struct batch_header header;
    struct cursor records;
    struct buf decompressed;
};

MUST_USE enum status batch_reader_open(struct batch_reader *reader, struct view batch,
                                       struct error *err);
/* False at the end, or if a record is malformed, when `records.failed` is set. */
bool batch_reader_next(struct batch_reader *reader, struct record *out);
void batch_reader_free(struct batch_reader *reader);

/* Appends uncompressed batches with no producer to `out`. Start one with its first two members. */
struct batch_writer {
    struct buf *out;
    int32_t leader_epoch;
    size_t start;
    struct batch_header header;
};

void batch_writer_add(struct batch_writer *writer, const struct record *record);
/* Ends the batch, if one has records. The next record starts another. */
void batch_writer_flush(struct batch_writer *writer);
