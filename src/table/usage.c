#include "table/usage.h"

#include "object/bucket_tree.h"
#include "table/table_lock.h"

enum {
    NAME_IN_KEY_BYTES = 480
};

struct user {
    struct uuid table;
    struct usage usage;
};

struct users {
    struct user *items;
    size_t count;
    size_t capacity;
};

/* By name rather than by hash, so that the keys of one commit are close together. */
static struct key usage_key(struct view name)
{
    struct key key = key_of_bytes(KEY_USAGE, view_of(name.data, MIN(name.size, NAME_IN_KEY_BYTES)));
    if (name.size > NAME_IN_KEY_BYTES)
        key_add_hash(&key, name);
    return key;
}

static enum status get_users(struct meta_batch *batch, struct view name, struct users *out,
                             struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    TRY(batch_find(batch, usage_key(name), &value, &(bool){0}, err));
    struct cursor in = cursor_of(buf_view(&value));
    while (cursor_left(&in) > 0) {
        struct user user;
        cursor_copy(&in, &user.table, sizeof user.table);
        user.usage.holds = cursor_varint(&in);
        user.usage.current = cursor_varint(&in);
        vec_push(out, user);
    }
    return in.failed ? meta_damaged(err, "an object's usage") : OK;
}

static enum status check(struct meta_batch *batch, struct view name, bool deleting,
                         struct error *err)
{
    OWNED(vec_free) struct users users = {0};
    TRY(get_users(batch, name, &users, err));
    vec_each(user, &users) {
        struct table table;
        enum status status = table_read(batch->meta, user->table, &table, err);
        if (status == ERR_NOT_FOUND)
            continue;
        TRY(status);
        TRY(table_require_unlocked(batch, &table, clock_now_ms(&system_clock),
                                   "its files cannot be deleted or overwritten", err));
        if (!deleting || (user->usage.current > 0 && (table.dropped_ms == 0 || table.cloning)))
            return error_set(err, ERR_FENCED, "the object is a file of table %s",
                             name_dotted(&table.name).text);
    }
    return OK;
}

enum status table_check_overwrite(struct meta_batch *batch, struct view name, struct error *err)
{
    return check(batch, name, false, err);
}

enum status table_check_delete(struct meta_batch *batch, struct view name, struct error *err)
{
    return check(batch, name, true, err);
}

enum status usage_list_tables(struct meta_batch *batch, struct view name, struct table_list *out,
                              struct error *err)
{
    OWNED(vec_free) struct users users = {0};
    TRY(get_users(batch, name, &users, err));
    vec_each(user, &users) {
        struct table table;
        enum status status = table_read(batch->meta, user->table, &table, err);
        if (status == OK)
            vec_push(out, table);
        else if (status != ERR_NOT_FOUND)
            return status;
    }
    return OK;
}

enum status usage_is_held(struct meta_batch *batch, struct view name, bool *out, struct error *err)
{
    return batch_find(batch, usage_key(name), NULL, out, err);
}

enum status usage_holds_any(struct meta *meta, struct view root, bool *out, struct error *err)
{
    return meta_has_prefix(meta, usage_key(root), out, err);
}

enum status usage_change(struct meta_batch *batch, const struct table *table, struct view path,
                         struct usage change, bool *unused, struct error *err)
{
    struct view name = location_object(path);
    if (unused != NULL)
        *unused = false;
    if (name.data == NULL)
        return OK;
    TRY(bucket_note_table(batch, name, table->id, change.holds > 0, err));
    OWNED(vec_free) struct users users = {0};
    TRY(get_users(batch, name, &users, err));
    size_t own = 0;
    while (own < users.count && !view_equal(MAP_KEY(users.items[own].table), MAP_KEY(table->id)))
        own++;
    if (own == users.count)
        vec_push(&users, (struct user){table->id});
    users.items[own].usage.holds += change.holds;
    users.items[own].usage.current += change.current;
    OWNED(buf_free) struct buf value = {0};
    vec_each(user, &users) {
        if (user->usage.holds <= 0)
            continue;
        buf_put(&value, &user->table, sizeof user->table);
        buf_put_varint(&value, user->usage.holds);
        buf_put_varint(&value, user->usage.current);
    }
    if (value.size > 0)
        batch_put(batch, usage_key(name), buf_view(&value));
    else
        batch_delete(batch, usage_key(name));
    if (unused != NULL)
        *unused = value.size == 0;
    return OK;
}

enum status usage_transfer(struct meta_batch *batch, const struct table *table, struct view from,
                           struct view to, bool *unused, struct error *err)
{
    OWNED(vec_free) struct users users = {0};
    if (location_object(from).data != NULL)
        TRY(get_users(batch, location_object(from), &users, err));
    vec_each(user, &users)
        if (view_equal(MAP_KEY(user->table), MAP_KEY(table->id)))
            TRY(usage_change(batch, table, to, user->usage, NULL, err));
    return usage_change(batch, table, from, USAGE_RELEASE_ALL, unused, err);
}

enum status retired_stage(struct meta_batch *batch, const struct table *table,
                          const struct retired *retired, bool *repeated, struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    buf_put_varint(&value, retired->since_version);
    buf_put_varint(&value, retired->until_version);
    buf_put_varint(&value, retired->size_bytes);
    buf_put_sized(&value, retired->path);
    buf_put_sized(&value, retired->index_key);
    struct key key = table_key(KEY_RETIRED, table->id, (uint64_t)retired->until_version);
    key_add_hash(&key, buf_view(&value));
    TRY(batch_find(batch, key, NULL, repeated, err));
    batch_put(batch, key, buf_view(&value));
    return OK;
}

enum status usage_retire(struct meta_batch *batch, const struct table *table,
                         const struct retired *retired, struct error *err)
{
    bool repeated;
    TRY(retired_stage(batch, table, retired, &repeated, err));
    return usage_change(batch, table, retired->path, (struct usage){-repeated, -1}, NULL, err);
}

bool retired_decode(struct view value, struct retired *out)
{
    struct cursor in = cursor_of(value);
    out->since_version = cursor_varint(&in);
    out->until_version = cursor_varint(&in);
    out->size_bytes = cursor_varint(&in);
    out->path = cursor_sized(&in);
    out->index_key = cursor_sized(&in);
    return cursor_done(&in);
}
