/* The files and folders that the kernel knows, and who may work on which.
 *
 * 1. A file's inode is one version of an object, and what this mount wrote to it. A version from
 *    elsewhere gets a new inode, so neither a reader nor the page cache can mix two.
 * 2. An inode's state belongs to whoever has a claim on its key. Its `key`, `standing` and `is_new`
 *    change under the tree's lock too.
 * 3. A thread takes all its claims at once, so none waits for another in a circle.
 */
#pragma once

#include "base/map.h"
#include "base/thread.h"
#include "mount/piece_cache.h"

enum standing {
    INODE_NAMED,
    INODE_UNLINKED, /* by this mount; it lives on for those who have it open */
    INODE_STALE,    /* the object changed elsewhere, or would not take our writes */
};

/* A save that got no answer, and so may have been made. */
struct doubt {
    bool is_open;
    uint64_t size;
    struct timespec modified;
};

struct inode {
    char *key; /* a folder's has no slash at its end, and the root's is empty */
    uint64_t number;
    uint64_t references; /* the kernel's, and those of claims; under the tree's lock */
    enum standing standing;
    bool is_new; /* it has no object yet */
    struct facts facts;
    uint64_t version_id;

    size_t handles;
    size_t writers;
    int draft;           /* a scratch file with its bytes, or -1 */
    uint64_t kept_bytes; /* so many at the draft's start are still only in the object */
    bool is_dirty;
    struct doubt doubt;
    int refusal;        /* the errno that made it stale */
    bool is_loss_known; /* an fsync or a close has said that it is stale */
};

struct tree {
    struct remote *remote;
    struct piece_cache *cache;
    int scratch_folder;
    struct inode *root;
    struct timespec started; /* the time of folders that have no marker */
    _Atomic uint64_t last_id;

    pthread_mutex_t lock;
    pthread_cond_t released;
    struct map named;     /* by key */
    struct map all;       /* by number */
    struct map new_files; /* by number */
    VEC(struct claim *) claims;
};

struct claim {
    struct inode *base;
    const char *name; /* of an entry in `base`; or NULL for `base` itself */
    bool is_deep;     /* it also covers all that is below */

    struct tree *tree;
    char *key;
    struct inode *inode; /* what has the key, or NULL; the claim keeps it alive */
};

/* Takes over the descriptor. */
void tree_init(struct tree *tree, struct remote *remote, int scratch_folder);
void tree_free(struct tree *tree);

/* `second` may be NULL. */
void tree_claim(struct tree *tree, struct claim *first, struct claim *second);
void claim_release(struct claim *claim); /* Accepts one that was never taken. */

/* Declares a claim, and holds it until the end of the scope.
 * NOLINTBEGIN(bugprone-macro-parentheses): `claim` is declared here. */
#define CLAIMED(variable, tree, ...)                            \
    OWNED(claim_release) struct claim variable = {__VA_ARGS__}; \
    tree_claim(tree, &variable, NULL)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Gives the claim a new inode, which takes over `facts`. One that had the key becomes stale. */
void claim_add(struct claim *claim, struct facts *facts, bool is_new);
/* The claim's inode, if any, loses its name. */
void claim_detach(struct claim *claim, enum standing standing);
void claim_mark_stored(struct claim *claim);
/* Both are deep. What is at or below `from` moves, and what was there is unlinked. */
void claim_move(struct claim *from, struct claim *to);

void tree_retain(struct tree *tree, struct inode *inode);
void tree_forget(struct tree *tree, struct inode *inode, uint64_t references);

struct name_list {
    const char **items;
    size_t count;
    size_t capacity;
};

/* The names of the files in a folder that have no object yet. `prefix` is its key and a slash. */
void tree_list_new(struct tree *tree, const char *prefix, struct arena *arena,
                   struct name_list *out);
/* What the keys in a folder start with. */
const char *folder_prefix(const char *key, struct arena *arena);
void inode_drop_draft(struct inode *inode);
