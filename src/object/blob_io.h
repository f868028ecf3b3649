/* Blobs as what Parquet files are read from and written to. */
#pragma once

#include "format/parquet.h"
#include "object/blob.h"

struct parquet_source blob_source(struct blob_reader *reader);
struct parquet_sink blob_sink(struct blob_writer *writer);

/* A blob that is open as a Parquet file. Start one zeroed, and close it even after a failure. */
struct parquet_blob {
    struct blob_reader *blob;
    struct parquet_reader *parquet;
};

MUST_USE enum status parquet_blob_open(struct blobs *blobs, struct uuid blob,
                                       struct parquet_blob *out, struct error *err);
void parquet_blob_close(struct parquet_blob *file);
