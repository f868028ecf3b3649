#include "mount/contents.h"

#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define FILL_STEP_BYTES MIB

bool opens_for_writing(int flags)
{
    return (flags & O_ACCMODE) != O_RDONLY || (flags & (O_TRUNC | O_CREAT)) != 0;
}

static int staleness(const struct inode *inode)
{
    if (inode->standing != INODE_STALE)
        return 0;
    return inode->refusal ? inode->refusal : ESTALE;
}

static int write_all(int fd, uint64_t start, struct view bytes)
{
    while (bytes.size > 0) {
        ssize_t written = pwrite(fd, bytes.data, bytes.size, (off_t)start);
        if (written < 0)
            return errno;
        bytes = view_from(bytes, (size_t)written);
        start += (uint64_t)written;
    }
    return 0;
}

static int open_scratch(const struct tree *tree, int *out)
{
    *out = openat(tree->scratch_folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    return *out < 0 ? errno : 0;
}

/* It starts as a hole, with all its bytes still in the object. */
static int start_draft(struct claim *claim)
{
    struct inode *inode = claim->inode;
    if (inode->draft >= 0)
        return 0;
    PASS(open_scratch(claim->tree, &inode->draft));
    inode->kept_bytes = inode->facts.size;
    int failure = ftruncate(inode->draft, (off_t)inode->facts.size) == 0 ? 0 : errno;
    if (failure != 0)
        inode_drop_draft(inode);
    return failure;
}

int contents_resolve_doubt(struct claim *claim)
{
    struct inode *inode = claim->inode;
    if (!inode->doubt.is_open || inode->standing != INODE_NAMED)
        return 0;
    OWNED(facts_free) struct facts found = {0};
    int failure = remote_head(claim->tree->remote, claim->key, S_IFREG, &found);
    if (failure != 0 && failure != ENOENT && failure != EACCES)
        return failure;
    inode->doubt.is_open = false;
    if (failure == 0 && found.size == inode->doubt.size &&
        time_equal(found.modified, inode->doubt.modified)) {
        inode->facts.etag = found.etag;
        claim_mark_stored(claim);
    }
    return 0;
}

/* Fetches the bytes that the draft lacks. */
static int fill_draft(struct claim *claim)
{
    struct inode *inode = claim->inode;
    OWNED(buf_free) struct buf bytes = {0};
    if (inode->kept_bytes > 0)
        PASS(contents_resolve_doubt(claim));
    for (uint64_t at = 0; at < inode->kept_bytes; at += bytes.size) {
        PASS(remote_read(claim->tree->remote, claim->key, &inode->facts.etag, at,
                         MIN(inode->kept_bytes - at, FILL_STEP_BYTES), &bytes));
        PASS(write_all(inode->draft, at, buf_view(&bytes)));
    }
    inode->kept_bytes = 0;
    return 0;
}

static void mark_changed(struct inode *inode, uint64_t size)
{
    inode->facts.size = size;
    inode->facts.modified = time_now();
    inode->is_dirty = true;
}

int contents_write(struct claim *claim, uint64_t start, struct view bytes)
{
    struct inode *inode = claim->inode;
    PASS(staleness(inode));
    if (start + bytes.size > REMOTE_FILE_MAX_BYTES)
        return EFBIG;
    PASS(start_draft(claim));
    if (start < inode->kept_bytes)
        PASS(fill_draft(claim));
    int failure = write_all(inode->draft, start, bytes);
    if (failure == 0)
        mark_changed(inode, MAX(inode->facts.size, start + bytes.size));
    else if (ftruncate(inode->draft, (off_t)inode->facts.size) != 0) /* a part may have landed */
        return errno;
    return failure;
}

int contents_resize(struct claim *claim, uint64_t size)
{
    struct inode *inode = claim->inode;
    PASS(staleness(inode));
    if (size > REMOTE_FILE_MAX_BYTES)
        return EFBIG;
    PASS(start_draft(claim));
    if (ftruncate(inode->draft, (off_t)size) != 0)
        return errno;
    inode->kept_bytes = MIN(inode->kept_bytes, size);
    mark_changed(inode, size);
    return 0;
}

static int upload(struct claim *claim)
{
    struct inode *inode = claim->inode;
    PASS(contents_resolve_doubt(claim));
    if (inode->kept_bytes < REMOTE_KEPT_MIN_BYTES)
        PASS(fill_draft(claim));
    int failure = remote_upload(claim->tree->remote, claim->key, inode->draft, inode->kept_bytes,
                                &inode->facts);
    inode->doubt = (struct doubt){failure == EIO, inode->facts.size, inode->facts.modified};
    PASS(failure);
    inode->is_dirty = false;
    inode->version_id = ++claim->tree->last_id;
    claim_mark_stored(claim);
    /* The next append then shares the whole of this version. */
    if (inode->kept_bytes > 0)
        inode_drop_draft(inode);
    return 0;
}

int contents_save(struct claim *claim)
{
    struct inode *inode = claim->inode;
    if (!inode->is_dirty || inode->standing == INODE_UNLINKED)
        return 0;
    PASS(staleness(inode));
    int failure = upload(claim);
    if (failure == ESTALE || failure == EACCES) {
        inode->refusal = failure;
        claim_detach(claim, INODE_STALE);
    }
    return failure;
}

int contents_settle(struct claim *claim)
{
    struct inode *inode = claim->inode;
    int failure = contents_save(claim);
    if (failure != 0 && inode->writers == 0) {
        log_warn("the last writes to %s are not stored: %s", claim->key, strerror(failure));
        claim_detach(claim, INODE_STALE);
    }
    if (inode->handles == 0)
        inode_drop_draft(inode);
    return failure;
}

int contents_preserve(struct claim *claim)
{
    if (claim->inode == NULL || claim->inode->handles == 0)
        return 0;
    PASS(start_draft(claim));
    int failure = fill_draft(claim);
    /* Bytes that the user may not read, or that are gone, cannot be missed. */
    return failure == ESTALE || failure == EACCES ? 0 : failure;
}

/* Whoever opens a file sees what was stored before. */
static int check_version(struct claim *claim)
{
    struct inode *inode = claim->inode;
    if (inode->standing != INODE_NAMED)
        return inode->standing == INODE_UNLINKED && inode->handles > 0 ? 0 : ESTALE;
    if (inode->is_dirty)
        return 0;
    OWNED(facts_free) struct facts found = {0};
    int failure = remote_head(claim->tree->remote, claim->key, S_IFREG, &found);
    if (failure != ENOENT && (failure != 0 || etag_equal(&found.etag, &inode->facts.etag)))
        return failure;
    claim_detach(claim, INODE_STALE);
    return ESTALE;
}

static void count_handle(struct inode *inode, int flags)
{
    inode->handles++;
    inode->writers += opens_for_writing(flags);
}

/* A refusal comes now, as many programs never look at what close returns. */
int contents_open(struct claim *claim, int flags)
{
    PASS(check_version(claim));
    if (opens_for_writing(flags) && claim->inode->standing == INODE_NAMED)
        PASS(remote_may_write(claim->tree->remote, claim->key));
    if (flags & O_TRUNC)
        PASS(contents_resize(claim, 0));
    count_handle(claim->inode, flags);
    return 0;
}

int contents_create(struct claim *claim, uint32_t mode, int flags)
{
    int draft;
    PASS(remote_may_write(claim->tree->remote, claim->key));
    PASS(open_scratch(claim->tree, &draft));
    struct facts facts = facts_new(S_IFREG | (mode & ALLPERMS));
    claim_add(claim, &facts, true);
    claim->inode->draft = draft;
    claim->inode->is_dirty = true;
    count_handle(claim->inode, flags);
    return 0;
}

void contents_release(struct claim *claim, bool is_writer)
{
    struct inode *inode = claim->inode;
    inode->handles--;
    inode->writers -= is_writer;
    if (inode->writers == 0 && (is_writer || inode->handles == 0))
        contents_settle(claim);
}

static int read_draft(struct claim *claim, uint64_t start, struct buf *out)
{
    if (start < claim->inode->kept_bytes)
        PASS(fill_draft(claim));
    ssize_t got = pread(claim->inode->draft, out->data, out->size, (off_t)start);
    return got == (ssize_t)out->size ? 0 : EIO;
}

static int read_once(struct tree *tree, struct inode *inode, uint64_t start, size_t size,
                     bool keeps_claim, struct buf *out)
{
    CLAIMED(claim, tree, inode);
    out->size = 0;
    if (start >= inode->facts.size)
        return 0;
    buf_extend(out, MIN(size, inode->facts.size - start));
    if (inode->draft >= 0)
        return read_draft(&claim, start, out);
    OWNED(mem_release) char *key = mem_text(claim.key);
    struct object_version version = {inode->version_id, key, inode->facts.etag, inode->facts.size};
    if (!keeps_claim)
        claim_release(&claim);
    return piece_cache_read(tree->cache, &version, start, out->size, out->data);
}

int contents_read(struct tree *tree, struct inode *inode, uint64_t start, size_t size,
                  struct buf *out)
{
    int failure = read_once(tree, inode, start, size, false, out);
    /* It may have been this mount that renamed or saved it meanwhile. */
    return failure == ESTALE ? read_once(tree, inode, start, size, true, out) : failure;
}
