#include "table/metadata_file.h"

#include "table/fresher.h"
#include "table/usage.h"

#include <inttypes.h>

enum {
    PREVIOUS_VERSIONS = 10,
    PREVIOUS_VERSIONS_MAX = 1000,
};

/* The record of a table's files has the `revision` and the `number` of the newest, and the `log`
 * of all that are kept, with the newest last. */
static enum status get_record(struct meta_batch *batch, const struct table *table, json_t **out,
                              struct error *err)
{
    enum status status =
        batch_get_json(batch, key_of_uuid(KEY_METADATA_FILES, table->id), out, err);
    if (status != ERR_NOT_FOUND)
        return status;
    *out = json_pack("{si si s[]}", "revision", 0, "number", -1, "log");
    return OK;
}

static struct view path_at(const json_t *log, size_t index)
{
    return json_view(json_object_get(json_array_get(log, index), "metadata-file"));
}

static enum status stage_newest(struct meta_batch *batch, const struct table *table, json_t *record,
                                const char *path, struct error *err)
{
    json_t *log = json_object_get(record, "log");
    struct view previous = path_at(log, json_array_size(log) - 1);
    TRY(usage_change(batch, table, previous, (struct usage){0, -1}, NULL, err));
    json_array_append_new(log, json_pack("{ss sI}", "metadata-file", path, "timestamp-ms",
                                         (json_int_t)table->updated_ms));
    json_set_integer(record, "revision", table->revision);
    json_set_integer(record, "number", json_get_integer(record, "number") + 1);
    batch_put_json(batch, key_of_uuid(KEY_METADATA_FILES, table->id), record);
    return usage_change(batch, table, view_text(path), USAGE_HOLD, NULL, err);
}

enum status metadata_stage_adoption(struct meta_batch *batch, const struct table *table,
                                    const char *path, const json_t *log, struct error *err)
{
    json_auto_t *record =
        json_pack("{sI s[]}", "number", (json_int_t)json_array_size(log) - 1, "log");
    return stage_newest(batch, table, record, path, err);
}

enum status metadata_revision(struct meta *meta, const struct table *table, int64_t *out,
                              struct error *err)
{
    OWNED(batch_free) struct meta_batch reading = {.meta = meta};
    json_auto_t *record = NULL;
    TRY(get_record(&reading, table, &record, err));
    *out = json_get_integer(record, "revision");
    return OK;
}

json_t *metadata_outline(const struct table *table, const json_t *definition)
{
    json_t *outline = json_pack(
        "{si ss so sI sI si si si sI}", "format-version", table->format_version, "table-uuid",
        uuid_format(table->uuid).text, "location", json_sprintf("s3://%s", table->prefix),
        "last-sequence-number", (json_int_t)table->sequence, "last-updated-ms",
        (json_int_t)table->updated_ms, "last-column-id", table->last_column_id, "current-schema-id",
        table->schema_id, "default-spec-id", table->spec_id, "current-snapshot-id",
        (json_int_t)table->snapshot_id);
    static const char *const shown[] = {"partition-specs", "last-partition-id",
                                        "sort-orders",     "default-sort-order-id",
                                        "properties",      "refs",
                                        "statistics",      "partition-statistics"};
    for (size_t i = 0; i < COUNT_OF(shown); i++)
        json_object_set_new(outline, shown[i],
                            json_deep_copy(json_object_get(definition, shown[i])));
    json_t *refs = json_object_get(outline, "refs");
    if (table->snapshot_id != NO_SNAPSHOT) {
        if (json_object_get(refs, "main") == NULL)
            json_object_set_new(refs, "main", json_pack("{ss}", "type", "branch"));
        json_set_integer(json_object_get(refs, "main"), "snapshot-id", table->snapshot_id);
    }
    return outline;
}

static void put_item(struct buf *out, struct view text)
{
    buf_put_text(out, out->data[out->size - 1] == '[' ? "" : ",");
    buf_put_view(out, text);
}

static bool put_snapshot(void *out, const struct snapshot *snapshot)
{
    put_item(out, snapshot->text);
    return true;
}

struct schema_listing {
    const json_t *removed;
    struct buf *out;
};

static bool put_schema(void *context, struct view key, struct view value)
{
    struct schema_listing *listing = context;
    struct cursor in = cursor_of(view_from(key, 1 + sizeof(struct uuid)));
    int64_t id = (int64_t)cursor_u64(&in);
    bool shown = id < FIRST_PHYSICAL_SCHEMA_ID;
    for (size_t i = 0; i < json_array_size(listing->removed); i++)
        shown &= json_integer_value(json_array_get(listing->removed, i)) != id;
    if (shown)
        put_item(listing->out, value);
    return id < FIRST_PHYSICAL_SCHEMA_ID;
}

static enum status put_history(struct meta *meta, const struct table *table,
                               const json_t *definition, struct buf *out, struct error *err)
{
    buf_put_text(out, ",\"schemas\":[");
    TRY(meta_scan(meta, key_of_uuid(KEY_SCHEMA, table->id), put_schema,
                  &(struct schema_listing){json_object_get(definition, "removed-schemas"), out},
                  err));
    buf_put_text(out, "],\"snapshots\":[");
    TRY(snapshots_scan(meta, table, put_snapshot, out, err));
    buf_put_text(out, "],\"snapshot-log\":[");
    OWNED(vec_free) struct table_states log = {0};
    TRY(log_read(meta, table, table->version, SIZE_MAX, &log, err));
    for (size_t i = log.count; i-- > 0;) {
        if (log.items[i].snapshot_id == NO_SNAPSHOT)
            continue;
        put_item(out, (struct view){0});
        buf_printf(out, "{\"snapshot-id\":%" PRId64 ",\"timestamp-ms\":%" PRId64 "}",
                   log.items[i].snapshot_id, log.items[i].time_ms);
    }
    buf_put_text(out, "]");
    return OK;
}

/* Format version 1 also has the current schema and spec on their own. */
static enum status add_first_version(struct meta *meta, const struct table *table, json_t *outline,
                                     struct error *err)
{
    json_t *schema = NULL;
    TRY(table_get_schema(meta, table, table->schema_id, &schema, err));
    json_object_set_new(outline, "schema", schema);
    size_t i;
    json_t *spec;
    json_array_foreach(json_object_get(outline, "partition-specs"), i, spec)
        if (json_get_integer(spec, "spec-id") == table->spec_id)
            json_object_set(outline, "partition-spec", json_object_get(spec, "fields"));
    return OK;
}

static enum status forget_old_files(struct meta_batch *batch, const struct table *table,
                                    const json_t *definition, bool all, json_t *log,
                                    struct error *err)
{
    int64_t kept =
        table_property(definition, "write.metadata.previous-versions-max", PREVIOUS_VERSIONS);
    bool keeps_files =
        table_property_is(definition, "write.metadata.delete-after-commit.enabled", "false") ||
        table_property_is(definition, "gc.enabled", "false");
    while ((int64_t)json_array_size(log) > (all ? 0 : MAX(1, MIN(kept, PREVIOUS_VERSIONS_MAX)))) {
        bool unused;
        TRY(usage_change(batch, table, path_at(log, 0), (struct usage){-1}, &unused, err));
        if (unused && (all || !keeps_files))
            TRY(object_stage_delete(batch, path_at(log, 0), err));
        json_array_remove(log, 0);
    }
    return OK;
}

static enum status write_file(struct object_batch *objects, const struct table *table,
                              json_t *record, bool alone, struct metadata_file *file,
                              struct error *err)
{
    struct meta *meta = objects->batch.meta;
    json_auto_t *definition = NULL;
    TRY(table_get_definition(meta, table, &definition, err));
    json_t *log = json_object_get(record, "log");
    TRY(forget_old_files(&objects->batch, table, definition, alone, log, err));
    json_auto_t *outline = metadata_outline(table, definition);
    json_object_set(outline, "metadata-log", log);
    if (table->format_version == 1)
        TRY(add_first_version(meta, table, outline, err));
    /* The long lists are stored as text, and go in as they are. */
    json_to_buf(outline, &file->text);
    file->text.size--;
    TRY(put_history(meta, table, definition, &file->text, err));
    buf_put_text(&file->text, "}");

    buf_printf(&file->path, "s3://%s/metadata/%05" PRId64 "-%s.metadata.json", table->prefix,
               json_get_integer(record, "number") + 1, uuid_format(uuid_random()).text);
    TRY(object_stage(objects, buf_view(&file->path), buf_view(&file->text), err));
    TRY(stage_newest(&objects->batch, table, record, buf_text(&file->path), err));
    return batch_commit(&objects->batch, err);
}

enum status metadata_publish(struct tables *tables, struct uuid id, struct metadata_file *out,
                             struct error *err)
{
    OWNED(metadata_file_free) struct metadata_file unwanted = {0};
    struct metadata_file *file = out ? out : &unwanted;
    struct table table;
    TRY(table_read(tables->meta, id, &table, err));
    if (table.purging)
        return name_error(err, ERR_NOT_FOUND, NO_SUCH_TABLE, &table.name);
    TRY(fresher_write_snapshots(tables, &table, err));
    OWNED(object_batch_free) struct object_batch objects = {tables, {tables->meta}};
    json_auto_t *record = NULL;
    TRY(get_record(&objects.batch, &table, &record, err));
    if (json_get_integer(record, "revision") != table.revision)
        return write_file(&objects, &table, record, false, file, err);
    const json_t *log = json_object_get(record, "log");
    buf_put_view(&file->path, path_at(log, json_array_size(log) - 1));
    return out ? object_load(tables, buf_view(&file->path), &file->text, err) : OK;
}

enum status metadata_publish_alone(struct tables *tables, struct uuid id, struct error *err)
{
    OWNED(metadata_file_free) struct metadata_file file = {0};
    OWNED(object_batch_free) struct object_batch objects = {tables, {tables->meta}};
    json_auto_t *record = NULL;
    struct table table;
    TRY(table_read(tables->meta, id, &table, err));
    TRY(fresher_write_snapshots(tables, &table, err));
    TRY(get_record(&objects.batch, &table, &record, err));
    return write_file(&objects, &table, record, true, &file, err);
}

void metadata_file_free(struct metadata_file *file)
{
    buf_free(&file->path);
    buf_free(&file->text);
}
