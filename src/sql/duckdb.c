#include "sql/duckdb.h"

#include "base/memory.h"
#include "base/process.h"

#include <arrow-adbc/adbc.h>
#include <stdatomic.h>

struct duckdb {
    struct AdbcDatabase database;
    struct AdbcConnection connection;
    atomic_bool cancelled;
};

struct query {
    struct AdbcStatement statement;
    struct ArrowArrayStream stream;
    struct ArrowSchema schema;
    struct ArrowArray batch;
};

#ifdef __SANITIZE_ADDRESS__
/* When a statement fails as it runs, DuckDB 1.5.1 compares its message after freeing it. We have a
 * copy by then, and do not use the status that the comparison picks. */
const char *__asan_default_suppressions(void); // NOLINT
const char *__asan_default_suppressions(void)  // NOLINT
{
    return "interceptor_via_fun:duckdb_adbc::StatementExecuteQuery";
}
#endif

/* The CSV reader lists all that it tried, at such length that its advice would be cut off. */
static const struct {
    const char *from;
    const char *advice;
} csv_failures[] = {
    {"\nIt was not possible to automatically detect the CSV",
     "Look for mixed line ends (strict_mode = false reads them), lines with more or fewer fields "
     "(null_padding = true fills them), a stray quote, or another encoding"},
    {"\nPossible fixes:\n* Disable the parser's strict mode",
     "(look for an extra column, a trailing separator, a space beside a quote or mixed line ends; "
     "strict_mode = false reads such lines, but drops extra fields)"},
};

/* DuckDB goes on to quote the statement, which is ours and not what the user typed. */
static enum status fail(const char *message, struct error *err)
{
    message = message ? message : "DuckDB failed";
    for (size_t i = 0; i < COUNT_OF(csv_failures); i++) {
        const char *from = strstr(message, csv_failures[i].from);
        if (from != NULL)
            return error_set(err, ERR_INVALID, "%.*s %s", (int)(from - message), message,
                             csv_failures[i].advice);
    }
    const char *quote = strstr(message, "\n\nLINE ");
    return error_set(err, ERR_INVALID, "%.*s",
                     (int)(quote ? quote - message : (ptrdiff_t)strlen(message)), message);
}

static enum status check(AdbcStatusCode code, struct AdbcError *failure, struct error *err)
{
    enum status status = code == ADBC_STATUS_OK ? OK : fail(failure->message, err);
    if (failure->release != NULL)
        failure->release(failure);
    *failure = (struct AdbcError){0};
    return status;
}

enum status duckdb_start(struct duckdb **out, struct error *err)
{
    OWNED(buf_free) struct buf library = {0};
    OWNED(buf_free) struct buf httpfs = {0};
    /* This build of httpfs is unsigned, and nothing else is ever loaded or fetched. */
    const char *const options[][2] = {
        {"driver", process_find_file(DUCKDB_LIBRARY, &library)},
        {"entrypoint", "duckdb_adbc_init"},
        {"allow_unsigned_extensions", "true"},
        {"autoinstall_known_extensions", "false"},
        {"autoload_known_extensions", "false"},
    };
    struct duckdb *db = *out = mem_zeroed(sizeof *db);
    struct AdbcError failure = {0};
    TRY(check(AdbcDatabaseNew(&db->database, &failure), &failure, err));
    for (size_t i = 0; i < COUNT_OF(options); i++)
        TRY(check(AdbcDatabaseSetOption(&db->database, options[i][0], options[i][1], &failure),
                  &failure, err));
    TRY(check(AdbcDatabaseInit(&db->database, &failure), &failure, err));
    TRY(check(AdbcConnectionNew(&db->connection, &failure), &failure, err));
    TRY(check(AdbcConnectionInit(&db->connection, &db->database, &failure), &failure, err));
    OWNED(buf_free) struct buf load = {0};
    buf_put_text(&load, "LOAD ");
    sql_put_string(&load, view_text(process_find_file(DUCKDB_HTTPFS, &httpfs)));
    return duckdb_run(db, buf_text(&load), NULL, err);
}

void duckdb_stop(struct duckdb *db)
{
    if (db != NULL && db->connection.private_data != NULL)
        AdbcConnectionRelease(&db->connection, NULL);
    if (db != NULL && db->database.private_data != NULL)
        AdbcDatabaseRelease(&db->database, NULL);
    free(db);
}

static void query_free(struct query *query)
{
    if (query->batch.release != NULL)
        query->batch.release(&query->batch);
    if (query->schema.release != NULL)
        query->schema.release(&query->schema);
    if (query->stream.release != NULL)
        query->stream.release(&query->stream);
    if (query->statement.private_data != NULL)
        AdbcStatementRelease(&query->statement, NULL);
}

struct view duckdb_cell(const struct ArrowArray *column, int64_t row)
{
    const uint8_t *validity = column->buffers[0];
    const int32_t *offsets = column->buffers[1];
    row += column->offset;
    if (validity != NULL && column->null_count != 0 && !(validity[row / 8] >> (row % 8) & 1))
        return (struct view){0};
    size_t size = (size_t)(offsets[row + 1] - offsets[row]);
    return view_of(size ? (const char *)column->buffers[2] + offsets[row] : "", size);
}

void duckdb_cancel(struct duckdb *db)
{
    db->cancelled = true;
    AdbcConnectionCancel(&db->connection, NULL); /* which only sets a flag */
}

bool duckdb_resume(struct duckdb *db)
{
    return atomic_exchange(&db->cancelled, false);
}

enum status duckdb_check_cancelled(const struct duckdb *db, struct error *err)
{
    return db->cancelled ? error_set(err, ERR_UNAVAILABLE, "interrupted") : OK;
}

static enum status next_batch(struct duckdb *db, struct query *query, struct error *err)
{
    if (query->batch.release != NULL)
        query->batch.release(&query->batch);
    if (query->stream.get_next(&query->stream, &query->batch) != 0)
        return fail(query->stream.get_last_error(&query->stream), err);
    return duckdb_check_cancelled(db, err);
}

static enum status drain(struct duckdb *db, struct query *query, const struct batch_sink *sink,
                         struct error *err)
{
    if (query->stream.get_schema(&query->stream, &query->schema) != 0)
        return fail(query->stream.get_last_error(&query->stream), err);
    TRY(next_batch(db, query, err));
    TRY(sink->start(sink->context, &query->schema, err));
    while (query->batch.release != NULL) {
        TRY(sink->batch(sink->context, &query->batch, err));
        TRY(next_batch(db, query, err));
    }
    return OK;
}

enum status duckdb_stream(struct duckdb *db, const char *sql, const struct batch_sink *sink,
                          struct error *err)
{
    OWNED(query_free) struct query query = {0};
    struct AdbcError failure = {0};
    TRY(duckdb_check_cancelled(db, err));
    TRY(check(AdbcStatementNew(&db->connection, &query.statement, &failure), &failure, err));
    TRY(check(AdbcStatementSetSqlQuery(&query.statement, sql, &failure), &failure, err));
    TRY(check(
        AdbcStatementExecuteQuery(&query.statement, sink ? &query.stream : NULL, NULL, &failure),
        &failure, err));
    return sink ? drain(db, &query, sink, err) : OK;
}

struct row_reader {
    const struct result_sink *sink;
    VEC(struct view) cells;
};

static enum status start_rows(void *context, const struct ArrowSchema *schema, struct error *err)
{
    (void)err;
    struct row_reader *reader = context;
    for (int64_t i = 0; i < schema->n_children; i++) {
        ASSERT(strcmp(schema->children[i]->format, "u") == 0);
        vec_push(&reader->cells, view_text(schema->children[i]->name));
    }
    if (reader->sink->header != NULL)
        reader->sink->header(reader->sink->context, reader->cells.items, reader->cells.count);
    return OK;
}

static enum status read_rows(void *context, const struct ArrowArray *batch, struct error *err)
{
    struct row_reader *reader = context;
    for (int64_t row = 0; row < batch->length; row++) {
        for (size_t i = 0; i < reader->cells.count; i++)
            reader->cells.items[i] = duckdb_cell(batch->children[i], row);
        TRY(reader->sink->row(reader->sink->context, reader->cells.items, reader->cells.count,
                              err));
    }
    return OK;
}

enum status duckdb_run(struct duckdb *db, const char *sql, const struct result_sink *sink,
                       struct error *err)
{
    struct row_reader reader = {sink};
    enum status status = duckdb_stream(
        db, sql, sink ? &(struct batch_sink){start_rows, read_rows, &reader} : NULL, err);
    vec_free(&reader.cells);
    return status;
}

static enum status keep_first_cell(void *out, const struct view *cells, size_t count,
                                   struct error *err)
{
    (void)err;
    if (count > 0)
        buf_put_view(out, cells[0]);
    return OK;
}

enum status duckdb_get_text(struct duckdb *db, const char *sql, struct buf *out, struct error *err)
{
    return duckdb_run(db, sql, &(struct result_sink){NULL, keep_first_cell, out}, err);
}

void sql_put_string(struct buf *out, struct view text)
{
    buf_put_quoted(out, text, '\'');
}

void sql_put_name(struct buf *out, const char *name)
{
    buf_put_quoted(out, view_text(name), '"');
}
