/* Reads and changes one name's chain of versions. A change reads the head and at most three links,
 * however long the chain is, and needs no scan, which a commit could not depend on. Every link but
 * a marker holds a reference to its blob. */
#include "object/versions.h"

#include "object/layers.h"
#include "object/version_chain.h"

/* One name, for the length of a call. */
struct chain {
    struct meta_batch *batch;
    struct view name;
    struct arena arena;
    struct bucket bucket;
    struct chain_head head;
};

static void chain_close(struct chain *chain)
{
    arena_free(&chain->arena);
}

static enum status head_stage(struct chain *chain, struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    chain_head_encode(&chain->head, &value);
    return name_index_set(chain->batch, INDEX_CHAINS, chain->name,
                          chain->head.newest != 0 ? buf_view(&value) : (struct view){0}, err);
}

static void link_stage(struct chain *chain, const struct chain_link *link)
{
    OWNED(buf_free) struct buf value = {0};
    chain_link_encode(link, &value);
    batch_put(chain->batch, chain_link_key(&chain->head, link->number), buf_view(&value));
}

static enum status link_get(struct chain *chain, uint64_t number, struct chain_link *out,
                            struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    TRY(batch_get(chain->batch, chain_link_key(&chain->head, number), &value, err));
    return chain_link_decode(&chain->head, number, arena_copy(&chain->arena, buf_view(&value)), out)
               ? OK
               : meta_damaged(err, "a version");
}

static enum status overtaken(enum status status, struct error *err)
{
    return status == ERR_NOT_FOUND ? error_set(err, ERR_CONFLICT, "another change came first")
                                   : status;
}

/* For a link that the head or another link names. */
static enum status link_follow(struct chain *chain, uint64_t number, struct chain_link *out,
                               struct error *err)
{
    return overtaken(link_get(chain, number, out, err), err);
}

static enum status chain_open(struct chain *chain, struct error *err)
{
    TRY(bucket_around(chain->batch, chain->name, &chain->bucket, err));
    struct view value = {0};
    if (chain->bucket.versioning != VERSIONING_OFF)
        TRY(name_index_get(chain->batch, INDEX_CHAINS, chain->name, &chain->arena, &value, err));
    return chain_head_decode(value, &chain->head, err);
}

static enum status chain_open_to_write(struct chain *chain, struct error *err)
{
    TRY(chain_open(chain, err));
    return bucket_admit_writer(chain->batch, &chain->bucket, err);
}

static enum status find(struct chain *chain, struct view id, struct chain_link *out,
                        struct error *err)
{
    *out = (struct chain_link){.version = {.id = {NULL_VERSION}, .is_latest = true}};
    uint64_t number = chain_number_of(&chain->head, id);
    if (number != 0)
        return (id.data ? link_get : link_follow)(chain, number, out, err);
    if (chain->head.last != 0 || (id.data != NULL && !view_is(id, NULL_VERSION)))
        return error_set(err, ERR_NOT_FOUND, "no such version");
    return layers_read(chain->batch, &chain->bucket, chain->name, &chain->arena,
                       &out->version.target, err);
}

/* Leaves the head for the caller to stage, as does the next. */
static enum status push(struct chain *chain, struct chain_link *link, bool is_null,
                        struct error *err)
{
    struct chain_head *head = &chain->head;
    if (head->last == 0)
        head->id = uuid_random();
    link->number = ++head->last;
    link->older = head->newest;
    if (link->older != 0) {
        struct chain_link older;
        TRY(link_follow(chain, link->older, &older, err));
        older.newer = link->number;
        link_stage(chain, &older);
    }
    head->newest = link->number;
    head->null = is_null ? link->number : head->null;
    link->version.id = chain_version_id(head, link->number);
    link_stage(chain, link);
    return link->version.is_marker ? OK : blob_retain(chain->batch, link->version.target.blob, err);
}

static enum status cut_out(struct chain *chain, uint64_t number, struct lock_warrant warrant,
                           struct error *err)
{
    struct chain_link link;
    struct chain_link other;
    TRY(link_follow(chain, number, &link, err));
    TRY(object_lock_check_removal(link.version.lock, warrant, err));
    if (link.older != 0) {
        TRY(link_follow(chain, link.older, &other, err));
        other.newer = link.newer;
        link_stage(chain, &other);
    }
    if (link.newer != 0) {
        TRY(link_follow(chain, link.newer, &other, err));
        other.older = link.older;
        link_stage(chain, &other);
    } else {
        chain->head.newest = link.older;
    }
    batch_delete(chain->batch, chain_link_key(&chain->head, number));
    if (link.version.is_marker)
        return OK;
    return overtaken(blob_release(chain->batch, link.version.target.blob, err), err);
}

static enum status make_current(struct chain *chain, const struct object_version *version,
                                struct error *err)
{
    return overtaken(layers_write(chain->batch, &chain->bucket, chain->name,
                                  version->is_marker ? NULL : &version->target, err),
                     err);
}

/* Stages the head, and has the current object follow it. */
static enum status settle(struct chain *chain, struct error *err)
{
    struct chain_link newest = {.version.is_marker = true};
    if (chain->head.newest != 0)
        TRY(link_follow(chain, chain->head.newest, &newest, err));
    TRY(make_current(chain, &newest.version, err));
    return head_stage(chain, err);
}

static enum status check_lockable(const struct bucket *bucket, struct object_lock lock,
                                  struct error *err)
{
    if (bucket->has_lock || (lock.mode == RETENTION_NONE && lock.hold == LEGAL_HOLD_UNSET))
        return OK;
    return error_set(err, ERR_INVALID, "the bucket does not have Object Lock");
}

static enum status add_to_chain(struct chain *chain, struct object_version *version,
                                struct error *err)
{
    bool is_null = chain->bucket.versioning == VERSIONING_SUSPENDED;
    struct chain_link null = {0};
    enum status status = ERR_NOT_FOUND;
    if (is_null || chain->head.last == 0)
        status = find(chain, view_text(NULL_VERSION), &null, err);
    if (status != OK && status != ERR_NOT_FOUND)
        return status;
    if (status == OK && !is_null)
        TRY(push(chain, &null, true, err));
    struct chain_link link = {.version = *version};
    TRY(push(chain, &link, is_null, err));
    /* Only now, as the two may share a blob. A bucket with locks is never suspended. */
    if (status == OK && is_null && null.number != 0)
        TRY(cut_out(chain, null.number, (struct lock_warrant){0}, err));
    version->id = link.version.id;
    return settle(chain, err);
}

enum status version_add(struct meta_batch *batch, struct view name, struct object_version *version,
                        struct error *err)
{
    if (name.size > NAME_MAX_BYTES)
        return error_set(err, ERR_TOO_LARGE, "an object's name is too long");
    OWNED(chain_close) struct chain chain = {batch, name};
    TRY(chain_open_to_write(&chain, err));
    TRY(check_lockable(&chain.bucket, version->lock, err));
    version->id = (struct version_id){NULL_VERSION};
    if (chain.bucket.versioning == VERSIONING_OFF)
        return layers_write(batch, &chain.bucket, name,
                            version->is_marker ? NULL : &version->target, err);
    struct retention_rule rule = chain.bucket.default_retention;
    if (!version->is_marker && version->lock.mode == RETENTION_NONE &&
        rule.mode != RETENTION_NONE) {
        version->lock.mode = rule.mode;
        version->lock.until_ms = retention_rule_end_ms(rule, version->target.modified_ms);
    }
    return add_to_chain(&chain, version, err);
}

/* A read commits nothing, so no condition tells it that the null version is now another: the name
 * may have got its chain, or a write under suspended versioning may have replaced that version. */
static enum status check_null_stands(struct chain *chain, struct error *err)
{
    OWNED(batch_free) struct meta_batch reading = {.meta = chain->batch->meta};
    struct view value;
    struct chain_head now;
    TRY(name_index_get(&reading, INDEX_CHAINS, chain->name, &chain->arena, &value, err));
    TRY(chain_head_decode(value, &now, err));
    bool has_moved = chain->head.last == 0 ? now.last != 0
                                           : chain_stamp(&now) == chain_stamp(&chain->head) &&
                                                 now.null > chain->head.null;
    return has_moved ? overtaken(ERR_NOT_FOUND, err) : OK;
}

enum status version_read(struct meta_batch *batch, struct arena *arena, struct view name,
                         struct view id, struct object_version *out, struct error *err)
{
    OWNED(chain_close) struct chain chain = {batch, name};
    struct chain_link link;
    TRY(chain_open(&chain, err));
    enum status status = find(&chain, id, &link, err);
    bool is_unchained = status == OK && link.number == 0;
    bool lacks_null = status == ERR_NOT_FOUND && chain.head.null != 0 && view_is(id, NULL_VERSION);
    if (chain.bucket.versioning != VERSIONING_OFF && (is_unchained || lacks_null))
        TRY(check_null_stands(&chain, err));
    TRY(status);
    *out = link.version;
    out->target.attributes = arena_copy(arena, out->target.attributes);
    return OK;
}

enum status version_remove(struct meta_batch *batch, struct view name, struct view id,
                           struct lock_warrant warrant, struct error *err)
{
    OWNED(chain_close) struct chain chain = {batch, name};
    struct chain_link link;
    TRY(chain_open_to_write(&chain, err));
    TRY(find(&chain, id, &link, err));
    if (link.number == 0)
        return make_current(&chain, &(struct object_version){.is_marker = true}, err);
    TRY(cut_out(&chain, link.number, warrant, err));
    return link.version.is_latest ? settle(&chain, err) : OK;
}

static enum status find_object(struct chain *chain, struct view id, struct chain_link *out,
                               struct error *err)
{
    TRY(chain_open_to_write(chain, err));
    TRY(find(chain, id, out, err));
    return out->version.is_marker ? error_set(err, ERR_INVALID, "the version is a delete marker")
                                  : OK;
}

enum status version_set_lock(struct meta_batch *batch, struct view name, struct view id,
                             struct object_lock lock, struct lock_warrant warrant,
                             struct error *err)
{
    OWNED(chain_close) struct chain chain = {batch, name};
    struct chain_link link = {0};
    TRY(find_object(&chain, id, &link, err));
    TRY(check_lockable(&chain.bucket, lock, err));
    TRY(object_lock_check_change(link.version.lock, lock, warrant, err));
    link.version.lock = lock;
    if (link.number != 0)
        link_stage(&chain, &link);
    if (link.number != 0 || !chain.bucket.has_lock)
        return OK;
    TRY(push(&chain, &link, true, err));
    return head_stage(&chain, err);
}

enum status version_set_attributes(struct meta_batch *batch, struct view name, struct view id,
                                   struct view attributes, struct error *err)
{
    OWNED(chain_close) struct chain chain = {batch, name};
    struct chain_link link = {0};
    TRY(find_object(&chain, id, &link, err));
    link.version.target.attributes = attributes;
    if (link.number != 0)
        link_stage(&chain, &link);
    return link.version.is_latest ? make_current(&chain, &link.version, err) : OK;
}

enum status version_drop(struct meta_batch *batch, struct view name, bool *more, struct error *err)
{
    OWNED(chain_close) struct chain chain = {batch, name};
    TRY(chain_open(&chain, err));
    if (chain.head.newest != 0)
        TRY(cut_out(&chain, chain.head.newest, (struct lock_warrant){0}, err));
    *more = chain.head.newest != 0;
    return head_stage(&chain, err);
}
