#include "table/sweep.h"

#include "object/names.h"
#include "object/record_lock.h"
#include "table/file_keys.h"
#include "table/fresher.h"
#include "table/query_log.h"
#include "table/usage.h"

enum {
    NAMES_PER_COMMIT = 10000,
    PURGE_ATTEMPTS = 10,
};

struct sweep {
    struct tables *tables;
    struct table table;
    bool deletes_any; /* or else only those in its folder, if it is being purged */
    struct meta_batch batch;
    struct map doomed; /* by object name */
    bool shares_folder;

    int64_t now_ms;
    int64_t freed_bytes;
    struct map releasable; /* by object name */
    VEC(int64_t) versions; /* that snapshots have, sorted */
    VEC(int64_t) outside;  /* the ids of one table's snapshots that are not in its index */
    struct map read;       /* manifests, by path */
};

static void sweep_free(struct sweep *sweep)
{
    batch_free(&sweep->batch);
    map_free(&sweep->doomed);
    map_free(&sweep->read);
    map_free(&sweep->releasable);
    vec_free(&sweep->versions);
    vec_free(&sweep->outside);
}

static enum status sweep_start(struct sweep *sweep, struct tables *tables,
                               const struct table *table, struct error *err)
{
    *sweep = (struct sweep){tables, *table, .batch.meta = tables->meta};
    json_auto_t *definition = NULL;
    TRY(table_get_definition(tables->meta, table, &definition, err));
    sweep->deletes_any = !table_property_is(definition, "gc.enabled", "false");
    return OK;
}

static enum status release(struct sweep *sweep, struct view path, struct usage change,
                           struct error *err)
{
    bool unused;
    TRY(usage_change(&sweep->batch, &sweep->table, path, change, &unused, err));
    if (unused && sweep->deletes_any)
        map_put(&sweep->doomed, location_object(path), sweep);
    return OK;
}

static void spare(struct sweep *sweep, struct view path)
{
    if (location_object(path).data != NULL)
        map_remove(&sweep->doomed, location_object(path));
}

static enum status spare_file(void *sweep, const struct data_file *file, struct error *err)
{
    (void)err;
    spare(sweep, file->path);
    return OK;
}

static void spare_statistics(void *sweep, const json_t *object)
{
    spare(sweep, json_view(json_object_get(object, "statistics-path")));
}

static bool note_if_outside(void *context, const struct snapshot *snapshot)
{
    struct sweep *sweep = context;
    if (snapshot->state.version < 0)
        vec_push(&sweep->outside, snapshot->state.snapshot_id);
    return true;
}

static enum status spare_snapshot(struct sweep *sweep, const struct table *table,
                                  const struct specs *specs, int64_t id, struct error *err)
{
    OWNED(batch_free) struct meta_batch reading = {.meta = sweep->tables->meta};
    OWNED(listing_free) struct listing listing = {0};
    TRY(listing_of_snapshot(sweep->tables, &reading, table, id, &listing, err));
    spare(sweep, listing.path);
    vec_each(manifest, &listing.manifests) {
        spare(sweep, manifest->path);
        /* The files of a manifest that main has too are held, so only what differs is read. */
        bool in_main;
        TRY(batch_find(&reading, listed_key(table, manifest->path), NULL, &in_main, err));
        if (!in_main && sweep->doomed.count > 0 &&
            map_put(&sweep->read, manifest->path, sweep) == NULL)
            TRY(manifest_load(sweep->tables, specs, manifest, spare_file, sweep, err));
    }
    return OK;
}

static enum status spare_table(struct sweep *sweep, const struct table *table, struct error *err)
{
    json_auto_t *definition = NULL;
    OWNED(arena_free) struct arena arena = {0};
    struct specs specs;
    TRY(table_get_definition(sweep->tables->meta, table, &definition, err));
    TRY(specs_load(definition, &arena, &specs, err));
    json_each_object(definition, spare_statistics, sweep);
    sweep->outside.count = 0;
    TRY(snapshots_scan(sweep->tables->meta, table, note_if_outside, sweep, err));
    vec_each(id, &sweep->outside) {
        enum status status = spare_snapshot(sweep, table, &specs, *id, err);
        /* An engine may have deleted a dropped table's files. */
        if (status != OK && (status != ERR_INVALID || table->dropped_ms == 0))
            return status;
    }
    return OK;
}

static enum status spare_what_is_listed(struct sweep *sweep, struct error *err)
{
    OWNED(vec_free) struct table_list near = {0};
    TRY(catalog_tables_near(sweep->tables->meta, sweep->table.prefix, &near, err));
    map_free(&sweep->read);
    vec_each(table, &near) {
        if (table->purging)
            continue;
        sweep->shares_folder |= !view_equal(MAP_KEY(table->id), MAP_KEY(sweep->table.id));
        TRY(spare_table(sweep, table, err));
    }
    return OK;
}

static enum status commit(struct sweep *sweep, struct error *err)
{
    if (sweep->doomed.count > 0 && sweep->releasable.count == 0)
        TRY(spare_what_is_listed(sweep, err));
    for (struct map_walk walk = {0}; map_next(&sweep->doomed, &walk);) {
        OWNED(mem_release) char *name = view_to_text(walk.key);
        if (walk.key.size <= NAME_MAX_BYTES)
            TRY(name_delete(&sweep->batch, name, err));
    }
    if (sweep->freed_bytes > 0) {
        TRY(table_get(&sweep->batch, sweep->table.id, &sweep->table, err));
        sweep->table.history_bytes -= sweep->freed_bytes;
        sweep->freed_bytes = 0;
        table_stage(&sweep->batch, &sweep->table);
    }
    TRY(batch_commit(&sweep->batch, err));
    batch_free(&sweep->batch);
    map_free(&sweep->doomed);
    return OK;
}

/* A ghost stands for a removed snapshot until its files may go. */
struct ghosts {
    int64_t now_ms;
    bool any_due;
    struct sweep *sweep;
};

static bool visit_ghost(void *context, struct view key, struct view value)
{
    (void)key;
    struct ghosts *ghosts = context;
    struct cursor in = cursor_of(value);
    bool due = cursor_varint(&in) <= ghosts->now_ms;
    ghosts->any_due |= due;
    if (!due && ghosts->sweep != NULL)
        vec_push(&ghosts->sweep->versions, cursor_varint(&in));
    return !due || ghosts->sweep != NULL;
}

enum status sweep_is_due(struct tables *tables, const struct table *table, bool *out,
                         struct error *err)
{
    struct ghosts ghosts = {clock_now_ms(tables->clock)};
    TRY(meta_scan(tables->meta, key_of_uuid(KEY_GHOST, table->id), visit_ghost, &ghosts, err));
    *out = ghosts.any_due;
    return OK;
}

static bool note_versions(void *context, const struct snapshot *snapshot)
{
    struct sweep *sweep = context;
    vec_push(&sweep->versions, snapshot_keeps(snapshot));
    return true;
}

static int compare_versions(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static enum status find_versions(struct sweep *sweep, struct error *err)
{
    struct meta *meta = sweep->tables->meta;
    const struct table *table = &sweep->table;
    TRY(meta_scan(meta, key_of_uuid(KEY_GHOST, table->id), visit_ghost,
                  &(struct ghosts){sweep->now_ms, .sweep = sweep}, err));
    TRY(snapshots_scan(meta, table, note_versions, sweep, err));
    OWNED(vec_free) struct table_states log = {0};
    TRY(log_read(meta, table, table->version, SIZE_MAX, &log, err));
    vec_each(entry, &log)
        vec_push(&sweep->versions, entry->version);
    if (sweep->versions.count > 0)
        qsort(sweep->versions.items, sweep->versions.count, sizeof(int64_t), compare_versions);
    return OK;
}

static bool is_needed(const struct sweep *sweep, const struct retired *retired)
{
    size_t low = 0;
    for (size_t high = sweep->versions.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (sweep->versions.items[middle] < retired->since_version)
            low = middle + 1;
        else
            high = middle;
    }
    return low < sweep->versions.count && sweep->versions.items[low] < retired->until_version;
}

/* Finds the retired objects that only a branch can need, and then those that it does not. */
static enum status find_releasable(struct sweep *sweep, const struct key_page *page,
                                   struct error *err)
{
    vec_each(pair, page) {
        struct retired retired;
        if (!retired_decode(pair->value, &retired))
            return meta_damaged(err, "a retired file");
        if (!is_needed(sweep, &retired) && location_object(retired.path).data != NULL)
            map_put(&sweep->doomed, location_object(retired.path), sweep);
    }
    if (sweep->doomed.count > 0)
        TRY(spare_what_is_listed(sweep, err));
    map_free(&sweep->releasable);
    sweep->releasable = sweep->doomed;
    sweep->doomed = (struct map){0};
    return OK;
}

static enum status release_retired(struct sweep *sweep, const struct stored_pair *pair,
                                   struct error *err)
{
    struct retired retired;
    if (!retired_decode(pair->value, &retired) || is_needed(sweep, &retired))
        return OK;
    struct view name = location_object(retired.path);
    if (name.data != NULL && map_get(&sweep->releasable, name) == NULL)
        return OK;
    batch_delete(&sweep->batch, pair->key);
    if (retired.index_key.size > 0)
        batch_delete(&sweep->batch,
                     key_of_bytes(KEY_INDEXED_FILE, view_from(retired.index_key, 1)));
    sweep->freed_bytes += retired.size_bytes;
    return release(sweep, retired.path, (struct usage){-1}, err);
}

typedef enum status pair_visit(struct sweep *sweep, const struct stored_pair *pair,
                               struct error *err);

/* With a commit for each page. */
static enum status sweep_keys(struct sweep *sweep, char space, pair_visit *visit, struct error *err)
{
    OWNED(key_page_free) struct key_page page = {key_of_uuid(space, sweep->table.id)};
    do {
        TRY(key_page_next(sweep->tables->meta, &page, err));
        if (visit == release_retired)
            TRY(find_releasable(sweep, &page, err));
        vec_each(pair, &page)
            TRY(visit(sweep, pair, err));
        TRY(commit(sweep, err));
    } while (page.count > 0);
    return OK;
}

static enum status lay_ghost(struct sweep *sweep, const struct stored_pair *pair, struct error *err)
{
    (void)err;
    struct cursor in = cursor_of(pair->value);
    if (cursor_varint(&in) <= sweep->now_ms)
        batch_delete(&sweep->batch, pair->key);
    return OK;
}

enum status sweep_retired(struct tables *tables, struct uuid id, int64_t now_ms, struct error *err)
{
    struct table table;
    TRY(table_read(tables->meta, id, &table, err));
    /* MetaFresher starts from the last list that it wrote, and retires the manifests itself. */
    TRY(fresher_write_snapshots(tables, &table, err));
    OWNED(sweep_free) struct sweep sweep = {0};
    TRY(sweep_start(&sweep, tables, &table, err));
    sweep.now_ms = now_ms;
    TRY(find_versions(&sweep, err));
    TRY(sweep_keys(&sweep, KEY_RETIRED, release_retired, err));
    return sweep_keys(&sweep, KEY_GHOST, lay_ghost, err);
}

struct folder_walk {
    int64_t before_ms;
    struct map found;
    struct buf next; /* empty at the end */
    size_t seen;
};

static void folder_walk_free(struct folder_walk *walk)
{
    map_free(&walk->found);
    buf_free(&walk->next);
}

static bool note_object(void *context, struct view name, const struct named_blob *target)
{
    struct folder_walk *walk = context;
    if (++walk->seen > NAMES_PER_COMMIT) {
        buf_put_view(&walk->next, name);
        return false;
    }
    if (target->modified_ms < walk->before_ms)
        map_put(&walk->found, name, walk);
    return true;
}

static enum status sweep_folder(struct sweep *sweep, int64_t before_ms, struct error *err)
{
    OWNED(arena_free) struct arena arena = {0};
    struct view folder = view_text(arena_printf(&arena, "%s/", sweep->table.prefix));
    for (struct view from = folder; from.size > 0;) {
        OWNED(folder_walk_free) struct folder_walk walk = {before_ms};
        TRY(names_scan(sweep->tables->meta, folder, from, note_object, &walk, err));
        for (struct map_walk found = {0}; map_next(&walk.found, &found);) {
            bool held;
            TRY(usage_is_held(&sweep->batch, found.key, &held, err));
            if (!held)
                map_put(&sweep->doomed, found.key, sweep);
        }
        TRY(commit(sweep, err));
        from = arena_copy(&arena, buf_view(&walk.next));
    }
    return OK;
}

enum status sweep_orphans(struct tables *tables, const struct table *table, int64_t before_ms,
                          struct error *err)
{
    OWNED(sweep_free) struct sweep sweep = {0};
    TRY(sweep_start(&sweep, tables, table, err));
    return sweep.deletes_any && table_owns_prefix(table) ? sweep_folder(&sweep, before_ms, err)
                                                         : OK;
}

/* Deletes a key, and releases all the table's holds on what it names. */
static enum status forget(struct sweep *sweep, const struct stored_pair *pair, struct error *err)
{
    batch_delete(&sweep->batch, pair->key);
    struct data_file file;
    struct retired retired;
    struct cursor in = cursor_of(pair->value);
    char space = (char)pair->key.bytes[0];
    if (space == KEY_INDEXED_FILE && data_file_decode(pair->value, NULL, &file))
        return release(sweep, file.path, USAGE_RELEASE_ALL, err);
    if (space == KEY_RETIRED && retired_decode(pair->value, &retired))
        return release(sweep, retired.path, USAGE_RELEASE_ALL, err);
    if (space == KEY_FILE_KEYS)
        return file_keys_release(&sweep->batch, pair->value, err);
    if (space == KEY_LISTED_MANIFEST && cursor_varint(&in) >= 0)
        return release(sweep, cursor_rest(&in), USAGE_RELEASE_ALL, err);
    json_auto_t *record = space == KEY_METADATA_FILES ? json_from_view(pair->value) : NULL;
    size_t i;
    const json_t *entry;
    json_array_foreach(json_object_get(record, "log"), i, entry)
        TRY(release(sweep, json_view(json_object_get(entry, "metadata-file")), USAGE_RELEASE_ALL,
                    err));
    return OK;
}

static enum status try_sweeping_everything(struct tables *tables, const struct table *table,
                                           struct error *err)
{
    static const char spaces[] = {
        KEY_INDEXED_FILE, KEY_RETIRED,  KEY_LISTED_MANIFEST, KEY_METADATA_FILES, KEY_PENDING,
        KEY_GHOST,        KEY_SNAPSHOT, KEY_SNAPSHOT_ID,     KEY_SNAPSHOT_LOG,   KEY_SCHEMA,
        KEY_PUBLISHED,    KEY_SOURCES,  KEY_FILE_KEYS,
    };
    OWNED(sweep_free) struct sweep sweep = {0};
    TRY(sweep_start(&sweep, tables, table, err));
    for (size_t i = 0; i < COUNT_OF(spaces); i++)
        TRY(sweep_keys(&sweep, spaces[i], forget, err));
    TRY(spare_what_is_listed(&sweep, err));
    if (table_owns_prefix(table) && !sweep.shares_folder)
        TRY(sweep_folder(&sweep, INT64_MAX, err));
    query_log_drop(tables->queries, table->id);
    batch_delete(&sweep.batch, key_of_uuid(KEY_QUERY_LOG, table->id));
    batch_delete(&sweep.batch, key_of_uuid(KEY_QUERY_TREE, table->id));
    batch_delete(&sweep.batch, key_of_uuid(KEY_RECORD_LOCK, table->id));
    batch_delete(&sweep.batch, key_of_uuid(KEY_DEFINITION, table->id));
    batch_delete(&sweep.batch, key_of_uuid(KEY_TABLE, table->id));
    return commit(&sweep, err);
}

/* Reclaim moves small blobs as their neighbours go, so one purge can make the next conflict. */
enum status sweep_everything(struct tables *tables, const struct table *table, struct error *err)
{
    enum status status = ERR_CONFLICT;
    for (int left = PURGE_ATTEMPTS; left > 0 && status == ERR_CONFLICT; left--)
        status = try_sweeping_everything(tables, table, err);
    return status;
}
