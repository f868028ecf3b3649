#include "volume/tree.h"

#include "volume/keys.h"
#include "volume/segment.h"

enum {
    FANOUT_BITS = 7,
    FANOUT = 1 << FANOUT_BITS,
    ROOT_LEVEL = 4,      /* leaves are at 0 */
    DECAY_WRITES = 4096, /* a commit starts on no further node after so many */
};

_Static_assert(VOLUME_MAX_BYTES <= REGION_BYTES << FANOUT_BITS * ROOT_LEVEL, "the tree is too low");

struct branch {
    uint64_t children[FANOUT]; /* 0 where all is holes */
};

static const struct leaf no_leaf;

static unsigned shift_of(int level)
{
    return FANOUT_BITS * (unsigned)(level - 1);
}

static size_t child_index(int level, uint64_t region)
{
    return (region >> shift_of(level)) % FANOUT;
}

/* A node that is gone belongs to a tree that has changed since its parent was read. */
static enum status get_node(struct meta_batch *batch, uint64_t id, struct buf *value,
                            struct error *err)
{
    enum status status = id ? batch_get(batch, volume_key_of(VOLUME_NODE, id), value, err) : OK;
    return status == ERR_NOT_FOUND ? error_set(err, ERR_CONFLICT, "a part of its map is missing")
                                   : status;
}

static enum status get_leaf(struct meta_batch *batch, uint64_t id, struct leaf *out,
                            struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    TRY(get_node(batch, id, &value, err));
    return leaf_decode(buf_view(&value), out) ? OK : meta_damaged(err, "a volume's map");
}

static enum status get_branch(struct meta_batch *batch, uint64_t id, struct branch *out,
                              struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    TRY(get_node(batch, id, &value, err));
    *out = (struct branch){0};
    struct cursor in = cursor_of(buf_view(&value));
    while (cursor_left(&in) > 0) {
        uint8_t index = cursor_u8(&in);
        if (index < FANOUT)
            out->children[index] = cursor_u64(&in);
        else
            cursor_fail(&in);
    }
    return in.failed ? meta_damaged(err, "a volume's map") : OK;
}

enum status tree_find(struct meta *meta, uint64_t root, uint64_t region, struct leaf *leaf,
                      uint64_t *next, struct error *err)
{
    OWNED(batch_free) struct meta_batch unused = {.meta = meta};
    uint64_t id = root;
    for (int level = ROOT_LEVEL; level > 0; level--) {
        struct branch branch;
        TRY(get_branch(&unused, id, &branch, err));
        size_t index = child_index(level, region);
        size_t holes = 0;
        while (index + holes < FANOUT && branch.children[index + holes] == 0)
            holes++;
        if (holes > 0) {
            *next = ((region >> shift_of(level)) + holes) << shift_of(level);
            return OK;
        }
        id = branch.children[index];
    }
    *next = region;
    return get_leaf(&unused, id, leaf, err);
}

/* Its references beyond the first. Most nodes have none, and then no key. */
static enum status get_shares(struct meta_batch *batch, uint64_t id, uint64_t *out,
                              struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    enum status status = batch_get(batch, volume_key_of(VOLUME_SHARES, id), &value, err);
    struct cursor in = cursor_of(buf_view(&value));
    *out = cursor_u64(&in);
    if (status == OK && *out == 0)
        return meta_damaged(err, "a volume's map");
    return status == ERR_NOT_FOUND ? OK : status;
}

static void stage_shares(struct meta_batch *batch, uint64_t id, uint64_t shares)
{
    uint8_t value[8];
    store_u64(value, shares);
    if (shares > 0)
        batch_put(batch, volume_key_of(VOLUME_SHARES, id), view_of(value, sizeof value));
    else
        batch_delete(batch, volume_key_of(VOLUME_SHARES, id));
}

enum status tree_stage_share(struct meta_batch *batch, uint64_t root, struct error *err)
{
    uint64_t shares;
    if (root == 0)
        return OK;
    TRY(get_shares(batch, root, &shares, err));
    stage_shares(batch, root, shares + 1);
    return OK;
}

/* Gives up a reference to a node if it has others. */
static enum status leave_if_shared(struct meta_batch *batch, uint64_t id, bool *left,
                                   struct error *err)
{
    uint64_t shares = 0;
    if (id != 0)
        TRY(get_shares(batch, id, &shares, err));
    *left = shares > 0;
    if (*left)
        stage_shares(batch, id, shares - 1);
    return OK;
}

/* Takes 0 for a new node, and returns its id; or 0 if it is empty, and so gone. */
static uint64_t stage_node(struct meta_batch *batch, uint64_t id, struct view value)
{
    if (value.size == 0) {
        if (id != 0)
            batch_delete(batch, volume_key_of(VOLUME_NODE, id));
        return 0;
    }
    if (id == 0) {
        id = volume_id_new();
        batch_require(batch, volume_key_of(VOLUME_NODE, id), (struct view){0});
    }
    batch_put(batch, volume_key_of(VOLUME_NODE, id), value);
    return id;
}

static void apply_patch(struct tree_edit *edit, const struct patch *patch, struct leaf *leaf)
{
    for (size_t i = 0; i < REGION_BLOCKS; i++) {
        if (patch->slots[i] == SLOT_UNCHANGED)
            continue;
        edit->volume->blocks -= leaf->places[i].segment != 0;
        leaf->places[i] = (struct place){0};
        if (patch->slots[i] == SLOT_HOLE)
            continue;
        leaf->places[i] = edit->next;
        edit->next.block++;
        edit->volume->blocks++;
    }
}

static enum status edit_leaf(struct tree_edit *edit, uint64_t *id, const struct patch *patch,
                             struct error *err)
{
    struct leaf before;
    bool is_copy;
    TRY(get_leaf(edit->batch, *id, &before, err));
    TRY(leave_if_shared(edit->batch, *id, &is_copy, err));
    struct leaf after = before;
    apply_patch(edit, patch, &after);
    OWNED(buf_free) struct buf value = {0};
    leaf_encode(&after, &value);
    uint64_t own = is_copy ? 0 : *id;
    *id = stage_node(edit->batch, own, buf_view(&value));
    if (segments_stage_uses(edit->batch, own ? own : *id, own ? &before : &no_leaf, &after,
                            edit->now_ms) > CROWD_SEGMENTS)
        vec_push(&edit->crowded, patch->region);
    return OK;
}

static uint64_t stage_branch(struct meta_batch *batch, uint64_t id, const struct branch *branch)
{
    OWNED(buf_free) struct buf value = {0};
    for (size_t i = 0; i < FANOUT; i++) {
        if (branch->children[i] != 0) {
            buf_put_u8(&value, (uint8_t)i);
            buf_put_u64(&value, branch->children[i]);
        }
    }
    return stage_node(batch, id, buf_view(&value));
}

static enum status edit_node(struct tree_edit *edit, int level, uint64_t *id,
                             struct patch *const *patches, size_t count, struct error *err)
{
    if (level == 0)
        return edit_leaf(edit, id, patches[0], err);
    struct branch before;
    bool is_copy;
    TRY(get_branch(edit->batch, *id, &before, err));
    TRY(leave_if_shared(edit->batch, *id, &is_copy, err));
    for (size_t i = 0; is_copy && i < FANOUT; i++)
        TRY(tree_stage_share(edit->batch, before.children[i], err));
    struct branch after = before;
    for (size_t first = 0, end = 0; first < count; first = end) {
        size_t index = child_index(level, patches[first]->region);
        while (end < count && child_index(level, patches[end]->region) == index)
            end++;
        TRY(edit_node(edit, level - 1, &after.children[index], patches + first, end - first, err));
    }
    if (is_copy || memcmp(&before, &after, sizeof after) != 0)
        *id = stage_branch(edit->batch, is_copy ? 0 : *id, &after);
    return OK;
}

enum status tree_stage_draft(struct tree_edit *edit, const struct draft *draft, struct error *err)
{
    return edit_node(edit, ROOT_LEVEL, &edit->volume->root, draft->patches.items,
                     draft->patches.count, err);
}

/* The grave takes over one reference to the node. */
static void bury(struct meta_batch *batch, int level, uint64_t id)
{
    uint8_t value[9] = {(uint8_t)level};
    store_u64(value + 1, id);
    struct key key = volume_key_of(VOLUME_GRAVE, volume_id_new());
    batch_require(batch, key, (struct view){0});
    batch_put(batch, key, view_of(value, sizeof value));
}

void tree_stage_burial(struct meta_batch *batch, uint64_t root)
{
    if (root != 0)
        bury(batch, ROOT_LEVEL, root);
}

static enum status release_leaf(struct meta_batch *batch, uint64_t id, int64_t now_ms,
                                struct error *err)
{
    struct leaf leaf;
    TRY(get_leaf(batch, id, &leaf, err));
    segments_stage_uses(batch, id, &leaf, &no_leaf, now_ms);
    batch_delete(batch, volume_key_of(VOLUME_NODE, id));
    return OK;
}

static enum status release(struct meta_batch *batch, int level, uint64_t id, int64_t now_ms,
                           struct error *err)
{
    if (batch->writes.count >= DECAY_WRITES) {
        bury(batch, level, id);
        return OK;
    }
    bool lives_on;
    TRY(leave_if_shared(batch, id, &lives_on, err));
    if (lives_on)
        return OK;
    if (level == 0)
        return release_leaf(batch, id, now_ms, err);
    struct branch branch;
    TRY(get_branch(batch, id, &branch, err));
    batch_delete(batch, volume_key_of(VOLUME_NODE, id));
    for (size_t i = 0; i < FANOUT; i++)
        if (branch.children[i] != 0)
            TRY(release(batch, level - 1, branch.children[i], now_ms, err));
    return OK;
}

enum status tree_stage_decay(struct meta_batch *batch, uint64_t grave, int64_t now_ms,
                             struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    TRY(batch_get(batch, volume_key_of(VOLUME_GRAVE, grave), &value, err));
    struct cursor in = cursor_of(buf_view(&value));
    int level = cursor_u8(&in);
    uint64_t id = cursor_u64(&in);
    if (!cursor_done(&in) || level > ROOT_LEVEL)
        return meta_damaged(err, "a deleted volume");
    batch_delete(batch, volume_key_of(VOLUME_GRAVE, grave));
    return release(batch, level, id, now_ms, err);
}
