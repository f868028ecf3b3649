#include "table/lifecycle.h"

#include "object/names.h"
#include "table/scan.h"
#include "table/sweep.h"
#include "table/table_lock.h"

/* A change to one table's name, in the catalog's turn and the table's. */
struct renaming {
    struct table_turn *catalog_turn;
    struct table_turn *turn;
    struct meta_batch batch;
    struct table table;
};

static void renaming_free(struct renaming *renaming)
{
    batch_free(&renaming->batch);
    table_turn_end(&renaming->turn);
    table_turn_end(&renaming->catalog_turn);
}

static void renaming_start(struct renaming *renaming, struct tables *tables)
{
    renaming->batch.meta = tables->meta;
    renaming->catalog_turn = table_turn_take(tables, CATALOG_TURN, WRITER_USER);
}

static enum status renaming_open(struct renaming *renaming, struct tables *tables, struct uuid id,
                                 struct error *err)
{
    renaming->turn = table_turn_take(tables, id, WRITER_USER);
    return table_get(&renaming->batch, id, &renaming->table, err);
}

static enum status renaming_find(struct renaming *renaming, struct tables *tables,
                                 const struct table_name *name, struct error *err)
{
    renaming_start(renaming, tables);
    TRY(table_find(tables->meta, name, &renaming->table, err));
    return renaming_open(renaming, tables, renaming->table.id, err);
}

static enum status renaming_commit(struct renaming *renaming, struct error *err)
{
    table_stage(&renaming->batch, &renaming->table);
    return batch_commit(&renaming->batch, err);
}

enum status table_rename(struct tables *tables, const struct table_name *from,
                         const struct table_name *to, struct error *err)
{
    OWNED(renaming_free) struct renaming renaming = {0};
    TRY(renaming_find(&renaming, tables, from, err));
    TRY(name_stage_move(&renaming.batch, KEY_TABLE_NAME, from, to, err));
    renaming.table.name = *to;
    return renaming_commit(&renaming, err);
}

enum status table_stage_drop(struct meta_batch *batch, struct table *table, int64_t now_ms,
                             struct error *err)
{
    TRY(table_require_unlocked(batch, table, now_ms, "it cannot be dropped", err));
    batch_delete(batch, name_key(KEY_TABLE_NAME, &table->name));
    table->dropped_ms = now_ms;
    table_stage(batch, table);
    return OK;
}

enum status table_drop(struct tables *tables, const struct table_name *name, bool purge,
                       struct error *err)
{
    OWNED(renaming_free) struct renaming renaming = {0};
    TRY(renaming_find(&renaming, tables, name, err));
    renaming.table.purging = purge;
    TRY(table_stage_drop(&renaming.batch, &renaming.table, clock_now_ms(tables->clock), err));
    TRY(batch_commit(&renaming.batch, err));
    table_turn_end(&renaming.catalog_turn);
    return purge ? sweep_everything(tables, &renaming.table, err) : OK;
}

static enum status find_dropped(struct meta *meta, const struct table_name *name,
                                struct table_list *out, struct error *err)
{
    TRY(catalog_all_tables(meta, out, err));
    size_t kept = 0;
    vec_each(table, out)
        if (table->dropped_ms != 0 && !table->purging && table_name_equal(&table->name, name))
            out->items[kept++] = *table;
    out->count = kept;
    if (kept > 0)
        return OK;
    name_error(err, ERR_NOT_FOUND, "no dropped table has the name", name);
    return ERR_NOT_FOUND;
}

struct presence {
    struct meta *meta;
    enum status status;
    struct error *err;
};

static bool is_present(struct presence *presence, struct view path)
{
    struct view name = location_object(path);
    if (presence->status == OK && name.data != NULL)
        presence->status = name_get(presence->meta, name, &(struct named_blob){0}, presence->err);
    if (presence->status == ERR_NOT_FOUND)
        presence->status = error_set(presence->err, ERR_INVALID,
                                     "the table cannot be brought back, as %.*s has been deleted",
                                     VIEW_ARGS(path));
    return presence->status == OK;
}

static bool check_task(void *presence, const struct scan_task *task)
{
    vec_each(deletes, &task->deletes)
        is_present(presence, (*deletes)->path);
    return is_present(presence, task->file->path);
}

static bool check_listed(void *presence, struct view key, struct view value)
{
    (void)key;
    struct cursor in = cursor_of(value);
    cursor_varint(&in);
    return is_present(presence, cursor_rest(&in));
}

/* Spark purges a table by dropping it and then deleting the files itself. */
enum status table_check_restorable(struct meta *meta, const struct table *table, struct error *err)
{
    struct presence presence = {meta, OK, err};
    TRY(table_scan_files(meta, table, check_task, &presence, err));
    TRY(meta_scan(meta, key_of_uuid(KEY_LISTED_MANIFEST, table->id), check_listed, &presence, err));
    return presence.status;
}

enum status table_undrop(struct tables *tables, const struct table_name *name,
                         const struct table_name *as, struct table *out, struct error *err)
{
    OWNED(renaming_free) struct renaming renaming = {0};
    renaming_start(&renaming, tables);
    OWNED(vec_free) struct table_list dropped = {0};
    TRY(find_dropped(tables->meta, name, &dropped, err));
    const struct table *last = dropped.items;
    vec_each(table, &dropped)
        last = table->dropped_ms > last->dropped_ms ? table : last;
    TRY(renaming_open(&renaming, tables, last->id, err));
    if (renaming.table.purging)
        return name_error(err, ERR_NOT_FOUND, "the table is being purged", name);
    TRY(namespace_stage(&renaming.batch, as->space, err));
    TRY(name_require_free(&renaming.batch, KEY_TABLE_NAME, as, err));
    TRY(table_check_restorable(tables->meta, &renaming.table, err));
    batch_put(&renaming.batch, name_key(KEY_TABLE_NAME, as), MAP_KEY(last->id));
    renaming.table.name = *as;
    renaming.table.dropped_ms = 0;
    renaming.table.revision++; /* in case its metadata file was deleted */
    *out = renaming.table;
    return renaming_commit(&renaming, err);
}

enum status table_purge(struct tables *tables, const struct table *dropped, struct error *err)
{
    OWNED(renaming_free) struct renaming renaming = {.batch.meta = tables->meta};
    enum status status = renaming_open(&renaming, tables, dropped->id, err);
    if (status != OK || renaming.table.dropped_ms != dropped->dropped_ms)
        return status == ERR_NOT_FOUND ? OK : status;
    /* Locking its topic locks a table that has been dropped too. */
    if (!renaming.table.purging)
        TRY(table_require_unlocked(&renaming.batch, &renaming.table, clock_now_ms(tables->clock),
                                   "it cannot be purged", err));
    renaming.table.purging = true;
    renaming.table.cloning = false;
    TRY(renaming_commit(&renaming, err));
    return sweep_everything(tables, &renaming.table, err);
}

enum status table_purge_dropped(struct tables *tables, const struct table_name *name,
                                struct error *err)
{
    OWNED(vec_free) struct table_list dropped = {0};
    TRY(find_dropped(tables->meta, name, &dropped, err));
    vec_each(table, &dropped)
        TRY(table_purge(tables, table, err));
    return OK;
}
