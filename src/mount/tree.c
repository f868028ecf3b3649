#include "mount/tree.h"

#include <unistd.h>

void inode_drop_draft(struct inode *inode)
{
    if (inode->draft >= 0)
        close(inode->draft);
    inode->draft = -1;
    inode->kept_bytes = 0;
}

static void inode_free(void *value)
{
    struct inode *inode = value;
    inode_drop_draft(inode);
    facts_free(&inode->facts);
    free(inode->key);
    free(inode);
}

static struct inode *add_inode(struct tree *tree, const char *key, struct facts facts)
{
    struct inode *inode = mem_zeroed(sizeof *inode);
    uint64_t id = ++tree->last_id;
    *inode = (struct inode){mem_text(key), id, 1, .facts = facts, .version_id = id, .draft = -1};
    map_put(&tree->named, view_text(key), inode);
    map_put(&tree->all, MAP_KEY(inode->number), inode);
    return inode;
}

void tree_init(struct tree *tree, struct remote *remote, int scratch_folder)
{
    *tree = (struct tree){remote, piece_cache_new(remote), scratch_folder, .started = time_now()};
    pthread_mutex_init(&tree->lock, NULL);
    pthread_cond_init(&tree->released, NULL);
    tree->root = add_inode(tree, "", facts_new(S_IFDIR | 0755));
}

void tree_free(struct tree *tree)
{
    piece_cache_free(tree->cache);
    close(tree->scratch_folder);
    map_free(&tree->named);
    map_free(&tree->new_files);
    map_free_with(&tree->all, inode_free);
    vec_free(&tree->claims);
}

static void detach(struct tree *tree, struct inode *inode, enum standing standing)
{
    if (inode == NULL || inode->standing != INODE_NAMED)
        return;
    inode->standing = standing;
    map_remove(&tree->named, view_text(inode->key));
    map_remove(&tree->new_files, MAP_KEY(inode->number));
}

static void forget(struct tree *tree, struct inode *inode, uint64_t references)
{
    if (inode == NULL || inode == tree->root)
        return;
    inode->references -= references;
    if (inode->references > 0)
        return;
    detach(tree, inode, INODE_STALE);
    map_remove(&tree->all, MAP_KEY(inode->number));
    inode_free(inode);
}

void tree_retain(struct tree *tree, struct inode *inode)
{
    LOCKED(&tree->lock);
    inode->references++;
}

void tree_forget(struct tree *tree, struct inode *inode, uint64_t references)
{
    LOCKED(&tree->lock);
    forget(tree, inode, references);
}

static bool is_below(const char *key, const char *folder)
{
    size_t size = strlen(folder);
    return strncmp(key, folder, size) == 0 && key[size] == '/';
}

static bool covers(const struct claim *claim, const char *key)
{
    return strcmp(claim->key, key) == 0 || (claim->is_deep && is_below(key, claim->key));
}

/* Spells its key anew, as a folder above it may have been renamed meanwhile. */
static bool is_free(const struct tree *tree, struct claim *claim)
{
    if (claim == NULL)
        return true;
    struct buf key = {0};
    buf_put_text(&key, claim->base->key);
    if (claim->name != NULL)
        buf_printf(&key, "%s%s", key.size ? "/" : "", claim->name);
    free(claim->key);
    claim->key = mem_text(buf_text(&key));
    buf_free(&key);
    vec_each(held, &tree->claims)
        if (covers(*held, claim->key) || covers(claim, (*held)->key))
            return false;
    return true;
}

static void take(struct tree *tree, struct claim *claim)
{
    claim->tree = tree;
    claim->inode = claim->name ? map_get(&tree->named, view_text(claim->key)) : claim->base;
    if (claim->inode != NULL)
        claim->inode->references++;
    vec_push(&tree->claims, claim);
}

void tree_claim(struct tree *tree, struct claim *first, struct claim *second)
{
    LOCKED(&tree->lock);
    while (!is_free(tree, first) || !is_free(tree, second))
        pthread_cond_wait(&tree->released, &tree->lock);
    take(tree, first);
    if (second != NULL)
        take(tree, second);
}

void claim_release(struct claim *claim)
{
    struct tree *tree = claim->tree;
    if (tree == NULL)
        return;
    LOCKED(&tree->lock);
    for (size_t i = 0; i < tree->claims.count; i++)
        if (tree->claims.items[i] == claim)
            vec_remove(&tree->claims, i, 1);
    forget(tree, claim->inode, 1);
    free(claim->key);
    *claim = (struct claim){0};
    pthread_cond_broadcast(&tree->released);
}

void claim_add(struct claim *claim, struct facts *facts, bool is_new)
{
    struct tree *tree = claim->tree;
    LOCKED(&tree->lock);
    detach(tree, claim->inode, INODE_STALE);
    forget(tree, claim->inode, 1);
    struct inode *inode = claim->inode = add_inode(tree, claim->key, *facts);
    *facts = (struct facts){0};
    inode->is_new = is_new;
    if (is_new)
        map_put(&tree->new_files, MAP_KEY(inode->number), inode);
}

void claim_detach(struct claim *claim, enum standing standing)
{
    LOCKED(&claim->tree->lock);
    detach(claim->tree, claim->inode, standing);
}

void claim_mark_stored(struct claim *claim)
{
    LOCKED(&claim->tree->lock);
    claim->inode->is_new = false;
    map_remove(&claim->tree->new_files, MAP_KEY(claim->inode->number));
}

static void rekey(struct tree *tree, struct inode *inode, const char *from, const char *to)
{
    OWNED(buf_free) struct buf key = {0};
    buf_printf(&key, "%s%s", to, inode->key + strlen(from));
    detach(tree, map_get(&tree->named, buf_view(&key)), INODE_UNLINKED);
    map_remove(&tree->named, view_text(inode->key));
    free(inode->key);
    inode->key = mem_text(buf_text(&key));
    map_put(&tree->named, buf_view(&key), inode);
}

void claim_move(struct claim *from, struct claim *to)
{
    struct tree *tree = from->tree;
    LOCKED(&tree->lock);
    rekey(tree, from->inode, from->key, to->key);
    if (!S_ISDIR(from->inode->facts.mode))
        return;
    for (struct map_walk walk = {0}; map_next(&tree->all, &walk);) {
        struct inode *inode = walk.value;
        if (inode->standing == INODE_NAMED && is_below(inode->key, from->key))
            rekey(tree, inode, from->key, to->key);
    }
}

void tree_list_new(struct tree *tree, const char *prefix, struct arena *arena,
                   struct name_list *out)
{
    LOCKED(&tree->lock);
    for (struct map_walk walk = {0}; map_next(&tree->new_files, &walk);) {
        const char *key = ((const struct inode *)walk.value)->key;
        if (view_starts_with(view_text(key), view_text(prefix)) &&
            strchr(key + strlen(prefix), '/') == NULL)
            vec_push(out, arena_text(arena, view_text(key + strlen(prefix))));
    }
}

const char *folder_prefix(const char *key, struct arena *arena)
{
    return key[0] ? arena_printf(arena, "%s/", key) : "";
}
