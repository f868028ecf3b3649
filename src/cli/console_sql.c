/* Reads a job from standard input, runs its SQL in a confined session, and prints the reply that
 * the server passes on. access/console/sql_box.c writes the job. */
#include "cli/console_sql.h"

#include "sql/confine.h"
#include "sql/statement.h"

#include <stdio.h>

#define DUCKDB_MEMORY_PERCENT 75 /* it does not count all that it takes */

enum {
    WARNINGS_MAX = 100
};

/* The limits are on all of a job's results together. */
struct results {
    json_t *list;
    json_t *current;
    int64_t rows_left;
    int64_t bytes_left;
    bool is_cut; /* the statement under way has met a limit */
};

/* A session's callback has no context. */
static json_t *warnings;

static void warn(const char *table, const char *warning)
{
    if (json_array_size(warnings) < WARNINGS_MAX)
        json_append_text(warnings, table, warning);
}

static json_t *cells_of(const struct view *cells, size_t count)
{
    json_t *row = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(row, cells[i].data ? json_lossy_string(cells[i]) : json_null());
    return row;
}

static void start_result(struct results *results, json_t *columns)
{
    results->current = json_pack("{so s[] sb}", "columns", columns, "rows", "cut", false);
    results->bytes_left -= (int64_t)json_dumpb(results->current, NULL, 0, JSON_COMPACT);
    json_array_append_new(results->list, results->current);
}

/* Takes the reference, and returns whether there was room for the row. */
static bool add_row(struct results *results, json_t *row)
{
    int64_t size = (int64_t)json_dumpb(row, NULL, 0, JSON_COMPACT) + 1;
    results->is_cut |= results->rows_left == 0 || size > results->bytes_left;
    if (results->is_cut) {
        json_decref(row);
        json_object_set_new(results->current, "cut", json_true());
        return false;
    }
    results->rows_left--;
    results->bytes_left -= size;
    json_array_append_new(json_object_get(results->current, "rows"), row);
    return true;
}

static void on_header(void *results, const struct view *names, size_t count)
{
    start_result(results, cells_of(names, count));
}

static enum status on_row(void *results, const struct view *cells, size_t count, struct error *err)
{
    return add_row(results, cells_of(cells, count))
               ? OK
               : error_set(err, ERR_TOO_LARGE, "the result is too large");
}

static json_t *as_text(json_t *value)
{
    if (value == NULL || json_is_null(value) || json_is_string(value))
        return value ? json_incref(value) : json_null();
    OWNED(buf_free) struct buf text = {0};
    json_to_buf(value, &text);
    return json_lossy_string(buf_view(&text));
}

static void on_objects(void *results, const json_t *objects, const char *const *columns)
{
    json_t *names = json_array();
    for (const char *const *column = columns; *column != NULL; column++)
        json_array_append_new(names, json_string(*column));
    start_result(results, names);
    size_t i;
    const json_t *object;
    json_array_foreach(objects, i, object) {
        json_t *row = json_array();
        for (const char *const *column = columns; *column != NULL; column++)
            json_array_append_new(row, as_text(json_object_get(object, *column)));
        add_row(results, row);
    }
}

static void on_drawing(void *context, struct view lines)
{
    struct results *results = context;
    if ((int64_t)lines.size > results->bytes_left)
        return;
    results->bytes_left -= (int64_t)lines.size;
    json_object_set_new(results->current, "plan", json_lossy_string(lines));
}

static enum status open_session(const json_t *job, struct session *session, struct error *err)
{
    struct api *api = session->api;
    api->login.token = json_get_text(job, "token");
    api->login.is_own_server = true;
    TRY(api_connect(api, json_get_text(job, "server"), err));
    json_object_update(json_object_get(api->status, "s3_config"),
                       json_object_get(job, "s3_config"));
    TRY(session_open(session, err));
    int64_t memory_bytes = json_get_integer(json_object_get(job, "limits"), "memory_bytes");
    return confine_session(session, json_object_get(job, "folders"),
                           memory_bytes / 100 * DUCKDB_MEMORY_PERCENT, err);
}

static enum status run_job(struct api *api, const json_t *job, json_t *list, struct error *err)
{
    OWNED(session_close) struct session session = {.api = api, .warn = warn};
    TRY(open_session(job, &session, err));
    const json_t *limits = json_object_get(job, "limits");
    struct results results = {list, NULL, json_get_integer(limits, "rows"),
                              json_get_integer(limits, "result_bytes")};
    struct session_output output = {false, {on_header, on_row, &results}, on_objects, on_drawing};
    OWNED(buf_free) struct buf statement = {0};
    struct view rest = json_view(json_object_get(job, "sql"));
    while (view_trim(rest).size > 0 && statement_take(&rest, true, &statement)) {
        results.is_cut = false;
        enum status status = session_run(&session, buf_view(&statement), &output, err);
        if (status != OK && !results.is_cut)
            return status;
    }
    return OK;
}

enum status run_console_sql(struct invocation *call, struct error *err)
{
    json_auto_t *job = json_loadf(stdin, JSON_ALLOW_NUL, NULL);
    if (json_get_text(job, "server") == NULL)
        return usage_error(call, err, "only the server runs this command; use 'sql'");
    json_auto_t *reply = json_pack("{s[] s[]}", "results", "warnings");
    warnings = json_object_get(reply, "warnings");
    enum status status = run_job(&call->api, job, json_object_get(reply, "results"), err);
    if (status != OK)
        json_object_set_new(reply, "error",
                            json_pack("{so ss si}", "message",
                                      json_lossy_string(view_text(err->message)), "type",
                                      "SqlError", "code", 400));
    json_dumpf(reply, stdout, JSON_COMPACT);
    return status;
}
