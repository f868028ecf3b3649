/* Rebuilds records from the columns of one block of rows. Conversion checks every record with the
 * same code that later replays it. */
#pragma once

#include "convert/layout.h"
#include "convert/shape.h"
#include "format/record_batch.h"

/* A rebuilt record. Its value, key and headers lie one after the other in a buffer. */
struct row {
    int64_t offset;
    int64_t timestamp;
    size_t start;
    int32_t partition;
    int32_t value_size; /* -1 for null */
    int32_t key_size;   /* likewise */
    int32_t headers_size;
};

/* Where a row starts among a repeated column's levels. */
struct level_mark {
    size_t row;
    size_t level;
};

/* The level after the last of the row that starts at `level`. */
static inline size_t row_end(const struct column *column, size_t level)
{
    do
        level++;
    while (level < column->repetitions.count && column->repetitions.items[level] != 0);
    return level;
}

/* Start one zeroed. */
struct rebuilder {
    const struct columns *columns;
    size_t own[OWN_COLUMNS];
    struct map index;
    struct arena arena;
    VEC(struct shape) shapes;
    size_t *next_values;      /* for each column */
    struct level_mark *marks; /* likewise, but only those of maps' keys move */
    size_t next_header_level;
    size_t row;
    bool failed;
};

/* Begins a block. The columns may still grow, by whole rows. */
MUST_USE bool rebuilder_start(struct rebuilder *rebuilder, const struct columns *columns);
/* Appends the next record's bytes to `out`. False if the columns make no sense. */
MUST_USE bool rebuild_row(struct rebuilder *rebuilder, struct buf *out, struct row *row);
void rebuilder_free(struct rebuilder *rebuilder);

struct rebuilt_rows {
    VEC(struct row) rows;
    struct buf bytes;
};

/* Replaces the contents of `out` with a whole block. False if the columns make no sense. */
MUST_USE bool rebuild_rows(const struct columns *columns, size_t rows, struct rebuilt_rows *out,
                           uint64_t *checksum);
void rebuilt_rows_free(struct rebuilt_rows *rebuilt);

struct record row_record(const struct row *row, const struct buf *bytes);
/* Adds a record to the checksum of its block, which starts at 0. */
uint64_t record_checksum(uint64_t sum, int32_t partition, const struct record *record);
