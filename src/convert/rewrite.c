/* Opens a rewrite's inputs, and writes its output. */
#include "convert/rewrite.h"

#include "convert/file_builder.h"
#include "object/names.h"

#define BUFFER_BYTES (16 * MIB)
#define INPUT_ROWS_MAX INT32_MAX

/* A file that came without ids has those that the table's name mapping gave it when it was added.
 */
static bool fill_ids(struct field *field, const struct field *known)
{
    for (size_t i = 0; i < field->children.count; i++) {
        struct field *child = field->children.items[i];
        const struct field *same = NULL;
        for (size_t k = 0; known != NULL && k < known->children.count; k++)
            if (strcmp(known->children.items[k]->name, child->name) == 0)
                same = known->children.items[k];
        if (child->id == 0 && same != NULL)
            child->id = same->id;
        if (child->id == 0 || !fill_ids(child, same))
            return false;
    }
    return true;
}

static enum status load_schema(const struct rewrite *rewrite, int32_t id, struct schema *out,
                               struct error *err)
{
    json_auto_t *json = NULL;
    TRY(table_get_schema(rewrite->options->meta, rewrite->table, id, &json, err));
    return schema_from_json(json, out, err);
}

static enum status open_file(const struct rewrite *rewrite, const struct data_file *file,
                             struct open_table_file *out, struct error *err)
{
    struct view name = location_object(file->path);
    if (name.data == NULL || file->format.data != NULL || file->key_metadata.data != NULL)
        return error_set(err, ERR_UNSUPPORTED, "it is not a plain Parquet file on this server");
    struct named_blob named;
    json_auto_t *json = NULL;
    TRY(name_get(rewrite->options->meta, name, &named, err));
    out->id = named.blob;
    TRY(parquet_blob_open(rewrite->options->blobs, named.blob, &out->reader, err));
    TRY(parquet_reader_schema(out->reader.parquet, &json, err));
    TRY(schema_from_json(json, &out->schema, err));
    if (fill_ids(out->schema.root, NULL))
        return OK;
    OWNED(schema_free) struct schema known = {0};
    if (file->schema_id >= 0)
        TRY(load_schema(rewrite, file->schema_id, &known, err));
    if (!fill_ids(out->schema.root, known.root))
        return error_set(err, ERR_UNSUPPORTED, "it has a column with no field id");
    return OK;
}

enum status table_file_open(const struct rewrite *rewrite, const struct data_file *file,
                            struct open_table_file *out, struct error *err)
{
    if (open_file(rewrite, file, out, err) != OK)
        return error_prefix(err, "%.*s", VIEW_ARGS(file->path));
    return OK;
}

void table_file_close(struct open_table_file *file)
{
    parquet_blob_close(&file->reader);
    schema_free(&file->schema);
}

enum status rewrite_check_running(const struct rewrite *rewrite, struct error *err)
{
    if (rewrite->engines != NULL && engine_watch_holds_back(rewrite->engines, rewrite->table->id,
                                                            clock_now_ms(rewrite->options->clock)))
        return error_set(err, ERR_CONFLICT, "an engine may be changing the table");
    if (rewrite->stopping != NULL && *rewrite->stopping)
        return error_set(err, ERR_UNAVAILABLE, "the server is stopping");
    return OK;
}

enum status rewrite_begin(struct rewrite *rewrite, struct error *err)
{
    return load_schema(rewrite, rewrite->table->schema_id, &rewrite->schema, err);
}

static enum status check_columns(const struct rewrite *rewrite, const struct data_file *file,
                                 const struct open_table_file *open, struct error *err)
{
    if (parquet_reader_rows(open->reader.parquet) != file->rows || file->rows > INPUT_ROWS_MAX)
        return error_set(err, ERR_UNSUPPORTED, "it has too many rows, or not the stated number");
    /* Engines take such a column from the partition's value, as Hive left it out of its files. */
    vec_each(field, rewrite->spec)
        if (field->transform == TRANSFORM_IDENTITY &&
            schema_field(&open->schema, field->source_id) == NULL &&
            schema_field(&rewrite->schema, field->source_id) != NULL)
            return error_set(err, ERR_UNSUPPORTED, "it lacks the column of its partition");
    OWNED(projection_free) struct projection projection = {0};
    return projection_init(&projection, &open->schema, &rewrite->schema, err);
}

enum status rewrite_check_input(const struct rewrite *rewrite, const struct rewrite_input *input,
                                struct error *err)
{
    vec_each(deletes, &input->deletes)
        if ((*deletes)->format.data != NULL || location_object((*deletes)->path).data == NULL)
            return error_set(err, ERR_UNSUPPORTED, "%.*s is not a Parquet file on this server",
                             VIEW_ARGS((*deletes)->path));
    OWNED(table_file_close) struct open_table_file open = {0};
    TRY(table_file_open(rewrite, &input->file, &open, err));
    if (check_columns(rewrite, &input->file, &open, err) != OK)
        return error_prefix(err, "%.*s", VIEW_ARGS(input->file.path));
    return OK;
}

struct rewrites rewrite_outputs(struct rewrite *rewrite)
{
    return rewrite->parts.count > 0 ? rewrite->parts : (struct rewrites){rewrite, 1};
}

void rewrite_prepare_outputs(struct rewrite *rewrite)
{
    struct rewrites outputs = rewrite_outputs(rewrite);
    vec_each(output, &outputs) {
        output->schema = rewrite->schema;
        columns_for_schema(&output->schema, &output->columns);
    }
}

size_t rewrite_page_rows(const struct rewrite *rewrite)
{
    return rewrite->page_rows > 0 ? rewrite->page_rows : PARQUET_PAGE_ROWS;
}

enum status rewrite_flush(struct rewrite *rewrite, struct error *err)
{
    if (rewrite->buffered_rows == 0)
        return OK;
    if (rewrite->amend != NULL)
        TRY(rewrite->amend(rewrite->amend_context, &rewrite->columns, rewrite->buffered_rows, err));
    if (rewrite->blob == NULL) {
        rewrite->blob = blob_writer_new(rewrite->options->blobs);
        struct parquet_sink sink = blob_sink(rewrite->blob);
        sink.page_rows = rewrite->page_rows;
        TRY(parquet_writer_open(&rewrite->schema, &rewrite->columns, sink, &rewrite->writer, err));
    }
    TRY(parquet_write(rewrite->writer, &rewrite->columns, err));
    rewrite->written.rows += (int64_t)rewrite->buffered_rows;
    rewrite->buffered_rows = 0;
    columns_clear(&rewrite->columns);
    return OK;
}

enum status rewrite_finish(struct rewrite *rewrite, const char *footer_key,
                           struct view footer_value, struct error *err)
{
    struct data_file *file = &rewrite->written;
    TRY(rewrite_flush(rewrite, err));
    if (file->rows == 0)
        return OK;
    TRY(parquet_writer_finish(rewrite->writer, footer_key, footer_value, &rewrite->arena,
                              &file->stats, err));
    stats_keep_useful(&rewrite->schema, &rewrite->arena, &file->stats);
    TRY(blob_finish(rewrite->blob, err));
    file->size_bytes = (int64_t)blob_written_bytes(rewrite->blob);
    return OK;
}

static enum status copy_live_rows(struct rewrite *rewrite, const struct rewrite_input *input,
                                  struct projection *projection, const struct columns *from,
                                  size_t first, size_t end, struct error *err)
{
    projection_rewind(projection);
    for (size_t row = first, next; row < end; row = next) {
        bool gone = is_deleted(input, row);
        for (next = row + 1; next < end && is_deleted(input, next) == gone;)
            next++;
        TRY(projection_copy(projection, from, next - row, gone ? NULL : &rewrite->columns,
                            rewrite->buffered_rows, err));
        rewrite->buffered_rows += gone ? 0 : next - row;
    }
    bool full = rewrite->buffered_rows >= PARQUET_PAGE_ROWS ||
                columns_bytes(&rewrite->columns) >= BUFFER_BYTES;
    return full ? rewrite_flush(rewrite, err) : OK;
}

static enum status copy_file(struct rewrite *rewrite, const struct rewrite_input *input,
                             struct error *err)
{
    OWNED(table_file_close) struct open_table_file open = {0};
    OWNED(projection_free) struct projection projection = {0};
    OWNED(columns_free) struct columns from = {0};
    TRY(table_file_open(rewrite, &input->file, &open, err));
    TRY(projection_init(&projection, &open.schema, &rewrite->schema, err));
    for (size_t done = 0, rows;; done += rows) {
        TRY(rewrite_check_running(rewrite, err));
        TRY(parquet_read_next(open.reader.parquet, projection.wanted, &from, &rows, err));
        if (rows == 0 && (int64_t)done == input->file.rows)
            return OK;
        if (rows == 0 || (int64_t)(done + rows) > input->file.rows)
            return error_set(err, ERR_CORRUPT, "%.*s does not have the rows that it states",
                             VIEW_ARGS(input->file.path));
        TRY(copy_live_rows(rewrite, input, &projection, &from, done, done + rows, err));
    }
}

enum status rewrite_concatenate(struct rewrite *rewrite, struct error *err)
{
    TRY(rewrite_find_deleted(rewrite, err));
    columns_for_schema(&rewrite->schema, &rewrite->columns);
    vec_each(input, &rewrite->inputs)
        TRY(copy_file(rewrite, *input, err));
    return rewrite_finish(rewrite, NULL, (struct view){0}, err);
}

enum status rewrite_write(struct rewrite *rewrite, struct error *err)
{
    bool is_held = rewrite->inputs.items[0]->holder != NULL;
    return is_held ? rewrite_merge_held(rewrite, err) : rewrite_concatenate(rewrite, err);
}

static enum status adopt_visible_schema(struct rewrite *rewrite, struct error *err)
{
    OWNED(table_file_close) struct open_table_file open = {0};
    TRY(table_file_open(rewrite, &rewrite->inputs.items[0]->file, &open, err));
    json_auto_t *json = type_to_json(open.schema.root);
    json_t *fields = json_object_get(json, "fields");
    for (size_t i = json_array_size(fields); i-- > 0;)
        if (layout_hides((int32_t)json_get_integer(json_array_get(fields, i), "id")))
            json_array_remove(fields, i);
    return schema_from_json(json, &rewrite->schema, err);
}

enum status rewrite_thin(struct rewrite *rewrite, struct error *err)
{
    TRY(adopt_visible_schema(rewrite, err));
    return rewrite_write(rewrite, err);
}

void rewrite_free(struct rewrite *rewrite)
{
    vec_each(part, &rewrite->parts) {
        part->schema = (struct schema){0};
        rewrite_free(part);
    }
    vec_each(input, &rewrite->inputs)
        (*input)->deleted = NULL;
    vec_free(&rewrite->inputs);
    parquet_writer_free(&rewrite->writer);
    blob_writer_free(&rewrite->blob);
    columns_free(&rewrite->columns);
    schema_free(&rewrite->schema);
    json_decref(rewrite->physical);
    arena_free(&rewrite->arena);
}
