#include "disk/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

struct folder {
    struct disk disk;
    int fd;
    char *path;
};

struct folder_file {
    struct disk_file file;
    int fd;
    struct buf path;
    enum disk_mode mode;
};

static enum status fail(const struct folder *folder, const char *action, const char *name,
                        struct error *err)
{
    return error_from_errno(err, errno, "%s %s/%s", action, folder->path, name);
}

static enum status file_open(struct disk *disk, const char *name, enum disk_mode mode,
                             struct disk_file **out, struct error *err)
{
    struct folder *folder = CONTAINER_OF(disk, struct folder, disk);
    int flags = !disk_mode_creates(mode) ? O_RDONLY : O_WRONLY | O_CREAT | O_EXCL;
    int fd = openat(folder->fd, name, flags | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail(folder, "open", name, err);
    struct stat info;
    if (fstat(fd, &info) != 0 || (disk_mode_creates(mode) && fsync(folder->fd) != 0)) {
        fail(folder, "open", name, err);
        close(fd);
        return err->code;
    }
    /* It saves most of a transfer's CPU. A file system that refuses it is just as durable. */
    if (mode == DISK_CREATE_ALIGNED || mode == DISK_READ_ALIGNED)
        (void)fcntl(fd, F_SETFL, O_DIRECT);

    struct folder_file *file = mem_zeroed(sizeof *file);
    *file = (struct folder_file){{disk->ops, (uint64_t)info.st_size}, fd, .mode = mode};
    buf_printf(&file->path, "%s/%s", folder->path, name);
    *out = &file->file;
    return OK;
}

static enum status file_append(struct disk_file *handle, struct view bytes, struct error *err)
{
    struct folder_file *file = CONTAINER_OF(handle, struct folder_file, file);
    while (bytes.size > 0) {
        ssize_t written = write(file->fd, bytes.data, bytes.size);
        if (written < 0 && errno != EINTR)
            return error_from_errno(err, errno, "write %s", buf_text(&file->path));
        bytes = view_from(bytes, (size_t)MAX(written, 0));
    }
    return OK;
}

static enum status file_sync(struct disk_file *handle, struct error *err)
{
    struct folder_file *file = CONTAINER_OF(handle, struct folder_file, file);
    if (fdatasync(file->fd) != 0)
        return error_from_errno(err, errno, "sync %s", buf_text(&file->path));
    /* Linux keeps the pages of a failed write in its cache, marked clean. */
    if (!disk_mode_creates(file->mode))
        posix_fadvise(file->fd, 0, 0, POSIX_FADV_DONTNEED);
    return OK;
}

static enum status file_read(struct disk_file *handle, uint64_t position, const struct iovec *parts,
                             int count, struct error *err)
{
    struct folder_file *file = CONTAINER_OF(handle, struct folder_file, file);
    size_t wanted = 0;
    for (int i = 0; i < count; i++)
        wanted += parts[i].iov_len;
    ssize_t got = preadv(file->fd, parts, count, (off_t)position);
    if (got < 0)
        return error_from_errno(err, errno, "read %s", buf_text(&file->path));
    if ((size_t)got < wanted)
        return error_set(err, ERR_CORRUPT, "%s is cut short", buf_text(&file->path));
    return OK;
}

static void file_close(struct disk_file *handle)
{
    struct folder_file *file = CONTAINER_OF(handle, struct folder_file, file);
    close(file->fd);
    buf_free(&file->path);
    free(file);
}

static enum status folder_remove(struct disk *disk, const char *name, struct error *err)
{
    struct folder *folder = CONTAINER_OF(disk, struct folder, disk);
    if ((unlinkat(folder->fd, name, 0) != 0 && errno != ENOENT) || fsync(folder->fd) != 0)
        return fail(folder, "remove", name, err);
    return OK;
}

static enum status folder_list(struct disk *disk, disk_visit *visit, void *context,
                               struct error *err)
{
    struct folder *folder = CONTAINER_OF(disk, struct folder, disk);
    struct dirent **entries;
    int count = scandirat(folder->fd, ".", &entries, NULL, NULL);
    if (count < 0)
        return fail(folder, "list", "", err);
    for (int i = 0; i < count; i++) {
        struct stat info;
        if (fstatat(folder->fd, entries[i]->d_name, &info, 0) == 0 && S_ISREG(info.st_mode))
            visit(context, entries[i]->d_name, (uint64_t)info.st_size);
        free(entries[i]);
    }
    free((void *)entries);
    return OK;
}

static enum status folder_measure(struct disk *disk, struct disk_space *out, struct error *err)
{
    struct folder *folder = CONTAINER_OF(disk, struct folder, disk);
    struct statvfs info;
    if (fstatvfs(folder->fd, &info) != 0)
        return fail(folder, "measure", "", err);
    *out = (struct disk_space){info.f_blocks * info.f_frsize, info.f_bavail * info.f_frsize};
    return OK;
}

static void folder_free(struct disk *disk)
{
    struct folder *folder = CONTAINER_OF(disk, struct folder, disk);
    close(folder->fd);
    free(folder->path);
    free(folder);
}

static const struct disk_ops folder_ops = {
    .open = file_open,
    .remove = folder_remove,
    .list = folder_list,
    .measure = folder_measure,
    .free = folder_free,
    .append = file_append,
    .sync = file_sync,
    .read = file_read,
    .close = file_close,
};

enum status folder_sync_parent(const char *path, struct error *err)
{
    OWNED(mem_release) char *copy = mem_text(path);
    const char *parent = dirname(copy);
    int fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int cause = fd < 0 || fsync(fd) != 0 ? errno : 0;
    if (fd >= 0)
        close(fd);
    return cause ? error_from_errno(err, cause, "cannot sync %s", parent) : OK;
}

/* Syncs each parent too, or a power cut could lose the folder with all that was synced in it. */
static enum status make_folders(const char *path, struct error *err)
{
    if (access(path, F_OK) == 0)
        return OK;
    OWNED(mem_release) char *copy = mem_text(path);
    const char *parent = dirname(copy);
    if (strcmp(parent, path) != 0)
        TRY(make_folders(parent, err));
    if (mkdir(path, 0700) != 0 && errno != EEXIST)
        return error_from_errno(err, errno, "cannot create %s", path);
    return folder_sync_parent(path, err);
}

enum status folder_lock(const char *path, bool create, int *fd_out, struct error *err)
{
    if (create)
        TRY(make_folders(path, err));
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_from_errno(err, errno, "cannot open %s", path);
    if (flock(fd, LOCK_EX | LOCK_NB) != 0) {
        int cause = errno;
        close(fd);
        if (cause == EWOULDBLOCK)
            return error_set(err, ERR_EXISTS, "%s is locked: another server is using it", path);
        return error_from_errno(err, cause, "cannot lock %s", path);
    }
    *fd_out = fd;
    return OK;
}

enum status folder_disk_open(const char *path, bool create, struct disk **out, struct error *err)
{
    int fd = 0;
    TRY(folder_lock(path, create, &fd, err));
    struct stat info;
    char *resolved = realpath(path, NULL);
    /* A killed process may have left names that are visible but not yet durable. */
    if (resolved == NULL || fsync(fd) != 0 || fstat(fd, &info) != 0) {
        error_from_errno(err, errno, "cannot sync %s", path);
        free(resolved);
        close(fd);
        return err->code;
    }
    struct folder *folder = mem_zeroed(sizeof *folder);
    folder->fd = fd;
    folder->path = resolved;
    folder->disk = (struct disk){&folder_ops, folder->path, info.st_dev};
    *out = &folder->disk;
    return OK;
}
