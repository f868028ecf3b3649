#include "convert/file_builder.h"

enum {
    COLUMNS_WITH_STATS = 100, /* of the values' columns, as is Iceberg's default */
    ROW_COST_BYTES = 64,
};

static enum status flush_block(struct file_builder *builder, bool is_last, struct error *err)
{
    struct shredder *shredder = &builder->shredder;
    if (!builder->stale && shredder->rows > 0) {
        if (builder->writer.parquet == NULL)
            TRY(block_writer_open(&builder->writer, &shredder->inference->schema,
                                  &shredder->columns, builder->sink, err));
        TRY(block_writer_add(&builder->writer, &shredder->columns, is_last, err));
        builder->block.rows = (int64_t)shredder->rows;
        builder->block.checksum = shredder->checksum;
        vec_push(&builder->blocks, builder->block);
    }
    builder->block.bytes = 0;
    shredder_start_block(shredder);
    return OK;
}

enum status file_builder_add(struct file_builder *builder, int32_t partition,
                             const struct record *record, int64_t arrival_ms, struct error *err)
{
    struct shredder *shredder = &builder->shredder;
    size_t rows = builder->sink.page_rows ? builder->sink.page_rows : PARQUET_PAGE_ROWS;
    if (builder->records++ == 0 || shredder->rows == rows ||
        shredder->cost_bytes >= BLOCK_MAX_BYTES / PARQUET_PAGE_ROWS * rows)
        TRY(flush_block(builder, false, err));
    size_t cost_before = shredder->cost_bytes;
    enum shred_outcome outcome = shredder_add(shredder, partition, record, arrival_ms);
    if (shredder->wire.failure.code != OK) {
        *err = shredder->wire.failure;
        return error_prefix(err, "read the schema registry");
    }
    builder->stale |= outcome != SHRED_DONE;
    builder->mismatched |= outcome == SHRED_MISMATCH;
    builder->cost_bytes +=
        ROW_COST_BYTES +
        (outcome == SHRED_DONE ? shredder->cost_bytes - cost_before : record->value.size);
    if (!builder->stale)
        builder->block.bytes +=
            (int32_t)(record->key.size + record->value.size + record->headers.size);
    builder->block.last_partition = partition;
    builder->block.last_offset = record->offset;
    return OK;
}

void stats_keep_useful(const struct schema *schema, struct arena *arena,
                       struct column_stats_list *list)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        const struct field *field = schema->leaves.items[i];
        bool wanted =
            layout_owns(field->id) ? field->id <= schema->last_id : i < COLUMNS_WITH_STATS;
        if (!wanted || field->repetition > 0)
            continue;
        struct column_stats *stats = &list->items[kept++];
        *stats = list->items[i];
        column_stats_truncate(stats, field->type, arena);
    }
    list->count = kept;
}

enum status file_builder_finish(struct file_builder *builder, struct arena *arena,
                                struct data_file *file, struct error *err)
{
    ASSERT(builder->records > 0 && !builder->stale && builder->shredder.rows > 0);
    TRY(flush_block(builder, true, err));
    OWNED(buf_free) struct buf index = {0};
    block_index_write(&builder->blocks, &index);
    TRY(parquet_writer_finish(builder->writer.parquet, BLOCK_INDEX_KEY, buf_view(&index), arena,
                              &file->stats, err));
    stats_keep_useful(&builder->shredder.inference->schema, arena, &file->stats);
    file->rows = builder->records;
    return OK;
}

void file_builder_free(struct file_builder *builder)
{
    block_writer_free(&builder->writer);
    shredder_free(&builder->shredder);
    vec_free(&builder->blocks);
}
