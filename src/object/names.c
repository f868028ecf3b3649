/* A name can be longer than a metadata key. The key is then its start, and the value holds an
 * entry for each name that starts so, sorted by the rest of the name. */
#include "object/names.h"

#define NAME_IN_KEY_BYTES ((size_t)KEY_MAX_BYTES - 1)

struct entry {
    struct view rest;
    struct named_blob target;
};

static struct key name_key(struct view name)
{
    return key_of_bytes(KEY_NAME, view_of(name.data, MIN(name.size, NAME_IN_KEY_BYTES)));
}

static struct view name_rest(struct view name)
{
    return view_from(name, MIN(name.size, NAME_IN_KEY_BYTES));
}

void named_blob_encode(const struct named_blob *target, struct buf *out)
{
    buf_put_uvarint(out, target->version);
    buf_put(out, &target->blob, sizeof target->blob);
    buf_put_uvarint(out, target->size);
    buf_put_varint(out, target->modified_ms);
    buf_put_sized(out, target->attributes.data ? target->attributes : view_text(""));
}

struct named_blob named_blob_decode(struct cursor *in)
{
    struct named_blob target = {.version = cursor_uvarint(in)};
    cursor_copy(in, &target.blob, sizeof target.blob);
    target.size = cursor_uvarint(in);
    target.modified_ms = cursor_varint(in);
    target.attributes = cursor_sized(in);
    return target;
}

static bool next_entry(struct cursor *in, struct entry *out)
{
    if (cursor_left(in) == 0)
        return false;
    out->rest = cursor_sized(in);
    out->target = named_blob_decode(in);
    return !in->failed;
}

static void put_entry(struct buf *out, const struct entry *entry)
{
    buf_put_sized(out, entry->rest);
    named_blob_encode(&entry->target, out);
}

/* With no `target`, it deletes the name. */
static enum status replace(struct meta_batch *batch, struct view name,
                           const struct named_blob *target, struct error *err)
{
    if (name.size > NAME_MAX_BYTES)
        return error_set(err, ERR_TOO_LARGE, "an object's name is too long");
    OWNED(buf_free) struct buf old = {0};
    enum status status = batch_get(batch, name_key(name), &old, err);
    if (status != OK && status != ERR_NOT_FOUND)
        return status;
    if (target != NULL)
        TRY(blob_retain(batch, target->blob, err));

    OWNED(buf_free) struct buf before = {0};
    OWNED(buf_free) struct buf after = {0};
    uint64_t version = 1;
    struct cursor in = cursor_of(buf_view(&old));
    for (struct entry entry; next_entry(&in, &entry);) {
        int order = view_compare(entry.rest, name_rest(name));
        if (order != 0) {
            put_entry(order < 0 ? &before : &after, &entry);
            continue;
        }
        version = entry.target.version + 1;
        TRY(blob_release(batch, entry.target.blob, err));
    }
    if (in.failed)
        return meta_damaged(err, "a name");
    if (target != NULL) {
        struct entry entry = {name_rest(name), *target};
        entry.target.version = version;
        put_entry(&before, &entry);
    }
    buf_put_view(&before, buf_view(&after));
    if (before.size > 0)
        batch_put(batch, name_key(name), buf_view(&before));
    else
        batch_delete(batch, name_key(name));
    return OK;
}

enum status name_put(struct meta_batch *batch, const char *name, struct named_blob target,
                     struct error *err)
{
    return replace(batch, view_text(name), &target, err);
}

enum status name_delete(struct meta_batch *batch, const char *name, struct error *err)
{
    return replace(batch, view_text(name), NULL, err);
}

static enum status find_entry(struct view value, struct view name, struct named_blob *out,
                              struct error *err)
{
    struct cursor in = cursor_of(value);
    for (struct entry entry; next_entry(&in, &entry);) {
        *out = entry.target;
        if (view_equal(entry.rest, name_rest(name)))
            return OK;
    }
    return in.failed ? meta_damaged(err, "a name") : error_set(err, ERR_NOT_FOUND, "no such name");
}

enum status name_get(struct meta *meta, struct view name, struct named_blob *out, struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    TRY(meta_get(meta, name_key(name), &value, err));
    enum status status = find_entry(buf_view(&value), name, out, err);
    out->attributes = (struct view){0};
    return status;
}

enum status name_read(struct meta_batch *batch, struct arena *arena, struct view name,
                      struct named_blob *out, struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    TRY(batch_get(batch, name_key(name), &value, err));
    TRY(find_entry(buf_view(&value), name, out, err));
    out->attributes = arena_copy(arena, out->attributes);
    return OK;
}

struct scan {
    struct view prefix;
    struct view from;
    name_visit *visit;
    void *context;
    bool damaged;
};

static bool visit_key(void *context, struct view key, struct view value)
{
    struct scan *scan = context;
    OWNED(buf_free) struct buf name = {0};
    struct cursor in = cursor_of(value);
    for (struct entry entry; next_entry(&in, &entry);) {
        name.size = 0;
        buf_put_view(&name, view_from(key, 1));
        buf_put_view(&name, entry.rest);
        if (view_starts_with(buf_view(&name), scan->prefix) &&
            view_compare(buf_view(&name), scan->from) >= 0 &&
            !scan->visit(scan->context, buf_view(&name), &entry.target))
            return false;
    }
    scan->damaged = in.failed;
    return !in.failed;
}

enum status names_scan(struct meta *meta, struct view prefix, struct view from, name_visit *visit,
                       void *context, struct error *err)
{
    if (view_compare(from, prefix) < 0)
        from = prefix;
    struct scan scan = {prefix, from, visit, context, false};
    TRY(meta_scan_from(meta, name_key(prefix), name_key(from), visit_key, &scan, err));
    return scan.damaged ? meta_damaged(err, "a name") : OK;
}
