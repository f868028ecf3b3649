#include "table/history.h"

#include "table/commit.h"
#include "table/file_index.h"
#include "table/fresher.h"
#include "table/table_lock.h"
#include "table/usage.h"

void history_free(struct history *history)
{
    object_batch_free(&history->objects);
    json_decref(history->definition);
    vec_free(&history->snapshots);
    vec_free(&history->files);
    map_free(&history->by_path);
    map_free(&history->replaced);
    arena_free(&history->arena);
}

static struct history_file *note_file(struct history *history, struct data_file file)
{
    struct history_file *known = map_get(&history->by_path, file.path);
    if (known != NULL)
        return known;
    if (file.content == CONTENT_DATA)
        file.stats.count = 0;
    known = arena_alloc(&history->arena, sizeof *known);
    known->file = data_file_copy(&file, &history->arena);
    map_put(&history->by_path, file.path, known);
    vec_push(&history->files, known);
    return known;
}

typedef enum status pair_visit(struct history *history, const struct stored_pair *pair,
                               void *context, struct error *err);

static enum status each_pair(struct history *history, char space, pair_visit *visit, void *context,
                             struct error *err)
{
    OWNED(key_page_free) struct key_page page = {key_of_uuid(space, history->table.id)};
    do {
        TRY(key_page_next(history->objects.batch.meta, &page, err));
        vec_each(pair, &page)
            TRY(visit(history, pair, context, err));
    } while (page.count > 0);
    return OK;
}

static enum status note_indexed(struct history *history, const struct stored_pair *pair, void *room,
                                struct error *err)
{
    struct data_file file;
    const struct partition_spec *spec;
    if (!data_file_decode(pair->value, room, &file))
        return meta_damaged(err, "a table's file");
    TRY(specs_find(&history->specs, file.spec_id, &spec, err));
    note_file(history, file)->is_current |=
        pair->key.size == index_key(&history->table, spec, &file).size;
    return OK;
}

static enum status note_listed(void *history, const struct data_file *file, struct error *err)
{
    (void)err;
    note_file(history, *file);
    return OK;
}

static bool note_snapshot(void *context, const struct snapshot *snapshot)
{
    struct history *history = context;
    vec_push(&history->snapshots, *snapshot);
    vec_last(&history->snapshots)->text = arena_copy(&history->arena, snapshot->text);
    return true;
}

/* The file index shows only what the main branch has had. */
static enum status note_other_branches(struct history *history, struct error *err)
{
    struct tables *tables = history->objects.tables;
    OWNED(map_free) struct map read = {0};
    vec_each(snapshot, &history->snapshots) {
        OWNED(listing_free) struct listing listing = {0};
        if (snapshot->state.version < 0)
            TRY(listing_load(tables, snapshot_manifest_list(snapshot, &history->arena), &listing,
                             err));
        vec_each(manifest, &listing.manifests)
            if (map_put(&read, manifest->path, history) == NULL)
                TRY(manifest_load(tables, &history->specs, manifest, note_listed, history, err));
    }
    return OK;
}

enum status history_open(struct history *history, struct uuid id, struct error *err)
{
    struct tables *tables = history->objects.tables;
    struct table *table = &history->table;
    history->objects.batch.meta = tables->meta;
    TRY(table_get(&history->objects.batch, id, table, err));
    if (table->format_version < 2)
        return error_set(err, ERR_UNSUPPORTED, "upgrade the table to format version 2 first");
    TRY(fresher_write_snapshots(tables, table, err));
    TRY(table_get_definition(tables->meta, table, &history->definition, err));
    TRY(specs_load(history->definition, &history->arena, &history->specs, err));
    TRY(snapshots_scan(tables->meta, table, note_snapshot, history, err));
    OWNED(vec_free) struct stats_room room = {0};
    TRY(each_pair(history, KEY_INDEXED_FILE, note_indexed, &room, err));
    return note_other_branches(history, err);
}

void history_replace(struct history *history, struct view path, const struct data_file *with)
{
    struct data_file *copy = arena_alloc(&history->arena, sizeof *copy);
    if (with != NULL)
        *copy = data_file_copy(with, &history->arena);
    map_put(&history->replaced, path, copy);
}

bool history_apply(const struct history *history, struct data_file *file)
{
    const struct data_file *with = map_get(&history->replaced, file->path);
    if (with == NULL)
        return true;
    file->path = with->path;
    file->size_bytes = with->size_bytes;
    file->rows = with->rows;
    file->stats = with->stats;
    file->split_offsets = file->referenced_path = (struct view){0};
    return file->path.data != NULL;
}

/* `moves` gets the new key of each entry by its old one. */
static enum status replace_indexed(struct history *history, const struct stored_pair *pair,
                                   void *moves, struct error *err)
{
    struct data_file old;
    if (!data_file_decode(pair->value, NULL, &old) || !map_get(&history->replaced, old.path))
        return OK;
    struct data_file file = old;
    bool stays = history_apply(history, &file);
    const struct partition_spec *spec;
    struct key *key = arena_alloc(&history->arena, sizeof *key);
    *key = pair->key;
    map_put(moves, key_view(&pair->key), key);
    TRY(specs_find(&history->specs, old.spec_id, &spec, err));
    return index_replace(&history->objects.batch, &history->table, spec, &old, stays ? &file : NULL,
                         key, err);
}

static enum status replace_retired(struct history *history, const struct stored_pair *pair,
                                   void *moves, struct error *err)
{
    struct retired retired;
    if (!retired_decode(pair->value, &retired))
        return meta_damaged(err, "a retired file");
    const struct data_file *with = map_get(&history->replaced, retired.path);
    if (with != NULL)
        batch_delete(&history->objects.batch, pair->key);
    if (with == NULL || with->path.data == NULL)
        return OK;
    retired.path = with->path;
    const struct key *key = retired.index_key.size ? map_get(moves, retired.index_key) : NULL;
    if (key != NULL) {
        retired.index_key = key_view(key);
        retired.size_bytes = with->size_bytes;
    }
    return retired_stage(&history->objects.batch, &history->table, &retired, &(bool){0}, err);
}

static enum status replace_listed(struct history *history, const struct stored_pair *pair,
                                  void *context, struct error *err)
{
    (void)context, (void)err;
    struct cursor in = cursor_of(pair->value);
    int64_t since_version = cursor_varint(&in);
    const struct data_file *with = map_get(&history->replaced, cursor_rest(&in));
    if (with != NULL)
        batch_delete(&history->objects.batch, pair->key);
    if (with != NULL && with->path.data != NULL)
        batch_put_numbers(&history->objects.batch, listed_key(&history->table, with->path),
                          &since_version, 1, with->path);
    return OK;
}

static enum status replace_published(struct history *history, const struct stored_pair *pair,
                                     void *context, struct error *err)
{
    (void)context, (void)err;
    const struct data_file *with = map_get(&history->replaced, pair->value);
    if (with != NULL)
        batch_put(&history->objects.batch, pair->key, with->path);
    return OK;
}

static enum status delete_replaced(struct history *history, json_t *kept, struct error *err)
{
    struct meta_batch *batch = &history->objects.batch;
    struct view folder = view_text(arena_printf(&history->arena, "%s/", history->table.prefix));
    bool owns_all = !table_property_is(history->definition, "gc.enabled", "false");
    for (struct map_walk walk = {0}; map_next(&history->replaced, &walk);) {
        const struct data_file *with = walk.value;
        bool unused;
        TRY(usage_transfer(batch, &history->table, walk.key, with->path, &unused, err));
        if (unused && (owns_all || view_starts_with(location_object(walk.key), folder)))
            TRY(object_stage_delete(batch, walk.key, err));
        else if (map_get(&history->by_path, walk.key) != NULL)
            json_array_append_new(kept, json_lossy_string(walk.key));
    }
    return OK;
}

enum status history_stage(struct history *history, json_t *kept, struct error *err)
{
    struct meta_batch *batch = &history->objects.batch;
    struct table *table = &history->table;
    int64_t now_ms = clock_now_ms(history->objects.tables->clock);
    TRY(table_require_unlocked(batch, table, now_ms, NO_ERASURE, err));
    TRY(history_stage_snapshots(history, err));
    table->erasures++;
    table_stage_revision(batch, table, now_ms);
    if (history->replaced.count == 0)
        return OK;
    OWNED(map_free) struct map moves = {0};
    TRY(each_pair(history, KEY_INDEXED_FILE, replace_indexed, &moves, err));
    TRY(each_pair(history, KEY_RETIRED, replace_retired, &moves, err));
    TRY(each_pair(history, KEY_LISTED_MANIFEST, replace_listed, NULL, err));
    TRY(each_pair(history, KEY_PUBLISHED, replace_published, NULL, err));
    TRY(delete_replaced(history, kept, err));
    table_stage(batch, table);
    /* A new head makes engines that have the old manifests load the table again. */
    if (table->snapshot_id == NO_SNAPSHOT)
        return OK;
    return table_stage_change(batch, table, &(struct table_change){"delete"}, now_ms, err);
}
