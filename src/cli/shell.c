#include "cli/shell.h"

#include "base/memory.h"
#include "format/parser.h"
#include "sql/statement.h"

#include <errno.h>
#include <histedit.h>
#include <langinfo.h>
#include <locale.h>
#include <unistd.h>

enum {
    HISTORY_ENTRIES = 1000
};

struct shell {
    EditLine *editor; /* NULL if prompts do not go to the terminal */
    History *history;
    struct buf history_path;
    bool is_continuing;
};

static char *prompt_of(const struct shell *shell)
{
    return shell->is_continuing ? "         -> " : "streamlake> ";
}

static char *prompt(EditLine *editor)
{
    void *shell;
    el_get(editor, EL_CLIENTDATA, &shell);
    return prompt_of(shell);
}

static History *history_new(struct shell *shell)
{
    HistEvent event;
    History *entries = history_init();
    history(entries, &event, H_SETSIZE, HISTORY_ENTRIES);
    history(entries, &event, H_SETUNIQUE, 1);
    history(entries, &event, H_LOAD, buf_text(&shell->history_path));
    return entries;
}

struct shell *shell_open(void)
{
    struct shell *shell = mem_zeroed(sizeof *shell);
    fputs("End a statement with a semicolon. Ctrl-C stops it, and Ctrl-D leaves.\n", stderr);
    if (!isatty(STDERR_FILENO))
        return shell;
    const char *path = getenv("STREAMLAKE_HISTORY");
    const char *home = getenv("HOME");
    if (path != NULL)
        buf_put_text(&shell->history_path, path);
    else if (home != NULL)
        buf_printf(&shell->history_path, "%s/.streamlake_history", home);
    /* In the C locale libedit would drop every character but ASCII. */
    if (setlocale(LC_CTYPE, "") == NULL || strcmp(nl_langinfo(CODESET), "UTF-8") != 0)
        setlocale(LC_CTYPE, "C.UTF-8");
    shell->history = history_new(shell);
    shell->editor = el_init("streamlake", stdin, stderr, stderr);
    el_set(shell->editor, EL_CLIENTDATA, shell);
    el_set(shell->editor, EL_PROMPT, prompt);
    el_set(shell->editor, EL_EDITOR, "emacs");
    el_set(shell->editor, EL_SIGNAL, 1);
    el_set(shell->editor, EL_HIST, history, shell->history);
    el_set(shell->editor, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_set(shell->editor, EL_BIND, "^I", "ed-insert", NULL); /* pasted text has tabs */
    el_source(shell->editor, NULL);
    return shell;
}

void shell_close(struct shell *shell)
{
    if (shell->editor != NULL) {
        el_end(shell->editor);
        history_end(shell->history);
    }
    buf_free(&shell->history_path);
    free(shell);
}

/* The file is read again first, as other shells write to it too. libedit makes it private. */
static void remember(struct shell *shell, struct view text)
{
    OWNED(mem_release) char *entry = view_to_text(view_trim(text));
    HistEvent event;
    History *saved = history_new(shell);
    history(saved, &event, H_ENTER, entry);
    history(saved, &event, H_SAVE, buf_text(&shell->history_path));
    history_end(saved);
    history(shell->history, &event, H_ENTER, entry);
}

/* False at the end of the input, and with errno set to EINTR after Ctrl-C. */
static bool read_line(struct shell *shell, struct buf *text)
{
    errno = 0;
    if (shell->editor == NULL) {
        fputs(prompt_of(shell), stderr);
        ssize_t got = read(STDIN_FILENO, buf_reserve(text, MIB), MIB);
        text->size += (size_t)MAX(got, 0);
        return got > 0;
    }
    int count;
    const char *line = el_gets(shell->editor, &count);
    if (line != NULL)
        buf_put_text(text, line);
    errno = count < 0 ? errno : 0;
    return line != NULL;
}

static bool is_whole(struct view text)
{
    OWNED(buf_free) struct buf statement = {0};
    while (statement_take(&text, false, &statement))
        continue;
    /* Only comments may be left. A word put after them shows whether they are closed. */
    statement.size = 0;
    buf_printf(&statement, "%.*s x", VIEW_ARGS(text));
    struct view first = parser_peek(&(struct parser){buf_view(&statement)});
    return first.data == statement.data + statement.size - 1;
}

static bool asks_to_leave(struct view text)
{
    struct parser parser = {text};
    bool asks = parser_accept_any(&parser, PHRASES("exit", "quit", "\\ q", ". exit", ". quit"));
    parser_accept(&parser, ";");
    return asks && parser_peek(&parser).size == 0;
}

enum shell_input shell_read(struct shell *shell, struct buf *text)
{
    do {
        shell->is_continuing = text->size > 0;
        if (!read_line(shell, text)) {
            bool was_interrupted = errno == EINTR;
            fputc('\n', stderr);
            return was_interrupted ? SHELL_INTERRUPTED : SHELL_END;
        }
        if (asks_to_leave(buf_view(text))) {
            text->size = 0;
            return SHELL_END;
        }
    } while (!is_whole(buf_view(text)));
    if (shell->editor != NULL && view_trim(buf_view(text)).size > 0)
        remember(shell, buf_view(text));
    return SHELL_STATEMENTS;
}
