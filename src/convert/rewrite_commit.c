/* One transaction names the new files, swaps them into the table, and moves the streams' holds to
 * them. The old files stay for older snapshots, and go when those expire. */
#include "convert/rewrite.h"
#include "format/laid_out.h"
#include "object/names.h"
#include "stream/hold.h"
#include "table/commit.h"
#include "table/tables.h"

enum {
    ATTEMPTS_MAX = 5 /* retention and relocation also touch these keys */
};

typedef VEC(struct uuid) blob_ids;

static enum status move_holds(const struct rewrite *rewrite, struct meta_batch *batch,
                              const blob_ids *blobs, struct error *err)
{
    struct topic *topic = rewrite->inputs.items[0]->holder;
    OWNED(map_free) struct map old = {0};
    vec_each(input, &rewrite->inputs)
        map_put(&old, MAP_KEY((*input)->blob), *input);
    for (int32_t i = 0; topic != NULL && i < topic_partitions(topic); i++)
        TRY(holds_move(topic_stream(topic, i), batch, &old, blobs->items, blobs->count, err));
    return OK;
}

enum status rewrite_stage_file(const struct rewrite *rewrite, struct rewrite *output,
                               struct meta_batch *batch, struct uuid *blob, struct error *err)
{
    const struct table *table = rewrite->table;
    struct data_file *file = &output->written;
    file->spec_id = rewrite->inputs.items[0]->file.spec_id;
    file->partition = rewrite->inputs.items[0]->file.partition;
    file->schema_id = table->schema_id;
    if (rewrite->physical != NULL)
        TRY(table_stage_physical_schema(batch, table, rewrite->physical, &file->schema_id, err));
    struct named_blob target = {blob_stage(output->blob, batch), (uint64_t)file->size_bytes,
                                clock_now_ms(rewrite->options->clock)};
    OWNED(buf_free) struct buf name = {0};
    TRY(table_put_data_folder(batch->meta, table, file, &name, err));
    buf_printf(&name, "%s%s%s.parquet", output->facts ? LAID_OUT_PREFIX : "compacted-",
               uuid_format(target.blob).text, output->facts ? output->facts : "");
    file->path = view_text(arena_printf(&output->arena, "s3://%s", buf_text(&name)));
    *blob = target.blob;
    return name_put(batch, buf_text(&name), target, err);
}

static enum status attempt(struct rewrite *rewrite, struct error *err)
{
    const struct conversion_options *options = rewrite->options;
    OWNED(vec_free) struct data_files removed = {0};
    vec_each(input, &rewrite->inputs)
        vec_push(&removed, (*input)->file);
    OWNED(table_turn_end) struct table_turn *turn =
        table_turn_take(options->tables, rewrite->table->id, WRITER_BACKGROUND);
    OWNED(batch_free) struct meta_batch batch = {.meta = options->meta};
    struct table table;
    TRY(rewrite_check_running(rewrite, err));
    TRY(table_get(&batch, rewrite->table->id, &table, err));
    OWNED(vec_free) struct data_files added = {0};
    OWNED(vec_free) blob_ids blobs = {0};
    struct rewrites outputs = rewrite_outputs(rewrite);
    vec_each(output, &outputs) {
        if (output->written.rows == 0)
            continue;
        vec_push(&blobs, (struct uuid){0});
        TRY(rewrite_stage_file(rewrite, output, &batch, vec_last(&blobs), err));
        vec_push(&added, output->written);
    }
    if (blobs.count > 0)
        TRY(move_holds(rewrite, &batch, &blobs, err));
    struct table_change change = {"replace", rewrite->table->version, added,
                                  removed,   .background = true,      .keeps_rows = true};
    TRY(table_stage_change(&batch, &table, &change, clock_now_ms(options->clock), err));
    return batch_commit(&batch, err);
}

enum status rewrite_commit(struct rewrite *rewrite, struct error *err)
{
    enum status status = ERR_CONFLICT;
    for (int left = ATTEMPTS_MAX; left > 0 && status == ERR_CONFLICT; left--)
        status = attempt(rewrite, err);
    return status;
}
