#include "table/objects.h"

#include "format/parquet.h"
#include "format/schema_rules.h"
#include "object/blob_io.h"
#include "object/names.h"

#include <inttypes.h>

#define LOADED_MAX_BYTES (256 * MIB)

enum {
    COLUMNS_WITH_STATS = 100 /* as is Iceberg's default */
};

static enum status open_object(struct tables *tables, struct meta_batch *batch, struct view path,
                               struct blob_reader **out, struct error *err)
{
    struct view name = location_object(path);
    if (name.data == NULL)
        return error_set(err, ERR_INVALID, "%.*s is not in this server's S3", VIEW_ARGS(path));
    struct named_blob target;
    OWNED(arena_free) struct arena arena = {0};
    enum status status = batch ? name_read(batch, &arena, name, &target, err)
                               : name_get(tables->meta, name, &target, err);
    if (status == OK)
        status = blob_open(tables->blobs, target.blob, out, err);
    if (status == ERR_NOT_FOUND)
        return error_set(err, ERR_INVALID, "%.*s does not exist", VIEW_ARGS(path));
    return status;
}

enum status object_require(struct tables *tables, struct meta_batch *batch, struct view path,
                           struct error *err)
{
    OWNED(blob_close) struct blob_reader *blob = NULL;
    return open_object(tables, batch, path, &blob, err);
}

enum status object_load(struct tables *tables, struct view path, struct buf *out, struct error *err)
{
    OWNED(blob_close) struct blob_reader *blob = NULL;
    TRY(open_object(tables, NULL, path, &blob, err));
    if (blob_size(blob) > LOADED_MAX_BYTES)
        return error_set(err, ERR_INVALID, "%.*s is larger than 256 MiB", VIEW_ARGS(path));
    out->size = 0;
    return blob_read(blob, 0, blob_size(blob), buf_extend(out, blob_size(blob)), err);
}

enum status object_stage(struct object_batch *objects, struct view path, struct view bytes,
                         struct error *err)
{
    struct blob_writer *writer = blob_writer_new(objects->tables->blobs);
    vec_push(&objects->writers, writer);
    TRY(blob_write(writer, bytes, err));
    TRY(blob_finish(writer, err));
    struct named_blob target = {blob_stage(writer, &objects->batch), bytes.size,
                                clock_now_ms(objects->tables->clock)};
    OWNED(mem_release) char *name = view_to_text(location_object(path));
    return name_put(&objects->batch, name, target, err);
}

void object_batch_free(struct object_batch *objects)
{
    vec_each(writer, &objects->writers)
        blob_writer_free(writer);
    vec_free(&objects->writers);
    batch_free(&objects->batch);
}

enum status object_stage_delete(struct meta_batch *batch, struct view path, struct error *err)
{
    OWNED(mem_release) char *name = view_to_text(location_object(path));
    return name[0] && strlen(name) <= NAME_MAX_BYTES ? name_delete(batch, name, err) : OK;
}

enum status listing_load(struct tables *tables, struct view path, struct listing *out,
                         struct error *err)
{
    out->path = arena_copy(&out->arena, path);
    OWNED(buf_free) struct buf bytes = {0};
    if (path.data == NULL)
        return OK;
    TRY(object_load(tables, path, &bytes, err));
    if (manifest_list_read(buf_view(&bytes), &out->arena, &out->manifests, err) != OK)
        return error_prefix(err, "cannot read manifest list %.*s", VIEW_ARGS(path));
    return OK;
}

enum status listing_of_snapshot(struct tables *tables, struct meta_batch *batch,
                                const struct table *table, int64_t snapshot_id, struct listing *out,
                                struct error *err)
{
    struct snapshot snapshot;
    if (snapshot_id == NO_SNAPSHOT)
        return OK;
    TRY(snapshot_get(batch, table, snapshot_id, &out->arena, &snapshot, err));
    struct view path = snapshot_manifest_list(&snapshot, &out->arena);
    TRY(object_require(tables, batch, path, err));
    return listing_load(tables, path, out, err);
}

void listing_free(struct listing *listing)
{
    vec_free(&listing->manifests);
    arena_free(&listing->arena);
}

enum status manifest_load(struct tables *tables, const struct specs *specs,
                          const struct manifest *manifest, entry_visit *visit, void *context,
                          struct error *err)
{
    const struct partition_spec *spec;
    OWNED(buf_free) struct buf bytes = {0};
    TRY(specs_find(specs, manifest->spec_id, &spec, err));
    TRY(object_load(tables, manifest->path, &bytes, err));
    if (manifest_read(buf_view(&bytes), manifest, spec, visit, context, err) != OK)
        return error_prefix(err, "manifest %.*s", VIEW_ARGS(manifest->path));
    return OK;
}

static enum status prepare(struct inspector *inspector, struct error *err)
{
    if (inspector->schema.root != NULL)
        return OK;
    const char *mapping = table_property_text(inspector->definition, "schema.name-mapping.default");
    inspector->name_mapping = mapping ? json_from_view(view_text(mapping)) : NULL;
    return table_load_schema(inspector->batch, inspector->table, inspector->table->schema_id,
                             &inspector->schema, err);
}

static enum status note_schema(struct inspector *inspector, struct parquet_reader *parquet,
                               struct schema *schema, struct data_file *file, struct error *err)
{
    json_auto_t *stored = NULL;
    TRY(parquet_reader_schema(parquet, &stored, err));
    TRY(schema_from_json(stored, schema, err));
    if (schema->last_id == 0) {
        TRY(prepare(inspector, err));
        schema_map_names(schema, inspector->name_mapping, &inspector->schema);
    }
    json_auto_t *mapped = type_to_json(schema->root);
    return table_stage_physical_schema(inspector->batch, inspector->table, mapped, &file->schema_id,
                                       err);
}

static void keep_stats(const struct schema *schema, struct column_stats_list stats,
                       struct arena *arena, struct data_file *file)
{
    stats.count = MIN(stats.count, COLUMNS_WITH_STATS);
    vec_each(column, &stats) {
        const struct field *field = schema_field(schema, column->field_id);
        if (field != NULL)
            column_stats_truncate(column, field->type, arena);
    }
    file->stats = stats;
}

static enum status read_footer(struct inspector *inspector, struct blob_reader *blob,
                               bool with_stats, struct data_file *file, struct error *err)
{
    OWNED(parquet_reader_free) struct parquet_reader *parquet = NULL;
    OWNED(schema_free) struct schema schema = {0};
    OWNED(arena_free) struct arena arena = {0};
    struct column_stats_list stats;
    enum status status = parquet_reader_open(blob_source(blob), &parquet, err);
    if (status == OK)
        status = parquet_reader_stats(parquet, &arena, &file->rows, &stats, err);
    if (status == OK)
        status = note_schema(inspector, parquet, &schema, file, err);
    if (status == ERR_CORRUPT || status == ERR_UNSUPPORTED)
        err->code = ERR_INVALID;
    if (status != OK)
        return error_prefix(err, "cannot read %.*s as Parquet", VIEW_ARGS(file->path));
    if (with_stats) {
        keep_stats(&schema, stats, &arena, file);
        *file = data_file_copy(file, &inspector->arena);
    }
    return OK;
}

static enum status check_file(struct inspector *inspector, struct data_file *file,
                              struct error *err)
{
    OWNED(blob_close) struct blob_reader *blob = NULL;
    TRY(open_object(inspector->tables, inspector->batch, file->path, &blob, err));
    int64_t rows = file->rows;
    if (file->format.data == NULL && file->key_metadata.data == NULL)
        TRY(read_footer(inspector, blob, false, file, err));
    if (blob_size(blob) != (uint64_t)file->size_bytes || file->rows != rows)
        return error_set(
            err, ERR_INVALID,
            "%.*s has %" PRIu64 " bytes and %" PRId64 " rows, not %" PRId64 " and %" PRId64,
            VIEW_ARGS(file->path), blob_size(blob), file->rows, file->size_bytes, rows);
    return OK;
}

enum status inspector_check(struct inspector *inspector, struct data_file *file, struct error *err)
{
    file->schema_id = inspector->table->schema_id; /* unless its footer says */
    if (inspector->is_strict ||
        !table_property_is(inspector->definition, "commit.check-files", "false"))
        return check_file(inspector, file, err);
    struct data_file checked = *file;
    enum status status =
        location_object(file->path).data ? check_file(inspector, &checked, err) : OK;
    file->schema_id = checked.schema_id;
    return status == ERR_INVALID ? OK : status;
}

enum status inspector_describe(struct inspector *inspector, struct data_file *file,
                               struct error *err)
{
    OWNED(blob_close) struct blob_reader *blob = NULL;
    TRY(open_object(inspector->tables, inspector->batch, file->path, &blob, err));
    file->size_bytes = (int64_t)blob_size(blob);
    return read_footer(inspector, blob, true, file, err);
}

void inspector_free(struct inspector *inspector)
{
    schema_free(&inspector->schema);
    json_decref(inspector->name_mapping);
    arena_free(&inspector->arena);
}
