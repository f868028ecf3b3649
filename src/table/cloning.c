#include "table/cloning.h"

#include "base/random.h"
#include "object/names.h"
#include "table/commit.h"
#include "table/file_index.h"
#include "table/fresher.h"
#include "table/keys.h"
#include "table/lifecycle.h"
#include "table/names.h"
#include "table/updates.h"

#include <inttypes.h>
#include <xxhash.h>

enum {
    CLONE_VERSION = 1, /* of the file index, which has had no other */
    BASE_NAME_MAX_BYTES = 400,
    ATTEMPTS = 4,
};

static struct uuid family_of(const struct table *table)
{
    return view_equal(MAP_KEY(table->family), MAP_KEY((struct uuid){0})) ? table->id
                                                                         : table->family;
}

enum status table_list_relatives(struct meta *meta, const struct table *table,
                                 struct table_list *out, struct error *err)
{
    OWNED(vec_free) struct table_list all = {0};
    TRY(catalog_all_tables(meta, &all, err));
    struct uuid family = family_of(table);
    vec_each(other, &all) {
        struct uuid others = family_of(other);
        if (view_equal(MAP_KEY(family), MAP_KEY(others)) &&
            !view_equal(MAP_KEY(other->id), MAP_KEY(table->id)))
            vec_push(out, *other);
    }
    return OK;
}

/* Files name the schemas that they were written with, and an erasure looks at columns' old names.
 */
static enum status copy_schemas(const struct plan *plan, struct table_edit *edit, struct error *err)
{
    struct meta *meta = edit->batch->meta;
    OWNED(key_page_free) struct key_page page = {key_of_uuid(KEY_SCHEMA, plan->table.id)};
    do {
        TRY(key_page_next(meta, &page, err));
        vec_each(pair, &page) {
            struct cursor in = cursor_of(view_from(key_view(&pair->key), page.prefix.size));
            uint64_t id = cursor_u64(&in);
            if (id <= (uint64_t)plan->table.last_schema_id)
                batch_put(edit->batch, table_key(KEY_SCHEMA, edit->table.id, id), pair->value);
        }
    } while (page.count > 0);
    OWNED(buf_free) struct buf sources = {0};
    enum status status = meta_get(meta, key_of_uuid(KEY_SOURCES, plan->table.id), &sources, err);
    if (status == OK)
        batch_put(edit->batch, key_of_uuid(KEY_SOURCES, edit->table.id), buf_view(&sources));
    return status == ERR_NOT_FOUND ? OK : status;
}

static void copy_definition(const struct plan *plan, struct table_edit *edit)
{
    static const char *const members[] = {
        "partition-specs", "last-spec-id", "last-partition-id",     "sort-orders",
        "properties",      "source-types", "default-sort-order-id", "removed-schemas"};
    /* These are about where the source's files lie. */
    static const char *const properties[] = {"write.data.path", "write.metadata.path",
                                             "write.folder-storage.path",
                                             "write.object-storage.path", "gc.enabled"};
    for (size_t i = 0; i < COUNT_OF(members); i++)
        json_object_set_new(edit->definition, members[i],
                            json_deep_copy(json_object_get(plan->definition, members[i])));
    for (size_t i = 0; i < COUNT_OF(properties); i++)
        json_object_del(json_object_get(edit->definition, "properties"), properties[i]);
    json_t *removed = json_object_get(edit->definition, "removed-schemas");
    for (size_t i = json_array_size(removed); i-- > 0;)
        if (json_integer_value(json_array_get(removed, i)) == plan->schema_id)
            json_array_remove(removed, i);
}

/* An old snapshot may lack a column that the source is now sorted or partitioned by. */
static enum status fit_layout(struct table_edit *edit, struct error *err)
{
    if (check_layout(edit, err) != ERR_INVALID)
        return OK;
    json_set_integer(edit->definition, "default-sort-order-id", 0);
    json_auto_t *unsorted = json_pack("{s{s[]}}", "sort-order", "fields");
    TRY(add_sort_order(edit, unsorted, err));
    if (check_layout(edit, err) == ERR_INVALID)
        edit->table.spec_id = -1;
    return OK;
}

static enum status require_name(struct meta_batch *batch, const struct table_name *name,
                                struct error *err)
{
    TRY(namespace_stage(batch, name->space, err));
    return name_require_free(batch, KEY_TABLE_NAME, name, err);
}

enum status cloning_begin(struct cloning *cloning, const struct table_name *name, struct error *err)
{
    struct plan *plan = &cloning->plan;
    const struct table *source = &plan->table;
    OWNED(batch_free) struct meta_batch batch = {.meta = plan->tables->meta};
    OWNED(edit_free) struct table_edit edit = {plan->tables, &batch};
    TRY(plan_get_schema(plan, plan->schema_id, &cloning->schema, err));
    TRY(namespace_stage(&batch, name->space, err));
    TRY(edit_create(&edit, name, err));
    batch_free(&batch); /* the name and the namespace wait for the last commit */
    struct table *table = &edit.table;
    table->family = family_of(source);
    table->schema_id = plan->schema_id;
    table->last_schema_id = source->last_schema_id;
    table->last_column_id = source->last_column_id;
    table->spec_id = source->spec_id;
    table->sequence = source->sequence + 1;
    table->version = CLONE_VERSION;
    table->dropped_ms = edit.now_ms;
    table->purging = table->cloning = true;
    copy_definition(plan, &edit);
    TRY(copy_schemas(plan, &edit, err));
    TRY(fit_layout(&edit, err));
    TRY(edit_finish(&edit, err));
    cloning->table = *table;
    cloning->snapshot_id = (int64_t)(random_u64() >> 1 | 1);
    return batch_commit(&batch, err);
}

enum status clone_page_open(struct clone_page *page, struct error *err)
{
    struct tables *tables = page->cloning->plan.tables;
    page->objects = (struct object_batch){tables, {tables->meta}};
    enum status status =
        table_get(&page->objects.batch, page->cloning->table.id, &page->table, err);
    if (status == ERR_NOT_FOUND || (status == OK && !page->table.cloning))
        return error_set(err, ERR_UNAVAILABLE, "the clone stalled, and was cleared away");
    return status;
}

void clone_page_free(struct clone_page *page)
{
    object_batch_free(&page->objects);
    vec_free(&page->files);
    map_free(&page->schema_ids);
    arena_free(&page->arena);
}

/* The last part of a name stays, as it may tell how the file was laid out. */
struct view clone_page_path(struct clone_page *page, struct view path)
{
    const char *prefix = page->table.prefix;
    struct arena *arena = &page->arena;
    struct view folder =
        view_text(arena_printf(arena, "s3://%s/data/", page->cloning->plan.table.prefix));
    if (view_starts_with(path, folder) && strlen(prefix) + path.size - folder.size < KIB)
        return view_text(arena_printf(arena, "s3://%s/data/%.*s", prefix,
                                      VIEW_ARGS(view_from(path, folder.size))));
    struct view base = path;
    for (struct view rest = path; rest.data != NULL;)
        base = view_split(&rest, '/');
    XXH128_hash_t hash = XXH3_128bits(path.data, path.size);
    return view_text(arena_printf(
        arena, "s3://%s/data/%016" PRIx64 "%016" PRIx64 "/%.*s", prefix, hash.high64, hash.low64,
        VIEW_ARGS(base.size <= BASE_NAME_MAX_BYTES ? base : view_text("file"))));
}

static enum status share_schema(struct clone_page *page, int32_t *id, struct error *err)
{
    if (*id < FIRST_PHYSICAL_SCHEMA_ID)
        return OK;
    int32_t *own = map_get(&page->schema_ids, MAP_KEY(*id));
    if (own == NULL) {
        json_auto_t *schema = NULL;
        map_put(&page->schema_ids, MAP_KEY(*id), own = arena_alloc(&page->arena, sizeof *own));
        TRY(plan_get_schema(&page->cloning->plan, *id, &schema, err));
        TRY(table_stage_physical_schema(&page->objects.batch, &page->table, schema, own, err));
    }
    *id = *own;
    return OK;
}

enum status clone_page_share(struct clone_page *page, const struct data_file *file,
                             struct error *err)
{
    struct tables *tables = page->objects.tables;
    struct view name = location_object(file->path);
    struct named_blob target;
    if (name.data == NULL)
        return error_set(err, ERR_UNSUPPORTED, "%.*s is not on this server", VIEW_ARGS(file->path));
    struct data_file shared = *file;
    shared.path = clone_page_path(page, file->path);
    TRY(share_schema(page, &shared.schema_id, err));
    vec_push(&page->files, shared);
    enum status status = name_get(tables->meta, name, &target, err);
    if (status == OK)
        status = name_put(
            &page->objects.batch, (const char *)location_object(shared.path).data,
            (struct named_blob){target.blob, target.size, clock_now_ms(tables->clock)}, err);
    if (status == ERR_NOT_FOUND)
        return error_set(err, ERR_CONFLICT, "%.*s has been deleted", VIEW_ARGS(file->path));
    return status;
}

/* Indexes the page's files of one spec and kind, and writes their manifest if there are any. */
static enum status stage_manifest(struct clone_page *page, const struct partition_spec *spec,
                                  bool of_deletes, struct error *err)
{
    struct cloning *cloning = page->cloning;
    struct listing *listing = &cloning->listing;
    const char *path =
        arena_printf(&listing->arena, "s3://%s/metadata/%" PRId64 "-m%zu.avro", page->table.prefix,
                     cloning->snapshot_id, listing->manifests.count);
    OWNED(manifest_writer_free) struct manifest_writer writer = {spec,
                                           &listing->arena,
                                           {view_text(path), .of_deletes = of_deletes,
                                            .sequence = page->table.sequence,
                                            .snapshot_id = cloning->snapshot_id}};
    size_t count = 0;
    vec_each(file, &page->files) {
        if (file->spec_id != spec->id || (file->content != CONTENT_DATA) != of_deletes)
            continue;
        if (count++ == 0)
            manifest_start(&writer, cloning->schema);
        file->snapshot_id = cloning->snapshot_id;
        file->file_sequence = page->table.sequence;
        file->arrival_ms = page->table.dropped_ms;
        TRY(index_add(&page->objects.batch, &page->table, spec, file, err));
        manifest_add(&writer, ENTRY_ADDED, file);
    }
    if (count == 0)
        return OK;
    struct view bytes = manifest_finish(&writer);
    vec_push(&listing->manifests, writer.manifest);
    return object_stage(&page->objects, writer.manifest.path, bytes, err);
}

static enum status stage_and_commit(struct clone_page *page, struct error *err)
{
    /* It shows that the clone is still being made. */
    page->table.dropped_ms = clock_now_ms(page->objects.tables->clock);
    vec_each(spec, &page->cloning->plan.specs) {
        TRY(stage_manifest(page, spec, false, err));
        TRY(stage_manifest(page, spec, true, err));
    }
    table_stage(&page->objects.batch, &page->table);
    return batch_commit(&page->objects.batch, err);
}

enum status clone_page_commit(struct clone_page *page, struct error *err)
{
    struct manifests *manifests = &page->cloning->listing.manifests;
    size_t committed = manifests->count;
    enum status status = stage_and_commit(page, err);
    if (status != OK)
        manifests->count = committed;
    return status;
}

static enum status stage_snapshot(struct clone_page *page, int64_t now_ms, struct error *err)
{
    struct cloning *cloning = page->cloning;
    struct listing *listing = &cloning->listing;
    struct table *table = &page->table;
    struct meta_batch *batch = &page->objects.batch;
    table->snapshot_id = cloning->snapshot_id;
    table->snapshots = 1;
    const char *path = arena_printf(&listing->arena, "s3://%s/metadata/snap-%" PRId64 ".avro",
                                    table->prefix, table->snapshot_id);
    listing->path = view_text(path);
    const struct table empty = {0};
    json_auto_t *json = json_pack(
        "{sI sI si sI ss so}", "snapshot-id", (json_int_t)table->snapshot_id, "timestamp-ms",
        (json_int_t)now_ms, "schema-id", table->schema_id, "sequence-number",
        (json_int_t)table->sequence, "manifest-list", path, "summary",
        snapshot_summary(table->delete_files ? "overwrite" : "append", &empty, &empty, table));
    OWNED(buf_free) struct buf bytes = {0};
    manifest_list_write(&listing->manifests, json, &bytes);
    TRY(object_stage(&page->objects, listing->path, buf_view(&bytes), err));
    TRY(fresher_stage_listing(batch, table, CLONE_VERSION, &(struct listing){0}, listing, err));
    struct snapshot snapshot = snapshot_of_json(json, CLONE_VERSION, &page->arena);
    snapshot_set_indexed(&snapshot, table);
    snapshot_stage(batch, table, &snapshot);
    log_stage(batch, table, snapshot.state);
    return OK;
}

static enum status try_finish(struct cloning *cloning, struct error *err)
{
    struct tables *tables = cloning->plan.tables;
    OWNED(table_turn_end) struct table_turn *turn = table_turn_take(tables, CATALOG_TURN, WRITER_USER);
    OWNED(clone_page_free) struct clone_page page = {cloning};
    struct meta_batch *batch = &page.objects.batch;
    struct table *table = &page.table;
    int64_t now_ms = clock_now_ms(tables->clock);
    TRY(clone_page_open(&page, err));
    TRY(require_name(batch, &table->name, err));
    if (table->files > 0)
        TRY(stage_snapshot(&page, now_ms, err));
    table->dropped_ms = table->purging = table->cloning = 0;
    batch_put(batch, name_key(KEY_TABLE_NAME, &table->name), MAP_KEY(table->id));
    table_stage_revision(batch, table, now_ms);
    TRY(batch_commit(batch, err));
    cloning->table = *table;
    return OK;
}

enum status cloning_finish(struct cloning *cloning, struct error *err)
{
    struct table source;
    TRY(table_read(cloning->plan.tables->meta, cloning->plan.table.id, &source, err));
    /* It moves files within the index, so the pages may have had one twice or not at all. */
    if (source.erasures != cloning->plan.table.erasures)
        return error_set(err, ERR_CONFLICT, "an erasure has changed the table; clone it again");
    enum status status = ERR_CONFLICT;
    for (int i = 0; i < ATTEMPTS && status == ERR_CONFLICT; i++)
        status = try_finish(cloning, err);
    return status;
}

void cloning_free(struct cloning *cloning)
{
    struct tables *tables = cloning->plan.tables;
    struct table left;
    struct error err;
    /* After a failure, maintenance does it. */
    if (cloning->table.cloning && table_read(tables->meta, cloning->table.id, &left, &err) == OK &&
        left.cloning)
        (void)!table_purge(tables, &left, &err);
    json_decref(cloning->schema);
    listing_free(&cloning->listing);
    plan_free(&cloning->plan);
}
