/* The sql command: where statements come from, and how their results are printed. */
#include "cli/commands.h"
#include "cli/progress.h"
#include "cli/shell.h"
#include "format/adapters.h"
#include "sql/session.h"
#include "sql/statement.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define STATEMENT_MAX_BYTES (16 * MIB)

struct result {
    struct printer printer;
    struct progress progress;
    struct buf line;
};

static void result_finish(struct result *result)
{
    progress_stop(&result->progress);
    printer_finish(&result->printer);
    buf_free(&result->line);
}

static void warn(const char *table, const char *warning)
{
    print_problem("warning: %s: %s", table, warning);
}

static void on_header(void *context, const struct view *names, size_t count)
{
    struct result *result = context;
    progress_stop(&result->progress);
    printer_header(&result->printer, names, count);
}

/* DuckDB writes NaN and Infinity bare, which is not JSON. */
static struct view quote_non_finite(struct view json, struct buf *out)
{
    out->size = 0;
    size_t copied = 0;
    bool in_string = false;
    for (size_t at = 0; at < json.size; at++) {
        uint8_t byte = json.data[at];
        in_string ^= byte == '"';
        at += byte == '\\';
        if (in_string || (byte != 'N' && byte != 'I'))
            continue;
        size_t start = at - (json.data[at - 1] == '-');
        size_t end = MIN(json.size, at + (byte == 'N' ? strlen("NaN") : strlen("Infinity")));
        buf_put(out, json.data + copied, start - copied);
        buf_put_quoted(out, view_of(json.data + start, end - start), '"');
        copied = end;
        at = end - 1;
    }
    buf_put_view(out, view_from(json, copied));
    return buf_view(out);
}

static enum status on_row(void *context, const struct view *cells, size_t count, struct error *err)
{
    (void)count;
    struct result *result = context;
    if (result->printer.format == OUTPUT_JSON)
        printer_row(&result->printer, (struct view[]){quote_non_finite(cells[0], &result->line)});
    else
        printer_row(&result->printer, cells);
    return ferror(stdout) ? output_flush(err) : OK;
}

static void on_objects(void *context, const json_t *objects, const char *const *columns)
{
    struct result *result = context;
    progress_stop(&result->progress);
    print_objects(result->printer.format, objects, columns);
}

static void on_drawing(void *context, struct view lines)
{
    (void)context;
    putchar('\n');
    print_lines(lines);
}

static enum status run_statement(struct session *session, enum output_format format,
                                 struct view statement, struct error *err)
{
    OWNED(result_finish) struct result result = {.printer.format = format, .progress.activity = "running"};
    struct session_output output = {format == OUTPUT_JSON,
                                    {on_header, on_row, &result},
                                    on_objects,
                                    format == OUTPUT_TABLE ? on_drawing : NULL};
    progress_start(&result.progress);
    return session_run(session, statement, &output, err);
}

/* Runs the whole statements in `text`, and leaves the rest there. */
static enum status run_pending(struct session *session, enum output_format format, struct buf *text,
                               bool at_end, struct error *err)
{
    if (text->data == NULL)
        return OK;
    if (text->size > STATEMENT_MAX_BYTES)
        return error_set(err, ERR_TOO_LARGE, "a statement is limited to 16 MiB");
    OWNED(buf_free) struct buf statement = {0};
    struct view rest = view_skip_bom(buf_view(text));
    while (view_trim(rest).size > 0 && statement_take(&rest, at_end, &statement)) {
        TRY(duckdb_check_cancelled(session->db, err));
        TRY(run_statement(session, format, buf_view(&statement), err));
    }
    text->size = view_trim(rest).size > 0 ? rest.size : 0;
    if (text->size > 0)
        memmove(text->data, rest.data, text->size);
    return output_flush(err);
}

static enum status run_script(struct session *session, enum output_format format, struct error *err)
{
    OWNED(buf_free) struct buf text = {0};
    for (ssize_t got = 1; got > 0;) {
        got = read(STDIN_FILENO, buf_reserve(&text, MIB), MIB);
        TRY(duckdb_check_cancelled(session->db, err));
        if (got < 0)
            return error_from_errno(err, errno, "cannot read standard input");
        text.size += (size_t)got;
        TRY(run_pending(session, format, &text, got == 0, err));
    }
    return OK;
}

/* It goes on after an error. */
static void run_shell(struct session *session, enum output_format format)
{
    struct shell *shell = shell_open();
    OWNED(buf_free) struct buf text = {0};
    for (enum shell_input input = SHELL_STATEMENTS; input != SHELL_END;) {
        struct error err;
        text.size = 0;
        input = shell_read(shell, &text);
        duckdb_resume(session->db);
        if (input != SHELL_INTERRUPTED && run_pending(session, format, &text, true, &err) != OK)
            print_problem("%s", err.message);
    }
    shell_close(shell);
}

/* A signal handler has no other way to find it. */
static struct duckdb *_Atomic interruptible;

static void on_interrupt(int number)
{
    (void)number;
    struct duckdb *db = interruptible;
    if (db != NULL)
        duckdb_cancel(db); // NOLINT(bugprone-signal-handler): it only sets flags
}

static enum status run_input(struct invocation *call, struct session *session, struct error *err)
{
    bool is_shell = call->arguments.count == 0 && isatty(STDIN_FILENO);
    /* Ctrl-C stops a statement in good order. Outside the shell, a second one ends the program. */
    sigaction(
        SIGINT,
        &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = is_shell ? 0 : SA_RESETHAND},
        NULL);
    if (is_shell) {
        TRY(adapters_load(err));
        run_shell(session, call->format);
        return OK;
    }
    if (call->arguments.count == 0)
        return run_script(session, call->format, err);
    OWNED(buf_free) struct buf text = {0};
    buf_put_text(&text, call->arguments.items[0]);
    return run_pending(session, call->format, &text, true, err);
}

enum status run_sql(struct invocation *call, struct error *err)
{
    OWNED(session_close) struct session session = {.api = &call->api, .warn = warn};
    TRY(session_open(&session, err));
    interruptible = session.db;
    enum status status = run_input(call, &session, err);
    interruptible = NULL;
    return status;
}
