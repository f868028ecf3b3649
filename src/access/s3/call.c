/* S3's errors, and reading and changing names within a call's batch. */
#include "access/s3/call.h"

#include "access/auth/objects.h"
#include "format/text.h"
#include "table/usage.h"

#include <stdarg.h>
#include <stdio.h>

static const struct {
    unsigned status;
    const char *code;
} faults[] = {
    [S3_ACCESS_DENIED] = {403, "AccessDenied"},
    [S3_BAD_DIGEST] = {400, "BadDigest"},
    [S3_BAD_SHA256] = {400, "XAmzContentSHA256Mismatch"},
    [S3_BAD_SIGNATURE] = {403, "SignatureDoesNotMatch"},
    [S3_BUCKET_EXISTS] = {409, "BucketAlreadyOwnedByYou"},
    [S3_BUCKET_NOT_EMPTY] = {409, "BucketNotEmpty"},
    [S3_EXPIRED_TOKEN] = {400, "ExpiredToken"},
    [S3_INCOMPLETE_BODY] = {400, "IncompleteBody"},
    [S3_INTERNAL_ERROR] = {500, "InternalError"},
    [S3_INVALID_ARGUMENT] = {400, "InvalidArgument"},
    [S3_INVALID_BUCKET_NAME] = {400, "InvalidBucketName"},
    [S3_INVALID_BUCKET_STATE] = {409, "InvalidBucketState"},
    [S3_INVALID_DIGEST] = {400, "InvalidDigest"},
    [S3_INVALID_PART] = {400, "InvalidPart"},
    [S3_INVALID_PART_ORDER] = {400, "InvalidPartOrder"},
    [S3_INVALID_RANGE] = {416, "InvalidRange"},
    [S3_INVALID_REQUEST] = {400, "InvalidRequest"},
    [S3_INVALID_RETENTION] = {400, "InvalidRetentionPeriod"},
    [S3_INVALID_TAG] = {400, "InvalidTag"},
    [S3_INVALID_TOKEN] = {400, "InvalidToken"},
    [S3_KEY_TOO_LONG] = {400, "KeyTooLongError"},
    [S3_MALFORMED_AUTHORIZATION] = {400, "AuthorizationHeaderMalformed"},
    [S3_MALFORMED_XML] = {400, "MalformedXML"},
    [S3_METADATA_TOO_LARGE] = {400, "MetadataTooLarge"},
    [S3_METHOD_NOT_ALLOWED] = {405, "MethodNotAllowed"},
    [S3_NO_BUCKET_LOCK] = {404, "ObjectLockConfigurationNotFoundError"},
    [S3_NO_OBJECT_LOCK] = {404, "NoSuchObjectLockConfiguration"},
    [S3_NO_SUCH_BUCKET] = {404, "NoSuchBucket"},
    [S3_NO_SUCH_KEY] = {404, "NoSuchKey"},
    [S3_NO_SUCH_UPLOAD] = {404, "NoSuchUpload"},
    [S3_NO_SUCH_VERSION] = {404, "NoSuchVersion"},
    [S3_NOT_IMPLEMENTED] = {501, "NotImplemented"},
    [S3_PRECONDITION_FAILED] = {412, "PreconditionFailed"},
    [S3_SLOW_DOWN] = {503, "SlowDown"},
    [S3_TIME_SKEWED] = {403, "RequestTimeTooSkewed"},
    [S3_TOO_LARGE] = {400, "EntityTooLarge"},
    [S3_TOO_MANY_BUCKETS] = {400, "TooManyBuckets"},
    [S3_TOO_SMALL] = {400, "EntityTooSmall"},
    [S3_UNAVAILABLE] = {503, "ServiceUnavailable"},
};

enum status s3_fail(struct s3_call *call, struct error *err, enum s3_fault fault,
                    const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    call->fault = fault;
    return err->code = fault == S3_TOO_LARGE ? ERR_TOO_LARGE : ERR_INVALID;
}

enum status s3_blame(struct s3_call *call, enum status status, enum status when,
                     enum s3_fault fault)
{
    if (status == when)
        call->fault = fault;
    return status;
}

enum status s3_require(struct s3_call *call, enum right right, struct view name, struct error *err)
{
    return s3_blame(call, object_require_right(call->request->caller, right, name, err),
                    ERR_INVALID, S3_ACCESS_DENIED);
}

unsigned s3_fault_status(enum s3_fault fault)
{
    return faults[fault].status;
}

void s3_begin_xml(struct http_request *request, const char *root)
{
    http_set_header(request, "Content-Type", "application/xml");
    buf_printf(&request->reply, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<%s%s>", root,
               strcmp(root, "Error") ? " xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\"" : "");
}

void s3_put_fault(struct buf *out, enum s3_fault fault, const struct error *err)
{
    /* A message may quote any bytes of the request, and XML cannot hold them all. */
    struct error shown = *err;
    bool is_text = utf8_is_valid(view_text(shown.message));
    for (char *at = shown.message; *at != 0; at++)
        if ((uint8_t)*at < ' ' || ((uint8_t)*at > 127 && !is_text))
            *at = '?';
    xml_element(out, "Code", view_text(faults[fault].code));
    xml_element(out, "Message", view_text(shown.message));
}

bool s3_header_is_true(const struct s3_call *call, const char *name)
{
    const char *value = s3_header(call, name);
    return value != NULL && strcasecmp(value, "true") == 0;
}

json_t *s3_audit(struct s3_call *call, const char *kind, struct view name)
{
    json_t *event = json_pack("{ss so}", "event", kind, "name", json_lossy_string(name));
    if (call->events == NULL)
        call->events = json_array();
    json_array_append_new(call->events, event);
    return event;
}

enum status s3_query_count(struct s3_call *call, const char *name, int64_t *out, struct error *err)
{
    struct view text = http_query(call->request, name);
    if (text.data != NULL && (!view_to_integer(text, out) || *out < 0))
        return s3_fail(call, err, S3_INVALID_ARGUMENT, "%s must be a whole number", name);
    return OK;
}

enum status s3_xml_body(struct s3_call *call, const char *root, const struct xml_node **out,
                        struct error *err)
{
    *out = xml_parse(call->arena, buf_view(&call->request->body), root);
    return *out ? OK : s3_fail(call, err, S3_MALFORMED_XML, "the body is not XML of a %s", root);
}

enum status s3_check_elements(struct s3_call *call, const struct xml_node *node, const char *known,
                              struct error *err)
{
    for (const struct xml_node *child = node ? node->children : NULL; child; child = child->next) {
        bool is_known = false;
        for (struct view rest = view_text(known); rest.data != NULL;)
            is_known |= view_is(view_split(&rest, ' '), child->name);
        if (!is_known)
            return s3_fail(call, err, S3_NOT_IMPLEMENTED, "%.40s is not supported", child->name);
        if (xml_next(child) != NULL)
            return s3_fail(call, err, S3_MALFORMED_XML, "%s is given twice", child->name);
    }
    return OK;
}

enum status s3_check_key(struct s3_call *call, struct view key, struct error *err)
{
    if (key.size > S3_KEY_MAX_BYTES)
        return s3_fail(call, err, S3_KEY_TOO_LONG, "a key is limited to 1,024 bytes");
    if (!utf8_is_valid(key) || memchr(key.data, 0, key.size) != NULL)
        return s3_fail(call, err, S3_INVALID_ARGUMENT, "a key must be UTF-8, with no NUL");
    return OK;
}

struct view s3_name_of(struct s3_call *call, struct view bucket, struct view key)
{
    OWNED(buf_free) struct buf name = {0};
    buf_put_view(&name, bucket);
    buf_put_u8(&name, '/');
    buf_put_view(&name, key);
    return arena_copy(call->arena, buf_view(&name));
}

enum status s3_read_object(struct s3_call *call, struct view name, struct named_blob *out,
                           struct error *err)
{
    enum status status = name_read(&call->batch, call->arena, name, out, err);
    if (status == ERR_NOT_FOUND)
        return s3_fail(call, err, S3_NO_SUCH_KEY, "the key does not exist");
    return status;
}

enum status s3_read_source(struct s3_call *call, struct named_blob *out, struct error *err)
{
    struct view query = view_text(s3_header(call, "x-amz-copy-source"));
    struct view name = http_decode(call->arena, view_split(&query, '?'));
    if (query.data != NULL && (!view_is(view_split(&query, '='), "versionId") || !query.data))
        return s3_fail(call, err, S3_INVALID_ARGUMENT, "x-amz-copy-source takes only versionId");
    if (view_starts_with(name, view_text("/")))
        name = view_from(name, 1);
    struct view key = name;
    struct view bucket = view_split(&key, '/');
    if (key.size == 0)
        return s3_fail(call, err, S3_INVALID_ARGUMENT, "x-amz-copy-source must be BUCKET/KEY");
    TRY(s3_require(call, RIGHT_READ, name, err));
    struct bucket record;
    struct object_version version;
    TRY(s3_blame(call, bucket_read(&call->batch, bucket, &record, err), ERR_NOT_FOUND,
                 S3_NO_SUCH_BUCKET));
    TRY(s3_read_version(call, name, query, &version, err));
    if (version.is_marker)
        return s3_fail(call, err, S3_INVALID_REQUEST, "the source is a delete marker");
    *out = version.target;
    call->copied_id = record.versioning == VERSIONING_OFF ? (struct version_id){0} : version.id;
    if (s3_judge(call, "x-amz-copy-source-", out) != S3_PASSES)
        return s3_fail(call, err, S3_PRECONDITION_FAILED, "the source does not meet the condition");
    return OK;
}

void s3_reply_copied(struct s3_call *call, const char *root, const struct named_blob *copy)
{
    struct buf *out = &call->request->reply;
    if (call->copied_id.text[0] != 0)
        http_set_header(call->request, "x-amz-copy-source-version-id", "%s", call->copied_id.text);
    s3_begin_xml(call->request, root);
    xml_time(out, "LastModified", copy->modified_ms);
    xml_element(out, "ETag", view_text(s3_etag(copy).text));
    s3_put_checksums(out, copy->attributes);
    buf_printf(out, "</%s>", root);
}

enum status s3_stage_version(struct s3_call *call, struct view name, struct object_version *version,
                             struct error *err)
{
    const struct named_blob *target = version->is_marker ? NULL : &version->target;
    struct named_blob old;
    enum status status = name_read(&call->batch, call->arena, name, &old, err);
    if (status != OK && status != ERR_NOT_FOUND)
        return status;
    /* A table may hold a name whose object was deleted, and trusts what it once checked there. */
    bool changes = status == OK
                       ? target == NULL || !view_equal(MAP_KEY(target->blob), MAP_KEY(old.blob))
                       : target != NULL;
    if (changes)
        TRY(s3_blame(call,
                     (target ? table_check_overwrite : table_check_delete)(&call->batch, name, err),
                     ERR_FENCED, S3_ACCESS_DENIED));
    return s3_blame(call, version_add(&call->batch, name, version, err), ERR_INVALID,
                    S3_INVALID_REQUEST);
}

enum status s3_stage_object(struct s3_call *call, const struct named_blob *target,
                            struct error *err)
{
    struct object_version version = {*target, .lock = call->lock};
    TRY(s3_stage_version(call, call->name, &version, err));
    s3_send_version(call, &version);
    if (call->lock.mode != RETENTION_NONE || call->lock.hold != LEGAL_HOLD_UNSET)
        s3_audit_lock(call, "object-locked", call->name, &version);
    return OK;
}
