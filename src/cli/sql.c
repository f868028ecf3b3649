#include "cli/commands.h"
#include "cli/progress.h"
#include "sql/session.h"
#include "sql/statement.h"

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

static enum status run_statement(struct session *session, enum output_format format,
                                 struct view statement, struct error *err)
{
    OWNED(result_finish) struct result result = {.printer.format = format, .progress.activity = "running"};
    progress_start(&result.progress);
    return session_run(session, statement, format == OUTPUT_JSON,
                       &(struct result_sink){on_header, on_row, &result}, err);
}

/* Runs the whole statements in `text`, and leaves the rest there. */
static enum status run_pending(struct session *session, enum output_format format, struct buf *text,
                               bool at_end, struct error *err)
{
    if (text->data == NULL)
        return OK;
    OWNED(buf_free) struct buf statement = {0};
    struct view rest = view_skip_bom(buf_view(text));
    while (view_trim(rest).size > 0 && statement_take(&rest, at_end, &statement))
        TRY(run_statement(session, format, buf_view(&statement), err));
    text->size = view_trim(rest).size > 0 ? rest.size : 0;
    if (text->size > 0)
        memmove(text->data, rest.data, text->size);
    return output_flush(err);
}

/* On a terminal it prompts, and goes on after an error. */
static enum status run_shell(struct session *session, enum output_format format, struct error *err)
{
    bool interactive = isatty(STDIN_FILENO);
    OWNED(buf_free) struct buf text = {0};
    if (interactive)
        fputs("End a statement with a semicolon. Ctrl-D leaves.\n", stderr);
    for (bool at_end = false; !at_end;) {
        if (interactive)
            fputs(text.size ? "         -> " : "streamlake> ", stderr);
        ssize_t got = read(STDIN_FILENO, buf_reserve(&text, MIB), MIB);
        at_end = got <= 0;
        text.size += (size_t)MAX(got, 0);
        if (text.size > STATEMENT_MAX_BYTES)
            return error_set(err, ERR_TOO_LARGE, "a statement is limited to 16 MiB");
        if (run_pending(session, format, &text, at_end, err) == OK)
            continue;
        if (!interactive)
            return err->code;
        print_problem("%s", err->message);
        text.size = 0;
    }
    return OK;
}

enum status run_sql(struct invocation *call, struct error *err)
{
    OWNED(session_close) struct session session = {.api = &call->api, .warn = warn};
    TRY(session_open(&session, err));
    if (call->arguments.count == 0)
        return run_shell(&session, call->format, err);
    OWNED(buf_free) struct buf text = {0};
    buf_put_text(&text, call->arguments.items[0]);
    return run_pending(&session, call->format, &text, true, err);
}
