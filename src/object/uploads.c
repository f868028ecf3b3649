#include "object/uploads.h"

static struct key part_key(struct uuid upload, int64_t number)
{
    struct key key = key_of_uuid(KEY_PART, upload);
    key_add_u64(&key, (uint64_t)number);
    return key;
}

static void stage(struct meta_batch *batch, const struct upload *upload)
{
    OWNED(buf_free) struct buf value = {0};
    buf_put_sized(&value, upload->name);
    buf_put_sized(&value, upload->attributes);
    buf_put_varint(&value, upload->created_ms);
    buf_put_varint(&value, upload->touched_ms);
    buf_put_uvarint(&value, upload->changes);
    batch_put(batch, key_of_uuid(KEY_UPLOAD, upload->id), buf_view(&value));
}

static bool decode(struct view value, struct upload *out)
{
    struct cursor in = cursor_of(value);
    out->name = cursor_sized(&in);
    out->attributes = cursor_sized(&in);
    out->created_ms = cursor_varint(&in);
    out->touched_ms = cursor_varint(&in);
    out->changes = cursor_uvarint(&in);
    return cursor_done(&in);
}

void upload_create(struct meta_batch *batch, struct upload *upload, int64_t now_ms)
{
    /* The time comes first, so that the uploads of one name sort by age. */
    upload->id = uuid_random();
    store_u64(upload->id.bytes, (uint64_t)now_ms << 16 | (random_u64() & 0xffff));
    upload->created_ms = upload->touched_ms = now_ms;
    stage(batch, upload);
}

enum status upload_read(struct meta_batch *batch, struct arena *arena, struct uuid id,
                        struct upload *out, struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    TRY(batch_get(batch, key_of_uuid(KEY_UPLOAD, id), &value, err));
    out->id = id;
    return decode(arena_copy(arena, buf_view(&value)), out) ? OK : meta_damaged(err, "an upload");
}

enum status upload_put_part(struct meta_batch *batch, const struct upload *upload,
                            struct upload_part part, struct error *err)
{
    TRY(blob_retain(batch, part.target.blob, err));
    OWNED(buf_free) struct buf value = {0};
    enum status status = batch_get(batch, part_key(upload->id, part.number), &value, err);
    if (status == OK) {
        struct cursor in = cursor_of(buf_view(&value));
        struct named_blob old = named_blob_decode(&in);
        status = in.failed ? meta_damaged(err, "a part") : blob_release(batch, old.blob, err);
    }
    if (status != OK && status != ERR_NOT_FOUND)
        return status;
    value.size = 0;
    named_blob_encode(&part.target, &value);
    batch_put(batch, part_key(upload->id, part.number), buf_view(&value));
    struct upload touched = *upload;
    touched.touched_ms = part.target.modified_ms;
    touched.changes++;
    stage(batch, &touched);
    return OK;
}

struct part_scan {
    struct arena *arena;
    struct upload_parts *parts;
    bool damaged;
};

static bool collect_part(void *context, struct view key, struct view value)
{
    struct part_scan *scan = context;
    struct cursor in = key_parts(key);
    cursor_bytes(&in, sizeof(struct uuid));
    struct upload_part part = {.number = (int64_t)cursor_u64(&in)};
    in = cursor_of(arena_copy(scan->arena, value));
    part.target = named_blob_decode(&in);
    vec_push(scan->parts, part);
    scan->damaged = in.failed;
    return !in.failed;
}

enum status upload_read_parts(struct meta_batch *batch, struct arena *arena,
                              const struct upload *upload, struct upload_parts *out,
                              struct error *err)
{
    struct part_scan scan = {arena, out};
    TRY(meta_scan(batch->meta, key_of_uuid(KEY_PART, upload->id), collect_part, &scan, err));
    return scan.damaged ? meta_damaged(err, "a part") : OK;
}

enum status upload_end(struct meta_batch *batch, const struct upload *upload, struct error *err)
{
    OWNED(arena_free) struct arena arena = {0};
    OWNED(vec_free) struct upload_parts parts = {0};
    TRY(upload_read_parts(batch, &arena, upload, &parts, err));
    vec_each(part, &parts) {
        TRY(blob_release(batch, part->target.blob, err));
        batch_delete(batch, part_key(upload->id, part->number));
    }
    batch_delete(batch, key_of_uuid(KEY_UPLOAD, upload->id));
    return OK;
}

struct upload_scan {
    upload_visit *visit;
    void *context;
    bool damaged;
};

static bool visit_upload(void *context, struct view key, struct view value)
{
    struct upload_scan *scan = context;
    struct upload upload;
    struct cursor in = key_parts(key);
    cursor_copy(&in, &upload.id, sizeof upload.id);
    scan->damaged = !decode(value, &upload);
    return !scan->damaged && scan->visit(scan->context, &upload);
}

enum status uploads_scan(struct meta *meta, upload_visit *visit, void *context, struct error *err)
{
    struct upload_scan scan = {visit, context};
    TRY(meta_scan(meta, key_of(KEY_UPLOAD), visit_upload, &scan, err));
    return scan.damaged ? meta_damaged(err, "an upload") : OK;
}

struct idle_scan {
    struct view prefix;
    int64_t since_ms;
    VEC(struct uuid) found;
};

static bool collect_idle(void *context, const struct upload *upload)
{
    struct idle_scan *scan = context;
    if (upload->touched_ms < scan->since_ms && view_starts_with(upload->name, scan->prefix))
        vec_push(&scan->found, upload->id);
    return true;
}

static enum status end_if_idle(struct meta *meta, struct uuid id, int64_t since_ms,
                               struct error *err)
{
    OWNED(arena_free) struct arena arena = {0};
    OWNED(batch_free) struct meta_batch batch = {.meta = meta};
    struct upload upload;
    TRY(upload_read(&batch, &arena, id, &upload, err));
    if (upload.touched_ms < since_ms)
        TRY(upload_end(&batch, &upload, err));
    return batch_commit(&batch, err);
}

enum status uploads_end_idle(struct meta *meta, struct view prefix, int64_t since_ms,
                             struct error *err)
{
    struct idle_scan scan = {prefix, since_ms};
    enum status status = uploads_scan(meta, collect_idle, &scan, err);
    for (size_t i = 0; i < scan.found.count && status == OK; i++) {
        status = end_if_idle(meta, scan.found.items[i], since_ms, err);
        if (status == ERR_NOT_FOUND || status == ERR_CONFLICT) /* its client came back */
            status = OK;
    }
    vec_free(&scan.found);
    return status;
}
