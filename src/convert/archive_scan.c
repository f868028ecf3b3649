/* Reads archived records back as batches with their times of arrival, for a table that is turned on
 * later. */
#include "convert/archiver.h"
#include "convert/block_index.h"
#include "convert/rebuild.h"
#include "object/blob_io.h"
#include "stream/archive.h"
#include "stream/isolation.h"

#define BATCH_TARGET_BYTES MIB

struct reading {
    struct blobs *blobs;
    int32_t partition;
    int64_t offset; /* the next to give */
    batch_visit *visit;
    void *context;
    bool stopped;
    struct buf batch;
    struct batch_writer writer;
    int64_t arrival_ms; /* of the batch under way */
    struct rebuilt_rows rebuilt;
};

static void reading_free(struct reading *reading)
{
    buf_free(&reading->batch);
    rebuilt_rows_free(&reading->rebuilt);
}

static void give_batch(struct reading *reading)
{
    batch_writer_flush(&reading->writer);
    if (reading->batch.size > 0 && !reading->stopped)
        reading->stopped =
            !reading->visit(reading->context, buf_view(&reading->batch), reading->arrival_ms);
    reading->batch.size = 0;
}

static enum status read_block(struct reading *reading, struct parquet_reader *file,
                              const struct block *block, const struct hold *hold, struct error *err)
{
    OWNED(columns_free) struct columns columns = {0};
    TRY(parquet_read(file, block->first_row, block->rows, &columns, err));
    size_t own[OWN_COLUMNS];
    uint64_t checksum;
    if (!rebuild_rows(&columns, (size_t)block->rows, &reading->rebuilt, &checksum) ||
        checksum != block->checksum || !layout_find(&columns, own) ||
        columns.items[own[COLUMN_INGESTED]].values.count != (size_t)block->rows)
        return error_set(err, ERR_CORRUPT, "archived rows in blob %s fail their checksum",
                         uuid_format(hold->files[0]).text);
    const int64_t *arrivals_us = columns.items[own[COLUMN_INGESTED]].values.items;
    for (size_t i = 0; i < (size_t)block->rows; i++) {
        const struct row *row = &reading->rebuilt.rows.items[i];
        if (row->partition != reading->partition || row->offset < reading->offset ||
            row->offset > hold->last_offset)
            continue;
        struct record record = row_record(row, &reading->rebuilt.bytes);
        if (arrivals_us[i] / 1000 != reading->arrival_ms ||
            reading->batch.size >= BATCH_TARGET_BYTES ||
            !batch_writer_fits(&reading->writer, &record))
            give_batch(reading);
        reading->arrival_ms = arrivals_us[i] / 1000;
        batch_writer_add(&reading->writer, &record);
        reading->offset = row->offset + 1;
    }
    give_batch(reading);
    return OK;
}

static enum status read_file(struct reading *reading, const struct hold *hold, struct error *err)
{
    OWNED(parquet_blob_close) struct parquet_blob file = {0};
    OWNED(vec_free) struct block_index index = {0};
    TRY(parquet_blob_open(reading->blobs, hold->files[0], &file, err));
    TRY(block_index_read(parquet_footer_value(file.parquet, BLOCK_INDEX_KEY), &index, err));
    size_t last = block_index_find(&index, reading->partition, hold->last_offset);
    for (size_t at = block_index_find(&index, reading->partition, reading->offset);
         at <= last && at < index.count && !reading->stopped; at++)
        TRY(read_block(reading, file.parquet, &index.items[at], hold, err));
    return OK;
}

static enum status read_hold(struct reading *reading, const struct hold *hold, struct error *err)
{
    if (hold->file_count > 1)
        return meta_damaged(err, "an archive's hold");
    if (hold_has_file(hold))
        TRY(read_file(reading, hold, err));
    if (reading->offset <= hold->last_offset) {
        batch_put_gap(&reading->batch, reading->offset, hold->last_offset, 0);
        reading->arrival_ms = hold->last_arrival_ms;
        give_batch(reading);
    }
    reading->offset = hold->last_offset + 1;
    return OK;
}

enum status archive_scan(struct blobs *blobs, struct stream *stream, int32_t partition,
                         int64_t offset, int64_t end, batch_visit *visit, void *context,
                         struct error *err)
{
    OWNED(reading_free) struct reading reading = {blobs, partition, offset, visit, context};
    reading.writer.out = &reading.batch;
    while (!reading.stopped && reading.offset < end) {
        struct hold hold;
        enum status status = archive_find_hold(stream, reading.offset, &hold, err);
        if (status == ERR_NOT_FOUND)
            break;
        TRY(status);
        TRY(read_hold(&reading, &hold, err));
    }
    return reading.offset > offset
               ? OK
               : stream_scan_committed(stream, offset, end, visit, context, err);
}
