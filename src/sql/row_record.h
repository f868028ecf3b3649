/* Makes a Kafka record of a table's row. Its value is a JSON object of the columns. A row that came
 * from a topic gets its key, headers and timestamp back, and its value if that was no object. */
#pragma once

#include "format/record_batch.h"
#include "sql/feed.h"

/* Start one zeroed but for `key_column`, which may be NULL. */
struct row_encoder {
    const char *key_column;

    bool is_from_topic;
    VEC(uint8_t) roles; /* of the columns */
    size_t key_position;
    struct buf key;
    struct buf value;
    struct buf headers;
};

/* The record lasts until the next call. `*partition` is the one that it came from, or -1. */
MUST_USE enum status row_encode(struct row_encoder *encoder, const struct feed_row *row,
                                struct record *out, int32_t *partition, struct error *err);
void row_encoder_free(struct row_encoder *encoder);
