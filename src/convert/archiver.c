#include "convert/archiver.h"

#include "convert/step.h"
#include "object/blob.h"
#include "stream/archive.h"
#include "stream/owners.h"

enum {
    /* Records wait for this part of archive.after.ms more, so that a quiet topic has few files. */
    SLACK_DIVISOR = 10
};

static enum status find_sources(struct step *step, int64_t after_ms, bool *is_due,
                                struct error *err)
{
    int64_t before_ms = clock_now_ms(step->options->clock) - after_ms;
    int64_t due_ms = before_ms - MAX(after_ms / SLACK_DIVISOR, SECOND_MS);
    uint64_t room = step->options->file_input_bytes;
    for (int32_t i = 0; i < topic_partitions(step->topic) && room > 0; i++) {
        struct stream *stream = topic_stream(step->topic, i);
        struct archive_run run;
        TRY(archive_find_run(stream, before_ms, room, &run, err));
        if (run.from < run.end)
            vec_push(&step->sources, (struct step_source){stream, i, .from = run.from, run.end});
        room -= MIN(room, run.bytes);
        *is_due |= run.oldest_ms <= due_ms || run.is_cut_short || room == 0;
    }
    return OK;
}

static enum status start_schema(struct step *step, size_t columns_max, struct error *err)
{
    OWNED(schema_free) struct schema own = {0};
    layout_new_schema(&own);
    json_auto_t *schema = schema_to_json(&own, 0);
    TRY(inference_init(&step->inference, schema, NULL, own.last_id, columns_max, err));
    layout_add_hidden(&step->inference.schema);
    return OK;
}

static enum status commit(struct step *step, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = step->options->meta};
    OWNED(vec_free) VEC(struct archived) parts = {0};
    step_stage_blobs(step, &batch);
    vec_each(source, &step->sources)
        if (source->last_offset >= source->from)
            vec_push(&parts,
                     (struct archived){source->stream, step_hold(step, source, ARCHIVED_MS)});
    return archive_commit(step->topic, &batch, parts.items, parts.count, err);
}

static enum status archive_topic(const struct conversion_options *options, struct topic *topic,
                                 struct error *err)
{
    struct topic_options settings = topic_options(topic);
    OWNED(step_free) struct step step = {options, topic, .format = TABLE_FORMAT_AUTO,
                              .new_blob = blob_writer_new_cold};
    bool is_due = false;
    if (archive_is_on(&settings) && topic_is_tended_here(topic))
        TRY(find_sources(&step, settings.archive_after_ms, &is_due, err));
    if (!is_due)
        return OK;
    TRY(start_schema(&step, (size_t)settings.table_columns_max, err));
    TRY(step_write_files(&step, err));
    return step_conclude(&step, step_has_moved(&step) ? commit(&step, err) : OK, err);
}

enum status archiver_run(const struct conversion_options *options, struct streams *streams,
                         struct error *err)
{
    OWNED(topics_release) struct topics topics = {0};
    topics_list(streams, &topics);
    enum status status = OK;
    vec_each(topic, &topics) {
        struct error failure;
        enum status outcome = archive_topic(options, *topic, &failure);
        /* These two mean that the records expired, or that the topic changed or went. */
        if (outcome != OK && outcome != ERR_CONFLICT && outcome != ERR_NOT_FOUND)
            status = error_keep_first(
                status, error_prefix(&failure, "topic %s", topic_name(*topic)), &failure, err);
    }
    return status;
}
