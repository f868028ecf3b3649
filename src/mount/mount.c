#include "mount/mount.h"

#include "base/clock.h"
#include "base/log.h"
#include "mount/contents.h"
#include "mount/operations.h"

#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    THREADS_MAX = 32
};

static bool is_ending(void *context)
{
    struct mounted *mounted = context;
    return fuse_session_exited(mounted->session) && steady_ms() >= mounted->saving_until_ms;
}

/* It is opened before the mount, which may come to cover it. */
static enum status open_scratch_folder(const char *path, bool is_needed, int *out,
                                       struct error *err)
{
    *out = is_needed ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (!is_needed)
        return OK;
    int trial = *out < 0 ? -1 : openat(*out, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (trial < 0)
        return error_from_errno(err, errno, "cannot keep scratch files in %s", path);
    close(trial);
    return OK;
}

/* Each file that is being written takes a descriptor. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static struct fuse_session *new_session(const struct mount_options *options,
                                        struct mounted *mounted)
{
    OWNED(arena_free) struct arena arena = {0};
    OWNED(mem_release) char *words = NULL;
    fuse_opt_add_opt(&words,
                     options->is_read_only ? "ro,subtype=streamlake" : "subtype=streamlake");
    fuse_opt_add_opt_escaped(&words, arena_printf(&arena, "fsname=%s", options->place));
    char *arguments[] = {"streamlake", "-o", words};
    struct fuse_args args = FUSE_ARGS_INIT(COUNT_OF(arguments), arguments);
    struct fuse_session *session =
        fuse_session_new(&args, &mount_operations, sizeof mount_operations, mounted);
    fuse_opt_free_args(&args);
    ASSERT(session != NULL);
    return session;
}

/* No other thread is left, and the kernel forgets nothing any more. */
static enum status save_open_files(struct tree *tree, struct error *err)
{
    enum status status = OK;
    for (struct map_walk walk = {0}; map_next(&tree->all, &walk);) {
        CLAIMED(claim, tree, walk.value);
        /* A closed file may still count as open, as the kernel releases it later. */
        bool is_owed = claim.inode->writers > 0 && !claim.inode->is_loss_known;
        int failure = is_owed ? contents_save(&claim) : 0;
        if (failure != 0)
            status =
                error_from_errno(err, failure, "the last writes to %s are not stored", claim.key);
    }
    return status;
}

static enum status serve(const struct mount_options *options, struct mounted *mounted,
                         struct error *err)
{
    /* libfuse has said why. */
    if (fuse_session_mount(mounted->session, options->folder) != 0)
        return error_set(err, ERR_IO,
                         "cannot mount %s; that needs /dev/fuse and, unless you are root, the "
                         "fusermount3 of the system's fuse3 package",
                         options->folder);
    log_info("%s is mounted at %s; Ctrl-C unmounts it", options->place, options->folder);
    struct fuse_loop_config *config = fuse_loop_cfg_create();
    fuse_loop_cfg_set_max_threads(config, THREADS_MAX);
    int outcome = fuse_session_loop_mt(mounted->session, config);
    fuse_loop_cfg_destroy(config);
    fuse_session_exit(mounted->session);
    fuse_session_unmount(mounted->session);
    mounted->saving_until_ms = steady_ms() + options->patience_ms;
    TRY(save_open_files(&mounted->tree, err));
    return outcome < 0 ? error_from_errno(err, -outcome, "cannot serve %s", options->folder) : OK;
}

static enum status run_session(const struct mount_options *options, struct mounted *mounted,
                               struct remote *remote, struct error *err)
{
    int scratch;
    TRY(remote_check(remote, err));
    TRY(open_scratch_folder(options->scratch_folder, !options->is_read_only, &scratch, err));
    raise_descriptor_limit();
    mounted->session = new_session(options, mounted);
    /* A script's background jobs start with it ignored, and libfuse would leave it so. */
    signal(SIGINT, SIG_DFL);
    fuse_set_signal_handlers(mounted->session);
    tree_init(&mounted->tree, remote, scratch);
    enum status status = serve(options, mounted, err);
    tree_free(&mounted->tree);
    fuse_remove_signal_handlers(mounted->session);
    fuse_session_destroy(mounted->session);
    return status;
}

enum status mount_run(const struct mount_options *options, struct error *err)
{
    struct stat about;
    if (stat(options->folder, &about) != 0)
        return error_from_errno(err, errno, "cannot mount %s", options->folder);
    if (!S_ISDIR(about.st_mode))
        return error_set(err, ERR_INVALID, "%s is not a folder", options->folder);
    struct mounted mounted = {.space = {options->api, PTHREAD_MUTEX_INITIALIZER}};
    struct remote *remote = remote_new((struct remote_options){
        options->api, options->place, options->patience_ms, is_ending, &mounted});
    enum status status = run_session(options, &mounted, remote, err);
    remote_free(remote);
    return status;
}
