/* Parquet files from and to columns, by way of libparquet. No exception leaves these functions. */
#pragma once

#include "base/arena.h"
#include "format/column.h"
#include "format/data_file.h"

enum {
    PARQUET_PAGE_ROWS = 8192
};

struct parquet_sink {
    enum status (*write)(void *context, struct view bytes, struct error *err);
    void *context;
    size_t page_rows; /* 0 for PARQUET_PAGE_ROWS */
};

struct parquet_writer;

/* `sample`, with a column for each leaf, decides the encodings. */
MUST_USE enum status parquet_writer_open(const struct schema *schema, const struct columns *sample,
                                         struct parquet_sink sink, struct parquet_writer **out,
                                         struct error *err);
/* A row group is kept in memory, compressed, until it ends: before the first call after it has
 * reached 64 MiB. */
MUST_USE enum status parquet_write(struct parquet_writer *writer, const struct columns *rows,
                                   struct error *err);
/* `stats` gets an item for each leaf, with whole values as bounds. `footer_key` may be NULL. */
MUST_USE enum status parquet_writer_finish(struct parquet_writer *writer, const char *footer_key,
                                           struct view footer_value, struct arena *arena,
                                           struct column_stats_list *stats, struct error *err);
void parquet_writer_free(struct parquet_writer **writer);

struct parquet_source {
    enum status (*read)(void *context, uint64_t position, size_t size, uint8_t *to,
                        struct error *err);
    void *context;
    uint64_t size;
};

/* For one thread at a time. */
struct parquet_reader;

MUST_USE enum status parquet_reader_open(struct parquet_source source, struct parquet_reader **out,
                                         struct error *err);
/* Null if the footer has no such key. It lasts as long as the reader. */
struct view parquet_footer_value(const struct parquet_reader *reader, const char *key);
/* Reads rows of one row group, touching only their pages, into an empty `out` or one that this
 * reader filled before. The file must have an offset index. */
MUST_USE enum status parquet_read(struct parquet_reader *reader, int64_t first_row, int64_t rows,
                                  struct columns *out, struct error *err);
/* Reads any file from its start: the next rows, as many as make a few MiB, and 0 at the end. With
 * `wanted`, the same in each call, only the columns that it marks get values. */
MUST_USE enum status parquet_read_next(struct parquet_reader *reader, const bool *wanted,
                                       struct columns *out, size_t *rows, struct error *err);
int64_t parquet_reader_rows(const struct parquet_reader *reader);
/* The file's columns as an Iceberg schema, with the id 0 where the file has none. Its leaves and
 * their levels are those of the file. */
MUST_USE enum status parquet_reader_schema(struct parquet_reader *reader, json_t **out,
                                           struct error *err);
/* From the footer: an item for each leaf that has an id and is in no list or map. */
MUST_USE enum status parquet_reader_stats(struct parquet_reader *reader, struct arena *arena,
                                          int64_t *rows, struct column_stats_list *out,
                                          struct error *err);
void parquet_reader_free(struct parquet_reader **reader);
