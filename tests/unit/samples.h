/* Records whose every byte follows from their number, so that a reader can check them alone. */
#pragma once

#include "format/record_batch.h"

/* Record `n` of a series is meant for offset `n`. */
struct series {
    uint64_t tag;
    size_t noise_bytes; /* if set, values are this much binary noise rather than JSON */
};

struct producer_mark {
    int64_t id;
    int16_t epoch;
    int32_t sequence;
};

#define UNMARKED ((struct producer_mark){NO_PRODUCER, -1, -1})

int64_t sample_timestamp(int64_t n);
/* The record borrows from `storage`. */
struct record sample_record(struct series series, int64_t n, struct buf *storage);
/* Replaces the contents of `out` with one batch, as a producer would send it. */
void sample_batch(struct series series, int64_t first, int count, struct producer_mark mark,
                  struct buf *out);
/* Makes the length and the CRC of a batch right again after an edit. */
void batch_reseal(struct buf *batch);
bool records_identical(const struct record *a, const struct record *b);
/* Checks batches against the series from `*next` on, and moves `*next` past them. */
MUST_USE enum status samples_check(struct series series, struct view batches, int64_t *next,
                                   struct error *err);
