/* A name can be longer than a metadata key. The key is then its start, and the value holds an
 * entry for each name that starts so, sorted by the rest of the name. */
#include "object/name_index.h"

enum {
    /* A listing often wants one row, and then jumps. */
    WINDOW_FIRST_ROWS = 15,
    WINDOW_GROWTH = 4,
    WINDOW_ROWS_MAX = 1024,
};

static const char *const key_starts[] = {
    [INDEX_OBJECTS] = (const char[]){KEY_NAME, 0},
    [INDEX_CHAINS] = (const char[]){KEY_VERSIONS, 'h', 0},
    [INDEX_PASTS] = (const char[]){KEY_LAYERS, 'h', 0},
    [INDEX_CHANGED] = (const char[]){KEY_LAYERS, 'c', 0},
};

struct entry {
    struct view rest;
    struct view value;
};

static size_t bytes_in_key(enum name_index index, struct view name)
{
    return MIN(name.size, KEY_MAX_BYTES - strlen(key_starts[index]));
}

static struct key key_for(enum name_index index, struct view name)
{
    struct key key = key_of_bytes(key_starts[index][0], view_text(key_starts[index] + 1));
    key_add(&key, view_of(name.data, bytes_in_key(index, name)));
    return key;
}

static bool next_entry(enum name_index index, struct cursor *in, struct entry *out)
{
    if (cursor_left(in) == 0)
        return false;
    out->rest = cursor_sized(in);
    if (index == INDEX_OBJECTS) { /* whose values have no size before them */
        const uint8_t *start = in->at;
        named_blob_decode(in);
        out->value = view_of(start, (size_t)(in->at - start));
    } else {
        out->value = cursor_sized(in);
    }
    return !in->failed;
}

static void put_entry(enum name_index index, struct buf *out, struct entry entry)
{
    buf_put_sized(out, entry.rest);
    (index == INDEX_OBJECTS ? buf_put_view : buf_put_sized)(out, entry.value);
}

static enum status get_entries(struct meta_batch *batch, enum name_index index, struct view name,
                               struct buf *out, struct error *err)
{
    enum status status = batch_get(batch, key_for(index, name), out, err);
    return status == ERR_NOT_FOUND ? OK : status;
}

enum status name_index_get(struct meta_batch *batch, enum name_index index, struct view name,
                           struct arena *arena, struct view *out, struct error *err)
{
    *out = (struct view){0};
    OWNED(buf_free) struct buf entries = {0};
    TRY(get_entries(batch, index, name, &entries, err));
    struct cursor in = cursor_of(buf_view(&entries));
    for (struct entry entry; out->data == NULL && next_entry(index, &in, &entry);)
        if (view_equal(entry.rest, view_from(name, bytes_in_key(index, name))))
            *out = arena_copy(arena, entry.value);
    return in.failed ? meta_damaged(err, "a name") : OK;
}

enum status name_index_set(struct meta_batch *batch, enum name_index index, struct view name,
                           struct view value, struct error *err)
{
    OWNED(buf_free) struct buf old = {0};
    OWNED(buf_free) struct buf before = {0};
    OWNED(buf_free) struct buf after = {0};
    TRY(get_entries(batch, index, name, &old, err));
    struct view rest = view_from(name, bytes_in_key(index, name));
    struct cursor in = cursor_of(buf_view(&old));
    for (struct entry entry; next_entry(index, &in, &entry);) {
        int order = view_compare(entry.rest, rest);
        if (order != 0)
            put_entry(index, order < 0 ? &before : &after, entry);
    }
    if (in.failed)
        return meta_damaged(err, "a name");
    if (value.data != NULL)
        put_entry(index, &before, (struct entry){rest, value});
    buf_put_view(&before, buf_view(&after));
    if (before.size > 0)
        batch_put(batch, key_for(index, name), buf_view(&before));
    else
        batch_delete(batch, key_for(index, name));
    return OK;
}

struct scan {
    enum name_index index;
    struct view prefix;
    struct view from;
    name_index_visit *visit;
    void *context;
    bool damaged;
};

static bool visit_key(void *context, struct view key, struct view value)
{
    struct scan *scan = context;
    OWNED(buf_free) struct buf name = {0};
    struct cursor in = cursor_of(value);
    for (struct entry entry; next_entry(scan->index, &in, &entry);) {
        name.size = 0;
        buf_put_view(&name, view_from(key, strlen(key_starts[scan->index])));
        buf_put_view(&name, entry.rest);
        if (view_starts_with(buf_view(&name), scan->prefix) &&
            view_compare(buf_view(&name), scan->from) >= 0 &&
            !scan->visit(scan->context, buf_view(&name), entry.value))
            return false;
    }
    scan->damaged = in.failed;
    return !in.failed;
}

enum status name_index_scan(struct meta *meta, enum name_index index, struct view prefix,
                            struct view from, name_index_visit *visit, void *context,
                            struct error *err)
{
    if (view_compare(from, prefix) < 0)
        from = prefix;
    struct scan scan = {index, prefix, from, visit, context, false};
    TRY(meta_scan_from(meta, key_for(index, prefix), key_for(index, from), visit_key, &scan, err));
    return scan.damaged ? meta_damaged(err, "a name") : OK;
}

struct view name_join(struct arena *arena, const char *bucket, struct view key)
{
    OWNED(buf_free) struct buf name = {0};
    buf_printf(&name, "%s/", bucket);
    buf_put_view(&name, key);
    return arena_copy(arena, buf_view(&name));
}

struct view name_key_part(struct view name)
{
    view_split(&name, '/');
    return name.data ? name : view_text("");
}

struct key_window window_open(struct meta *meta, struct view prefix, struct view from)
{
    return (struct key_window){meta, name_key_part(prefix), name_key_part(from),
                               .rows_max = WINDOW_FIRST_ROWS};
}

static bool is_inside(const struct key_window *window, struct view key)
{
    return window->until.data == NULL || view_compare(key, window->until) < 0;
}

struct reading {
    struct key_window *window;
    struct key_rows *rows;
};

static bool collect_row(void *context, struct view name, struct view value)
{
    struct reading *reading = context;
    struct key_window *window = reading->window;
    struct view key = arena_copy(&window->arena, name_key_part(name));
    if (!is_inside(window, key))
        return false;
    if (reading->rows->count == window->rows_max) {
        window->until = key;
        return false;
    }
    reading->rows->items[reading->rows->count++] =
        (struct key_row){key, arena_copy(&window->arena, value)};
    return true;
}

static struct key_rows room_for(struct key_window *window, size_t count)
{
    return (struct key_rows){arena_alloc(&window->arena, (count + 1) * sizeof(struct key_row))};
}

enum status window_read(struct key_window *window, enum name_index index, const char *bucket,
                        struct key_rows *out, struct error *err)
{
    *out = room_for(window, window->rows_max);
    return name_index_scan(window->meta, index, name_join(&window->arena, bucket, window->prefix),
                           name_join(&window->arena, bucket, window->from), collect_row,
                           &(struct reading){window, out}, err);
}

bool window_advance(struct key_window *window)
{
    struct arena next = {0};
    window->from = arena_copy(&next, window->until);
    window->until = (struct view){0};
    window->rows_max = MIN(window->rows_max * WINDOW_GROWTH, WINDOW_ROWS_MAX);
    arena_free(&window->arena);
    window->arena = next;
    return window->from.data != NULL;
}

void window_close(struct key_window *window)
{
    arena_free(&window->arena);
}

struct key_rows rows_overlay(struct key_window *window, struct key_rows lower,
                             struct key_rows upper)
{
    struct key_rows merged = room_for(window, lower.count + upper.count);
    for (size_t low = 0, up = 0; low < lower.count || up < upper.count;) {
        int order = low == lower.count ? 1 : -1;
        if (low < lower.count && up < upper.count)
            order = view_compare(lower.items[low].key, upper.items[up].key);
        struct key_row row = order < 0 ? lower.items[low] : upper.items[up];
        row.is_upper = order >= 0;
        low += order <= 0;
        up += order >= 0;
        if (row.value.data != NULL && is_inside(window, row.key))
            merged.items[merged.count++] = row;
    }
    return merged;
}
