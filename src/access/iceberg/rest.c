#include "access/iceberg/rest_access.h"

static rest_handler get_config;

enum status rest_no_content(struct http_request *request, struct error *err)
{
    (void)err;
    request->status = 204;
    return OK;
}

static enum status refuse(struct http_request *request, struct error *err)
{
    request->status = 406;
    return error_set(err, ERR_UNSUPPORTED, "the catalog has no such endpoint; see /v1/config");
}

/* Those before /v1/config are the endpoints that clients are told of. */
static const struct http_route routes[] = {
    {"GET", "/v1/namespaces", rest_list_namespaces, NEEDS_LOGIN},
    {"POST", "/v1/namespaces", rest_create_namespace, NEEDS_LOGIN},
    {"HEAD", "/v1/namespaces/*", rest_get_namespace, NEEDS_LOGIN},
    {"GET", "/v1/namespaces/*", rest_get_namespace, NEEDS_LOGIN},
    {"DELETE", "/v1/namespaces/*", rest_drop_namespace, NEEDS(DELETE, TABLE)},
    {"POST", "/v1/namespaces/*/properties", rest_update_namespace, NEEDS(ALTER, TABLE)},
    {"GET", "/v1/namespaces/*/tables", rest_list_tables, NEEDS_LOGIN},
    {"POST", "/v1/namespaces/*/tables", rest_create_table, NEEDS_LOGIN},
    {"POST", "/v1/namespaces/*/register", rest_register_table, NEEDS_LOGIN},
    {"HEAD", "/v1/namespaces/*/tables/*", rest_check_table, NEEDS(DESCRIBE, TABLE)},
    {"GET", "/v1/namespaces/*/tables/*", rest_load_table, NEEDS(DESCRIBE, TABLE)},
    {"POST", "/v1/namespaces/*/tables/*", rest_update_table, NEEDS_LOGIN},
    {"DELETE", "/v1/namespaces/*/tables/*", rest_drop_table, NEEDS(DELETE, TABLE)},
    {"GET", "/v1/namespaces/*/tables/*/credentials", rest_get_credentials, NEEDS(DESCRIBE, TABLE)},
    {"POST", "/v1/namespaces/*/tables/*/metrics", rest_no_content, NEEDS(DESCRIBE, TABLE)},
    {"POST", "/v1/namespaces/*/tables/*/plan", rest_plan_scan, NEEDS(READ, TABLE)},
    {"GET", "/v1/namespaces/*/tables/*/plan/*", rest_find_plan, NEEDS(READ, TABLE)},
    {"DELETE", "/v1/namespaces/*/tables/*/plan/*", rest_no_content, NEEDS(READ, TABLE)},
    {"POST", "/v1/namespaces/*/tables/*/tasks", rest_fetch_tasks, NEEDS(READ, TABLE)},
    {"POST", "/v1/tables/rename", rest_rename_table, NEEDS_LOGIN},
    {"POST", "/v1/transactions/commit", rest_commit_transaction, NEEDS_LOGIN},
    {"GET", "/v1/namespaces/*/views", rest_list_views, NEEDS_LOGIN},
    {"POST", "/v1/namespaces/*/views", rest_create_view, NEEDS_LOGIN},
    {"POST", "/v1/namespaces/*/register-view", rest_register_view, NEEDS_LOGIN},
    {"HEAD", "/v1/namespaces/*/views/*", rest_load_view, NEEDS(DESCRIBE, TABLE)},
    {"GET", "/v1/namespaces/*/views/*", rest_load_view, NEEDS(DESCRIBE, TABLE)},
    {"POST", "/v1/namespaces/*/views/*", rest_replace_view, NEEDS(ALTER, TABLE)},
    {"DELETE", "/v1/namespaces/*/views/*", rest_drop_view, NEEDS(DELETE, TABLE)},
    {"POST", "/v1/views/rename", rest_rename_view, NEEDS_LOGIN},
    {"GET", "/v1/config", get_config, NEEDS_LOGIN},
    {"POST", "/v1/oauth/tokens", rest_get_token, NEEDS_NOTHING},
    {NULL, "/v1/**", refuse, NEEDS_LOGIN},
};

static json_t *endpoint_of(const struct http_route *route)
{
    OWNED(buf_free) struct buf text = {0};
    buf_printf(&text, "%s /v1/{prefix}", route->method);
    struct view before = {0};
    for (struct view rest = view_text(route->path + strlen("/v1/")); rest.data != NULL;) {
        struct view part = view_split(&rest, '/');
        if (!view_is(part, "*"))
            buf_printf(&text, "/%.*s", VIEW_ARGS(part));
        else if (view_is(before, "plan"))
            buf_put_text(&text, "/{plan-id}");
        else
            buf_printf(&text, "/{%.*s}", VIEW_ARGS(view_of(before.data, before.size - 1)));
        before = part;
    }
    return json_string(buf_text(&text));
}

static enum status get_config(struct http_request *request, struct error *err)
{
    (void)err;
    const struct rest_service *service = request->service;
    json_t *endpoints = json_array();
    for (const struct http_route *route = routes; route->handle != get_config; route++)
        json_array_append_new(endpoints, endpoint_of(route));
    return http_reply_json(request,
                           json_pack("{so s{} so}", "defaults", json_deep_copy(service->s3_config),
                                     "overrides", "endpoints", endpoints));
}

static const char *exception_for(const struct http_request *request, const struct error *err)
{
    static const char *const by_words[][2] = {
        {NO_SUCH_NAMESPACE, "NoSuchNamespaceException"},
        {NO_SUCH_TABLE, "NoSuchTableException"},
        {NO_SUCH_VIEW, "NoSuchViewException"},
        {NAMESPACE_NOT_EMPTY, "NamespaceNotEmptyException"},
        {INVALID_VIEW_VERSION, "IllegalArgumentException"},
    };
    for (size_t i = 0; i < COUNT_OF(by_words); i++)
        if (view_starts_with(view_text(err->message), view_text(by_words[i][0])))
            return by_words[i][1];
    switch (request->status) {
    case 401:
        return "NotAuthorizedException";
    case 403:
        return "ForbiddenException";
    case 404:
        return request->parts[2].data ? "NoSuchPlanIdException" : "NotFoundException";
    case 406:
        return "UnsupportedOperationException";
    case 409:
        return err->code == ERR_EXISTS ? "AlreadyExistsException" : "CommitFailedException";
    case 422:
        return "UnprocessableEntityException";
    case 503:
        return "ServiceUnavailableException";
    default:
        return err->code == ERR_UNKNOWN_OUTCOME ? "CommitStateUnknownException"
               : request->status < 500          ? "BadRequestException"
                                                : "ServiceFailureException";
    }
}

static void explain(struct http_request *request, const struct error *err)
{
    http_explain_as_json(request, exception_for(request, err), err);
}

struct http_routes rest_routes(struct rest_service *service)
{
    return (struct http_routes){routes, COUNT_OF(routes), service, explain, .plus_is_space = true};
}
