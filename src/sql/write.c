#include "sql/write.h"

#include "base/random.h"
#include "format/table_writer.h"
#include "sql/csv.h"
#include "sql/partition.h"
#include "sql/sources.h"

#include <arrow-adbc/adbc.h>

#define TARGET_BYTES_DEFAULT ((int64_t)(512 * MIB))
#define TARGET_BYTES_MAX ((int64_t)(4096 * MIB)) /* one PUT takes 5 GiB */
#define ROW_GROUP_BYTES ((int64_t)(64 * MIB))

struct output {
    struct job *job;
    const json_t *about;
    struct schema schema;
    int64_t target_bytes;
    struct table_writer *writer;
    FILE *file; /* the one that is being written, or NULL */
    struct buf partition;
    json_t *added;
    int64_t rows;
};

static void output_free(struct output *output)
{
    table_writer_free(output->writer);
    if (output->file != NULL)
        fclose(output->file);
    schema_free(&output->schema);
    buf_free(&output->partition);
}

static const char *property(const json_t *about, const char *name, const char *otherwise)
{
    const char *value = json_get_text(json_object_get(about, "properties"), name);
    return value ? value : otherwise;
}

static enum status start(void *context, const struct ArrowSchema *batches, struct error *err)
{
    struct output *output = context;
    const char *target = property(output->about, "write.target-file-size-bytes", "");
    if (!view_to_integer(view_text(target), &output->target_bytes) || output->target_bytes < 1)
        output->target_bytes = TARGET_BYTES_DEFAULT;
    output->target_bytes = MIN(output->target_bytes, TARGET_BYTES_MAX);
    struct table_writer_options options = {
        property(output->about, "write.parquet.compression-codec", "zstd"),
        MIN(output->target_bytes, ROW_GROUP_BYTES)};
    return table_writer_new(&output->schema, batches, options, &output->writer, err);
}

static enum status end_file(struct output *output, struct error *err)
{
    if (output->file == NULL)
        return OK;
    TRY(table_writer_finish(output->writer, err));
    const char *path =
        arena_printf(&output->job->arena, "%s/data/%s.parquet",
                     json_get_text(output->about, "location"), uuid_format(uuid_random()).text);
    const json_t *spec = json_object_get(output->about, "spec");
    json_array_append_new(output->added, json_pack("{ss sO* so?}", "path", path, "spec-id",
                                                   json_object_get(spec, "spec-id"), "partition",
                                                   json_from_view(buf_view(&output->partition))));
    TRY(api_put_object(output->job->session->api, path, output->file, err));
    fclose(output->file);
    output->file = NULL;
    return duckdb_check_cancelled(output->job->session->db, err);
}

static enum status append(struct output *output, struct view partition, int64_t first,
                          int64_t count, struct error *err)
{
    if (!view_equal(partition, buf_view(&output->partition)))
        TRY(end_file(output, err));
    if (output->file == NULL) {
        TRY(scratch_open(&output->file, err));
        TRY(table_writer_start(output->writer, fileno(output->file), err));
        output->partition.size = 0;
        buf_put_view(&output->partition, partition);
    }
    int64_t file_bytes = 0;
    TRY(table_writer_append(output->writer, first, count, &file_bytes, err));
    output->rows += count;
    return file_bytes >= output->target_bytes ? end_file(output, err) : OK;
}

/* The last column is the partition. */
static enum status take_batch(void *context, const struct ArrowArray *batch, struct error *err)
{
    struct output *output = context;
    const struct ArrowArray *partitions = batch->children[batch->n_children - 1];
    TRY(table_writer_load(output->writer, batch, err));
    for (int64_t first = 0, end = 0; first < batch->length; first = end) {
        struct view partition = duckdb_cell(partitions, first);
        while (end < batch->length && view_equal(duckdb_cell(partitions, end), partition))
            end++;
        TRY(append(output, partition, first, end - first, err));
    }
    return OK;
}

static void put_typed_rows(const struct schema *schema, const char *rows, struct buf *out)
{
    buf_put_text(out, "SELECT ");
    for (size_t i = 0; i < schema->root->children.count; i++) {
        const struct field *column = schema->root->children.items[i];
        buf_printf(out, "%sCAST(#%zu AS ", i > 0 ? ", " : "", i + 1);
        types_put_duckdb(column, out);
        buf_put_text(out, ") AS ");
        sql_put_name(out, column->name);
    }
    buf_printf(out, " FROM (%s)", rows);
}

static enum status write_files(struct output *output, const char *rows, struct error *err)
{
    TRY(schema_from_json(json_object_get(output->about, "schema"), &output->schema, err));
    const json_t *fields = json_object_get(json_object_get(output->about, "spec"), "fields");
    const char *key = NULL;
    TRY(partition_key(output->job, fields, &output->schema, &key, err));
    OWNED(buf_free) struct buf sql = {0};
    buf_printf(&sql, "SELECT *, %s AS _streamlake_partition FROM (", key);
    put_typed_rows(&output->schema, rows, &sql);
    /* Within a partition rows keep their order, which is what makes their bounds useful. */
    buf_put_text(&sql, json_array_size(fields)
                           ? ") ORDER BY _streamlake_partition, row_number() OVER ()"
                           : ")");
    TRY(duckdb_stream(output->job->session->db, buf_text(&sql),
                      &(struct batch_sink){start, take_batch, output}, err));
    return end_file(output, err);
}

/* CREATE OR REPLACE keeps a table's UUID, but not its columns' ids. A topic's table cannot be
 * replaced, and its schema grows all the time. */
static void require_same_schema(const json_t *about, json_t *body)
{
    if (json_object_get(body, "updates") != NULL || json_get_text(about, "topic") != NULL)
        return;
    if (json_object_get(body, "requirements") == NULL)
        json_object_set_new(body, "requirements", json_array());
    json_array_append_new(json_object_get(body, "requirements"),
                          json_pack("{ss sO}", "type", "assert-current-schema-id",
                                    "current-schema-id", json_object_get(about, "schema-id")));
}

static enum status commit(struct job *job, const struct write *write, const struct output *output,
                          struct error *err)
{
    json_t *body = write->commit;
    size_t added = json_array_size(output->added);
    size_t removed = json_array_size(json_object_get(body, "remove"));
    json_t *reply = NULL;
    json_object_set(body, "add", output->added);
    require_same_schema(write->about, body);
    if (write->check != NULL)
        TRY(write->check(write->context, body, err));
    if (added + removed > 0 || json_object_get(body, "updates"))
        TRY(job_commit(job,
                       &(struct api_request){
                           "POST",
                           API_PATH("tables", write->table.space, write->table.name, "commit"),
                           .body = body, .is_slow = true},
                       &reply, err));
    int64_t rows = write->changed_rows < 0 ? output->rows : write->changed_rows;
    job_print(job,
              job_keep(job, json_pack("[{sI sI sI sO?}]", "rows", (json_int_t)rows, "files_added",
                                      (json_int_t)added, "files_removed", (json_int_t)removed,
                                      "snapshot_id", json_object_get(reply, "snapshot-id"))),
              COLUMNS("rows", "files_added", "files_removed", "snapshot_id"));
    return OK;
}

/* What cannot be deleted now is left for the server's clean-up of orphans. */
static void delete_files(const struct output *output)
{
    size_t i;
    json_t *file;
    json_array_foreach(output->added, i, file)
        if (api_delete_object(output->job->session->api, json_get_text(file, "path"),
                              &(struct error){0}) != OK)
            return;
}

enum status write_and_commit(struct job *job, const struct write *write, struct error *err)
{
    OWNED(output_free) struct output output = {job, write->about, .added = job_keep(job, json_array())};
    enum status status = write->rows ? write_files(&output, write->rows, err) : OK;
    if (status == OK)
        status = commit(job, write, &output, err);
    if (status != OK && status != ERR_UNKNOWN_OUTCOME)
        delete_files(&output);
    return status;
}

static enum status fill(struct job *job, struct table_ref table, const char *statement,
                        struct error *err)
{
    struct error cause;
    if (job_execute(job, statement, &cause) == OK)
        return OK;
    const char *name = strstr(cause.message, STAGED);
    if (name == NULL)
        return error_set(err, cause.code, "%s", cause.message);
    return error_set(err, cause.code, "%.*s%s%s", (int)(name - cause.message), cause.message,
                     table.name, name + strlen(STAGED));
}

static enum status check_required(struct job *job, struct table_ref table, const json_t *schema,
                                  const char *rows, struct error *err)
{
    size_t i;
    json_t *column;
    json_array_foreach(json_object_get(schema, "fields"), i, column) {
        const char *name = json_get_text(column, "name");
        json_t *found = NULL;
        if (json_is_true(json_object_get(column, "required")))
            TRY(job_get_json(job,
                             arena_printf(&job->arena,
                                          "SELECT '1' FROM (%s) WHERE %s IS NULL LIMIT 1", rows,
                                          job_name(job, name)),
                             &found, err));
        if (found != NULL)
            return error_set(err, ERR_INVALID,
                             "Constraint Error: NOT NULL constraint failed: %s.%s", table.name,
                             name);
    }
    return OK;
}

/* A CSV file's empty rows are dropped after staging, and NOT NULL is checked after that: a filter
 * in the query would stop DuckDB from parsing the file as the table's types. */
enum status write_stage(struct job *job, struct table_ref table, const json_t *schema,
                        const char *statement, const char *query, const char **rows,
                        struct error *err)
{
    enum csv_load load = csv_load_of(job, query);
    bool keeps_text = schema != NULL && load == CSV_LOAD_WHOLE;
    if (schema != NULL) {
        OWNED(schema_free) struct schema parsed = {0};
        OWNED(buf_free) struct buf columns = {0};
        TRY(schema_from_json(schema, &parsed, err));
        vec_each(column, &parsed.root->children) {
            OWNED(buf_free) struct buf type = {0};
            types_put_duckdb(*column, &type);
            keeps_text &=
                !(strcasestr(buf_text(&type), "DATE") || strcasestr(buf_text(&type), "TIMESTAMP"));
            (*column)->required &= load == CSV_LOAD_NONE;
        }
        sources_put_columns(&parsed, &columns);
        TRY(job_execute(
            job, arena_printf(&job->arena, "CREATE TABLE " STAGED " (%s)", buf_text(&columns)),
            err));
    }
    TRY(csv_check(job, query, keeps_text, err));
    if (load == CSV_LOAD_NONE && *query != '\0')
        TRY(csv_skip_empty_rows(job, &statement, err));
    enum status status = fill(job, table, statement, err);
    if (status != OK && load != CSV_LOAD_NONE && strstr(err->message, "values were supplied"))
        return error_prefix(err, "the file's columns are not the table's (look for an extra column "
                                 "or a trailing separator, or select the columns to load)");
    TRY(status);
    *rows = "FROM " STAGED;
    if (load == CSV_LOAD_NONE)
        return OK;
    *rows = "FROM " STAGED " WHERE greatest(UNPACK(COLUMNS(*) IS DISTINCT FROM NULL))";
    return check_required(job, table, schema, *rows, err);
}
