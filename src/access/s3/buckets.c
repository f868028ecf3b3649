/* The calls on buckets themselves. */
#include "access/auth/objects.h"
#include "access/s3/call.h"
#include "object/bucket_tree.h"
#include "object/uploads.h"

struct bucket_listing {
    struct view prefix;
    struct view after;
    int64_t room;
    struct buf *out;
    const struct caller *caller;
    struct buf last;
    bool truncated;
};

static void list_bucket(void *context, const struct bucket *record)
{
    struct view bucket = view_text(record->name);
    struct bucket_listing *listing = context;
    if (!view_starts_with(bucket, listing->prefix) || view_compare(bucket, listing->after) <= 0 ||
        !bucket_is_visible(listing->caller, bucket))
        return;
    listing->truncated = listing->room == 0;
    if (listing->truncated)
        return;
    listing->room--;
    listing->last.size = 0;
    buf_put_view(&listing->last, bucket);
    buf_put_text(listing->out, "<Bucket>");
    xml_element(listing->out, "Name", bucket);
    xml_time(listing->out, "CreationDate", record->created_ms);
    buf_put_text(listing->out, "</Bucket>");
}

enum status s3_list_buckets(struct s3_call *call, struct error *err)
{
    struct buf *out = &call->request->reply;
    struct bucket_listing listing = {http_query(call->request, "prefix"),
                                     http_query(call->request, "continuation-token"), INT64_MAX,
                                     out, call->request->caller};
    TRY(s3_query_count(call, "max-buckets", &listing.room, err));
    s3_begin_xml(call->request, "ListAllMyBucketsResult");
    buf_put_text(out, "<Owner><ID>streamlake</ID></Owner><Buckets>");
    enum status status = buckets_scan(call->service->meta, list_bucket, &listing, err);
    buf_put_text(out, "</Buckets>");
    if (listing.truncated)
        xml_element(out, "ContinuationToken", buf_view(&listing.last));
    buf_put_text(out, "</ListAllMyBucketsResult>");
    buf_free(&listing.last);
    return status;
}

enum status s3_create_bucket(struct s3_call *call, struct error *err)
{
    enum status status = bucket_create(&call->batch, call->bucket, call->now_ms, err);
    status = s3_blame(call, status, ERR_INVALID, S3_INVALID_BUCKET_NAME);
    status = s3_blame(call, status, ERR_EXISTS, S3_BUCKET_EXISTS);
    TRY(s3_blame(call, status, ERR_TOO_LARGE, S3_TOO_MANY_BUCKETS));
    http_set_header(call->request, "Location", "/%.*s", VIEW_ARGS(call->bucket));
    if (!s3_header_is_true(call, "x-amz-bucket-object-lock-enabled"))
        return OK;
    TRY(bucket_set_versioning(&call->batch, call->bucket, true, err));
    return s3_stage_lock_rule(call, (struct retention_rule){0}, err);
}

enum status s3_delete_bucket(struct s3_call *call, struct error *err)
{
    enum status status = bucket_delete(call->service->meta, call->bucket, err);
    status = s3_blame(call, status, ERR_NOT_FOUND, S3_NO_SUCH_BUCKET);
    status = s3_blame(call, status, ERR_EXISTS, S3_BUCKET_NOT_EMPTY);
    TRY(s3_blame(call, status, ERR_UNSUPPORTED, S3_ACCESS_DENIED));
    call->request->status = 204;
    return uploads_end_idle(call->service->meta, call->name, INT64_MAX, err);
}

enum status s3_head_bucket(struct s3_call *call, struct error *err)
{
    (void)call, (void)err;
    return OK;
}

enum status s3_get_location(struct s3_call *call, struct error *err)
{
    (void)err;
    s3_begin_xml(call->request, "LocationConstraint"); /* an empty one means us-east-1 */
    buf_put_text(&call->request->reply, "</LocationConstraint>");
    return OK;
}
