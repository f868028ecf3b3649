#include "mount/entries.h"

#include "base/log.h"
#include "format/text.h"
#include "mount/contents.h"

#include <errno.h>
#include <limits.h>

/* The start of a folder's listing, which is enough to tell whether it is there, or empty. */
struct glimpse {
    bool has_marker;
    size_t entries; /* at most 2 */
};

static int glimpse_folder(struct remote *remote, const char *prefix, struct glimpse *out)
{
    OWNED(remote_page_free) struct remote_page page = {0};
    *out = (struct glimpse){0};
    PASS(remote_list(remote, (struct remote_query){prefix, .limit = 2}, &page));
    out->has_marker = page.names.count > 0 && page.names.items[0][0] == 0;
    out->entries = page.names.count - out->has_marker;
    return 0;
}

int entry_check_name(const struct claim *claim)
{
    if (claim->base->standing != INODE_NAMED)
        return ENOENT;
    if (strlen(claim->name) > NAME_MAX || !remote_key_fits(claim->tree->remote, strlen(claim->key)))
        return ENAMETOOLONG;
    return utf8_is_valid(view_text(claim->name)) ? 0 : EILSEQ;
}

/* A folder hides a file of the same name. A user may have the rights for only one of them. */
static int find_facts(const struct claim *claim, struct facts *out)
{
    struct remote *remote = claim->tree->remote;
    OWNED(arena_free) struct arena arena = {0};
    const char *prefix = folder_prefix(claim->key, &arena);
    struct glimpse glimpse;
    int listing = glimpse_folder(remote, prefix, &glimpse);
    if (listing != 0 && listing != EACCES)
        return listing;
    if (glimpse.has_marker)
        return remote_head(remote, prefix, S_IFDIR, out);
    if (glimpse.entries > 0) {
        *out = facts_new(S_IFDIR | 0755);
        out->modified = claim->tree->started;
        return 0;
    }
    int failure = remote_head(remote, claim->key, S_IFREG, out);
    return failure == EACCES && listing == 0 ? ENOENT : failure;
}

static bool is_same_inode(const struct inode *inode, const struct facts *found)
{
    return inode != NULL && (inode->facts.mode & S_IFMT) == (found->mode & S_IFMT) &&
           (S_ISDIR(found->mode) || etag_equal(&inode->facts.etag, &found->etag));
}

int entry_look_up(struct claim *claim)
{
    if (claim->inode != NULL && claim->inode->is_dirty)
        return 0;
    int failure = entry_check_name(claim);
    if (failure != 0)
        return failure == EILSEQ ? ENOENT : failure;
    OWNED(facts_free) struct facts found = {0};
    failure = find_facts(claim, &found);
    if (failure == ENOENT)
        claim_detach(claim, INODE_STALE);
    PASS(failure);
    if (is_same_inode(claim->inode, &found)) {
        struct facts old = claim->inode->facts;
        claim->inode->facts = found;
        found = old;
    } else {
        claim_add(claim, &found, false);
    }
    return 0;
}

static int make_entry(struct claim *claim, const char *key, uint32_t mode, const char *body)
{
    OWNED(facts_free) struct facts facts = facts_new(mode);
    PASS(entry_check_name(claim));
    PASS(remote_put(claim->tree->remote, key, view_text(body), &facts));
    claim_add(claim, &facts, false);
    return 0;
}

int entry_make_folder(struct claim *claim, uint32_t mode)
{
    OWNED(arena_free) struct arena arena = {0};
    return make_entry(claim, folder_prefix(claim->key, &arena), S_IFDIR | (mode & ALLPERMS), "");
}

int entry_make_link(struct claim *claim, const char *target)
{
    return make_entry(claim, claim->key, S_IFLNK | ACCESSPERMS, target);
}

static int put_marker(struct remote *remote, const char *prefix)
{
    struct facts facts = facts_new(S_IFDIR | 0755);
    return remote_put(remote, prefix, view_text(""), &facts);
}

/* The marker that a folder was given for the loss of an entry. Unless that loss is confirmed, the
 * marker goes again. */
struct stand_in {
    struct remote *remote;
    const char *key;
    struct arena arena;
};

static void stand_in_end(struct stand_in *stand_in)
{
    if (stand_in->key != NULL && remote_delete(stand_in->remote, stand_in->key) != 0)
        log_warn("the marker %s is left behind", stand_in->key);
    arena_free(&stand_in->arena);
}

static int keep_parent(const struct claim *claim, struct stand_in *out)
{
    if (claim->base == claim->tree->root)
        return 0;
    out->remote = claim->tree->remote;
    const char *prefix =
        arena_text(&out->arena, view_of(claim->key, strlen(claim->key) - strlen(claim->name)));
    struct glimpse glimpse;
    int failure = glimpse_folder(out->remote, prefix, &glimpse);
    if (failure == 0 && !glimpse.has_marker && glimpse.entries == 1) {
        failure = put_marker(out->remote, prefix);
        out->key = failure == 0 ? prefix : NULL;
    }
    /* The right to delete, or a full pool, is enough to delete. */
    return failure == EACCES || failure == ENOSPC ? 0 : failure;
}

static int remove_object(struct claim *claim, const char *key)
{
    OWNED(stand_in_end) struct stand_in stand_in = {0};
    PASS(keep_parent(claim, &stand_in));
    PASS(remote_delete(claim->tree->remote, key));
    stand_in.key = NULL;
    return 0;
}

int entry_unlink(struct claim *claim)
{
    if (claim->inode != NULL)
        PASS(contents_resolve_doubt(claim));
    if (claim->inode == NULL || !claim->inode->is_new) {
        PASS(contents_preserve(claim));
        PASS(remove_object(claim, claim->key));
    }
    claim_detach(claim, INODE_UNLINKED);
    return 0;
}

static int require_empty(struct tree *tree, const char *prefix)
{
    OWNED(arena_free) struct arena arena = {0};
    OWNED(vec_free) struct name_list new_files = {0};
    struct glimpse glimpse;
    tree_list_new(tree, prefix, &arena, &new_files);
    PASS(glimpse_folder(tree->remote, prefix, &glimpse));
    return glimpse.entries + new_files.count > 0 ? ENOTEMPTY : 0;
}

int entry_remove_folder(struct claim *claim)
{
    OWNED(arena_free) struct arena arena = {0};
    const char *prefix = folder_prefix(claim->key, &arena);
    PASS(require_empty(claim->tree, prefix));
    PASS(remove_object(claim, prefix));
    claim_detach(claim, INODE_UNLINKED);
    return 0;
}

static int rename_file(struct claim *from, struct claim *to, bool replaces)
{
    struct remote *remote = from->tree->remote;
    /* Or what it replaces would give way to bytes that the file no longer has. */
    PASS(contents_save(from));
    PASS(contents_preserve(to));
    int failure = remote_rename(remote, from->key, to->key, replaces);
    OWNED(facts_free) struct facts found = {0};
    if (failure == ENOENT && remote_head(remote, to->key, S_IFREG, &found) == 0 &&
        etag_equal(&found.etag, &from->inode->facts.etag))
        return 0;
    return failure;
}

/* Moves all but the marker, and overwrites nothing. */
static int move_objects(struct remote *remote, const char *from, const char *to)
{
    OWNED(remote_page_free) struct remote_page page = {0};
    do {
        PASS(remote_list(remote, (struct remote_query){from, true, REMOTE_PAGE_MAX}, &page));
        vec_each(name, &page.names) {
            if (**name == 0)
                continue;
            int failure = remote_rename(remote, arena_printf(&page.arena, "%s%s", from, *name),
                                        arena_printf(&page.arena, "%s%s", to, *name), false);
            PASS(failure == ENOENT ? 0 : failure);
        }
    } while (page.next != NULL);
    return 0;
}

static int rename_folder(struct claim *from, struct claim *to)
{
    struct remote *remote = from->tree->remote;
    OWNED(arena_free) struct arena arena = {0};
    const char *old = folder_prefix(from->key, &arena);
    const char *new = folder_prefix(to->key, &arena);
    PASS(require_empty(from->tree, new));
    int failure = move_objects(remote, old, new);
    if (failure == 0)
        failure = remote_rename(remote, old, new, true);
    if (failure == 0 || failure == ENOENT) /* it had no marker */
        return 0;
    if (move_objects(remote, new, old) != 0)
        log_warn("a rename failed half way: some objects are in %s, and the rest in %s", new, old);
    return failure;
}

int entry_rename(struct claim *from, struct claim *to, bool replaces)
{
    if (from->inode == NULL)
        return ESTALE;
    PASS(entry_check_name(to));
    OWNED(stand_in_end) struct stand_in stand_in = {0};
    if (from->base != to->base)
        PASS(keep_parent(from, &stand_in));
    PASS(S_ISDIR(from->inode->facts.mode) ? rename_folder(from, to)
                                          : rename_file(from, to, replaces));
    stand_in.key = NULL;
    claim_move(from, to);
    return 0;
}

static int describe_folder(struct claim *claim, struct facts *wanted)
{
    struct remote *remote = claim->tree->remote;
    OWNED(arena_free) struct arena arena = {0};
    OWNED(facts_free) struct facts marker = {0};
    const char *prefix = folder_prefix(claim->key, &arena);
    int failure = remote_head(remote, prefix, S_IFDIR, &marker);
    if (failure == ENOENT) {
        wanted->others = (struct buf){0};
        return remote_put(remote, prefix, view_text(""), wanted);
    }
    PASS(failure);
    wanted->etag = marker.etag;
    wanted->others = marker.others;
    return remote_describe(remote, prefix, wanted);
}

static int store_description(struct claim *claim, struct facts wanted)
{
    const struct inode *inode = claim->inode;
    if (inode->standing == INODE_STALE)
        return ESTALE;
    /* A save will store those of a dirty file, and the others have no object. */
    if (inode->is_dirty || inode->standing == INODE_UNLINKED || inode == claim->tree->root)
        return 0;
    if (S_ISDIR(wanted.mode))
        return describe_folder(claim, &wanted);
    return remote_describe(claim->tree->remote, claim->key, &wanted);
}

int entry_describe(struct claim *claim, const struct facts *wanted)
{
    struct facts *facts = &claim->inode->facts;
    if (wanted->mode == facts->mode && wanted->uid == facts->uid && wanted->gid == facts->gid &&
        time_equal(wanted->modified, facts->modified))
        return 0;
    PASS(store_description(claim, *wanted));
    *facts = *wanted;
    return 0;
}
