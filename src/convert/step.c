/* An attempt first streams the records into one file. Once two of them differ in partition, it
 * starts over, keeps them in memory, and writes the files one after another. */
#include "convert/step.h"

#include "base/log.h"
#include "convert/archiver.h"
#include "convert/file_builder.h"
#include "convert/spread.h"
#include "object/blob_io.h"

enum {
    MISPLACED_MAX = 8,
    FEW_FILES = 4,
};

struct writing {
    struct step *step;
    struct shredder settings; /* that each shredder starts as */
    struct resolver resolver;
    bool spreads;
    bool probes_all; /* as guessing neither learns the schema nor is always right */
    int attempts;
    int misplaced; /* how many of them met a row of another partition */
    struct partitioner partitioner;
    struct batch_reader reader;

    /* Of the attempt under way. */
    struct spread spread;
    struct file_builder builder; /* of the last file */
    struct step_source *source;
    size_t cost_limit_bytes;
    bool start_over;
    enum status status;
    struct error *err;
};

static void drop_files(struct step *step)
{
    vec_each(file, &step->files)
        blob_writer_free(&file->writer);
    vec_free(&step->files);
    arena_free(&step->arena);
}

void step_free(struct step *step)
{
    drop_files(step);
    inference_free(&step->inference);
    vec_free(&step->sources);
}

static void writing_free(struct writing *writing)
{
    file_builder_free(&writing->builder);
    spread_free(&writing->spread);
    partitioner_free(&writing->partitioner);
    batch_reader_free(&writing->reader);
    resolver_free(&writing->resolver);
}

void step_find_sources(struct step *step)
{
    for (int32_t i = 0; i < topic_partitions(step->topic); i++) {
        struct stream *stream = topic_stream(step->topic, i);
        struct stream_bounds bounds = stream_bounds(stream);
        int64_t from = stream_next_to_convert(bounds);
        if (from < bounds.stable)
            vec_push(&step->sources,
                     (struct step_source){stream, i, bounds.converted, from, bounds.stable});
    }
}

static void begin_file(struct writing *writing, struct view partition)
{
    struct step *step = writing->step;
    struct blob_writer *writer =
        (step->new_blob ? step->new_blob : blob_writer_new)(step->options->blobs);
    vec_push(&step->files,
             (struct step_file){writer, .file.partition = arena_copy(&step->arena, partition)});
    file_builder_free(&writing->builder);
    writing->builder =
        (struct file_builder){.sink = blob_sink(writer), .shredder = writing->settings};
    if (writing->spread.files.count > FEW_FILES)
        writing->builder.sink.page_rows = spread_block_rows(step->spec);
}

static enum status finish_file(struct writing *writing)
{
    struct step_file *last = vec_last(&writing->step->files);
    TRY(file_builder_finish(&writing->builder, &writing->step->arena, &last->file, writing->err));
    TRY(blob_finish(last->writer, writing->err));
    last->file.size_bytes = (int64_t)blob_written_bytes(last->writer);
    return OK;
}

static void check_partition(struct writing *writing)
{
    struct step *step = writing->step;
    struct view *expected = &vec_last(&step->files)->file.partition;
    struct view found = partition_of_last_row(&writing->partitioner, &writing->builder.shredder);
    if (expected->data == NULL && !writing->spreads)
        *expected = arena_copy(&step->arena, found);
    if (expected->data != NULL &&
        (!view_equal(*expected, found) || (found.size > PARTITION_MAX_BYTES && !writing->spreads)))
        writing->start_over = writing->spreads = true;
    writing->misplaced += writing->start_over;
}

static enum status write_row(struct writing *writing, struct step_source *source,
                             const struct record *record, int64_t arrival_ms)
{
    struct step *step = writing->step;
    struct file_builder *builder = &writing->builder;
    size_t file = step->files.count - 1;
    TRY(file_builder_add(builder, source->partition, record, arrival_ms, writing->err));
    if (builder->stale) {
        /* The first rows nearly always show the whole schema, so the rest need not be read twice.
         */
        writing->start_over = writing->attempts == 1 && builder->records == PARQUET_PAGE_ROWS;
        return OK;
    }
    source->files[file / 8] |= 1 << file % 8;
    check_partition(writing);
    if (step->on_row != NULL)
        step->on_row(step->context, file, builder->records - 1, source->partition, record,
                     &builder->shredder);
    return OK;
}

static size_t cost_bytes(const struct writing *writing)
{
    /* What is kept in memory counts double. */
    return writing->builder.cost_bytes + 2 * writing->spread.cost_bytes;
}

/* Returns whether the stream may give more. */
static bool add_record(struct writing *writing, const struct record *record, int64_t arrival_ms)
{
    struct step *step = writing->step;
    struct step_source *source = writing->source;
    if (!writing->spreads) {
        if (step->files.count == 0)
            begin_file(writing, (struct view){0});
        writing->status = write_row(writing, source, record, arrival_ms);
    } else if (!spread_add(&writing->spread, (size_t)(source - step->sources.items),
                           source->partition, record, arrival_ms)) {
        return false;
    }
    source->last_offset = record->offset;
    source->max_timestamp = MAX(source->max_timestamp, record->timestamp);
    source->last_arrival_ms = arrival_ms;
    return writing->status == OK && !writing->start_over &&
           cost_bytes(writing) < writing->cost_limit_bytes;
}

/* Returns whether it took them all. */
static bool add_records(struct writing *writing, int64_t arrival_ms)
{
    for (struct record record; batch_reader_next(&writing->reader, &record);)
        if (record.offset >= writing->source->from && !add_record(writing, &record, arrival_ms))
            return false;
    if (writing->reader.records.failed)
        writing->status = error_set(writing->err, ERR_CORRUPT, "a stored batch is malformed");
    return writing->status == OK;
}

static bool add_batch(void *context, struct view batch, int64_t arrival_ms)
{
    struct writing *writing = context;
    const struct batch_header *header = &writing->reader.header;
    struct step_source *source = writing->source;
    writing->status = batch_reader_open(&writing->reader, batch, writing->err);
    if (writing->status != OK)
        return false;
    int64_t before = source->last_offset;
    bool whole = header->count == 0 || add_records(writing, arrival_ms);
    /* The hold takes in the gaps too, or conversion would never get past them. */
    if (whole) {
        source->last_offset = header->last_offset;
        source->last_arrival_ms = arrival_ms;
    }
    if (source->last_offset > before && source->last_offset == header->last_offset)
        source->log_bytes += batch.size;
    return whole;
}

static enum status read_sources(struct writing *writing)
{
    struct step *step = writing->step;
    size_t input_bytes = step->options->file_input_bytes;
    double waiting = 0;
    vec_each(source, &step->sources) {
        *source =
            (struct step_source){source->stream, source->partition, source->converted, source->from,
                                 source->end,    source->from - 1,  NO_TIMESTAMP};
        waiting += (double)(source->end - source->from);
    }
    writing->cost_limit_bytes = 0;
    vec_each(source, &step->sources) {
        /* Each stream gets room in proportion to its backlog, and what those before it left. */
        writing->cost_limit_bytes +=
            (size_t)((double)input_bytes / waiting * (double)(source->end - source->from));
        writing->source = source;
        enum status status =
            archive_scan(step->options->blobs, source->stream, source->partition, source->from,
                         source->end, add_batch, writing, writing->err);
        if (status == ERR_CORRUPT)
            step->damage = *writing->err;
        else
            TRY(status);
        TRY(writing->status);
        if (writing->start_over || cost_bytes(writing) > 2 * input_bytes)
            break;
    }
    return OK;
}

static bool is_spoilt(const struct writing *writing)
{
    return writing->start_over || writing->builder.stale;
}

static enum status write_spread(struct writing *writing)
{
    spread_finish(&writing->spread);
    writing->probes_all = true;
    vec_each(group, &writing->spread.files) {
        begin_file(writing, (*group)->partition);
        for (const struct spread_record *row = (*group)->first; row && !writing->start_over;
             row = row->next)
            TRY(write_row(writing, &writing->step->sources.items[row->source], &row->record,
                          row->arrival_ms));
        if (is_spoilt(writing))
            break;
        TRY(finish_file(writing));
    }
    return OK;
}

static enum status attempt(struct writing *writing)
{
    struct step *step = writing->step;
    file_builder_free(&writing->builder);
    spread_free(&writing->spread);
    drop_files(step);
    writing->builder = (struct file_builder){0};
    writing->spread =
        (struct spread){&writing->partitioner, writing->settings, !writing->probes_all};
    writing->spread.probe.unchecked = true;
    writing->attempts++;
    writing->start_over = false;
    if (step->on_restart != NULL)
        step->on_restart(step->context);
    TRY(read_sources(writing));
    if (is_spoilt(writing))
        return OK;
    if (writing->spreads)
        return write_spread(writing);
    return step->files.count > 0 ? finish_file(writing) : OK;
}

/* It ends, because the schema can only grow so far. */
enum status step_write_files(struct step *step, struct error *err)
{
    OWNED(writing_free) struct writing writing = {
        .step = step,
        .settings = {&step->inference, step->format, .debezium = step->debezium},
        .partitioner.spec = step->spec,
        .resolver.meta = step->options->meta,
        .err = err,
    };
    writing.settings.resolver = &writing.resolver;
    for (;;) {
        TRY(attempt(&writing));
        if (!is_spoilt(&writing))
            return OK;
        if (step->has_learnt_enough != NULL && step->has_learnt_enough(&step->inference))
            return OK;
        if (writing.misplaced > MISPLACED_MAX)
            return error_set(err, ERR_UNAVAILABLE, "a record's partition keeps changing");
        if (!writing.builder.mismatched)
            continue;
        if (writing.settings.verbatim)
            return error_set(err, ERR_CORRUPT, "a record does not survive conversion");
        log_warn("a record of %s cannot be rebuilt from columns; its file keeps whole values too",
                 topic_name(step->topic));
        writing.settings.verbatim = true;
    }
}

bool step_has_moved(const struct step *step)
{
    vec_each(source, &step->sources)
        if (source->last_offset >= source->from)
            return true;
    return false;
}

bool step_left_more(const struct step *step)
{
    vec_each(source, &step->sources)
        if (source->last_offset + 1 < source->end)
            return true;
    return false;
}

void step_stage_blobs(struct step *step, struct meta_batch *batch)
{
    vec_each(file, &step->files)
        file->blob = blob_stage(file->writer, batch);
}

struct hold step_hold(const struct step *step, const struct step_source *source, int64_t now_ms)
{
    struct hold hold = {
        source->from, source->last_offset, source->max_timestamp, source->last_arrival_ms,
        now_ms,       source->log_bytes};
    for (size_t i = 0; i < step->files.count; i++)
        if (source->files[i / 8] >> i % 8 & 1)
            hold.files[hold.file_count++] = step->files.items[i].blob;
    return hold;
}

enum status step_stage_holds(const struct step *step, struct meta_batch *batch, int64_t now_ms,
                             struct error *err)
{
    TRY(topic_require(step->topic, batch, err));
    vec_each(source, &step->sources) {
        struct hold hold = step_hold(step, source, now_ms);
        if (hold.last_offset >= hold.first_offset)
            TRY(hold_stage(source->stream, batch, source->converted, &hold, err));
    }
    return OK;
}

enum status step_conclude(const struct step *step, enum status status, struct error *err)
{
    /* After a failure too: the commit may have landed, or another may have come first. */
    struct error refresh_err;
    vec_each(source, &step->sources)
        if (hold_refresh_converted(source->stream, status == OK ? err : &refresh_err) != OK)
            return err->code;
    return error_keep_first(status, step->damage.code, &step->damage, err);
}
