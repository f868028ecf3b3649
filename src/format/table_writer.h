/* Writes Arrow batches as the Parquet files of an Iceberg table, one file after another. It is for
 * rows of any v2 type; a topic's records go through parquet.h. */
#pragma once

#include "format/schema.h"

struct ArrowArray;
struct ArrowSchema;
struct table_writer;

struct table_writer_options {
    const char *codec;       /* as in write.parquet.compression-codec */
    int64_t row_group_bytes; /* before encoding; it bounds the memory that is used */
};

/* The batches start with the schema's columns, and may have more. A uuid comes as text, and a fixed
 * as binary. `schema` must outlive the writer. Free the writer even after a failure. */
MUST_USE enum status table_writer_new(const struct schema *schema,
                                      const struct ArrowSchema *batches,
                                      struct table_writer_options options,
                                      struct table_writer **out, struct error *err);
void table_writer_free(struct table_writer *writer); /* Accepts NULL. */
/* Borrows a batch for the appends that follow. A null in a required field, or a fixed of the wrong
 * length, is ERR_INVALID. */
MUST_USE enum status table_writer_load(struct table_writer *writer, const struct ArrowArray *batch,
                                       struct error *err);

/* Starts a file at the position of `descriptor`, which stays the caller's. */
MUST_USE enum status table_writer_start(struct table_writer *writer, int descriptor,
                                        struct error *err);
/* Appends rows of the batch. `*file_bytes` counts the row groups that are complete. */
MUST_USE enum status table_writer_append(struct table_writer *writer, int64_t first, int64_t count,
                                         int64_t *file_bytes, struct error *err);
MUST_USE enum status table_writer_finish(struct table_writer *writer, struct error *err);
