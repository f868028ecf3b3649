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
};

struct parquet_writer;

/* The file has one row group. `sample`, with a column for each leaf, decides the encodings. */
MUST_USE enum status parquet_writer_open(const struct schema *schema, const struct columns *sample,
                                         struct parquet_sink sink, struct parquet_writer **out,
                                         struct error *err);
MUST_USE enum status parquet_write(struct parquet_writer *writer, const struct columns *rows,
                                   struct error *err);
/* `stats` gets an item for each leaf, with whole values as bounds. */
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
void parquet_reader_free(struct parquet_reader **reader);
