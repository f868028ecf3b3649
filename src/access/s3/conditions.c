/* ETags, and the headers that make a call depend on an object's ETag or age. */
#include "access/s3/call.h"
#include "format/timestamp.h"

#include <stdio.h>
#include <time.h>

#define HTTP_DATE "%a, %d %b %Y %H:%M:%S GMT"

struct s3_text s3_etag(const struct named_blob *object)
{
    struct s3_text out;
    OWNED(buf_free) struct buf etag = {0};
    buf_put_view(&etag, attribute_get(object->attributes, ATTRIBUTE_ETAG));
    /* Our own files have no MD5. No client takes this form, a multipart upload's, for one. */
    if (etag.size == 0) {
        struct digest id = {sizeof object->blob};
        memcpy(id.bytes, &object->blob, id.size);
        buf_printf(&etag, "%s-1", digest_hex(id).text);
    }
    snprintf(out.text, sizeof out.text, "\"%s\"", buf_text(&etag));
    return out;
}

bool s3_etag_matches(struct view etags, const struct named_blob *object)
{
    struct s3_text quoted = s3_etag(object);
    struct view bare = view_of(quoted.text + 1, strlen(quoted.text) - 2);
    while (etags.data != NULL) {
        struct view etag = view_trim(view_split(&etags, ','));
        if (view_starts_with(etag, view_text("W/")))
            etag = view_from(etag, 2);
        if (view_is(etag, "*") || view_is(etag, quoted.text) || view_equal(etag, bare))
            return true;
    }
    return false;
}

struct s3_text s3_http_date(int64_t time_ms)
{
    struct s3_text out;
    struct tm parts;
    strftime(out.text, sizeof out.text, HTTP_DATE, gmtime_r(&(time_t){time_ms / 1000}, &parts));
    return out;
}

struct s3_text s3_exact_time(int64_t time_ms)
{
    struct s3_text out = {0};
    *timestamp_print((uint8_t *)out.text, time_ms * 1000,
                     (struct time_style){ZONE_Z, .digits = 3}) = 0;
    return out;
}

bool s3_parse_time(struct view text, int64_t *time_ms)
{
    int64_t micros = 0;
    bool parsed = timestamp_parse(text, &micros, &(struct time_style){0}, &(bool){0});
    *time_ms = micros / 1000;
    return parsed;
}

/* S3_PASSES if nothing is asked. The date counts only without an ETag, and if it is well formed. */
static enum s3_verdict compare(struct s3_call *call, const char *prefix, const char *etag_header,
                               const char *date_header, const struct named_blob *object)
{
    const char *etags = s3_header(call, arena_printf(call->arena, "%s%s", prefix, etag_header));
    if (etags != NULL)
        return s3_etag_matches(view_text(etags), object) ? S3_UNCHANGED : S3_CHANGED;
    const char *date = s3_header(call, arena_printf(call->arena, "%s%s", prefix, date_header));
    struct tm parts = {0};
    if (date == NULL || strptime(date, HTTP_DATE, &parts) == NULL)
        return S3_PASSES;
    return object->modified_ms / 1000 <= timegm(&parts) ? S3_UNCHANGED : S3_CHANGED;
}

enum s3_verdict s3_judge(struct s3_call *call, const char *prefix, const struct named_blob *object)
{
    if (compare(call, prefix, "If-Match", "If-Unmodified-Since", object) == S3_CHANGED)
        return S3_CHANGED;
    if (compare(call, prefix, "If-None-Match", "If-Modified-Since", object) == S3_UNCHANGED)
        return S3_UNCHANGED;
    return S3_PASSES;
}

enum status s3_check_write_conditions(struct s3_call *call, struct error *err)
{
    struct named_blob object;
    enum status status = name_read(&call->batch, call->arena, call->name, &object, err);
    if (status == ERR_NOT_FOUND)
        return s3_header(call, "If-Match") ? s3_read_object(call, call->name, &object, err) : OK;
    if (status == OK && s3_judge(call, "", &object) != S3_PASSES)
        return s3_fail(call, err, S3_PRECONDITION_FAILED, "the object does not meet the condition");
    return status;
}
