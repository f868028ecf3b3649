#include "convert/conversion.h"

#include "base/log.h"
#include "convert/binding.h"
#include "convert/file_builder.h"
#include "disk/scheduler.h"
#include "object/blob_io.h"
#include "object/names.h"
#include "stream/hold.h"
#include "stream/isolation.h"
#include "table/commit.h"

#include <inttypes.h>

/* What one stream has waiting, and what of it went into the file. */
struct source {
    struct stream *stream;
    int32_t partition;
    int64_t converted;
    int64_t from;
    int64_t end;
    struct hold hold; /* empty while its last offset is before its first */
    bool has_rows;
};

struct conversion {
    const struct conversion_options *options;
    struct topic *topic;
    struct topic_options settings;
    struct meta_batch batch;
    struct table table; /* as it was when the file was begun */
    enum transform unit;
    struct inference inference;
    VEC(struct source) sources;
    int64_t waiting_records;
    int32_t period; /* the table partition that the file is for; INT32_MAX until it is known */
    bool verbatim;
    int attempts;
    struct error damage; /* a partition whose log cannot be read stops there; the others go on */

    /* Of the attempt under way. */
    struct blob_writer *blob;
    struct file_builder builder;
    struct batch_reader reader;
    struct source *source;
    size_t cost_limit_bytes;
    bool start_over;
    enum status status;
    struct error *err;
};

static void end_attempt(struct conversion *conversion)
{
    file_builder_free(&conversion->builder);
    conversion->builder = (struct file_builder){0};
    blob_writer_free(&conversion->blob);
}

static void conversion_free(struct conversion *conversion)
{
    end_attempt(conversion);
    batch_free(&conversion->batch);
    inference_free(&conversion->inference);
    batch_reader_free(&conversion->reader);
    vec_free(&conversion->sources);
}

static void find_sources(struct conversion *conversion)
{
    for (int32_t i = 0; i < topic_partitions(conversion->topic); i++) {
        struct stream *stream = topic_stream(conversion->topic, i);
        struct stream_bounds bounds = stream_bounds(stream);
        int64_t from = stream_next_to_convert(bounds);
        if (from < bounds.stable)
            vec_push(&conversion->sources,
                     (struct source){stream, i, bounds.converted, from, bounds.stable});
        conversion->waiting_records += stream_unconverted(bounds);
    }
}

/* Returns whether the stream may give more. */
static bool add_record(struct conversion *conversion, const struct record *record,
                       int64_t arrival_ms)
{
    struct file_builder *builder = &conversion->builder;
    struct hold *hold = &conversion->source->hold;
    conversion->status = file_builder_add(builder, conversion->source->partition, record,
                                          arrival_ms, conversion->err);
    conversion->source->has_rows = true;
    hold->last_offset = record->offset;
    hold->max_timestamp = MAX(hold->max_timestamp, record->timestamp);
    hold->last_arrival_ms = arrival_ms;
    /* The first rows nearly always show the whole schema, so the rest need not be read twice. */
    conversion->start_over =
        builder->stale && conversion->attempts == 1 && builder->records == PARQUET_PAGE_ROWS;
    return conversion->status == OK && !conversion->start_over &&
           builder->cost_bytes < conversion->cost_limit_bytes;
}

/* Returns whether it took them all. */
static bool add_records(struct conversion *conversion, int64_t arrival_ms)
{
    int32_t period = conversion->unit == TRANSFORM_VOID
                         ? 0
                         : transform_apply(conversion->unit, arrival_ms * 1000);
    /* The oldest period goes first, or a busy stream could keep a quiet one waiting for ever. */
    conversion->start_over = period < conversion->period && conversion->builder.records > 0;
    conversion->period = MIN(conversion->period, period);
    if (period != conversion->period || conversion->start_over)
        return false;
    for (struct record record; batch_reader_next(&conversion->reader, &record);)
        if (record.offset >= conversion->source->from &&
            !add_record(conversion, &record, arrival_ms))
            return false;
    if (conversion->reader.records.failed)
        conversion->status = error_set(conversion->err, ERR_CORRUPT, "a stored batch is malformed");
    return conversion->status == OK;
}

static bool add_batch(void *context, struct view batch, int64_t arrival_ms)
{
    struct conversion *conversion = context;
    const struct batch_header *header = &conversion->reader.header;
    struct hold *hold = &conversion->source->hold;
    conversion->status = batch_reader_open(&conversion->reader, batch, conversion->err);
    if (conversion->status != OK)
        return false;
    int64_t before = hold->last_offset;
    bool whole = header->count == 0 || add_records(conversion, arrival_ms);
    /* The hold takes in the gaps too, or conversion would never get past them. */
    if (whole) {
        hold->last_offset = header->last_offset;
        hold->last_arrival_ms = arrival_ms;
    }
    if (hold->last_offset > before && hold->last_offset == header->last_offset)
        hold->log_bytes += batch.size;
    return whole;
}

static enum status attempt(struct conversion *conversion)
{
    end_attempt(conversion);
    conversion->attempts++;
    conversion->start_over = false;
    conversion->blob = blob_writer_new(conversion->options->blobs);
    conversion->builder = (struct file_builder){
        .sink = blob_sink(conversion->blob),
        .shredder = {&conversion->inference, conversion->settings.table_format,
                     conversion->verbatim},
    };
    double bytes_per_record =
        (double)conversion->options->file_input_bytes / (double)conversion->waiting_records;
    conversion->cost_limit_bytes = 0;
    vec_each(source, &conversion->sources) {
        /* Each stream gets room in proportion to its backlog, and what those before it left. */
        conversion->cost_limit_bytes +=
            (size_t)(bytes_per_record * (double)(source->end - source->from));
        conversion->source = source;
        source->hold = (struct hold){source->from, source->from - 1, NO_TIMESTAMP};
        source->has_rows = false;
        if (conversion->builder.cost_bytes > 2 * conversion->options->file_input_bytes)
            continue;
        enum status status = stream_scan_committed(source->stream, source->from, source->end,
                                                   add_batch, conversion, conversion->err);
        if (status == ERR_CORRUPT)
            conversion->damage = *conversion->err;
        else
            TRY(status);
        TRY(conversion->status);
        if (conversion->start_over)
            break;
    }
    return OK;
}

/* It ends, because the schema can only grow so far and the period only go back so far. */
static enum status build_file(struct conversion *conversion)
{
    for (;;) {
        TRY(attempt(conversion));
        if (!conversion->builder.stale && !conversion->start_over)
            return OK;
        if (!conversion->builder.mismatched)
            continue;
        if (conversion->verbatim)
            return error_set(conversion->err, ERR_CORRUPT, "a record does not survive conversion");
        log_warn("a record of %s cannot be rebuilt from columns; its file keeps whole values too",
                 topic_name(conversion->topic));
        conversion->verbatim = true;
    }
}

/* Others may have committed while the file was written. Only a new schema or spec spoils it. */
static enum status stage_file(struct conversion *conversion, struct data_file file, int64_t now_ms,
                              struct uuid blob)
{
    struct error *err = conversion->err;
    struct meta_batch *batch = &conversion->batch;
    const struct table *began = &conversion->table;
    struct table table;
    TRY(table_get(batch, began->id, &table, err));
    if (table.schema_id != began->schema_id || table.last_column_id != began->last_column_id ||
        table.spec_id != began->spec_id)
        return error_set(err, ERR_CONFLICT, "the table's schema or partitioning has changed");
    binding_stage_schema(batch, &table, &conversion->inference);

    OWNED(buf_free) struct buf partition = {0};
    if (conversion->unit != TRANSFORM_VOID)
        partition_put_period(&partition, conversion->period);
    file.partition = buf_view(&partition);
    file.spec_id = table.spec_id;
    file.schema_id = table.schema_id;
    OWNED(buf_free) struct buf path = {0};
    buf_put_text(&path, "s3://");
    TRY(table_put_data_folder(batch->meta, &table, &file, &path, err));
    buf_printf(&path, "%05" PRId64 "-%s.parquet", table.sequence + 1, uuid_format(blob).text);
    TRY(name_put(batch, buf_text(&path) + strlen("s3://"),
                 (struct named_blob){blob, (uint64_t)file.size_bytes, now_ms}, err));
    file.path = buf_view(&path);
    struct table_change change = {"append", .added = {&file, 1}, .background = true};
    return table_stage_change(batch, &table, &change, now_ms, err);
}

static enum status commit(struct conversion *conversion, bool *more)
{
    struct error *err = conversion->err;
    OWNED(arena_free) struct arena arena = {0};
    struct data_file file = {0};
    struct uuid blob = {0};
    bool has_rows = conversion->builder.records > 0; /* or else it only moves past gaps */
    if (has_rows) {
        TRY(file_builder_finish(&conversion->builder, &arena, &file, err));
        TRY(blob_finish(conversion->blob, err));
        file.size_bytes = (int64_t)blob_written_bytes(conversion->blob);
        blob = blob_stage(conversion->blob, &conversion->batch);
    }

    OWNED(table_turn_end) struct table_turn *turn =
        table_turn_take(conversion->options->tables, conversion->table.id, WRITER_BACKGROUND);
    int64_t now_ms = clock_now_ms(conversion->options->clock);
    if (has_rows)
        TRY(stage_file(conversion, file, now_ms, blob));
    TRY(topic_require(conversion->topic, &conversion->batch, err));
    vec_each(source, &conversion->sources) {
        struct hold *hold = &source->hold;
        *more |= hold->last_offset + 1 < source->end;
        if (source->has_rows)
            hold->files[hold->file_count++] = blob;
        hold->converted_ms = now_ms;
        if (hold->last_offset >= hold->first_offset)
            TRY(hold_stage(source->stream, &conversion->batch, source->converted, hold, err));
    }
    return batch_commit(&conversion->batch, err);
}

enum status convert_step(const struct conversion_options *options, struct topic *topic, bool *more,
                         struct error *err)
{
    IO_CLASS(IO_CONVERSION);
    *more = false;
    TRY(binding_ensure(options->tables, topic, err));
    OWNED(conversion_free) struct conversion conversion = {
        .options = options,
        .topic = topic,
        .settings = topic_options(topic),
        .batch.meta = options->meta,
        .period = INT32_MAX,
        .err = err,
    };
    find_sources(&conversion);
    if (conversion.sources.count == 0)
        return OK;
    OWNED(batch_free) struct meta_batch reading = {.meta = options->meta};
    TRY(binding_get(&reading, topic, &conversion.table, err));
    TRY(binding_check(&reading, &conversion.table, &conversion.unit, err));
    /* This thread is better spent on other topics than on waiting for its turn. */
    if (table_is_yielding(options->tables, conversion.table.id))
        return error_set(err, ERR_CONFLICT, "another writer goes first");
    TRY(binding_load_inference(options->meta, &conversion.table,
                               (size_t)conversion.settings.table_columns_max, &conversion.inference,
                               err));
    layout_add_hidden(&conversion.inference.schema);
    TRY(build_file(&conversion));
    bool moved = false;
    vec_each(source, &conversion.sources)
        moved |= source->hold.last_offset >= source->from;
    enum status status = moved ? commit(&conversion, more) : OK;
    /* After a failure too: the commit may have landed, or another may have come first. */
    struct error refresh_err;
    vec_each(source, &conversion.sources)
        if (hold_refresh_converted(source->stream, status == OK ? err : &refresh_err) != OK)
            return err->code;
    return error_keep_first(status, conversion.damage.code, &conversion.damage, err);
}
