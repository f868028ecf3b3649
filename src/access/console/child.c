#include "access/console/child.h"

#include "base/arena.h"
#include "base/clock.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define LAUNCH_STACK_BYTES (64 * KIB)
#define READ_BYTES (64 * KIB)

enum {
    SYSCALL_CLOSE_RANGE = 436, /* the C library that we build with is older than the call */
    LOOK_INTERVAL_MS = 20,
    NICENESS = 3, /* it yields to the server, and is not starved by it */
};

struct child {
    const struct child_options *options;
    struct arena arena;
    const char *environment[2];
    int input;
    int pipe[2];
    pid_t parent;
    pid_t pid;
    int launch_errno;
};

static void child_free(struct child *child)
{
    if (child->pid > 0) {
        kill(child->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(child->pid, NULL, 0));
    }
    const int descriptors[] = {child->input, child->pipe[0], child->pipe[1]};
    for (size_t i = 0; i < COUNT_OF(descriptors); i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    arena_free(&child->arena);
}

/* Runs in the new process, but still in the server's memory, so it makes only system calls. */
static int become_child(void *context)
{
    struct child *child = context;
    rlim_t file_bytes = (rlim_t)child->options->memory_bytes;
    /* These two fail only where the child is held tighter already. */
    setpriority(PRIO_PROCESS, 0, NICENESS);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){file_bytes, file_bytes});
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == child->parent &&
        setrlimit(RLIMIT_CORE, &(struct rlimit){0}) == 0 && dup2(child->input, STDIN_FILENO) >= 0 &&
        dup2(child->pipe[1], STDOUT_FILENO) >= 0 &&
        syscall(SYSCALL_CLOSE_RANGE, STDERR_FILENO, ~0U, 0) == 0 &&
        open("/dev/null", O_WRONLY) == STDERR_FILENO)
        execve("/proc/self/exe", (char *const *)child->options->arguments,
               (char *const *)child->environment);
    child->launch_errno = errno;
    return EXIT_FAILURE;
}

/* posix_spawn cannot do all of the above, and fork would copy the server's page tables. */
static enum status launch(struct child *child, struct error *err)
{
    const char *scratch = getenv("TMPDIR");
    if (scratch != NULL)
        child->environment[0] = arena_printf(&child->arena, "TMPDIR=%s", scratch);
    struct view input = child->options->input;
    child->input = memfd_create("streamlake-input", MFD_CLOEXEC);
    if (child->input < 0 ||
        pwrite(child->input, input.data, input.size, 0) != (ssize_t)input.size ||
        pipe2(child->pipe, O_CLOEXEC) != 0)
        return error_from_errno(err, errno, "cannot prepare a child process");
    char *stack = arena_alloc(&child->arena, LAUNCH_STACK_BYTES);
    child->pid =
        clone(become_child, stack + LAUNCH_STACK_BYTES, CLONE_VM | CLONE_VFORK | SIGCHLD, child);
    if (child->pid < 0 || child->launch_errno != 0)
        return error_from_errno(err, child->pid < 0 ? errno : child->launch_errno,
                                "cannot start a child process");
    close(child->pipe[1]);
    child->pipe[1] = -1;
    return OK;
}

/* Without the pages of libraries, which it shares. A limit on address space would not do, as
 * allocators and threads reserve far more than they use. */
static int64_t private_bytes(pid_t pid)
{
    char text[128];
    snprintf(text, sizeof text, "/proc/%d/statm", pid);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return INT64_MAX;
    ssize_t size = read(fd, text, sizeof text);
    close(fd);
    struct view rest = view_of(text, (size_t)MAX(size, 0));
    int64_t resident;
    int64_t shared;
    view_split(&rest, ' ');
    if (!view_to_integer(view_split(&rest, ' '), &resident) ||
        !view_to_integer(view_split(&rest, ' '), &shared))
        return INT64_MAX;
    return (resident - shared) * sysconf(_SC_PAGESIZE);
}

static enum status check_limits(const struct child *child, int64_t began_ms, size_t output_bytes,
                                struct error *err)
{
    const struct child_options *options = child->options;
    if (steady_ms() - began_ms > options->timeout_ms)
        return error_set(err, ERR_INVALID, "it ran for more than %g s",
                         (double)options->timeout_ms / SECOND_MS);
    if (private_bytes(child->pid) > options->memory_bytes)
        return error_set(err, ERR_INVALID, "it took more than %" PRId64 " MiB of memory",
                         options->memory_bytes / (int64_t)MIB);
    if (output_bytes > options->output_bytes)
        return error_set(err, ERR_INVALID, "it wrote more than %zu MiB",
                         options->output_bytes / MIB);
    return OK;
}

/* The pipe ends only when the child does. */
static enum status watch(const struct child *child, struct buf *output, struct error *err)
{
    for (int64_t began_ms = steady_ms();;) {
        struct pollfd watched[] = {{child->pipe[0], POLLIN},
                                   {child->options->client_socket, POLLRDHUP}};
        poll(watched, COUNT_OF(watched), LOOK_INTERVAL_MS);
        if (watched[1].revents != 0)
            return error_set(err, ERR_UNAVAILABLE, "the connection was closed");
        if (watched[0].revents != 0) {
            ssize_t size = read(child->pipe[0], buf_reserve(output, READ_BYTES), READ_BYTES);
            if (size <= 0)
                return size == 0 ? OK : error_from_errno(err, errno, "cannot read its output");
            output->size += (size_t)size;
        }
        TRY(check_limits(child, began_ms, output->size, err));
    }
}

enum status child_run(const struct child_options *options, struct buf *output, int *exit_status,
                      struct error *err)
{
    OWNED(child_free) struct child child = {options, .input = -1, .pipe = {-1, -1}, .parent = getpid()};
    TRY(launch(&child, err));
    TRY(watch(&child, output, err));
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(child.pid, &status, 0));
    child.pid = 0;
    *exit_status = WEXITSTATUS(status);
    if (WIFSIGNALED(status))
        return error_set(err, ERR_IO, "it died: %s", strsignal(WTERMSIG(status)));
    return OK;
}
