/* Shows an erasure's client a topic's log, a page at a time, as Parquet that is made in memory. */
#include "convert/binding.h"
#include "convert/erasure.h"
#include "convert/file_builder.h"
#include "stream/erase.h"

#define PAGE_BYTES (16 * MIB)

/* Some of the log's batches, each after its arrival. */
static bool add_to_page(void *page, struct view batch, int64_t arrival_ms)
{
    buf_put_varint(page, arrival_ms);
    buf_put_sized(page, batch);
    return ((struct buf *)page)->size < PAGE_BYTES;
}

static enum status build_page(struct file_builder *builder, int32_t partition, struct view page,
                              struct error *err)
{
    OWNED(batch_reader_free) struct batch_reader reader = {0};
    for (struct cursor in = cursor_of(page); cursor_left(&in) > 0;) {
        int64_t arrival_ms = cursor_varint(&in);
        TRY(batch_reader_open(&reader, cursor_sized(&in), err));
        if (reader.header.attributes & BATCH_CONTROL)
            continue;
        for (struct record record; batch_reader_next(&reader, &record);)
            TRY(file_builder_add(builder, partition, &record, arrival_ms, err));
        if (reader.records.failed)
            return error_set(err, ERR_CORRUPT, "a stored batch is malformed");
    }
    return OK;
}

static enum status write_to_memory(void *bytes, struct view more, struct error *err)
{
    (void)err;
    buf_put_view(bytes, more);
    return OK;
}

enum status erasure_read_log(const struct eraser *eraser, const struct table *table,
                             struct topic *topic, int32_t partition, int64_t *offset,
                             struct buf *out, json_t **schema, struct error *err)
{
    OWNED(buf_free) struct buf page = {0};
    TRY(stream_scan_stored(topic_stream(topic, partition), offset, add_to_page, &page, err));
    if (page.size == 0)
        return OK;
    struct topic_options settings = topic_options(topic);
    OWNED(inference_free) struct inference inference = {0};
    TRY(binding_load_inference(eraser->options->meta, table, (size_t)settings.table_columns_max,
                               &inference, err));
    layout_add_hidden(&inference.schema);
    OWNED(resolver_free) struct resolver resolver = {.meta = eraser->options->meta};
    /* It ends, because the schema can only grow so far. */
    for (;;) {
        out->size = 0;
        OWNED(file_builder_free) struct file_builder builder = {
            {write_to_memory, out},
            {&inference, settings.table_format, .unchecked = true,
             .debezium = settings.table_mode == TABLE_MODE_DEBEZIUM, .resolver = &resolver}};
        TRY(build_page(&builder, partition, buf_view(&page), err));
        if (builder.records == 0)
            return OK;
        if (builder.stale)
            continue;
        OWNED(arena_free) struct arena arena = {0};
        TRY(file_builder_finish(&builder, &arena, &(struct data_file){0}, err));
        *schema = type_to_json(inference.schema.root);
        return OK;
    }
}
