#include "access/admin/broker.h"
#include "access/admin/groups.h"
#include "access/admin/tables.h"
#include "access/admin/topics.h"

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
        if (converter_health(service->converter, *topic, err) != OK && err->code != ERR_FENCED)
            json_append_text(problems,
                             arena_printf(&request->arena, "cannot convert %s", topic_name(*topic)),
                             err->message);
    json_t *status = json_pack("{ss}", "status", json_array_size(problems) ? "degraded" : "ok");
    json_object_update_new(status, json_deep_copy(service->identity));
    json_set_integer(status, "topics", (int64_t)topics.count);
    json_object_set_new(status, "problems", problems);
    return http_reply_json(request, status);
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
        {"GET", "/admin/v1/groups", admin_list_groups},
        {"GET", "/admin/v1/groups/*", admin_get_group},
        {"DELETE", "/admin/v1/groups/*", admin_delete_group},
        {"POST", "/admin/v1/groups/*/reset", admin_reset_group},
        {"GET", "/admin/v1/broker", admin_get_broker},
        {"PATCH", "/admin/v1/broker", admin_alter_broker},
        {"POST", "/admin/v1/topics/*/partitions/*/import", admin_import, admin_begin_import},
        {"GET", "/admin/v1/tables", admin_list_tables},
        {"GET", "/admin/v1/tables/*/*", admin_get_table},
        {"GET", "/admin/v1/tables/*/*/history", admin_table_history},
        {"POST", "/admin/v1/tables/*/*/plan", admin_plan_scan},
        {"POST", "/admin/v1/tables/*/*/commit", admin_commit_files},
        {"POST", "/admin/v1/tables/*/*/undrop", admin_undrop_table},
        {"POST", "/admin/v1/tables/*/*/purge", admin_purge_table},
        {NULL, "**", no_route},
    };
    return (struct http_routes){routes, COUNT_OF(routes), service, explain};
}
