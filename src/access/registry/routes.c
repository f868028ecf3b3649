/* Each handler turns a request into a call of the registry. A route's first wildcard is a subject,
 * but below /schemas, and its second is a version. */
#include "access/registry/routes.h"

#include "access/auth/caller.h"
#include "access/http/guard.h"
#include "base/hex.h"
#include "schema/registry.h"

#define CONTENT_TYPE "application/vnd.schemaregistry.v1+json"

struct exchange {
    struct http_request *request;
    struct registry_call call;
    json_t *body;
};

static void exchange_free(struct exchange *exchange)
{
    registry_call_free(&exchange->call);
    json_decref(exchange->body);
}

/* Python's client sends `True`. */
static bool flag(struct http_request *request, const char *name)
{
    struct view value = http_query(request, name);
    return value.data != NULL && strcasecmp((const char *)value.data, "true") == 0;
}

static struct exchange exchange_of(struct http_request *request, struct error *err)
{
    return (struct exchange){
        request,
        {
            .batch.meta = request->service,
            .err = err,
            .id = -1,
            .deleted = flag(request, "deleted"),
            .deleted_only = flag(request, "deletedOnly") || flag(request, "deleted_only"),
            .normalize = flag(request, "normalize"),
            .serialized = view_is(http_query(request, "format"), "serialized"),
            .permanent = flag(request, "permanent"),
            .force = flag(request, "force"),
            .inherit = flag(request, "defaultToGlobal"),
        },
    };
}

/* Takes the reference to `json`. */
static enum status reply(struct http_request *request, json_t *json)
{
    json_to_buf(json, &request->reply);
    json_decref(json);
    http_set_header(request, "Content-Type", CONTENT_TYPE);
    return OK;
}

/* Handlers leave Confluent's code in the status, which is the code's first three digits. */
static void explain(struct http_request *request, const struct error *err)
{
    unsigned code = request->status == 500   ? 50001
                    : request->status == 403 ? 40301
                                             : request->status;
    request->status = code < 1000 ? code : code / 100;
    reply(request, json_pack("{si so}", "error_code", (int)code, "message",
                             json_lossy_string(view_text(err->message))));
}

static enum status refuse(struct exchange *exchange, unsigned code, const char *message)
{
    exchange->request->status = code;
    return error_set(exchange->call.err, ERR_INVALID, "%s", message);
}

static enum status run(struct exchange *exchange, registry_operation *operation)
{
    enum status status = registry_run(&exchange->call, operation);
    if (status != OK)
        exchange->request->status = exchange->call.code;
    return status;
}

static enum status reply_result(struct exchange *exchange)
{
    return reply(exchange->request, json_incref(exchange->call.result));
}

static enum status reply_page(struct exchange *exchange, const json_t *list)
{
    int64_t offset;
    int64_t limit;
    if (!view_to_integer(http_query(exchange->request, "offset"), &offset) || offset < 0)
        offset = 0;
    if (!view_to_integer(http_query(exchange->request, "limit"), &limit) || limit < 0)
        limit = INT64_MAX;
    json_t *page = json_array();
    for (size_t i = (size_t)offset; i < json_array_size(list) && limit-- > 0; i++)
        json_array_append(page, json_array_get(list, i));
    return reply(exchange->request, page);
}

static enum status read_body(struct exchange *exchange)
{
    struct http_request *request = exchange->request;
    /* A page in a browser cannot send these types to another site without asking first. */
    struct view type = view_text(http_header(request, "Content-Type"));
    if (!view_starts_with(type, view_text("application/vnd.schemaregistry")) &&
        !view_starts_with(type, view_text("application/json")) &&
        !view_starts_with(type, view_text("application/octet-stream")))
        return refuse(exchange, 415, "the Content-Type must be " CONTENT_TYPE);
    exchange->call.body = exchange->body = json_from_view(buf_view(&request->body));
    return json_is_object(exchange->body) ? OK
                                          : refuse(exchange, 400, "the body is not a JSON object");
}

/* A reference shows what it names, through errors and through conversion. */
static enum status require_references(struct exchange *exchange)
{
    size_t i;
    const json_t *reference;
    json_array_foreach(json_object_get(exchange->body, "references"), i, reference)
        TRY(http_require(exchange->request, RIGHT_READ, RESOURCE_SUBJECT,
                         json_view(json_object_get(reference, "subject")), exchange->call.err));
    return OK;
}

static enum status run_on_subject(struct exchange *exchange, registry_operation *operation)
{
    struct http_request *request = exchange->request;
    struct registry_call *call = &exchange->call;
    struct view version = request->parts[1];
    call->subject = (const char *)request->parts[0].data;
    if (call->subject != NULL && strlen(call->subject) != request->parts[0].size)
        return refuse(exchange, REGISTRY_BAD_SUBJECT, "A subject's name cannot have a NUL");
    if (view_is(version, "latest") || view_is(version, "-1"))
        call->version = VERSION_LATEST;
    else if (version.data != NULL && (!view_to_integer(version, &call->version) ||
                                      call->version < 1 || call->version > INT32_MAX))
        return refuse(exchange, REGISTRY_BAD_VERSION,
                      "A version must be from 1 to 2^31 - 1, or the string \"latest\"");
    if (strcmp(request->method, "POST") == 0 || strcmp(request->method, "PUT") == 0) {
        TRY(read_body(exchange));
        TRY(require_references(exchange));
    }
    return run(exchange, operation);
}

static enum status answer(struct http_request *request, registry_operation *operation,
                          struct error *err)
{
    OWNED(exchange_free) struct exchange exchange = exchange_of(request, err);
    TRY(run_on_subject(&exchange, operation));
    return json_is_array(exchange.call.result) ? reply_page(&exchange, exchange.call.result)
                                               : reply_result(&exchange);
}

#define PLAIN_HANDLER(name)                                                          \
    static enum status name##_route(struct http_request *request, struct error *err) \
    {                                                                                \
        return answer(request, registry_##name, err);                                \
    }

PLAIN_HANDLER(register)
PLAIN_HANDLER(look_up)
PLAIN_HANDLER(get_version)
PLAIN_HANDLER(list_versions)
PLAIN_HANDLER(list_referrers)
PLAIN_HANDLER(delete)
PLAIN_HANDLER(get_config)
PLAIN_HANDLER(set_config)
PLAIN_HANDLER(delete_config)
PLAIN_HANDLER(get_mode)
PLAIN_HANDLER(set_mode)
PLAIN_HANDLER(delete_mode)

static enum status test_compatibility(struct http_request *request, struct error *err)
{
    OWNED(exchange_free) struct exchange exchange = exchange_of(request, err);
    TRY(run_on_subject(&exchange, registry_test_compatibility));
    if (!flag(request, "verbose"))
        json_object_del(exchange.call.result, "messages");
    return reply_result(&exchange);
}

static enum status reply_text(struct exchange *exchange)
{
    const json_t *text = json_object_get(exchange->call.result, "schema");
    buf_put_view(&exchange->request->reply, json_view(text));
    http_set_header(exchange->request, "Content-Type", CONTENT_TYPE);
    return OK;
}

static enum status get_version_text(struct http_request *request, struct error *err)
{
    OWNED(exchange_free) struct exchange exchange = exchange_of(request, err);
    TRY(run_on_subject(&exchange, registry_get_version));
    return reply_text(&exchange);
}

/* A new array of the result's subjects, or versions, that the caller has this right to. */
static json_t *visible(const struct exchange *exchange, enum right right, struct view prefix)
{
    json_t *list = json_array();
    size_t i;
    json_t *item;
    prefix = view_is(prefix, ":*:") ? (struct view){0} : prefix; /* "in every context" */
    json_array_foreach(exchange->call.result, i, item) {
        struct view subject =
            json_view(json_is_object(item) ? json_object_get(item, "subject") : item);
        if ((prefix.size == 0 || view_starts_with(subject, prefix)) &&
            http_allows(exchange->request, right, RESOURCE_SUBJECT, subject))
            json_array_append(list, item);
    }
    return list;
}

static enum status list_subjects(struct http_request *request, struct error *err)
{
    OWNED(exchange_free) struct exchange exchange = exchange_of(request, err);
    TRY(run(&exchange, registry_list_subjects));
    struct view prefix = http_query(request, "subjectPrefix");
    json_auto_t *list =
        visible(&exchange, RIGHT_DESCRIBE, prefix.data ? prefix : http_query(request, "subject"));
    return reply_page(&exchange, list);
}

static enum status list_schemas(struct http_request *request, struct error *err)
{
    OWNED(exchange_free) struct exchange exchange = exchange_of(request, err);
    TRY(run(&exchange, registry_list_schemas));
    json_auto_t *list = visible(&exchange, RIGHT_READ, http_query(request, "subjectPrefix"));
    bool latest_only = flag(request, "latestOnly");
    for (size_t i = json_array_size(list); latest_only && i-- > 1;)
        if (json_equal(json_object_get(json_array_get(list, i), "subject"),
                       json_object_get(json_array_get(list, i - 1), "subject")))
            json_array_remove(list, i - 1);
    size_t i;
    json_t *version;
    json_array_foreach(list, i, version) {
        exchange.call.id = json_get_integer(version, "id");
        TRY(run(&exchange, registry_get_schema));
        json_object_update(version, exchange.call.result);
    }
    return reply_page(&exchange, list);
}

static enum status read_schema_name(struct exchange *exchange)
{
    struct registry_call *call = &exchange->call;
    struct view name = exchange->request->parts[0];
    if (uuid_parse(name, &call->guid) ||
        (view_to_integer(name, &call->id) && call->id >= 0 && call->id <= INT32_MAX))
        return OK;
    return refuse(exchange, REGISTRY_NO_SCHEMA, "Schema not found");
}

/* A schema may be read by those who may read one of its subjects. */
static enum status fetch_schema(struct exchange *exchange)
{
    struct http_request *request = exchange->request;
    TRY(read_schema_name(exchange));
    if (request->caller != NULL) {
        exchange->call.deleted = true;
        exchange->call.deleted_only = false;
        TRY(run(exchange, registry_list_uses));
        json_auto_t *uses = visible(exchange, RIGHT_READ, (struct view){0});
        if (json_array_size(exchange->call.result) == 0)
            return refuse(exchange, REGISTRY_NO_SCHEMA, "Schema not found");
        if (json_array_size(uses) == 0)
            return http_refuse_if(request, caller_refuse(request->caller, exchange->call.err,
                                                         "read a subject of schema %.*s",
                                                         VIEW_ARGS(request->parts[0])));
    }
    return run(exchange, registry_get_schema);
}

static enum status get_schema(struct http_request *request, struct error *err)
{
    OWNED(exchange_free) struct exchange exchange = exchange_of(request, err);
    TRY(fetch_schema(&exchange));
    return reply_result(&exchange);
}

static enum status get_schema_text(struct http_request *request, struct error *err)
{
    OWNED(exchange_free) struct exchange exchange = exchange_of(request, err);
    TRY(fetch_schema(&exchange));
    return reply_text(&exchange);
}

static enum status reply_uses(struct http_request *request, bool with_versions, struct error *err)
{
    OWNED(exchange_free) struct exchange exchange = exchange_of(request, err);
    TRY(read_schema_name(&exchange));
    TRY(run(&exchange, registry_list_uses));
    json_auto_t *uses = visible(&exchange, RIGHT_READ, (struct view){0});
    json_auto_t *list = json_array();
    size_t i;
    const json_t *use;
    json_array_foreach(uses, i, use) {
        json_t *subject = json_object_get(use, "subject");
        if (with_versions)
            json_array_append_new(list, json_pack("{sO sO}", "subject", subject, "version",
                                                  json_object_get(use, "version")));
        else if (!json_equal(subject, json_array_get(list, json_array_size(list) - 1)))
            json_array_append(list, subject);
    }
    return reply_page(&exchange, list);
}

static enum status list_schema_subjects(struct http_request *request, struct error *err)
{
    return reply_uses(request, false, err);
}

static enum status list_schema_versions(struct http_request *request, struct error *err)
{
    return reply_uses(request, true, err);
}

static enum status list_types(struct http_request *request, struct error *err)
{
    (void)err;
    return reply(request, json_pack("[sss]", "JSON", "PROTOBUF", "AVRO"));
}

static enum status list_contexts(struct http_request *request, struct error *err)
{
    (void)err;
    return reply(request, json_pack("[s]", "."));
}

static enum status greet(struct http_request *request, struct error *err)
{
    (void)err;
    return reply(request, json_object());
}

/* Serializers ask for a topic's associations first, and go on after a 404. */
static enum status no_such_route(struct http_request *request, struct error *err)
{
    return error_set(err, ERR_NOT_FOUND, "the registry has no %s %s", request->method,
                     request->path);
}

struct http_routes registry_routes(struct meta *meta)
{
    static const struct http_route routes[] = {
        {"GET", "/registry", greet, NEEDS_LOGIN},
        {"GET", "/registry/", greet, NEEDS_LOGIN},
        {"GET", "/registry/contexts", list_contexts, NEEDS_LOGIN},
        {"GET", "/registry/schemas", list_schemas, NEEDS_LOGIN},
        {"GET", "/registry/schemas/types", list_types, NEEDS_LOGIN},
        {"GET", "/registry/schemas/guids/*", get_schema, NEEDS_LOGIN},
        {"GET", "/registry/schemas/ids/*", get_schema, NEEDS_LOGIN},
        {"GET", "/registry/schemas/ids/*/schema", get_schema_text, NEEDS_LOGIN},
        {"GET", "/registry/schemas/ids/*/subjects", list_schema_subjects, NEEDS_LOGIN},
        {"GET", "/registry/schemas/ids/*/versions", list_schema_versions, NEEDS_LOGIN},
        {"GET", "/registry/subjects", list_subjects, NEEDS_LOGIN},
        {"POST", "/registry/subjects/*", look_up_route, NEEDS(READ, SUBJECT)},
        {"DELETE", "/registry/subjects/*", delete_route, NEEDS(DELETE, SUBJECT)},
        {"GET", "/registry/subjects/*/versions", list_versions_route, NEEDS(READ, SUBJECT)},
        {"POST", "/registry/subjects/*/versions", register_route, NEEDS(WRITE, SUBJECT)},
        {"GET", "/registry/subjects/*/versions/*", get_version_route, NEEDS(READ, SUBJECT)},
        {"DELETE", "/registry/subjects/*/versions/*", delete_route, NEEDS(DELETE, SUBJECT)},
        {"GET", "/registry/subjects/*/versions/*/schema", get_version_text, NEEDS(READ, SUBJECT)},
        {"GET", "/registry/subjects/*/versions/*/referencedby", list_referrers_route,
         NEEDS(READ, SUBJECT)},
        {"POST", "/registry/compatibility/subjects/*/versions", test_compatibility,
         NEEDS(READ, SUBJECT)},
        {"POST", "/registry/compatibility/subjects/*/versions/*", test_compatibility,
         NEEDS(READ, SUBJECT)},
        {"GET", "/registry/config", get_config_route, NEEDS_LOGIN},
        {"PUT", "/registry/config", set_config_route, NEEDS(ALTER_CONFIGS, CLUSTER)},
        {"DELETE", "/registry/config", delete_config_route, NEEDS(ALTER_CONFIGS, CLUSTER)},
        {"GET", "/registry/config/*", get_config_route, NEEDS(DESCRIBE, SUBJECT)},
        {"PUT", "/registry/config/*", set_config_route, NEEDS(ALTER, SUBJECT)},
        {"DELETE", "/registry/config/*", delete_config_route, NEEDS(ALTER, SUBJECT)},
        {"GET", "/registry/mode", get_mode_route, NEEDS_LOGIN},
        {"PUT", "/registry/mode", set_mode_route, NEEDS(ALTER_CONFIGS, CLUSTER)},
        {"GET", "/registry/mode/*", get_mode_route, NEEDS(DESCRIBE, SUBJECT)},
        /* An import takes ids, which all subjects share. */
        {"PUT", "/registry/mode/*", set_mode_route, NEEDS(ALTER_CONFIGS, CLUSTER)},
        {"DELETE", "/registry/mode/*", delete_mode_route, NEEDS(ALTER_CONFIGS, CLUSTER)},
        {NULL, "/registry/**", no_such_route, NEEDS_LOGIN},
    };
    return (struct http_routes){routes, COUNT_OF(routes), meta, explain};
}
