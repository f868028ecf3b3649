#include "access/admin/topics.h"
#include "access/iceberg/rest.h"
#include "table/plan.h"

static enum status get_health(struct http_request *request, struct error *err)
{
    (void)err;
    return http_reply_json(request, json_pack("{ss}", "status", "serving"));
}

static enum status get_status(struct http_request *request, struct error *err)
{
    const struct admin_service *service = request->service;
    json_t *problems = json_array();
    service->list_problems(service->context, problems);
    if (streams_health(service->streams, err) != OK)
        json_append_text(problems, "appends are failing", err->message);
    OWNED(topics_release) struct topics topics = {0};
    topics_list(service->streams, &topics);
    vec_each(topic, &topics)
        if (converter_health(service->converter, *topic, err) != OK)
            json_append_text(problems,
                             arena_printf(&request->arena, "cannot convert %s", topic_name(*topic)),
                             err->message);
    json_t *status = json_pack("{ss}", "status", json_array_size(problems) ? "degraded" : "ok");
    json_object_update_new(status, json_deep_copy(service->identity));
    json_set_integer(status, "topics", (int64_t)topics.count);
    json_object_set_new(status, "problems", problems);
    return http_reply_json(request, status);
}

static enum status list_tables(struct http_request *request, struct error *err)
{
    const struct admin_service *service = request->service;
    converter_create_tables(service->converter);
    json_auto_t *spaces = json_array();
    json_auto_t *tables = json_array();
    TRY(catalog_list_namespaces(service->meta, spaces, err));
    size_t s;
    json_t *space;
    json_array_foreach(spaces, s, space) {
        json_auto_t *names = json_array();
        TRY(catalog_list_tables(service->meta, json_view(space), names, err));
        size_t n;
        json_t *name;
        json_array_foreach(names, n, name)
            json_array_append_new(tables, json_pack("{sO sO}", "namespace", space, "name", name));
    }
    return http_reply_json(request, json_pack("{sO}", "tables", tables));
}

static enum status get_table(struct http_request *request, struct error *err)
{
    const struct admin_service *service = request->service;
    struct table_name name;
    struct table table;
    json_auto_t *schema = NULL;
    json_auto_t *warnings = json_array();
    TRY(rest_table_name(request, &name, err));
    TRY(converter_load_table(service->converter, &name, &table, warnings, err));
    TRY(table_get_schema(service->meta, &table, table.schema_id, &schema, err));
    TRY(converter_warnings(service->converter, &table, warnings, err));
    return http_reply_json(request,
                           json_pack("{sO sI sI sI sO}", "schema", schema, "rows",
                                     (json_int_t)table.rows, "files", (json_int_t)table.files,
                                     "bytes", (json_int_t)table.size_bytes, "warnings", warnings));
}

static enum status plan_scan(struct http_request *request, struct error *err)
{
    const struct admin_service *service = request->service;
    struct table_name name;
    struct table table;
    json_auto_t *body = NULL;
    json_t *plan;
    TRY(rest_table_name(request, &name, err));
    TRY(http_json_body(request, &body, err));
    TRY(table_find(service->meta, &name, &table, err));
    TRY(table_plan(service->meta, &table, json_object_get(body, "filter"), &plan, err));
    return http_reply_json(request, plan);
}

static enum status no_route(struct http_request *request, struct error *err)
{
    (void)request;
    return error_set(err, ERR_NOT_FOUND,
                     "no such route; this is StreamLake, with its Iceberg catalog at /v1 and its "
                     "admin API at /admin/v1");
}

static void explain(struct http_request *request, const struct error *err)
{
    http_explain_as_json(request, "AdminError", err);
}

struct http_routes admin_routes(struct admin_service *service)
{
    static const struct http_route routes[] = {
        {"GET", "/health", get_health},
        {"GET", "/admin/v1/status", get_status},
        {"GET", "/admin/v1/topics", admin_list_topics},
        {"POST", "/admin/v1/topics", admin_create_topic},
        {"GET", "/admin/v1/topics/*", admin_get_topic},
        {"PATCH", "/admin/v1/topics/*", admin_alter_topic},
        {"DELETE", "/admin/v1/topics/*", admin_delete_topic},
        {"GET", "/admin/v1/tables", list_tables},
        {"GET", "/admin/v1/tables/*/*", get_table},
        {"POST", "/admin/v1/tables/*/*/plan", plan_scan},
        {NULL, "**", no_route},
    };
    return (struct http_routes){routes, COUNT_OF(routes), service, explain};
}
