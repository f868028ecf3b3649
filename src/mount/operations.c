/* A node id is the address of an inode, which lives until the kernel has forgotten it. The handle
 * of a file says whether it may write, and that of a folder is its reader. */
#include "mount/operations.h"

#include "mount/contents.h"
#include "mount/entries.h"
#include "mount/folder_reader.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define TRUSTED_SECONDS 1.0 /* how long the kernel keeps names and attributes */
#define BEST_IO_BYTES MIB
#define UNKNOWN_NUMBER 0xffffffff /* of an entry in a listing; the C library would skip 0 */

static struct tree *tree_of(fuse_req_t request)
{
    return &((struct mounted *)fuse_req_userdata(request))->tree;
}

/* NOLINTBEGIN(performance-no-int-to-ptr): FUSE gives pointers back as numbers. */
static struct inode *inode_of(fuse_req_t request, fuse_ino_t id)
{
    return id == FUSE_ROOT_ID ? tree_of(request)->root : (struct inode *)id;
}

static struct folder_reader *reader_of(const struct fuse_file_info *file)
{
    return (struct folder_reader *)file->fh;
}
/* NOLINTEND(performance-no-int-to-ptr) */

static struct stat stat_of(const struct inode *inode)
{
    const struct facts *facts = &inode->facts;
    return (struct stat){
        .st_ino = inode->number,
        .st_mode = facts->mode,
        .st_nlink = inode->standing != INODE_UNLINKED,
        .st_uid = facts->uid == NO_OWNER ? getuid() : facts->uid,
        .st_gid = facts->gid == NO_OWNER ? getgid() : facts->gid,
        .st_size = (off_t)facts->size,
        .st_blksize = BEST_IO_BYTES,
        .st_blocks = (blkcnt_t)((facts->size + 511) / 512),
        .st_atim = facts->modified,
        .st_mtim = facts->modified,
        .st_ctim = facts->modified,
    };
}

/* Counts the reference that the kernel is about to get. */
static struct fuse_entry_param lend(const struct claim *claim)
{
    tree_retain(claim->tree, claim->inode);
    return (struct fuse_entry_param){
        .ino = (fuse_ino_t)claim->inode,
        .generation = claim->inode->number,
        .attr = stat_of(claim->inode),
        .attr_timeout = TRUSTED_SECONDS,
        .entry_timeout = TRUSTED_SECONDS,
    };
}

static void reply_entry(fuse_req_t request, const struct claim *claim, int failure)
{
    if (failure != 0) {
        fuse_reply_err(request, failure);
        return;
    }
    struct fuse_entry_param entry = lend(claim);
    if (fuse_reply_entry(request, &entry) != 0)
        tree_forget(claim->tree, claim->inode, 1);
}

static void reply_stat(fuse_req_t request, const struct inode *inode, int failure)
{
    struct stat about = stat_of(inode);
    if (failure != 0)
        fuse_reply_err(request, failure);
    else
        fuse_reply_attr(request, &about, TRUSTED_SECONDS);
}

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    CLAIMED(claim, tree_of(request), inode_of(request, parent), name);
    reply_entry(request, &claim, entry_look_up(&claim));
}

static void on_forget(fuse_req_t request, fuse_ino_t id, uint64_t references)
{
    tree_forget(tree_of(request), inode_of(request, id), references);
    fuse_reply_none(request);
}

static void on_getattr(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
    (void)file;
    CLAIMED(claim, tree_of(request), inode_of(request, id));
    reply_stat(request, claim.inode, 0);
}

/* With no handle, no close will follow to save it. */
static int truncate_by_path(struct claim *claim, uint64_t size)
{
    PASS(contents_open(claim, O_WRONLY));
    int failure = contents_resize(claim, size);
    failure = failure ? failure : contents_save(claim);
    contents_release(claim, true);
    return failure;
}

static int set_attributes(struct claim *claim, const struct stat *given, int which, bool has_handle)
{
    if (which & FUSE_SET_ATTR_SIZE)
        PASS((has_handle ? contents_resize : truncate_by_path)(claim, (uint64_t)given->st_size));
    struct facts wanted = claim->inode->facts;
    if (which & FUSE_SET_ATTR_MODE)
        wanted.mode = (wanted.mode & S_IFMT) | (given->st_mode & ALLPERMS);
    if (which & FUSE_SET_ATTR_UID)
        wanted.uid = given->st_uid == getuid() ? NO_OWNER : given->st_uid;
    if (which & FUSE_SET_ATTR_GID)
        wanted.gid = given->st_gid == getgid() ? NO_OWNER : given->st_gid;
    if (which & FUSE_SET_ATTR_MTIME)
        wanted.modified = which & FUSE_SET_ATTR_MTIME_NOW ? time_now() : given->st_mtim;
    return entry_describe(claim, &wanted);
}

static void on_setattr(fuse_req_t request, fuse_ino_t id, struct stat *given, int which,
                       struct fuse_file_info *file)
{
    CLAIMED(claim, tree_of(request), inode_of(request, id));
    reply_stat(request, claim.inode, set_attributes(&claim, given, which, file != NULL));
}

static void on_readlink(fuse_req_t request, fuse_ino_t id)
{
    OWNED(buf_free) struct buf target = {0};
    int failure = contents_read(tree_of(request), inode_of(request, id), 0, PATH_MAX, &target);
    if (failure != 0 || target.size == PATH_MAX)
        fuse_reply_err(request, failure ? failure : ENAMETOOLONG);
    else
        fuse_reply_readlink(request, buf_text(&target));
}

static int make_empty_file(struct claim *claim, mode_t mode)
{
    if (!S_ISREG(mode))
        return EPERM;
    PASS(entry_check_name(claim));
    PASS(contents_create(claim, mode, O_WRONLY));
    int failure = contents_save(claim);
    contents_release(claim, true);
    return failure;
}

static void on_mknod(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                     dev_t device)
{
    (void)device;
    CLAIMED(claim, tree_of(request), inode_of(request, parent), name);
    reply_entry(request, &claim, make_empty_file(&claim, mode));
}

static void on_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode)
{
    CLAIMED(claim, tree_of(request), inode_of(request, parent), name);
    reply_entry(request, &claim, entry_make_folder(&claim, mode));
}

static void on_symlink(fuse_req_t request, const char *target, fuse_ino_t parent, const char *name)
{
    CLAIMED(claim, tree_of(request), inode_of(request, parent), name);
    reply_entry(request, &claim, entry_make_link(&claim, target));
}

static void on_link(fuse_req_t request, fuse_ino_t id, fuse_ino_t parent, const char *name)
{
    (void)id, (void)parent, (void)name;
    fuse_reply_err(request, EPERM);
}

static void on_unlink(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    CLAIMED(claim, tree_of(request), inode_of(request, parent), name);
    fuse_reply_err(request, entry_unlink(&claim));
}

static void on_rmdir(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    CLAIMED(claim, tree_of(request), inode_of(request, parent), name, true);
    fuse_reply_err(request, entry_remove_folder(&claim));
}

static void on_rename(fuse_req_t request, fuse_ino_t parent, const char *name,
                      fuse_ino_t new_parent, const char *new_name, unsigned flags)
{
    OWNED(claim_release) struct claim from = {inode_of(request, parent), name, true};
    OWNED(claim_release) struct claim to = {inode_of(request, new_parent), new_name, true};
    tree_claim(tree_of(request), &from, &to);
    bool is_known = (flags & ~(unsigned)RENAME_NOREPLACE) == 0;
    fuse_reply_err(request, is_known ? entry_rename(&from, &to, flags == 0) : EINVAL);
}

static void set_handle(struct fuse_file_info *file)
{
    file->fh = opens_for_writing(file->flags);
    file->keep_cache = true; /* an inode's bytes change only through the kernel */
    file->noflush = !file->fh;
}

static void on_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
    CLAIMED(claim, tree_of(request), inode_of(request, id));
    int failure = contents_open(&claim, file->flags);
    set_handle(file);
    if (failure != 0)
        fuse_reply_err(request, failure);
    else if (fuse_reply_open(request, file) != 0)
        contents_release(&claim, file->fh);
}

static void on_create(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                      struct fuse_file_info *file)
{
    CLAIMED(claim, tree_of(request), inode_of(request, parent), name);
    int failure = entry_check_name(&claim);
    failure = failure ? failure : contents_create(&claim, mode, file->flags);
    if (failure != 0) {
        fuse_reply_err(request, failure);
        return;
    }
    set_handle(file);
    struct fuse_entry_param entry = lend(&claim);
    if (fuse_reply_create(request, &entry, file) != 0) {
        contents_release(&claim, file->fh);
        tree_forget(claim.tree, claim.inode, 1);
    }
}

static void on_read(fuse_req_t request, fuse_ino_t id, size_t size, off_t start,
                    struct fuse_file_info *file)
{
    (void)file;
    OWNED(buf_free) struct buf bytes = {0};
    int failure =
        contents_read(tree_of(request), inode_of(request, id), (uint64_t)start, size, &bytes);
    if (failure != 0)
        fuse_reply_err(request, failure);
    else
        fuse_reply_buf(request, (const char *)bytes.data, bytes.size);
}

static void on_write(fuse_req_t request, fuse_ino_t id, const char *bytes, size_t size, off_t start,
                     struct fuse_file_info *file)
{
    (void)file;
    CLAIMED(claim, tree_of(request), inode_of(request, id));
    int failure = contents_write(&claim, (uint64_t)start, view_of(bytes, size));
    if (failure != 0)
        fuse_reply_err(request, failure);
    else
        fuse_reply_write(request, size);
}

static void on_fsync(fuse_req_t request, fuse_ino_t id, int only_data, struct fuse_file_info *file)
{
    (void)only_data, (void)file;
    CLAIMED(claim, tree_of(request), inode_of(request, id));
    int failure = contents_save(&claim);
    claim.inode->is_loss_known = failure != 0 && claim.inode->standing == INODE_STALE;
    fuse_reply_err(request, failure);
}

static void on_flush(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
    if (file->fh)
        on_fsync(request, id, 0, file);
    else
        fuse_reply_err(request, 0);
}

static void on_release(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
    CLAIMED(claim, tree_of(request), inode_of(request, id));
    contents_release(&claim, file->fh);
    fuse_reply_err(request, 0);
}

static void on_opendir(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
    file->fh = (uint64_t)folder_reader_new(tree_of(request), inode_of(request, id));
    if (fuse_reply_open(request, file) != 0)
        folder_reader_free(reader_of(file));
}

static void on_readdir(fuse_req_t request, fuse_ino_t id, size_t room, off_t number,
                       struct fuse_file_info *file)
{
    (void)id;
    struct folder_entries entries;
    int failure = folder_reader_get(reader_of(file), (uint64_t)number, &entries);
    if (failure != 0) {
        fuse_reply_err(request, failure);
        return;
    }
    OWNED(mem_release) char *reply = mem_zeroed(room);
    size_t used = 0;
    vec_each(entry, &entries) {
        struct stat about = {.st_ino = UNKNOWN_NUMBER, .st_mode = entry->is_folder ? S_IFDIR : 0};
        size_t size =
            fuse_add_direntry(request, reply + used, room - used, entry->name, &about, ++number);
        if (size > room - used)
            break;
        used += size;
    }
    fuse_reply_buf(request, reply, used);
}

static void on_releasedir(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
    (void)id;
    folder_reader_free(reader_of(file));
    fuse_reply_err(request, 0);
}

static void on_statfs(fuse_req_t request, fuse_ino_t id)
{
    (void)id;
    struct statvfs space = space_gauge_read(&((struct mounted *)fuse_req_userdata(request))->space);
    fuse_reply_statfs(request, &space);
}

/* The kernel need not ask for a file's time before each read, but must clear set-id bits itself. */
static void on_init(void *mounted, struct fuse_conn_info *connection)
{
    (void)mounted;
    fuse_unset_feature_flag(connection, FUSE_CAP_AUTO_INVAL_DATA);
    fuse_unset_feature_flag(connection, FUSE_CAP_HANDLE_KILLPRIV);
}

const struct fuse_lowlevel_ops mount_operations = {
    .init = on_init,
    .lookup = on_lookup,
    .forget = on_forget,
    .getattr = on_getattr,
    .setattr = on_setattr,
    .readlink = on_readlink,
    .mknod = on_mknod,
    .mkdir = on_mkdir,
    .unlink = on_unlink,
    .rmdir = on_rmdir,
    .symlink = on_symlink,
    .rename = on_rename,
    .link = on_link,
    .open = on_open,
    .read = on_read,
    .write = on_write,
    .flush = on_flush,
    .release = on_release,
    .fsync = on_fsync,
    .opendir = on_opendir,
    .readdir = on_readdir,
    .releasedir = on_releasedir,
    .statfs = on_statfs,
    .create = on_create,
};
