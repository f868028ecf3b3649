/* Creates, loads, replaces and drops views. */
#include "access/auth/objects.h"
#include "access/http/guard.h"
#include "access/iceberg/handlers.h"
#include "table/views.h"

enum status rest_create_view(struct http_request *request, struct error *err)
{
    json_auto_t *body = NULL;
    struct table_name name;
    json_t *view = NULL;
    TRY(rest_named_body(request, &body, &name, err));
    TRY(http_require_table(request, RIGHT_CREATE, &name, err));
    TRY(view_create(rest_tables(request), &name, body, &view, err));
    return http_reply_json(request, view);
}

enum status rest_register_view(struct http_request *request, struct error *err)
{
    json_auto_t *body = NULL;
    struct table_name name;
    json_t *view = NULL;
    TRY(rest_named_body(request, &body, &name, err));
    const char *path = json_get_text(body, "metadata-location");
    TRY(http_require_table(request, RIGHT_CREATE, &name, err));
    TRY(http_refuse_if(
        request, object_require_taking(request->caller, view_text(path), NULL, steady_us(), err)));
    TRY(view_register(rest_tables(request), &name, path ? path : "", &view, err));
    return http_reply_json(request, view);
}

enum status rest_load_view(struct http_request *request, struct error *err)
{
    struct table_name name;
    json_auto_t *view = NULL;
    TRY(rest_view_name(request, &name, err));
    TRY(view_load(rest_tables(request)->meta, &name, &view, err));
    return strcmp(request->method, "HEAD") == 0 ? rest_no_content(request, err)
                                                : http_reply_json(request, json_incref(view));
}

enum status rest_replace_view(struct http_request *request, struct error *err)
{
    json_auto_t *body = NULL;
    struct table_name name;
    json_t *view = NULL;
    TRY(rest_view_name(request, &name, err));
    TRY(http_json_body(request, &body, err));
    TRY(view_replace(rest_tables(request), &name, body, &view, err));
    return http_reply_json(request, view);
}

enum status rest_drop_view(struct http_request *request, struct error *err)
{
    struct table_name name;
    TRY(rest_view_name(request, &name, err));
    TRY(view_drop(rest_tables(request), &name, err));
    return rest_no_content(request, err);
}
