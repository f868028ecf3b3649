/* Prepares the catalog at start. A table of the first storage format, which only conversion could
 * append to, has its commits made again some thousands at a time, with their ids and times. Its old
 * Iceberg files are left to the orphan clean-up. */
#include "table/commit.h"
#include "table/updates.h"

enum {
    COMMITS_AT_ONCE = 5000
};

struct upgrade {
    struct meta_batch batch;
    struct table_edit edit;
    struct map files; /* by sequence number */
};

static void upgrade_free(struct upgrade *upgrade)
{
    edit_free(&upgrade->edit);
    batch_free(&upgrade->batch);
    map_free(&upgrade->files);
}

static bool take_old_file(void *context, struct view key, struct view value)
{
    struct upgrade *upgrade = context;
    struct arena *arena = &upgrade->edit.arena;
    struct cursor in = cursor_of(value);
    int64_t numbers[8]; /* content, sequence, end, snapshot, partition, schema, size, rows */
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        numbers[i] = cursor_varint(&in);
    if (numbers[1] > upgrade->edit.table.sequence + COMMITS_AT_ONCE)
        return true;
    batch_delete(&upgrade->batch, key_of_bytes(KEY_FILE, view_from(key, 1)));
    struct view name = cursor_sized(&in);
    OWNED(buf_free) struct buf partition = {0};
    partition_put_period(&partition, numbers[4]);
    OWNED(vec_free) struct stats_room room = {0};
    while (cursor_left(&in) > 0) {
        struct column_stats stats = {.field_id = (int32_t)cursor_varint(&in)};
        stats.values = cursor_varint(&in);
        stats.nulls = cursor_varint(&in);
        stats.nans = cursor_varint(&in);
        stats.lower = cursor_sized(&in);
        stats.upper = cursor_sized(&in);
        vec_push(&room, stats);
    }
    struct data_file file = {view_text(arena_printf(arena, "s3://%.*s", VIEW_ARGS(name))),
                             .size_bytes = numbers[6],
                             .rows = numbers[7],
                             .partition = buf_view(&partition),
                             .schema_id = (int32_t)numbers[5],
                             .stats = {room.items, room.count}};
    struct data_file *copy = arena_alloc(arena, sizeof *copy);
    *copy = data_file_copy(&file, arena);
    if (!in.failed)
        map_put(&upgrade->files, MAP_KEY(numbers[1]), copy);
    return !in.failed;
}

static enum status define(struct upgrade *upgrade, const struct table *old, struct error *err)
{
    struct table_edit *edit = &upgrade->edit;
    json_auto_t *record = NULL;
    TRY(batch_get_json(&upgrade->batch, key_of_uuid(KEY_TABLE, old->id), &record, err));
    batch_delete(&upgrade->batch, name_key(KEY_TABLE_NAME, &old->name));
    batch_delete(&upgrade->batch, key_of_uuid(KEY_PUBLISHED, old->id));
    TRY(edit_create(edit, &old->name, err));
    batch_put(&upgrade->batch, name_key(KEY_TABLE_NAME, &old->name), MAP_KEY(old->id));
    edit->table = *old;
    edit->table.last_schema_id = old->schema_id;
    edit->table.snapshot_id = NO_SNAPSHOT;
    edit->table.sequence = edit->table.files = edit->table.rows = edit->table.size_bytes = 0;
    TRY(edit_apply_new(edit,
                       json_pack("{ss s{sO*}}", "action", "add-spec", "spec", "fields",
                                 json_object_get(record, "spec")),
                       err));
    json_object_set_new(edit->definition, "properties", topic_table_properties());
    return edit_finish(edit, err);
}

static enum status replay_some(struct upgrade *upgrade, struct error *err)
{
    struct table *table = &upgrade->edit.table;
    TRY(meta_scan(upgrade->batch.meta, key_of_uuid(KEY_FILE, table->id), take_old_file, upgrade,
                  err));
    for (size_t left = MAX(upgrade->files.count, 1); left > 0; left--) {
        int64_t sequence = table->sequence + 1;
        json_auto_t *commit = NULL;
        TRY(batch_get_json(&upgrade->batch, table_key(KEY_SNAPSHOT, table->id, (uint64_t)sequence),
                           &commit, err));
        json_t *snapshot = json_object_get(commit, "snapshot");
        struct table_change change = {"append",
                                      .added = {map_get(&upgrade->files, MAP_KEY(sequence)), 1}};
        if (snapshot == NULL || change.added.items == NULL)
            return meta_damaged(err, "a table's commit");
        TRY(table_stage_snapshot(&upgrade->batch, table, &change, snapshot, err));
    }
    return OK;
}

/* The old keys of files that are left say how far it has got. */
static enum status upgrade_table(struct tables *tables, struct table *table, struct error *err)
{
    for (;;) {
        bool has_old_files;
        TRY(meta_has_prefix(tables->meta, key_of_uuid(KEY_FILE, table->id), &has_old_files, err));
        if (table->format_version != 0 && !has_old_files)
            return OK;
        OWNED(upgrade_free) struct upgrade upgrade = {.batch.meta = tables->meta};
        upgrade.edit = (struct table_edit){tables, &upgrade.batch, .table = *table};
        TRY(table->format_version == 0 ? define(&upgrade, table, err) : replay_some(&upgrade, err));
        TRY(batch_commit(&upgrade.batch, err));
        *table = upgrade.edit.table;
    }
}

enum status tables_prepare(struct tables *tables, struct error *err)
{
    OWNED(vec_free) struct table_list all = {0};
    TRY(catalog_all_tables(tables->meta, &all, err));
    vec_each(table, &all)
        if (upgrade_table(tables, table, err) != OK)
            return error_prefix(err, "upgrade table %s", name_dotted(&table->name).text);
    OWNED(batch_free) struct meta_batch batch = {.meta = tables->meta};
    TRY(namespace_stage(&batch, DEFAULT_NAMESPACE, err));
    return batch_commit(&batch, err);
}
