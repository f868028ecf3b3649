/* DuckDB in this process, by way of ADBC. */
#pragma once

#include "base/buffer.h"

struct duckdb;
struct ArrowArray;
struct ArrowSchema;

/* A result whose columns are all VARCHAR. NULL is a null view. */
struct result_sink {
    void (*header)(void *context, const struct view *names, size_t count);
    enum status (*row)(void *context, const struct view *cells, size_t count, struct error *err);
    void *context;
};

/* A result of any types, lent batch by batch in Arrow's C form. */
struct batch_sink {
    enum status (*start)(void *context, const struct ArrowSchema *schema, struct error *err);
    enum status (*batch)(void *context, const struct ArrowArray *batch, struct error *err);
    void *context;
};

/* Close it even after a failure. */
MUST_USE enum status duckdb_start(struct duckdb **out, struct error *err);
void duckdb_stop(struct duckdb *db); /* Accepts NULL. */
/* With no sink, the result is dropped. */
MUST_USE enum status duckdb_run(struct duckdb *db, const char *sql, const struct result_sink *sink,
                                struct error *err);
MUST_USE enum status duckdb_stream(struct duckdb *db, const char *sql,
                                   const struct batch_sink *sink, struct error *err);
/* Of a VARCHAR column in a batch. */
struct view duckdb_cell(const struct ArrowArray *column, int64_t row);
/* Appends the first cell of each row to `out`. */
MUST_USE enum status duckdb_get_text(struct duckdb *db, const char *sql, struct buf *out,
                                     struct error *err);

/* Fails the running statement, and every later one until duckdb_resume. Safe in a signal handler.
 */
void duckdb_cancel(struct duckdb *db);
/* Returns whether it had been cancelled. */
bool duckdb_resume(struct duckdb *db);
MUST_USE enum status duckdb_check_cancelled(const struct duckdb *db, struct error *err);

/* These append a string literal and a quoted name. */
void sql_put_string(struct buf *out, struct view text);
void sql_put_name(struct buf *out, const char *name);
