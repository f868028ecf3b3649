/* A name's versions are a chain, linked both ways, with a key for each. A change reads the head and
 * at most three links, however long the chain is, and needs no scan, which a commit could not
 * depend on. Every link but a marker holds a reference to its blob. */
#include "object/versions.h"

#include "base/hex.h"
#include "object/layers.h"

#include <inttypes.h>
#include <stdio.h>

/* Versions are numbered from 1, and 0 stands for none. */
struct head {
    struct uuid id;
    uint64_t last; /* the number that was given out last; 0 if the name has no chain */
    uint64_t newest;
    uint64_t null; /* of the null version. It stays when that goes, for a listing to go on from. */
};

struct link {
    uint64_t number; /* 0 for an object with no chain */
    uint64_t newer;
    uint64_t older;
    struct object_version version;
};

/* One name, for the length of a call. */
struct chain {
    struct meta_batch *batch;
    struct view name;
    struct arena arena;
    struct bucket bucket;
    struct head head;
};

static void chain_close(struct chain *chain)
{
    arena_free(&chain->arena);
}

static struct key links_key(const struct head *head)
{
    struct key key = key_of_tag(KEY_VERSIONS, 'v');
    key_add(&key, MAP_KEY(head->id));
    return key;
}

static struct key link_key(const struct head *head, uint64_t number)
{
    struct key key = links_key(head);
    key_add_u64(&key, ~number); /* the newest first */
    return key;
}

/* An id names its chain too, so none is used again after a name has lost all its versions. */
static uint64_t stamp_of(const struct head *head)
{
    struct cursor in = cursor_of(view_from(MAP_KEY(head->id), 8));
    return cursor_u64(&in);
}

static struct version_id id_of(const struct head *head, uint64_t number)
{
    struct version_id id = {NULL_VERSION};
    if (number != head->null)
        snprintf(id.text, sizeof id.text, "%016" PRIx64 "%016" PRIx64, stamp_of(head), number);
    return id;
}

static bool parse_id(struct view id, uint64_t *stamp, uint64_t *number)
{
    OWNED(buf_free) struct buf bytes = {0};
    bool is_hex = id.size < sizeof(struct version_id) && hex_decode(id, &bytes);
    struct cursor in = cursor_of(buf_view(&bytes));
    *stamp = cursor_u64(&in);
    *number = cursor_u64(&in);
    return is_hex && cursor_done(&in);
}

bool version_id_is_valid(struct view id)
{
    return view_is(id, NULL_VERSION) || parse_id(id, &(uint64_t){0}, &(uint64_t){0});
}

static uint64_t number_of(const struct head *head, struct view id)
{
    if (id.data == NULL)
        return head->newest;
    if (view_is(id, NULL_VERSION))
        return head->null;
    uint64_t stamp;
    uint64_t number;
    return parse_id(id, &stamp, &number) && stamp == stamp_of(head) && number != head->null ? number
                                                                                            : 0;
}

static enum status head_decode(struct view value, struct head *out, struct error *err)
{
    struct cursor in = cursor_of(value);
    cursor_copy(&in, &out->id, sizeof out->id);
    out->last = cursor_uvarint(&in);
    out->newest = cursor_uvarint(&in);
    out->null = cursor_uvarint(&in);
    return value.data == NULL || cursor_done(&in) ? OK : meta_damaged(err, "a name's versions");
}

static enum status head_stage(struct chain *chain, struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    buf_put_view(&value, MAP_KEY(chain->head.id));
    buf_put_uvarint(&value, chain->head.last);
    buf_put_uvarint(&value, chain->head.newest);
    buf_put_uvarint(&value, chain->head.null);
    return name_index_set(chain->batch, INDEX_CHAINS, chain->name,
                          chain->head.newest != 0 ? buf_view(&value) : (struct view){0}, err);
}

static bool link_decode(const struct head *head, uint64_t number, struct view value,
                        struct link *out)
{
    struct cursor in = cursor_of(value);
    *out = (struct link){number, .version.id = id_of(head, number)};
    out->newer = cursor_uvarint(&in);
    out->older = cursor_uvarint(&in);
    out->version.is_marker = cursor_u8(&in) != 0;
    out->version.lock = object_lock_decode(&in);
    out->version.target = named_blob_decode(&in);
    out->version.is_latest = out->newer == 0;
    out->version.has_older = out->older != 0;
    return cursor_done(&in);
}

static void link_stage(struct chain *chain, const struct link *link)
{
    OWNED(buf_free) struct buf value = {0};
    buf_put_uvarint(&value, link->newer);
    buf_put_uvarint(&value, link->older);
    buf_put_u8(&value, link->version.is_marker);
    object_lock_encode(link->version.lock, &value);
    named_blob_encode(&link->version.target, &value);
    batch_put(chain->batch, link_key(&chain->head, link->number), buf_view(&value));
}

static enum status link_get(struct chain *chain, uint64_t number, struct link *out,
                            struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    TRY(batch_get(chain->batch, link_key(&chain->head, number), &value, err));
    return link_decode(&chain->head, number, arena_copy(&chain->arena, buf_view(&value)), out)
               ? OK
               : meta_damaged(err, "a version");
}

static enum status overtaken(enum status status, struct error *err)
{
    return status == ERR_NOT_FOUND ? error_set(err, ERR_CONFLICT, "another change came first")
                                   : status;
}

/* For a link that the head or another link names. */
static enum status link_follow(struct chain *chain, uint64_t number, struct link *out,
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
    return head_decode(value, &chain->head, err);
}

static enum status chain_open_to_write(struct chain *chain, struct error *err)
{
    TRY(chain_open(chain, err));
    return bucket_admit_writer(chain->batch, &chain->bucket, err);
}

static enum status find(struct chain *chain, struct view id, struct link *out, struct error *err)
{
    *out = (struct link){.version = {.id = {NULL_VERSION}, .is_latest = true}};
    uint64_t number = number_of(&chain->head, id);
    if (number != 0)
        return (id.data ? link_get : link_follow)(chain, number, out, err);
    if (chain->head.last != 0 || (id.data != NULL && !view_is(id, NULL_VERSION)))
        return error_set(err, ERR_NOT_FOUND, "no such version");
    return layers_read(chain->batch, &chain->bucket, chain->name, &chain->arena,
                       &out->version.target, err);
}

/* Leaves the head for the caller to stage, as does the next. */
static enum status push(struct chain *chain, struct link *link, bool is_null, struct error *err)
{
    struct head *head = &chain->head;
    if (head->last == 0)
        head->id = uuid_random();
    link->number = ++head->last;
    link->older = head->newest;
    if (link->older != 0) {
        struct link older;
        TRY(link_follow(chain, link->older, &older, err));
        older.newer = link->number;
        link_stage(chain, &older);
    }
    head->newest = link->number;
    head->null = is_null ? link->number : head->null;
    link->version.id = id_of(head, link->number);
    link_stage(chain, link);
    return link->version.is_marker ? OK : blob_retain(chain->batch, link->version.target.blob, err);
}

static enum status cut_out(struct chain *chain, uint64_t number, struct lock_warrant warrant,
                           struct error *err)
{
    struct link link;
    struct link other;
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
    batch_delete(chain->batch, link_key(&chain->head, number));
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
    struct link newest = {.version.is_marker = true};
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
    struct link null = {0};
    enum status status = ERR_NOT_FOUND;
    if (is_null || chain->head.last == 0)
        status = find(chain, view_text(NULL_VERSION), &null, err);
    if (status != OK && status != ERR_NOT_FOUND)
        return status;
    if (status == OK && !is_null)
        TRY(push(chain, &null, true, err));
    struct link link = {.version = *version};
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
    struct head now;
    TRY(name_index_get(&reading, INDEX_CHAINS, chain->name, &chain->arena, &value, err));
    TRY(head_decode(value, &now, err));
    bool has_moved = chain->head.last == 0
                         ? now.last != 0
                         : stamp_of(&now) == stamp_of(&chain->head) && now.null > chain->head.null;
    return has_moved ? overtaken(ERR_NOT_FOUND, err) : OK;
}

enum status version_read(struct meta_batch *batch, struct arena *arena, struct view name,
                         struct view id, struct object_version *out, struct error *err)
{
    OWNED(chain_close) struct chain chain = {batch, name};
    struct link link;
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
    struct link link;
    TRY(chain_open_to_write(&chain, err));
    TRY(find(&chain, id, &link, err));
    if (link.number == 0)
        return make_current(&chain, &(struct object_version){.is_marker = true}, err);
    TRY(cut_out(&chain, link.number, warrant, err));
    return link.version.is_latest ? settle(&chain, err) : OK;
}

static enum status find_object(struct chain *chain, struct view id, struct link *out,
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
    struct link link = {0};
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
    struct link link = {0};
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

struct scan {
    struct version_range range;
    version_visit *visit;
    void *context;
    struct view name;
    struct head head;
    bool stopped;
    bool damaged;
};

static bool visit_link(void *context, struct view key, struct view value)
{
    struct scan *scan = context;
    struct cursor in = cursor_of(view_from(key, links_key(&scan->head).size));
    struct link link;
    scan->damaged = !link_decode(&scan->head, ~cursor_u64(&in), value, &link);
    scan->stopped = scan->damaged || !scan->visit(scan->context, scan->name, &link.version);
    return !scan->stopped;
}

/* An upper row is a head, and any other an object with no chain. */
static enum status scan_row(struct meta *meta, struct scan *scan, const struct key_row *row,
                            struct error *err)
{
    struct view after = scan->range.after_id;
    bool resumes = after.data != NULL && view_equal(scan->name, scan->range.from);
    if (!row->is_upper) {
        struct object_version only = {layers_target(row->value), .id = {NULL_VERSION},
                                      .is_latest = true};
        scan->stopped = !resumes && !scan->visit(scan->context, scan->name, &only);
        return OK;
    }
    TRY(head_decode(row->value, &scan->head, err));
    uint64_t below = resumes ? number_of(&scan->head, after) : UINT64_MAX;
    if (below > 1)
        TRY(meta_scan_from(meta, links_key(&scan->head), link_key(&scan->head, below - 1),
                           visit_link, scan, err));
    return scan->damaged ? meta_damaged(err, "a version") : OK;
}

enum status versions_scan(struct meta *meta, struct version_range range, version_visit *visit,
                          void *context, struct error *err)
{
    OWNED(batch_free) struct meta_batch reading = {.meta = meta};
    struct scan scan = {range, visit, context};
    struct bucket bucket;
    TRY(bucket_around(&reading, range.prefix, &bucket, err));
    struct view from = view_compare(range.from, range.prefix) < 0 ? range.prefix : range.from;
    if (bucket.is_dying || !view_starts_with(from, range.prefix))
        return OK;
    OWNED(window_close) struct key_window window = window_open(meta, range.prefix, from);
    do {
        struct key_rows objects;
        struct key_rows heads;
        TRY(layers_list(&window, &bucket, &objects, err));
        TRY(window_read(&window, INDEX_CHAINS, bucket.name, &heads, err));
        struct key_rows rows = rows_overlay(&window, objects, heads);
        for (size_t i = 0; i < rows.count && !scan.stopped; i++) {
            scan.name = name_join(&window.arena, bucket.name, rows.items[i].key);
            TRY(scan_row(meta, &scan, &rows.items[i], err));
        }
    } while (!scan.stopped && window_advance(&window));
    return OK;
}
