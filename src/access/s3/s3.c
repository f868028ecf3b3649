#include "access/s3/reply.h"

#include <inttypes.h>
#include <time.h>

#define HTTP_DATE "%a, %d %b %Y %H:%M:%S GMT"

static enum status list_buckets(struct http_request *request, struct error *err)
{
    (void)err;
    xml_begin(request, "ListAllMyBucketsResult");
    buf_put_text(&request->reply, "<Owner><ID>streamlake</ID></Owner><Buckets><Bucket>"
                                  "<Name>" WAREHOUSE_BUCKET "</Name>"
                                  "<CreationDate>1970-01-01T00:00:00.000Z</CreationDate>"
                                  "</Bucket></Buckets></ListAllMyBucketsResult>");
    return OK;
}

static enum status get_bucket(struct http_request *request, struct error *err)
{
    if (strcmp(request->method, "GET") == 0 && http_query(request, "location").data == NULL)
        return s3_list_objects(request, err);
    TRY(s3_check_request(request, (const char *const[]){"location", NULL}, err));
    xml_begin(request, "LocationConstraint"); /* an empty one means us-east-1 */
    buf_put_text(&request->reply, "</LocationConstraint>");
    return OK;
}

/* A header that is not one well-formed range is ignored, as HTTP says. */
static enum status apply_range(struct http_request *request, uint64_t size, struct error *err)
{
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
    if ((uint64_t)first >= size) {
        request->status = 416;
        return error_set(err, ERR_OUT_OF_RANGE, "the range starts past the end of the object");
    }
    last = MIN(last, (int64_t)size - 1);
    request->status = 206;
    request->blob_start = (uint64_t)first;
    request->blob_size = (uint64_t)(last - first + 1);
    http_set_header(request, "Content-Range", "bytes %" PRId64 "-%" PRId64 "/%" PRIu64, first, last,
                    size);
    return OK;
}

static bool names_etag(const char *header, struct s3_text etag)
{
    *strrchr(etag.text, '"') = 0;
    return strcmp(header, "*") == 0 || strstr(header, etag.text + 1) != NULL;
}

enum verdict {
    NOT_ASKED,
    UNCHANGED,
    CHANGED,
};

/* The date counts only if no ETag is given, and only if it is well formed. */
static enum verdict judge(const struct http_request *request, const struct named_blob *object,
                          const char *etag_header, const char *date_header)
{
    const char *etags = http_header(request, etag_header);
    if (etags != NULL)
        return names_etag(etags, s3_etag(object)) ? UNCHANGED : CHANGED;
    const char *date = http_header(request, date_header);
    struct tm parts = {0};
    if (date == NULL || strptime(date, HTTP_DATE, &parts) == NULL)
        return NOT_ASKED;
    return object->modified_ms / 1000 <= timegm(&parts) ? UNCHANGED : CHANGED;
}

static enum status get_object(struct http_request *request, struct error *err)
{
    if (request->parts[1].size == 0)
        return get_bucket(request, err);
    const struct s3_service *service = request->service;
    TRY(s3_check_request(
        request, (const char *const[]){"AWSAccessKeyId", "Signature", "Expires", NULL}, err));
    OWNED(buf_free) struct buf name = {0};
    buf_put_text(&name, WAREHOUSE_BUCKET "/");
    buf_put_view(&name, request->parts[1]);
    struct named_blob object;
    enum status status = name_get(service->meta, buf_view(&name), &object, err);
    TRY(status == ERR_NOT_FOUND ? error_set(err, status, "the key does not exist") : status);

    if (judge(request, &object, "If-Match", "If-Unmodified-Since") == CHANGED) {
        request->status = 412;
        return error_set(err, ERR_CONFLICT, "the object does not meet the condition");
    }
    http_set_header(request, "ETag", "%s", s3_etag(&object).text);
    http_set_header(request, "Last-Modified", "%s", s3_time(object.modified_ms, HTTP_DATE).text);
    if (judge(request, &object, "If-None-Match", "If-Modified-Since") == UNCHANGED) {
        request->status = 304;
        return OK;
    }
    http_set_header(request, "Accept-Ranges", "bytes");
    http_set_header(request, "Content-Type", "application/octet-stream");
    TRY(blob_open(service->blobs, object.blob, &request->blob, err));
    return apply_range(request, object.size, err);
}

static enum status refuse(struct http_request *request, struct error *err)
{
    request->status = 501;
    return error_set(err, ERR_UNSUPPORTED, "S3 is read-only in this version");
}

static void explain(struct http_request *request, const struct error *err)
{
    static const struct {
        unsigned status;
        const char *code;
    } codes[] = {
        {400, "InvalidArgument"},    {404, "NoSuchKey"},    {412, "PreconditionFailed"},
        {413, "EntityTooLarge"},     {416, "InvalidRange"}, {501, "NotImplemented"},
        {503, "ServiceUnavailable"},
    };
    const char *code = "InternalError";
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        code = codes[i].status == request->status ? codes[i].code : code;
    if (request->status == 404 && request->parts[1].size == 0)
        code = "NoSuchBucket";
    xml_begin(request, "Error");
    xml_element(&request->reply, "Code", view_text(code));
    xml_element(&request->reply, "Message", view_text(err->message));
    buf_put_text(&request->reply, "</Error>");
}

struct http_routes s3_routes(struct s3_service *service)
{
    static const struct http_route routes[] = {
        {"GET", "/", list_buckets},
        {"GET", "/*", get_bucket},
        {"GET", "/*/**", get_object},
        {NULL, "**", refuse},
    };
    return (struct http_routes){routes, COUNT_OF(routes), service, explain};
}
