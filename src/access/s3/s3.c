/* Finds a request's operation, streams its body, and runs it as one metadata commit. */
#include "access/auth/objects.h"
#include "access/s3/call.h"
#include "base/clock.h"

enum {
    ATTEMPTS_MAX = 100
};

enum scope {
    SERVICE,
    BUCKET,
    OBJECT,
};

enum operation_flag {
    STORES_BODY = 1,
    COPIES = 2,           /* it has x-amz-copy-source */
    MAKES_KEY = 4,        /* so the key must be a valid one */
    OWN_BUCKET = 8,       /* it sees for itself whether the bucket exists */
    OBJECT_CHECKSUM = 16, /* x-amz-checksum-* is about the object, and not the body */
    TAKES_VERSION = 32,   /* the parameter versionId */
};

struct s3_operation {
    enum scope scope;
    const char *method;
    const char *selector; /* a parameter that picks it */
    /* On the object or the bucket. With none, the bucket must be visible, and `run` asks for more.
     */
    enum right right;
    s3_handler *run;
    unsigned flags;
    s3_handler *prepare;    /* runs once, before the body arrives, and commits nothing */
    const char *parameters; /* the others that it takes, separated by spaces */
};

#define RENAME_SOURCE "x-amz-rename-source"
#define RESPONSE_HEADERS                                                             \
    "response-cache-control response-content-disposition response-content-encoding " \
    "response-content-language response-content-type response-expires"

/* The first match counts. */
static const struct s3_operation operations[] = {
    {SERVICE, "GET", NULL, RIGHT_NONE, s3_list_buckets, OWN_BUCKET,
     .parameters = "prefix max-buckets continuation-token"},
    {BUCKET, "HEAD", NULL, RIGHT_NONE, s3_head_bucket},
    {BUCKET, "GET", "location", RIGHT_NONE, s3_get_location},
    {BUCKET, "GET", "versioning", RIGHT_NONE, s3_get_versioning},
    {BUCKET, "GET", "object-lock", RIGHT_NONE, s3_get_lock_rule},
    {BUCKET, "GET", "versions", RIGHT_NONE, s3_list_versions,
     .parameters = "prefix delimiter encoding-type max-keys key-marker version-id-marker"},
    {BUCKET, "GET", "uploads", RIGHT_NONE, s3_list_uploads,
     .parameters = "prefix delimiter encoding-type max-uploads key-marker upload-id-marker"},
    {BUCKET, "GET", NULL, RIGHT_NONE, s3_list_objects,
     .parameters = "prefix delimiter encoding-type max-keys list-type marker start-after "
                   "continuation-token fetch-owner"},
    {BUCKET, "PUT", "versioning", RIGHT_ALTER, s3_put_versioning},
    {BUCKET, "PUT", "object-lock", RIGHT_ALTER, s3_put_lock_rule},
    {BUCKET, "PUT", NULL, RIGHT_CREATE, s3_create_bucket, OWN_BUCKET},
    {BUCKET, "POST", "delete", RIGHT_NONE, s3_delete_objects},
    {BUCKET, "DELETE", NULL, RIGHT_DELETE, s3_delete_bucket, OWN_BUCKET},
    {OBJECT, "HEAD", NULL, RIGHT_DESCRIBE, s3_get_object, TAKES_VERSION,
     .parameters = RESPONSE_HEADERS},
    {OBJECT, "GET", "tagging", RIGHT_READ, s3_get_tags, TAKES_VERSION},
    {OBJECT, "GET", "retention", RIGHT_DESCRIBE, s3_get_retention, TAKES_VERSION},
    {OBJECT, "GET", "legal-hold", RIGHT_DESCRIBE, s3_get_legal_hold, TAKES_VERSION},
    {OBJECT, "GET", "uploadId", RIGHT_WRITE, s3_list_parts,
     .parameters = "max-parts part-number-marker"},
    {OBJECT, "GET", NULL, RIGHT_READ, s3_get_object, TAKES_VERSION, .parameters = RESPONSE_HEADERS},
    {OBJECT, "PUT", "renameObject", RIGHT_WRITE, s3_rename_object, MAKES_KEY},
    {OBJECT, "PUT", "tagging", RIGHT_WRITE, s3_put_tags, TAKES_VERSION},
    {OBJECT, "PUT", "retention", RIGHT_ALTER, s3_put_retention, TAKES_VERSION},
    {OBJECT, "PUT", "legal-hold", RIGHT_ALTER, s3_put_legal_hold, TAKES_VERSION},
    {OBJECT, "PUT", "uploadId", RIGHT_WRITE, s3_copy_part, COPIES, s3_prepare_part_copy,
     "partNumber"},
    {OBJECT, "PUT", "uploadId", RIGHT_WRITE, s3_put_part, STORES_BODY, s3_prepare_part,
     "partNumber"},
    {OBJECT, "PUT", NULL, RIGHT_WRITE, s3_copy_object, MAKES_KEY | COPIES},
    {OBJECT, "PUT", NULL, RIGHT_WRITE, s3_put_object, MAKES_KEY | STORES_BODY, s3_prepare_put},
    {OBJECT, "POST", "uploads", RIGHT_WRITE, s3_create_upload, MAKES_KEY},
    {OBJECT, "POST", "uploadId", RIGHT_WRITE, s3_complete_upload, OBJECT_CHECKSUM},
    {OBJECT, "DELETE", "tagging", RIGHT_WRITE, s3_delete_tags, TAKES_VERSION},
    {OBJECT, "DELETE", "uploadId", RIGHT_WRITE, s3_abort_upload},
    {OBJECT, "DELETE", NULL, RIGHT_DELETE, s3_delete_object, TAKES_VERSION},
};

static struct s3_call *call_of(struct http_receiver *receiver)
{
    return CONTAINER_OF(receiver, struct s3_call, receiver);
}

static enum status find_operation(struct s3_call *call, struct error *err)
{
    struct http_request *request = call->request;
    enum scope scope = call->key.size > 0 ? OBJECT : call->bucket.size > 0 ? BUCKET : SERVICE;
    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        const struct s3_operation *found = call->operation = &operations[i];
        if (found->scope == scope && strcmp(found->method, request->method) == 0 &&
            (found->selector == NULL || http_query(request, found->selector).data != NULL) &&
            (!(found->flags & COPIES) || s3_header(call, "x-amz-copy-source") != NULL))
            return OK;
    }
    return s3_fail(call, err, S3_NOT_IMPLEMENTED, "this call is not supported");
}

/* A parameter that we do not know may ask for something else, as in PUT key?acl. */
static enum status check_parameters(struct s3_call *call, struct error *err)
{
    const struct s3_operation *operation = call->operation;
    const char *known = arena_printf(
        call->arena, "AWSAccessKeyId Signature Expires content-type content-md5 %s %s %s",
        operation->flags & TAKES_VERSION ? "versionId" : "",
        operation->selector ? operation->selector : "",
        operation->parameters ? operation->parameters : "");
    const char *unknown = http_unknown_query(call->request, known);
    return unknown ? s3_fail(call, err, S3_NOT_IMPLEMENTED, "'%.40s' is not supported", unknown)
                   : OK;
}

struct header_search {
    const struct s3_operation *operation;
    const char *found;
};

static bool is_taken(const struct s3_operation *operation, const char *name, const char *value)
{
    if (strcasecmp(name, "x-amz-bucket-object-lock-enabled") == 0)
        return operation->run == s3_create_bucket && strcasecmp(value, "true") == 0;
    if (operation->run == s3_rename_object)
        return strncasecmp(name, RENAME_SOURCE, strlen(RENAME_SOURCE)) == 0;
    return operation->flags & MAKES_KEY && s3_is_lock_header(name);
}

/* To ignore one of these would be to promise what we do not do. */
static void find_unsupported(void *context, const char *name, const char *value)
{
    struct header_search *search = context;
    static const char *const prefixes[] = {"x-amz-server-side-encryption",
                                           "x-amz-object-lock-",
                                           "x-amz-bucket-object-lock-enabled",
                                           "x-amz-write-offset-",
                                           "x-amz-if-match-",
                                           RENAME_SOURCE,
                                           "content-range"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncasecmp(name, prefixes[i], strlen(prefixes[i])) == 0 &&
            strcasecmp(value, "false") != 0 && !is_taken(search->operation, name, value))
            search->found = name;
}

static enum status check_request(struct s3_call *call, struct error *err)
{
    TRY(check_parameters(call, err));
    struct header_search unsupported = {call->operation};
    http_each_header(call->request, find_unsupported, &unsupported);
    if (unsupported.found != NULL)
        return s3_fail(call, err, S3_NOT_IMPLEMENTED, "%.60s is not supported", unsupported.found);
    /* Not even a page that was served from this port may POST without a signature. */
    if (call->request->caller == NULL && strcmp(call->request->method, "POST") == 0 &&
        s3_header(call, "Origin") != NULL)
        return s3_fail(call, err, S3_ACCESS_DENIED, "requests from web pages are not allowed");
    return call->operation->flags & MAKES_KEY ? s3_check_key(call, call->key, err) : OK;
}

static enum status check_right(struct s3_call *call, struct error *err)
{
    const struct caller *caller = call->request->caller;
    if (call->operation->right != RIGHT_NONE)
        TRY(s3_require(call, call->operation->right, call->name, err));
    else if (call->operation->scope == BUCKET && !bucket_is_visible(caller, call->bucket))
        return s3_blame(call,
                        caller_refuse(caller, err, "use bucket %.*s", VIEW_ARGS(call->bucket)),
                        ERR_INVALID, S3_ACCESS_DENIED);
    if (call->operation->right == RIGHT_CREATE || call->operation->run == s3_delete_bucket)
        caller_audit_allowed(caller, "change the buckets");
    return OK;
}

static enum status enter_bucket(struct s3_call *call, struct error *err)
{
    TRY(s3_blame(call, bucket_read(&call->batch, call->bucket, &call->record, err), ERR_NOT_FOUND,
                 S3_NO_SUCH_BUCKET));
    const char *method = call->operation->method;
    if (strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0)
        return OK;
    return s3_blame(call, bucket_admit_writer(&call->batch, &call->record, err), ERR_INVALID,
                    S3_ACCESS_DENIED);
}

/* Runs a handler on a new batch. */
static enum status enter(struct s3_call *call, s3_handler *handler, struct error *err)
{
    struct http_request *request = call->request;
    request->status = 0;
    request->reply.size = request->headers.count = 0;
    blob_close(&request->blob);
    http_set_header(request, "x-amz-bucket-region", S3_REGION);
    batch_free(&call->batch);
    json_array_clear(call->events);
    call->now_ms = clock_now_ms(&system_clock);
    if (!(call->operation->flags & OWN_BUCKET))
        TRY(enter_bucket(call, err));
    return handler(call, err);
}

static enum status receive(struct http_receiver *receiver, struct view bytes, struct error *err)
{
    return s3_payload_add(call_of(receiver), bytes, err);
}

static void release(struct http_receiver *receiver)
{
    struct s3_call *call = call_of(receiver);
    s3_payload_free(call);
    buf_free(&call->attributes);
    json_decref(call->events);
    batch_free(&call->batch);
}

static enum status begin(struct http_request *request, struct error *err)
{
    struct s3_service *service = request->service;
    struct s3_call *call = arena_alloc(&request->arena, sizeof *call);
    *call = (struct s3_call){{receive, release},
                             request,
                             service,
                             &request->arena,
                             .bucket = request->parts[0],
                             .key = request->parts[1],
                             .batch = {.meta = service->meta}};
    request->receiver = &call->receiver;
    call->name = s3_name_of(call, call->bucket, call->key);
    TRY(s3_log_in(call, err));
    /* Rights go by BUCKET/KEY, so a bucket's name must not reach into a key. */
    if (call->bucket.size > 0 && memchr(call->bucket.data, '/', call->bucket.size) != NULL)
        return s3_fail(call, err, S3_INVALID_BUCKET_NAME, "a bucket's name has no slash");
    TRY(find_operation(call, err));
    TRY(check_request(call, err));
    TRY(check_right(call, err));
    const struct s3_operation *operation = call->operation;
    if (operation->flags & STORES_BODY)
        TRY(s3_payload_store(call, err));
    if (!(operation->flags & COPIES)) /* which leaves no room for a body */
        TRY(s3_payload_begin(call, !(operation->flags & OBJECT_CHECKSUM), err));
    return operation->prepare ? enter(call, operation->prepare, err) : OK;
}

static void audit_events(struct s3_call *call, bool is_certain)
{
    const struct caller *caller = call->request->caller;
    if (caller == NULL || json_array_size(call->events) == 0)
        return;
    for (size_t i = 0; i < json_array_size(call->events); i++) {
        json_t *event = json_array_get(call->events, i);
        if (!is_certain)
            json_set_text(event, "outcome", "unknown");
        audit_add(caller->auth->audit, caller_sign_event(caller, json_deep_copy(event)), false);
    }
    audit_flush(caller->auth->audit);
}

static enum status attempt(struct s3_call *call, struct error *err)
{
    TRY(enter(call, call->operation->run, err));
    enum status status = batch_commit(&call->batch, err);
    if (status == OK || status == ERR_UNKNOWN_OUTCOME)
        audit_events(call, status == OK);
    return status;
}

/* A blob that is gone means that its name changed after it was read. */
static bool lost_race(const struct s3_call *call, enum status status)
{
    return call->fault == S3_NO_FAULT && (status == ERR_CONFLICT || status == ERR_NOT_FOUND);
}

static enum status handle(struct http_request *request, struct error *err)
{
    struct s3_call *call = call_of(request->receiver);
    if (!(call->operation->flags & COPIES))
        TRY(s3_payload_end(call, err));
    enum status status = attempt(call, err);
    if (!lost_race(call, status))
        return status;
    LOCKED(&call->service->contention);
    for (int left = ATTEMPTS_MAX; left > 0 && lost_race(call, status); left--)
        status = attempt(call, err);
    return status;
}

static void explain(struct http_request *request, const struct error *err)
{
    /* A request that has no call was refused at the gate. */
    struct s3_call *call = request->receiver ? call_of(request->receiver) : NULL;
    enum s3_fault fault = request->status == 403 ? S3_ACCESS_DENIED : S3_NO_FAULT;
    fault = call ? call->fault : fault;
    if (fault == S3_NO_FAULT)
        fault = (call && lost_race(call, err->code)) || http_status_of(err->code) == 503
                    ? S3_UNAVAILABLE
                    : S3_INTERNAL_ERROR;
    request->status = s3_fault_status(fault);
    if (call != NULL)
        s3_explain_marker(call);
    s3_begin_xml(request, "Error");
    s3_put_fault(&request->reply, fault, err);
    buf_put_text(&request->reply, "</Error>");
}

struct http_routes s3_routes(struct s3_service *service)
{
    /* Logins and rights are checked in `begin`. */
    static const struct http_route routes[] = {
        {NULL, "/*/**", handle, begin, NEEDS_NOTHING},
        {NULL, "/*", handle, begin, NEEDS_NOTHING},
        {NULL, "/", handle, begin, NEEDS_NOTHING},
    };
    pthread_mutex_init(&service->contention, NULL);
    return (struct http_routes){routes, COUNT_OF(routes), service, explain};
}
