/* Writes Iceberg's position delete files. */
#pragma once

#include "table/objects.h"

struct deleted_row {
    const struct data_file *file;
    int64_t position;
};

struct deleted_rows {
    struct deleted_row *items;
    size_t count;
    size_t capacity;
};

/* Sorts the rows, of which there must be some, all in one partition, and writes each once. It
 * stages the file's name, and describes the file in `out`. */
MUST_USE enum status position_deletes_stage(struct meta_batch *batch, const struct table *table,
                                            struct blob_writer *blob, int64_t now_ms,
                                            struct deleted_rows *rows, struct arena *arena,
                                            struct data_file *out, struct error *err);
