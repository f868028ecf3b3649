#include "object/buckets.h"

#include <ctype.h>
#include <stdio.h>

enum {
    BUCKET_MIN_BYTES = 3,
    BUCKETS_MAX = 10000,
};

static const struct bucket warehouse = {.name = WAREHOUSE_BUCKET};

static bool is_valid(struct view name)
{
    for (size_t i = 0; i < name.size; i++) {
        uint8_t byte = name.data[i];
        bool inside = i > 0 && i + 1 < name.size;
        if (!islower(byte) && !isdigit(byte) && !(inside && (byte == '-' || byte == '.')))
            return false;
    }
    return name.size >= BUCKET_MIN_BYTES && name.size <= BUCKET_MAX_BYTES;
}

void bucket_stage(struct meta_batch *batch, const struct bucket *bucket)
{
    OWNED(buf_free) struct buf value = {0};
    buf_put_varint(&value, bucket->created_ms);
    buf_put_uvarint(&value, bucket->mark);
    buf_put_u64(&value, bucket->id);
    buf_put_u8(&value, bucket->is_dying);
    buf_put_u8(&value, bucket->has_had_tables);
    buf_put_u8(&value, (uint8_t)bucket->versioning);
    buf_put_u8(&value, bucket->has_lock);
    buf_put_u8(&value, (uint8_t)bucket->default_retention.mode);
    buf_put_varint(&value, bucket->default_retention.days);
    buf_put_varint(&value, bucket->default_retention.years);
    buf_put_u8(&value, (uint8_t)bucket->kind);
    buf_put_sized(&value, view_text(bucket->source));
    buf_put_uvarint(&value, bucket->depth);
    buf_put_uvarint(&value, bucket->number);
    buf_put_uvarint(&value, bucket->clones);
    buf_put_uvarint(&value, bucket->last_snapshot);
    buf_put_uvarint(&value, bucket->newest_snapshot);
    batch_put(batch, key_of_bytes(KEY_BUCKET, view_text(bucket->name)), buf_view(&value));
}

static bool decode(struct view name, struct view value, struct bucket *out)
{
    struct cursor in = cursor_of(value);
    *out = (struct bucket){.created_ms = cursor_varint(&in)};
    snprintf(out->name, sizeof out->name, "%.*s", VIEW_ARGS(name));
    out->mark = cursor_uvarint(&in);
    if (cursor_done(&in)) /* as it was written before buckets had versions */
        return true;
    out->id = cursor_u64(&in);
    out->is_dying = cursor_u8(&in) != 0;
    out->has_had_tables = cursor_u8(&in) != 0;
    out->versioning = cursor_u8(&in);
    out->has_lock = cursor_u8(&in) != 0;
    out->default_retention.mode = cursor_u8(&in);
    out->default_retention.days = cursor_varint(&in);
    out->default_retention.years = cursor_varint(&in);
    out->kind = cursor_u8(&in);
    struct view source = cursor_sized(&in);
    snprintf(out->source, sizeof out->source, "%.*s", VIEW_ARGS(source));
    out->depth = cursor_uvarint(&in);
    out->number = cursor_uvarint(&in);
    out->clones = cursor_uvarint(&in);
    out->last_snapshot = cursor_uvarint(&in);
    out->newest_snapshot = cursor_uvarint(&in);
    return cursor_done(&in) && out->versioning <= VERSIONING_SUSPENDED &&
           out->default_retention.mode <= RETENTION_COMPLIANCE && out->kind <= BUCKET_CLONE;
}

/* One that does not exist is left zeroed. */
static enum status load(struct meta_batch *batch, struct view name, struct bucket *out,
                        struct error *err)
{
    *out = view_is(name, WAREHOUSE_BUCKET) ? warehouse : (struct bucket){0};
    if (out->name[0] != 0 || !is_valid(name))
        return OK;
    OWNED(buf_free) struct buf value = {0};
    enum status status = batch_get(batch, key_of_bytes(KEY_BUCKET, name), &value, err);
    if (status != OK)
        return status == ERR_NOT_FOUND ? OK : status;
    return decode(name, buf_view(&value), out) ? OK : meta_damaged(err, "a bucket");
}

enum status bucket_read(struct meta_batch *batch, struct view name, struct bucket *out,
                        struct error *err)
{
    TRY(load(batch, name, out, err));
    if (out->name[0] == 0 || out->is_dying)
        return error_set(err, ERR_NOT_FOUND, "the bucket does not exist");
    return OK;
}

enum status bucket_around(struct meta_batch *batch, struct view object, struct bucket *out,
                          struct error *err)
{
    struct view name = view_split(&object, '/');
    return load(batch, object.data ? name : view_text(""), out, err);
}

static enum status still_dying(const struct bucket *bucket, struct error *err)
{
    return error_set(err, ERR_UNAVAILABLE, "the bucket %s is still being deleted", bucket->name);
}

static void count_bucket(void *count, const struct bucket *bucket)
{
    (void)bucket;
    ++*(size_t *)count;
}

enum status bucket_draft(struct meta_batch *batch, struct view name, int64_t now_ms,
                         struct bucket *out, struct error *err)
{
    TRY(load(batch, name, out, err));
    if (!is_valid(name))
        return error_set(err, ERR_INVALID,
                         "a bucket's name has 3 to 63 lower-case letters, digits, dots and "
                         "hyphens, and starts and ends with a letter or a digit");
    if (out->is_dying)
        return still_dying(out, err);
    if (out->name[0] != 0)
        return error_set(err, ERR_EXISTS, "the bucket already exists");
    size_t count = 0;
    TRY(buckets_scan(batch->meta, count_bucket, &count, err));
    if (count >= BUCKETS_MAX)
        return error_set(err, ERR_TOO_LARGE, "there are already %d buckets", BUCKETS_MAX);
    *out = (struct bucket){.created_ms = now_ms, .id = random_u64()};
    snprintf(out->name, sizeof out->name, "%.*s", VIEW_ARGS(name));
    return OK;
}

enum status bucket_create(struct meta_batch *batch, struct view name, int64_t now_ms,
                          struct error *err)
{
    struct bucket bucket;
    TRY(bucket_draft(batch, name, now_ms, &bucket, err));
    bucket_stage(batch, &bucket);
    return OK;
}

enum status bucket_admit_writer(struct meta_batch *batch, struct bucket *bucket, struct error *err)
{
    if (bucket->is_dying)
        return still_dying(bucket, err);
    if (bucket->kind == BUCKET_SNAPSHOT)
        return error_set(err, ERR_INVALID, "the bucket %s is a snapshot, which is read-only",
                         bucket->name);
    if (bucket->mark != 0) {
        bucket->mark = 0;
        bucket_stage(batch, bucket);
    }
    return OK;
}

enum status bucket_enter(struct meta_batch *batch, struct view name, struct error *err)
{
    struct bucket bucket;
    TRY(bucket_read(batch, name, &bucket, err));
    return bucket_admit_writer(batch, &bucket, err);
}

static enum status read_to_configure(struct meta_batch *batch, struct view name, struct bucket *out,
                                     struct error *err)
{
    TRY(bucket_read(batch, name, out, err));
    if (view_is(name, WAREHOUSE_BUCKET))
        return error_set(err, ERR_UNSUPPORTED,
                         "the bucket of the tables has no versions or locks; tables have "
                         "snapshots and locks of their own");
    return bucket_admit_writer(batch, out, err);
}

enum status bucket_set_versioning(struct meta_batch *batch, struct view name, bool enabled,
                                  struct error *err)
{
    struct bucket bucket;
    TRY(read_to_configure(batch, name, &bucket, err));
    if (bucket.has_lock && !enabled)
        return error_set(err, ERR_UNSUPPORTED,
                         "the bucket has Object Lock, so its versioning cannot be suspended");
    bucket.versioning = enabled ? VERSIONING_ENABLED : VERSIONING_SUSPENDED;
    bucket_stage(batch, &bucket);
    return OK;
}

enum status bucket_set_lock(struct meta_batch *batch, struct view name, struct retention_rule rule,
                            struct error *err)
{
    struct bucket bucket;
    TRY(read_to_configure(batch, name, &bucket, err));
    if (bucket.versioning != VERSIONING_ENABLED)
        return error_set(err, ERR_UNSUPPORTED, "Object Lock needs versioning to be enabled");
    bucket.has_lock = true;
    bucket.default_retention = rule;
    bucket_stage(batch, &bucket);
    return OK;
}

struct scan {
    bucket_visit *visit;
    void *context;
    bool past_warehouse;
    bool damaged;
};

static void visit_warehouse(struct scan *scan)
{
    if (!scan->past_warehouse)
        scan->visit(scan->context, &warehouse);
    scan->past_warehouse = true;
}

static bool visit_key(void *context, struct view key, struct view value)
{
    struct scan *scan = context;
    struct bucket bucket;
    scan->damaged = !decode(view_from(key, 1), value, &bucket);
    if (strcmp(bucket.name, WAREHOUSE_BUCKET) > 0)
        visit_warehouse(scan);
    if (!scan->damaged && !bucket.is_dying)
        scan->visit(scan->context, &bucket);
    return !scan->damaged;
}

enum status buckets_scan(struct meta *meta, bucket_visit *visit, void *context, struct error *err)
{
    struct scan scan = {visit, context};
    TRY(meta_scan(meta, key_of(KEY_BUCKET), visit_key, &scan, err));
    visit_warehouse(&scan);
    return scan.damaged ? meta_damaged(err, "a bucket") : OK;
}
