#include "access/s3/reply.h"

#include <stdio.h>
#include <time.h>

void xml_begin(struct http_request *request, const char *root)
{
    http_set_header(request, "Content-Type", "application/xml");
    buf_printf(&request->reply, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<%s%s>", root,
               strcmp(root, "Error") ? " xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\"" : "");
}

void xml_element(struct buf *out, const char *name, struct view text)
{
    buf_printf(out, "<%s>", name);
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        if (byte == '"')
            buf_put_text(out, "&quot;");
        else if (byte < ' ' || strchr("<>&", byte) != NULL)
            buf_printf(out, "&#%d;", byte);
        else
            buf_put_u8(out, byte);
    }
    buf_printf(out, "</%s>", name);
}

/* It has the form of a multipart upload's, so that no client takes it for an MD5. */
struct s3_text s3_etag(const struct named_blob *object)
{
    struct s3_text out = {"\""};
    for (size_t i = 0; i < sizeof object->blob.bytes; i++)
        snprintf(out.text + 1 + 2 * i, 6, "%02x-1\"", object->blob.bytes[i]);
    return out;
}

struct s3_text s3_time(int64_t time_ms, const char *format)
{
    struct s3_text out;
    struct tm parts;
    strftime(out.text, sizeof out.text, format, gmtime_r(&(time_t){time_ms / 1000}, &parts));
    return out;
}

enum status s3_check_request(struct http_request *request, const char *const *parameters,
                             struct error *err)
{
    if (!view_is(request->parts[0], WAREHOUSE_BUCKET)) {
        request->parts[1] = (struct view){0};
        return error_set(err, ERR_NOT_FOUND, "the bucket does not exist");
    }
    const char *unknown = http_unknown_query(request, parameters);
    if (unknown != NULL) {
        request->status = 501;
        return error_set(err, ERR_UNSUPPORTED, "'%.40s' is not supported in this version", unknown);
    }
    http_set_header(request, "x-amz-bucket-region", S3_REGION);
    return OK;
}
