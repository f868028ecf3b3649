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

/* A batch's attributes, beside its codec. */
enum {
    BATCH_LOG_APPEND_TIME = 0x08,
    BATCH_TRANSACTIONAL = 0x10,
    BATCH_CONTROL = 0x20,
};

/* No stream goes beyond it, so that sums of offsets cannot overflow. */
#define OFFSET_MAX ((int64_t)1 << 62)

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

/* What a batch must be, beyond well formed. Zeroed rules take any producer's batch. */
struct batch_rules {
    bool imported; /* it keeps its offsets, gaps and type of timestamp, and has no producer */
    bool needs_keys;
    bool limits_time; /* a timestamp outside the next two gives ERR_OUT_OF_RANGE */
    int64_t earliest_ms;
    int64_t latest_ms;
};

/* Checks a client's batch down to every record, and corrects its greatest timestamp. */
MUST_USE enum status batch_admit(uint8_t *batch, size_t size, struct batch_rules rules,
                                 struct batch_header *out, struct error *err);
/* Gives all the records of an admitted batch the server's time. */
void batch_set_append_time(uint8_t *batch, struct batch_header *header, int64_t now_ms);
/* Replaces the contents of `out` with the same batch in another codec, and updates `header`. */
MUST_USE enum status batch_recompress(struct view batch, struct compression how,
                                      struct batch_header *header, struct buf *out,
                                      struct error *err);
/* The same, but with only the records that `keeps` passes. Its offsets and its producer stay. */
MUST_USE enum status batch_filter(struct view batch, bool (*keeps)(void *context, int64_t offset),
                                  void *context, struct buf *out, struct error *err);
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

/* Appends batches with no producer to `out`. Start one with `out`, and any of the three members
 * after it, which may change only between batches. */
struct batch_writer {
    struct buf *out;
    int32_t leader_epoch;
    enum codec codec;
    bool log_append_time;
    size_t start;
    struct batch_header header;
};

/* Whether the record can join the batch under way. If not, adding it starts another. */
bool batch_writer_fits(const struct batch_writer *writer, const struct record *record);
void batch_writer_add(struct batch_writer *writer, const struct record *record);
/* Ends the batch, if one has records. The next record starts another. */
void batch_writer_flush(struct batch_writer *writer);

/* Appends a batch with no records, which takes a reader past these offsets. */
void batch_put_gap(struct buf *out, int64_t first_offset, int64_t last_offset,
                   int32_t leader_epoch);
/* The same with attributes. One that is transactional is producer 0's. */
void batch_put_flagged_gap(struct buf *out, int64_t first_offset, int64_t last_offset,
                           int32_t leader_epoch, uint16_t attributes);

/* The end of a producer's transaction in one stream. */
struct batch_marker {
    int64_t producer_id;
    int16_t producer_epoch;
    bool commit;
    int64_t timestamp;
};

/* Appends a control batch, which has yet to be stamped. */
void batch_put_marker(struct buf *out, const struct batch_marker *marker);
/* Whether a control batch that we wrote commits. */
bool batch_marker_commits(struct view batch);
