#include "access/admin/broker.h"
#include "access/admin/groups.h"
#include "access/admin/lock.h"
#include "access/admin/tables.h"
#include "access/admin/topics.h"
#include "access/http/guard.h"

static enum status get_status(struct http_request *request, struct error *err)
{
    const struct admin_service *service = request->service;
    /* Every command starts here, to learn the addresses. */
    if (!http_allows(request, RIGHT_DESCRIBE, RESOURCE_CLUSTER, (struct view){0}))
        return http_reply_json(request, json_deep_copy(service->identity));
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

void admin_explain(struct http_request *request, const struct error *err)
{
    http_explain_as_json(request, "AdminError", err);
}

struct http_routes admin_routes(struct admin_service *service)
{
    static const struct http_route routes[] = {
        {"GET", "/admin/v1/status", get_status, NEEDS_LOGIN},
        {"GET", "/admin/v1/topics", admin_list_topics, NEEDS_LOGIN},
        {"POST", "/admin/v1/topics", admin_create_topic, NEEDS_LOGIN},
        {"GET", "/admin/v1/topics/*", admin_get_topic, NEEDS(DESCRIBE, TOPIC)},
        {"PATCH", "/admin/v1/topics/*", admin_alter_topic, NEEDS_LOGIN},
        {"DELETE", "/admin/v1/topics/*", admin_delete_topic, NEEDS(DELETE, TOPIC)},
        {"POST", "/admin/v1/topics/*/lock", admin_lock_topic},
        {"GET", "/admin/v1/groups", admin_list_groups, NEEDS_LOGIN},
        {"GET", "/admin/v1/groups/*", admin_get_group, NEEDS(DESCRIBE, GROUP)},
        {"DELETE", "/admin/v1/groups/*", admin_delete_group, NEEDS(DELETE, GROUP)},
        {"POST", "/admin/v1/groups/*/reset", admin_reset_group, NEEDS(READ, GROUP)},
        {"GET", "/admin/v1/broker", admin_get_broker, NEEDS(DESCRIBE, CLUSTER)},
        {"PATCH", "/admin/v1/broker", admin_alter_broker, NEEDS(ALTER_CONFIGS, CLUSTER)},
        {"POST", "/admin/v1/topics/*/partitions/*/import", admin_import, admin_begin_import,
         NEEDS(WRITE, TOPIC)},
        {"GET", "/admin/v1/tables", admin_list_tables, NEEDS_LOGIN},
        {"GET", "/admin/v1/tables/*/*", admin_get_table, NEEDS(DESCRIBE, TABLE)},
        {"GET", "/admin/v1/tables/*/*/history", admin_table_history, NEEDS(DESCRIBE, TABLE)},
        {"POST", "/admin/v1/tables/*/*/plan", admin_plan_scan, NEEDS(READ, TABLE)},
        {"POST", "/admin/v1/tables/*/*/commit", admin_commit_files, NEEDS_LOGIN},
        {"POST", "/admin/v1/tables/*/*/undrop", admin_undrop_table, NEEDS(DELETE, TABLE)},
        {"POST", "/admin/v1/tables/*/*/purge", admin_purge_table, NEEDS(DELETE, TABLE)},
        {"POST", "/admin/v1/tables/*/*/clone", admin_clone_table, NEEDS(READ, TABLE)},
        {"POST", "/admin/v1/tables/*/*/lock", admin_lock_table},
        {NULL, "**", no_route, NEEDS_LOGIN},
    };
    return (struct http_routes){routes, COUNT_OF(routes), service, admin_explain};
}
