/* The record of a volume or a snapshot. */
#include "volume/internal.h"

#include <stdio.h>

static bool decode(struct view name, struct view value, struct volume *out)
{
    struct cursor in = cursor_of(value);
    *out = (struct volume){.id = cursor_u64(&in)};
    out->root = cursor_u64(&in);
    out->size = cursor_uvarint(&in);
    out->version = cursor_uvarint(&in);
    out->blocks = cursor_uvarint(&in);
    out->snapshots = cursor_uvarint(&in);
    out->created_ms = cursor_varint(&in);
    struct view origin = cursor_sized(&in);
    snprintf(out->origin.text, sizeof out->origin.text, "%.*s", VIEW_ARGS(origin));
    snprintf(out->name.text, sizeof out->name.text, "%.*s", VIEW_ARGS(name));
    return cursor_done(&in);
}

void volume_stage(struct meta_batch *batch, const struct volume *volume)
{
    OWNED(buf_free) struct buf value = {0};
    buf_put_u64(&value, volume->id);
    buf_put_u64(&value, volume->root);
    buf_put_uvarint(&value, volume->size);
    buf_put_uvarint(&value, volume->version);
    buf_put_uvarint(&value, volume->blocks);
    buf_put_uvarint(&value, volume->snapshots);
    buf_put_varint(&value, volume->created_ms);
    buf_put_sized(&value, view_text(volume->origin.text));
    batch_put(batch, volume_key_named(VOLUME_RECORD, view_text(volume->name.text)),
              buf_view(&value));
}

enum status volume_get(struct meta_batch *batch, struct view name, struct volume *out,
                       struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    enum status status = name.size < sizeof out->name.text
                             ? batch_get(batch, volume_key_named(VOLUME_RECORD, name), &value, err)
                             : ERR_NOT_FOUND;
    if (status == ERR_NOT_FOUND)
        return error_set(err, status, "there is no %s '%.*s'",
                         volume_name_base(name).size < name.size ? "snapshot" : "volume",
                         VIEW_ARGS(name));
    TRY(status);
    return decode(name, buf_view(&value), out) ? OK : meta_damaged(err, "a volume");
}

enum status volume_find(struct volumes *volumes, struct view name, struct volume *out,
                        struct error *err)
{
    OWNED(batch_free) struct meta_batch unused = {.meta = volumes->meta};
    return volume_get(&unused, name, out, err);
}

struct listing {
    struct volume_list *out;
    bool is_damaged;
};

static bool collect(void *context, struct view key, struct view value)
{
    struct listing *listing = context;
    struct volume volume;
    listing->is_damaged = !decode(volume_key_rest(key), value, &volume);
    vec_push(listing->out, volume);
    return !listing->is_damaged;
}

enum status volumes_list(struct volumes *volumes, struct view prefix, struct volume_list *out,
                         struct error *err)
{
    struct listing listing = {out};
    if (prefix.size < sizeof(struct volume_name))
        TRY(meta_scan(volumes->meta, volume_key_named(VOLUME_RECORD, prefix), collect, &listing,
                      err));
    return listing.is_damaged ? meta_damaged(err, "a volume") : OK;
}

enum status volumes_commit(struct volumes *volumes, volume_change *stage, void *context,
                           struct error *err)
{
    enum status status = ERR_CONFLICT;
    for (int i = 0; i < VOLUME_ATTEMPTS && status == ERR_CONFLICT; i++) {
        OWNED(batch_free) struct meta_batch batch = {.meta = volumes->meta};
        status = stage(context, &batch, err);
        if (status == OK)
            status = batch_commit(&batch, err);
    }
    return status;
}
