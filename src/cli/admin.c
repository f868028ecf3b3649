/* The commands about the server and its topics. */
#include "cli/commands.h"
#include "format/table_name.h"

#include <stdio.h>

enum status run_status(struct invocation *call, struct error *err)
{
    json_t *status = call->api.status;
    json_object_del(status, "s3_config");
    print_members(call->format, status,
                  NAMES("status", "version", "cluster_id", "kafka", "http", "s3", "nbd", "auth",
                        "tls", "topics", "problems"));
    const char *problem = json_string_value(json_array_get(json_object_get(status, "problems"), 0));
    return problem ? error_set(err, ERR_UNAVAILABLE, "the server is degraded: %s", problem) : OK;
}

static enum status collect_settings(struct invocation *call, json_t *settings, struct error *err)
{
    vec_each(flag, &call->flags) {
        struct view value = view_text(flag->value);
        json_auto_t *name = json_lossy_string(view_trim(view_split(&value, '=')));
        if (strcmp(flag->name, "table") == 0)
            json_set_text(settings, "table.enable", "true");
        else if (strcmp(flag->name, "unset") == 0)
            json_object_set_new(settings, json_string_value(name), json_null());
        else if (strcmp(flag->name, "set") == 0 && value.data == NULL)
            return usage_error(call, err, "--set needs KEY=VALUE, not '%s'", flag->value);
        else if (strcmp(flag->name, "set") == 0)
            json_object_set_new(settings, json_string_value(name), json_lossy_string(value));
    }
    return OK;
}

static enum status collect_partitions(struct invocation *call, json_t *body, struct error *err)
{
    const char *partitions = flag_value(call, "partitions");
    int64_t count = 0;
    if (partitions != NULL && !view_to_integer(view_text(partitions), &count))
        return usage_error(call, err, "--partitions needs a whole number, not '%s'", partitions);
    if (partitions != NULL)
        json_set_integer(body, "partitions", count);
    return OK;
}

static void print_topic(const struct invocation *call, const json_t *topic)
{
    print_members(call->format, topic,
                  NAMES("name", "partitions", "records", "log_bytes", "held_files", "table",
                        "table_rows", "table_files", "table_bytes", "lag", "lag_cause", "lock",
                        "settings"));
}

enum status run_topic_create(struct invocation *call, struct error *err)
{
    json_auto_t *body = json_pack("{s{}}", "settings");
    json_set_text(body, "name", call->arguments.items[0]);
    TRY(collect_settings(call, json_object_get(body, "settings"), err));
    TRY(collect_partitions(call, body, err));
    json_auto_t *topic = NULL;
    TRY(api_call(&call->api, "POST", API_PATH("topics"), body, &topic, err));
    print_topic(call, topic);
    return OK;
}

enum status run_topic_list(struct invocation *call, struct error *err)
{
    json_auto_t *reply = NULL;
    TRY(api_call(&call->api, "GET", API_PATH("topics"), NULL, &reply, err));
    print_objects(call->format, json_object_get(reply, "topics"),
                  NAMES("name", "partitions", "records", "table", "lag"));
    return OK;
}

enum status run_topic_describe(struct invocation *call, struct error *err)
{
    json_auto_t *topic = NULL;
    TRY(api_call(&call->api, "GET", API_PATH("topics", call->arguments.items[0]), NULL, &topic,
                 err));
    print_topic(call, topic);
    if (call->format != OUTPUT_TABLE)
        return OK;
    size_t i;
    json_t *warning;
    json_array_foreach(json_object_get(topic, "warnings"), i, warning) {
        json_auto_t *line = json_pack("{sO}", "warning", warning);
        print_members(call->format, line, NAMES("warning"));
    }
    putchar('\n');
    print_objects(call->format, json_object_get(topic, "offsets"),
                  NAMES("partition", "start", "log_start", "converted", "end"));
    return OK;
}

enum status run_topic_alter(struct invocation *call, struct error *err)
{
    json_auto_t *body = json_pack("{s{}}", "settings");
    TRY(collect_settings(call, json_object_get(body, "settings"), err));
    TRY(collect_partitions(call, body, err));
    if (json_object_size(json_object_get(body, "settings")) == 0 && !flag_value(call, "partitions"))
        return usage_error(call, err,
                           "'topic alter' needs --set, --unset, --table or --partitions");
    json_auto_t *topic = NULL;
    TRY(api_call(&call->api, "PATCH", API_PATH("topics", call->arguments.items[0]), body, &topic,
                 err));
    print_topic(call, topic);
    return OK;
}

/* The topic goes first, so that its last records reach the table, which can be undropped. */
enum status run_topic_delete(struct invocation *call, struct error *err)
{
    const char *name = call->arguments.items[0];
    json_auto_t *topic = NULL;
    json_auto_t *reply = NULL;
    struct table_name table;
    if (flag_value(call, "drop-table") != NULL) {
        TRY(api_call(&call->api, "GET", API_PATH("topics", name), NULL, &topic, err));
        if (json_get_text(topic, "table") == NULL)
            return error_set(err, ERR_INVALID, "topic %s has no table to drop; nothing was deleted",
                             name);
        TRY(table_name_parse(json_get_text(topic, "table"), &table, err));
    }
    TRY(api_call(&call->api, "DELETE", API_PATH("topics", name), NULL, &reply, err));
    if (topic != NULL) {
        struct api_request drop = {"DELETE",
                                   API_PATH("namespaces", table.space, "tables", table.name),
                                   .to_catalog = true};
        enum status status = api_send(&call->api, &drop, NULL, err);
        if (status != OK && status != ERR_NOT_FOUND)
            return error_prefix(err, "the topic was deleted, but its table was not dropped");
        if (status == OK)
            json_object_set(reply, "dropped_table", json_object_get(topic, "table"));
    }
    print_members(call->format, reply, NAMES("deleted", "dropped_table"));
    return OK;
}
