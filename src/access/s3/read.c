/* GetObject and HeadObject. */
#include "access/s3/call.h"

#include <inttypes.h>

/* A header that is not one well-formed range is ignored, as HTTP says. */
static enum status apply_range(struct s3_call *call, uint64_t size, struct error *err)
{
    struct http_request *request = call->request;
    request->blob_size = size;
    struct view last_text = view_text(http_header(request, "Range"));
    if (!view_is(view_split(&last_text, '='), "bytes") || last_text.data == NULL)
        return OK;
    struct view first_text = view_split(&last_text, '-');
    int64_t first = 0;
    int64_t last = INT64_MAX;
    if (last_text.data == NULL || first_text.size + last_text.size == 0 ||
        (first_text.size > 0 && !view_to_integer(first_text, &first)) ||
        (last_text.size > 0 && !view_to_integer(last_text, &last)) || last < first)
        return OK;
    if (first_text.size == 0) {
        first = (int64_t)size - MIN(last, (int64_t)size);
        last = INT64_MAX;
    }
    if ((uint64_t)first >= size)
        return s3_fail(call, err, S3_INVALID_RANGE, "the range starts past the end of the object");
    last = MIN(last, (int64_t)size - 1);
    request->status = 206;
    request->blob_start = (uint64_t)first;
    request->blob_size = (uint64_t)(last - first + 1);
    http_set_header(request, "Content-Range", "bytes %" PRId64 "-%" PRId64 "/%" PRIu64, first, last,
                    size);
    return OK;
}

/* A parameter such as response-content-type takes the place of the stored header. */
static void send_metadata(struct s3_call *call, struct view attributes)
{
    for (const char *const *name = s3_content_headers; *name != NULL; name++) {
        struct view value =
            http_query(call->request, arena_printf(call->arena, "response-%s", *name));
        if (value.data == NULL)
            value = attribute_get(attributes, *name);
        if (value.data == NULL && strcmp(*name, "content-type") == 0)
            value = view_text("application/octet-stream");
        if (value.data != NULL)
            http_set_header(call->request, *name, "%.*s", VIEW_ARGS(value));
    }
    s3_send_attributes(call, attributes, s3_is_user_metadata);
    size_t tags = 0;
    struct cursor in = cursor_of(attribute_get(attributes, ATTRIBUTE_TAGS));
    for (struct attribute tag; attribute_next(&in, &tag);)
        tags++;
    if (tags > 0)
        http_set_header(call->request, "x-amz-tagging-count", "%zu", tags);
}

enum status s3_get_object(struct s3_call *call, struct error *err)
{
    struct http_request *request = call->request;
    struct object_version version;
    TRY(s3_read_addressed(call, &version, err));
    struct named_blob object = version.target;
    enum s3_verdict verdict = s3_judge(call, "", &object);
    if (verdict == S3_CHANGED)
        return s3_fail(call, err, S3_PRECONDITION_FAILED, "the object does not meet the condition");
    http_set_header(request, "ETag", "%s", s3_etag(&object).text);
    http_set_header(request, "Last-Modified", "%s", s3_http_date(object.modified_ms).text);
    /* A browser must not run an object as a page that has this port's origin. */
    http_set_header(request, "Content-Security-Policy", "sandbox");
    http_set_header(request, "X-Content-Type-Options", "nosniff");
    if (verdict == S3_UNCHANGED) {
        request->status = 304;
        return OK;
    }
    http_set_header(request, "Accept-Ranges", "bytes");
    send_metadata(call, object.attributes);
    s3_send_lock(call, version.lock);
    TRY(blob_open(call->service->blobs, object.blob, &request->blob, err));
    blob_pin(request->blob);
    TRY(apply_range(call, object.size, err));
    /* A client checks whatever checksum it gets against the bytes that it gets. */
    if (request->status != 206 && s3_header(call, "x-amz-checksum-mode") != NULL)
        s3_send_attributes(call, object.attributes, s3_is_checksum);
    return OK;
}
