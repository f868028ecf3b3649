#include "convert/block_writer.h"

enum status block_writer_open(struct block_writer *writer, const struct schema *schema,
                              const struct columns *sample, struct parquet_sink sink,
                              struct error *err)
{
    columns_for_schema(schema, &writer->block);
    writer->io_class = io_class_now();
    return parquet_writer_open(schema, sample, sink, &writer->parquet, err);
}

static void *encode(void *context)
{
    struct block_writer *writer = context;
    io_class_enter(writer->io_class);
    struct error err;
    if (parquet_write(writer->parquet, &writer->block, &err) != OK)
        writer->failure = err;
    return NULL;
}

static void await(struct block_writer *writer)
{
    if (writer->is_busy)
        pthread_join(writer->thread, NULL);
    writer->is_busy = false;
}

enum status block_writer_add(struct block_writer *writer, struct columns *block, bool is_last,
                             struct error *err)
{
    await(writer);
    if (writer->failure.code != OK) {
        *err = writer->failure;
        return err->code;
    }
    if (is_last)
        return parquet_write(writer->parquet, block, err);
    /* One by one, as the caller may point at its columns. */
    ASSERT(block->count == writer->block.count);
    for (size_t i = 0; i < block->count; i++) {
        struct column full = block->items[i];
        block->items[i] = writer->block.items[i];
        writer->block.items[i] = full;
    }
    writer->is_busy = pthread_create(&writer->thread, NULL, encode, writer) == 0;
    return writer->is_busy ? OK : parquet_write(writer->parquet, &writer->block, err);
}

void block_writer_free(struct block_writer *writer)
{
    await(writer);
    parquet_writer_free(&writer->parquet);
    columns_free(&writer->block);
}
