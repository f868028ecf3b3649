#include "object/blob_io.h"

static enum status read_from(void *reader, uint64_t position, size_t size, uint8_t *to,
                             struct error *err)
{
    return blob_read(reader, position, size, to, err);
}

static enum status write_to(void *writer, struct view bytes, struct error *err)
{
    return blob_write(writer, bytes, err);
}

struct parquet_source blob_source(struct blob_reader *reader)
{
    return (struct parquet_source){read_from, reader, blob_size(reader)};
}

struct parquet_sink blob_sink(struct blob_writer *writer)
{
    return (struct parquet_sink){write_to, writer};
}

enum status parquet_blob_open(struct blobs *blobs, struct uuid blob, struct parquet_blob *out,
                              struct error *err)
{
    TRY(blob_open(blobs, blob, &out->blob, err));
    return parquet_reader_open(blob_source(out->blob), &out->parquet, err);
}

void parquet_blob_close(struct parquet_blob *file)
{
    parquet_reader_free(&file->parquet);
    blob_close(&file->blob);
}
