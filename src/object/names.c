#include "object/names.h"

#include "object/layers.h"
#include "object/versions.h"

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

enum status name_put(struct meta_batch *batch, const char *name, struct named_blob target,
                     struct error *err)
{
    struct object_version version = {.target = target};
    return version_add(batch, view_text(name), &version, err);
}

enum status name_delete(struct meta_batch *batch, const char *name, struct error *err)
{
    OWNED(arena_free) struct arena arena = {0};
    struct bucket bucket;
    TRY(bucket_around(batch, view_text(name), &bucket, err));
    enum status status =
        layers_read(batch, &bucket, view_text(name), &arena, &(struct named_blob){0}, err);
    /* A table's sweep may name anything that a manifest did, and must not be stuck on it. */
    if (status == ERR_NOT_FOUND || bucket.kind == BUCKET_SNAPSHOT)
        return OK;
    TRY(status);
    struct object_version marker = {.is_marker = true,
                                    .target.modified_ms = clock_now_ms(&system_clock)};
    return version_add(batch, view_text(name), &marker, err);
}

enum status name_get(struct meta *meta, struct view name, struct named_blob *out, struct error *err)
{
    OWNED(batch_free) struct meta_batch reading = {.meta = meta};
    OWNED(arena_free) struct arena arena = {0};
    enum status status = name_read(&reading, &arena, name, out, err);
    out->attributes = (struct view){0};
    return status;
}

enum status name_read(struct meta_batch *batch, struct arena *arena, struct view name,
                      struct named_blob *out, struct error *err)
{
    struct bucket bucket;
    TRY(bucket_around(batch, name, &bucket, err));
    return layers_read(batch, &bucket, name, arena, out, err);
}

struct scan {
    name_visit *visit;
    void *context;
};

static bool visit_name(void *context, struct view name, struct view value)
{
    struct scan *scan = context;
    struct named_blob target = layers_target(value);
    return scan->visit(scan->context, name, &target);
}

static enum status scan_layers(struct key_window *window, const struct bucket *bucket,
                               struct scan *scan, struct error *err)
{
    do {
        struct key_rows rows;
        TRY(layers_list(window, bucket, &rows, err));
        vec_each(row, &rows)
            if (!visit_name(scan, name_join(&window->arena, bucket->name, row->key), row->value))
                return OK;
    } while (window_advance(window));
    return OK;
}

enum status names_scan(struct meta *meta, struct view prefix, struct view from, name_visit *visit,
                       void *context, struct error *err)
{
    OWNED(batch_free) struct meta_batch reading = {.meta = meta};
    struct scan scan = {visit, context};
    struct bucket bucket;
    TRY(bucket_around(&reading, prefix, &bucket, err));
    if (view_compare(from, prefix) < 0)
        from = prefix;
    if (bucket.is_dying || !view_starts_with(from, prefix))
        return OK;
    if (bucket.kind == BUCKET_ORDINARY)
        return name_index_scan(meta, INDEX_OBJECTS, prefix, from, visit_name, &scan, err);
    OWNED(window_close) struct key_window window = window_open(meta, prefix, from);
    return scan_layers(&window, &bucket, &scan, err);
}
