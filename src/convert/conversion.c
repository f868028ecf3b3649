#include "convert/conversion.h"

#include "base/metrics.h"
#include "convert/binding.h"
#include "convert/declarations.h"
#include "convert/layout.h"
#include "convert/retype.h"
#include "convert/step.h"
#include "convert/upsert.h"
#include "disk/scheduler.h"
#include "object/names.h"
#include "table/commit.h"

#include <inttypes.h>

struct conversion {
    struct step step;
    struct meta_batch batch;
    struct upsert upsert; /* it has no topic if the table only appends */
    struct table table;   /* as it was when the files were begun */
    int32_t catch_all_spec_id;
    int64_t began_us;
    struct arena arena;
};

static void conversion_free(struct conversion *conversion)
{
    step_free(&conversion->step);
    batch_free(&conversion->batch);
    upsert_free(&conversion->upsert);
    arena_free(&conversion->arena);
}

static enum status begin(struct conversion *conversion, struct error *err)
{
    struct step *step = &conversion->step;
    struct meta *meta = step->options->meta;
    struct table *table = &conversion->table;
    OWNED(batch_free) struct meta_batch reading = {.meta = meta};
    TRY(binding_get(&reading, step->topic, table, err));
    TRY(binding_check(&reading, table, err));
    /* This thread is better spent on other topics than on waiting for its turn. */
    if (table_is_yielding(step->options->tables, table->id))
        return error_set(err, ERR_CONFLICT, "another writer goes first");
    /* A declaration may change the sources and leave the schema, so the commit depends on them. */
    OWNED(buf_free) struct buf sources = {0};
    TRY(batch_find(&conversion->batch, key_of_uuid(KEY_SOURCES, table->id), &sources, &(bool){0},
                   err));
    struct topic_options settings = topic_options(step->topic);
    step->format = settings.table_format;
    TRY(binding_load_inference(meta, table, (size_t)settings.table_columns_max, &step->inference,
                               err));
    layout_add_hidden(&step->inference.schema);
    step->spec = step->inference.spec;
    step->has_learnt_enough = declarations_can_partition;
    step->debezium = settings.table_mode == TABLE_MODE_DEBEZIUM;
    return settings.table_mode == TABLE_MODE_APPEND
               ? OK
               : upsert_begin(&conversion->upsert, step, table, err);
}

static enum status name_file(struct conversion *conversion, const struct table *table,
                             struct step_file *written, int64_t now_ms, struct error *err)
{
    struct data_file *file = &written->file;
    file->schema_id = table->schema_id;
    file->spec_id = file->partition.data ? table->spec_id : conversion->catch_all_spec_id;
    file->partition = file->partition.data ? file->partition : view_text("");
    OWNED(buf_free) struct buf name = {0};
    TRY(table_put_data_folder(conversion->batch.meta, table, file, &name, err));
    buf_printf(&name, "%05" PRId64 "-%s.parquet", table->sequence + 1,
               uuid_format(written->blob).text);
    file->path = view_text(arena_printf(&conversion->arena, "s3://%s", buf_text(&name)));
    return name_put(&conversion->batch, buf_text(&name),
                    (struct named_blob){written->blob, (uint64_t)file->size_bytes, now_ms}, err);
}

/* Others may have committed while the files were written. Only a new schema or spec spoils them. */
static enum status stage_files(struct conversion *conversion, int64_t now_ms, struct error *err)
{
    struct step *step = &conversion->step;
    struct meta_batch *batch = &conversion->batch;
    struct table table;
    TRY(table_get(batch, conversion->table.id, &table, err));
    TRY(binding_require_same(&table, &conversion->table, err));
    binding_stage_schema(batch, &table, &step->inference);
    step_stage_blobs(step, batch);
    OWNED(vec_free) struct data_files added = {0};
    vec_each(written, &step->files) {
        TRY(name_file(conversion, &table, written, now_ms, err));
        vec_push(&added, written->file);
    }
    if (conversion->upsert.topic != NULL)
        return upsert_stage(&conversion->upsert, batch, &table, &added, now_ms, err);
    struct table_change change = {"append", .added = added, .background = true};
    return table_stage_change(batch, &table, &change, now_ms, err);
}

static void count_converted(const struct conversion *conversion)
{
    vec_each(source, &conversion->step.sources)
        metric_count(METRIC_CONVERTED_BYTES, source->log_bytes);
    vec_each(written, &conversion->step.files) {
        metric_count(METRIC_CONVERTED_RECORDS, (uint64_t)written->file.rows);
        metric_count(METRIC_CONVERTED_FILE_BYTES, (uint64_t)written->file.size_bytes);
    }
    metric_time(METRIC_CONVERSION_TIME, NO_LABELS, conversion->began_us);
}

static enum status commit(struct conversion *conversion, struct error *err)
{
    struct step *step = &conversion->step;
    OWNED(table_turn_end) struct table_turn *turn =
        table_turn_take(step->options->tables, conversion->table.id, WRITER_BACKGROUND);
    vec_each(written, &step->files) {
        if (written->file.partition.data != NULL)
            continue;
        TRY(binding_add_catch_all(step->options->tables, conversion->table.id,
                                  &conversion->catch_all_spec_id, err));
        inference_note_crowded_spec(&step->inference);
    }
    int64_t now_ms = clock_now_ms(step->options->clock);
    if (step->files.count > 0)
        TRY(stage_files(conversion, now_ms, err));
    TRY(step_stage_holds(step, &conversion->batch, now_ms, err));
    TRY(batch_commit(&conversion->batch, err));
    count_converted(conversion);
    return OK;
}

/* Commits only what the step has learnt. The next writes its records again, in their partitions. */
static enum status repartition(struct conversion *conversion, struct error *err)
{
    struct tables *tables = conversion->step.options->tables;
    OWNED(table_turn_end) struct table_turn *turn =
        table_turn_take(tables, conversion->table.id, WRITER_BACKGROUND);
    OWNED(edit_free) struct table_edit edit = {tables, &conversion->batch};
    TRY(edit_open(&edit, conversion->table.id, err));
    TRY(binding_require_same(&edit.table, &conversion->table, err));
    TRY(declarations_partition(&edit, &conversion->step.inference, err));
    TRY(edit_finish(&edit, err));
    return batch_commit(&conversion->batch, err);
}

enum status convert_step(const struct conversion_options *options, struct topic *topic, bool *more,
                         struct error *err)
{
    IO_CLASS(IO_CONVERSION);
    *more = false;
    TRY(binding_ensure(options->tables, topic, err));
    OWNED(conversion_free) struct conversion conversion = {
        {options, topic}, {.meta = options->meta}, .began_us = steady_us()};
    struct step *step = &conversion.step;
    step_find_sources(step);
    if (step->sources.count == 0)
        return OK;
    TRY(begin(&conversion, err));
    TRY(step_write_files(step, err));
    *more = true;
    if (declarations_can_partition(&step->inference))
        return repartition(&conversion, err);
    bool retyped;
    TRY(retype_outgrown(options, &conversion.table, &step->inference, &retyped, err));
    if (retyped)
        return OK;
    *more = step_has_moved(step) && step_left_more(step);
    TRY(step_conclude(step, step_has_moved(step) ? commit(&conversion, err) : OK, err));
    return conversion.upsert.topic ? upsert_fold(&conversion.upsert, err) : OK;
}
