#include "cli/demo_stage.h"

#include "base/memory.h"
#include "cli/printer.h"
#include "sql/job.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOOPBACK "127.0.0.1:"

enum {
    PAUSE_US = 5000,
    OPEN_FOLDERS_MAX = 16,
    BLOCK_BYTES = 512,
};

static volatile sig_atomic_t interrupted;

static void note_signal(int number)
{
    interrupted = number;
}

static void forget_settings(void)
{
    for (char **variable = environ; *variable != NULL;) {
        struct view rest = view_text(*variable);
        OWNED(mem_release) char *name = view_to_text(view_split(&rest, '='));
        bool is_ours = view_starts_with(view_text(name), view_text("STREAMLAKE_")) && rest.data;
        variable = is_ours && unsetenv(name) == 0 ? environ : variable + 1;
    }
}

enum status stage_open(struct stage *stage, struct error *err)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], &action, NULL);
    OWNED(mem_release) char *parent = realpath(scratch_folder(), NULL);
    OWNED(buf_free) struct buf path = {0};
    if (parent != NULL)
        buf_printf(&path, "%s/streamlake-demo-XXXXXX", parent);
    if (parent == NULL || mkdtemp((char *)buf_text(&path)) == NULL)
        return error_from_errno(err, errno, "cannot make a folder in %s", scratch_folder());
    buf_put_view(&stage->folder, buf_view(&path));
    forget_settings();
    if (chdir(buf_text(&path)) != 0 || setenv("TMPDIR", buf_text(&path), true) != 0)
        return error_from_errno(err, errno, "cannot enter %s", buf_text(&path));
    return OK;
}

void stage_close(struct stage *stage)
{
    struct error err;
    stage_kill_server(stage);
    if (stage->folder.size > 0 && stage_remove(buf_text(&stage->folder), &err) != OK)
        print_problem("%s", err.message);
    buf_free(&stage->folder);
    buf_free(&stage->address);
}

enum status stage_pause(struct error *err)
{
    usleep(PAUSE_US);
    return interrupted ? error_set(err, ERR_UNAVAILABLE, "interrupted") : OK;
}

static bool redirect(int descriptor, const char *path, int flags)
{
    int file = open(path, flags | O_CLOEXEC, 0600);
    return file >= 0 && dup2(file, descriptor) == descriptor;
}

static enum status spawn(const char *const *words, const char *output, const char *log, pid_t *out,
                         struct error *err)
{
    OWNED(mem_release) char *program = realpath("/proc/self/exe", NULL);
    pid_t child = program ? fork() : -1;
    if (child < 0)
        return error_from_errno(err, errno, "cannot start '%s'", words[1]);
    if (child > 0) {
        *out = child;
        return OK;
    }
    /* In a session of its own, Ctrl-C reaches only the demo, which then ends it. */
    if (setsid() >= 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
        redirect(STDIN_FILENO, "/dev/null", O_RDONLY) &&
        redirect(STDOUT_FILENO, output, O_WRONLY | O_CREAT | O_TRUNC) &&
        redirect(STDERR_FILENO, log, O_WRONLY | O_CREAT | O_TRUNC))
        execv(program, (char *const *)words);
    _exit(EXIT_FAILURE);
}

static void end_process(pid_t process)
{
    kill(process, SIGKILL);
    waitpid(process, NULL, 0);
}

/* The last line of a log says why. */
static enum status explain(const char *command, const char *log, struct error *err)
{
    OWNED(buf_free) struct buf text = {0};
    TRY(stage_read(log, &text, err));
    struct view last = {0};
    for (struct view rest = view_trim(buf_view(&text)); rest.data != NULL;)
        last = view_split(&rest, '\n');
    return error_set(err, ERR_IO, "'%s' failed: %.*s", command, VIEW_ARGS(last));
}

enum status stage_run(const struct stage *stage, const char *const *words, const char *output,
                      struct error *err)
{
    pid_t client = 0;
    int outcome = 0;
    OWNED(mem_release) char *address = view_to_text(buf_view(&stage->address));
    if (setenv("STREAMLAKE_SERVER", address, true) != 0)
        return error_from_errno(err, errno, "cannot name the server");
    enum status status = spawn(words, output, "client.log", &client, err);
    unsetenv("STREAMLAKE_SERVER");
    TRY(status);
    while (waitpid(client, &outcome, WNOHANG) == 0) {
        if (stage_pause(err) != OK) {
            end_process(client);
            return err->code;
        }
    }
    return outcome == 0 ? OK : explain(words[1], "client.log", err);
}

/* The banner is written at once, when every port is open. */
static bool find_address(struct stage *stage)
{
    OWNED(buf_free) struct buf banner = {0};
    struct error ignored;
    if (stage_read("banner", &banner, &ignored) != OK)
        return false;
    const char *line = strstr(buf_text(&banner), "\n  Catalog ");
    const char *address = line ? strstr(line, LOOPBACK) : NULL;
    if (address == NULL)
        return false;
    stage->address.size = 0;
    buf_put(&stage->address, address, strcspn(address, " /\n"));
    return true;
}

enum status stage_serve(struct stage *stage, const char *const *words, struct error *err)
{
    unlink("banner");
    TRY(spawn(words, "banner", "server.log", &stage->server, err));
    while (!find_address(stage)) {
        TRY(stage_pause(err));
        if (waitpid(stage->server, NULL, WNOHANG) != 0) {
            stage->server = 0;
            return explain(words[1], "server.log", err);
        }
    }
    return OK;
}

void stage_kill_server(struct stage *stage)
{
    if (stage->server > 0)
        end_process(stage->server);
    stage->server = 0;
}

enum status stage_read(const char *path, struct buf *out, struct error *err)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = file < 0 ? -1 : 1;
    while (got > 0 && (got = read(file, buf_reserve(out, MIB), MIB)) > 0)
        out->size += (size_t)got;
    enum status status = got < 0 ? error_from_errno(err, errno, "cannot read %s", path) : OK;
    if (file >= 0)
        close(file);
    return status;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

enum status stage_remove(const char *path, struct error *err)
{
    if (nftw(path, remove_entry, OPEN_FOLDERS_MAX, FTW_DEPTH | FTW_PHYS) != 0)
        return error_from_errno(err, errno, "cannot remove %s", path);
    return OK;
}

int64_t stage_folder_bytes(const char *path)
{
    int64_t bytes = 0;
    FTS *walk = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    if (walk == NULL)
        return 0;
    for (FTSENT *entry; (entry = fts_read(walk)) != NULL;)
        if (entry->fts_info == FTS_F)
            bytes += entry->fts_statp->st_blocks * BLOCK_BYTES;
    fts_close(walk);
    return bytes;
}
