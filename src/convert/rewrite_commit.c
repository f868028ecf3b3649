/* One transaction names the new file, swaps it into the table, and moves the streams' holds to it.
 * The old files stay for older snapshots, and go when those expire. */
#include "convert/rewrite.h"
#include "object/names.h"
#include "stream/hold.h"
#include "table/commit.h"
#include "table/tables.h"

enum {
    ATTEMPTS_MAX = 5 /* retention and relocation also touch these keys */
};

static enum status move_holds(const struct rewrite *rewrite, struct meta_batch *batch,
                              struct uuid blob, struct error *err)
{
    struct topic *topic = rewrite->inputs.items[0]->holder;
    OWNED(map_free) struct map old = {0};
    vec_each(input, &rewrite->inputs)
        map_put(&old, MAP_KEY((*input)->blob), *input);
    for (int32_t i = 0; topic != NULL && i < topic_partitions(topic); i++)
        TRY(holds_move(topic_stream(topic, i), batch, &old, blob, err));
    return OK;
}

static enum status stage_file(const struct rewrite *rewrite, struct meta_batch *batch,
                              struct arena *arena, struct data_file *file, struct error *err)
{
    const struct table *table = rewrite->table;
    *file = rewrite->written;
    file->spec_id = rewrite->inputs.items[0]->file.spec_id;
    file->partition = rewrite->inputs.items[0]->file.partition;
    file->schema_id = table->schema_id;
    if (rewrite->physical != NULL)
        TRY(table_stage_physical_schema(batch, table, rewrite->physical, &file->schema_id, err));
    struct named_blob target = {blob_stage(rewrite->blob, batch), (uint64_t)file->size_bytes,
                                clock_now_ms(rewrite->options->clock)};
    OWNED(buf_free) struct buf name = {0};
    TRY(table_put_data_folder(batch->meta, table, file, &name, err));
    buf_printf(&name, "compacted-%s.parquet", uuid_format(target.blob).text);
    file->path = view_text(arena_printf(arena, "s3://%s", buf_text(&name)));
    TRY(name_put(batch, buf_text(&name), target, err));
    return move_holds(rewrite, batch, target.blob, err);
}

static enum status attempt(const struct rewrite *rewrite, struct arena *arena,
                           struct data_file *added, struct error *err)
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
    if (rewrite->written.rows > 0)
        TRY(stage_file(rewrite, &batch, arena, added, err));
    struct table_change change = {"replace",
                                  rewrite->table->version,
                                  {added, rewrite->written.rows > 0},
                                  removed,
                                  .background = true};
    TRY(table_stage_change(&batch, &table, &change, clock_now_ms(options->clock), err));
    return batch_commit(&batch, err);
}

enum status rewrite_commit(struct rewrite *rewrite, struct error *err)
{
    struct data_file added = {0};
    enum status status = ERR_CONFLICT;
    for (int left = ATTEMPTS_MAX; left > 0 && status == ERR_CONFLICT; left--)
        status = attempt(rewrite, &rewrite->arena, &added, err);
    rewrite->written.path = added.path;
    return status;
}
