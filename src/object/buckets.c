/* A scan cannot be a commit's condition. So a deletion first marks the bucket, then finds it empty,
 * and then removes it if the mark is still there. Every writer wipes the mark. */
#include "object/buckets.h"

#include <ctype.h>

enum {
    BUCKET_MIN_BYTES = 3,
    BUCKET_MAX_BYTES = 63,
    BUCKETS_MAX = 10000,
};

struct bucket {
    int64_t created_ms;
    uint64_t mark; /* 0 for none */
};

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

static void stage(struct meta_batch *batch, struct view name, struct bucket bucket)
{
    OWNED(buf_free) struct buf value = {0};
    buf_put_varint(&value, bucket.created_ms);
    buf_put_uvarint(&value, bucket.mark);
    batch_put(batch, key_of_bytes(KEY_BUCKET, name), buf_view(&value));
}

static enum status load(struct meta_batch *batch, struct view name, struct bucket *out,
                        struct error *err)
{
    *out = (struct bucket){0};
    if (view_is(name, WAREHOUSE_BUCKET))
        return OK;
    OWNED(buf_free) struct buf value = {0};
    enum status status = is_valid(name)
                             ? batch_get(batch, key_of_bytes(KEY_BUCKET, name), &value, err)
                             : ERR_NOT_FOUND;
    TRY(status == ERR_NOT_FOUND ? error_set(err, status, "the bucket does not exist") : status);
    struct cursor in = cursor_of(buf_view(&value));
    out->created_ms = cursor_varint(&in);
    out->mark = cursor_uvarint(&in);
    return in.failed ? meta_damaged(err, "a bucket") : OK;
}

static void count_bucket(void *count, struct view bucket, int64_t created_ms)
{
    (void)bucket, (void)created_ms;
    ++*(size_t *)count;
}

enum status bucket_create(struct meta_batch *batch, struct view bucket, int64_t now_ms,
                          struct error *err)
{
    if (!is_valid(bucket))
        return error_set(err, ERR_INVALID,
                         "a bucket's name has 3 to 63 lower-case letters, digits, dots and "
                         "hyphens, and starts and ends with a letter or a digit");
    enum status status = load(batch, bucket, &(struct bucket){0}, err);
    if (status != ERR_NOT_FOUND)
        return status == OK ? error_set(err, ERR_EXISTS, "the bucket already exists") : status;
    size_t count = 0;
    TRY(buckets_scan(batch->meta, count_bucket, &count, err));
    if (count >= BUCKETS_MAX)
        return error_set(err, ERR_TOO_LARGE, "there are already %d buckets", BUCKETS_MAX);
    stage(batch, bucket, (struct bucket){now_ms});
    return OK;
}

enum status bucket_enter(struct meta_batch *batch, struct view bucket, struct error *err)
{
    struct bucket found;
    TRY(load(batch, bucket, &found, err));
    if (found.mark != 0)
        stage(batch, bucket, (struct bucket){found.created_ms});
    return OK;
}

static enum status check_empty(struct meta *meta, struct view bucket, struct error *err)
{
    struct key prefix = key_of_bytes(KEY_NAME, bucket);
    key_add(&prefix, view_text("/"));
    bool used;
    TRY(meta_has_prefix(meta, prefix, &used, err));
    return used ? error_set(err, ERR_EXISTS, "the bucket is not empty") : OK;
}

enum status bucket_delete(struct meta *meta, struct view bucket, struct error *err)
{
    if (view_is(bucket, WAREHOUSE_BUCKET))
        return error_set(err, ERR_UNSUPPORTED, "the bucket of the tables cannot be deleted");
    OWNED(batch_free) struct meta_batch batch = {.meta = meta};
    struct bucket found;
    TRY(load(&batch, bucket, &found, err));
    uint64_t mark = random_u64() | 1;
    stage(&batch, bucket, (struct bucket){found.created_ms, mark});
    TRY(batch_commit(&batch, err));
    batch_free(&batch);

    TRY(check_empty(meta, bucket, err));
    TRY(load(&batch, bucket, &found, err));
    if (found.mark != mark)
        return error_set(err, ERR_CONFLICT, "the bucket is being written to");
    batch_delete(&batch, key_of_bytes(KEY_BUCKET, bucket));
    return batch_commit(&batch, err);
}

struct scan {
    bucket_visit *visit;
    void *context;
    bool past_warehouse;
};

static void visit_warehouse(struct scan *scan)
{
    if (!scan->past_warehouse)
        scan->visit(scan->context, view_text(WAREHOUSE_BUCKET), 0);
    scan->past_warehouse = true;
}

static bool visit_key(void *context, struct view key, struct view value)
{
    struct scan *scan = context;
    struct cursor in = cursor_of(value);
    if (view_compare(view_from(key, 1), view_text(WAREHOUSE_BUCKET)) > 0)
        visit_warehouse(scan);
    scan->visit(scan->context, view_from(key, 1), cursor_varint(&in));
    return true;
}

enum status buckets_scan(struct meta *meta, bucket_visit *visit, void *context, struct error *err)
{
    struct scan scan = {visit, context};
    TRY(meta_scan(meta, key_of(KEY_BUCKET), visit_key, &scan, err));
    visit_warehouse(&scan);
    return OK;
}
