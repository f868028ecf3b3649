#include "access/admin/topics.h"

#include "access/auth/topic_tables.h"
#include "access/http/guard.h"
#include "stream/stream.h"
#include "stream/topic_lock.h"

enum status admin_find_topic(struct streams *streams, struct view name, struct topic **out,
                             struct error *err)
{
    *out = topic_find(streams, name);
    return *out ? OK : error_set(err, ERR_NOT_FOUND, "there is no topic %.*s", VIEW_ARGS(name));
}

static enum status find_topic(struct http_request *request, struct topic **out, struct error *err)
{
    const struct admin_service *service = request->service;
    return admin_find_topic(service->streams, request->parts[0], out, err);
}

static json_t *summarise(const struct admin_service *service, struct topic *topic)
{
    struct topic_options options = topic_options(topic);
    int64_t records = 0;
    int64_t lag = 0;
    int64_t unstable = 0;
    for (int32_t i = 0; i < topic_partitions(topic); i++) {
        struct stream_bounds bounds = stream_bounds(topic_stream(topic, i));
        records += bounds.end - bounds.start;
        lag += bounds.end - stream_next_to_convert(bounds);
        unstable += bounds.end - bounds.stable;
    }
    json_t *summary = json_pack("{ss si sI sn sn sn}", "name", topic_name(topic), "partitions",
                                topic_partitions(topic), "records", (json_int_t)records, "table",
                                "lag", "lag_cause");
    if (!options.table_enable)
        return summary;
    json_set_text(summary, "table", converter_table_name(service->converter, topic).text);
    json_set_integer(summary, "lag", lag);
    struct error err;
    if (converter_health(service->converter, topic, &err) != OK)
        json_set_text(summary, "lag_cause", err.message);
    else if (lag > 0 && unstable >= lag)
        json_set_text(summary, "lag_cause", "waiting for an open transaction to end");
    else if (lag > 0)
        json_set_text(summary, "lag_cause", "waiting for table.freshness.ms, or being converted");
    return summary;
}

enum status admin_list_topics(struct http_request *request, struct error *err)
{
    (void)err;
    const struct admin_service *service = request->service;
    OWNED(topics_release) struct topics topics = {0};
    topics_list(service->streams, &topics);
    json_t *list = json_array();
    vec_each(topic, &topics)
        if (http_allows(request, RIGHT_DESCRIBE, RESOURCE_TOPIC, view_text(topic_name(*topic))))
            json_array_append_new(list, summarise(service, *topic));
    return http_reply_json(request, json_pack("{so}", "topics", list));
}

static enum status describe_partitions(struct topic *topic, json_t *out, struct error *err)
{
    json_t *offsets = json_array();
    json_object_set_new(out, "offsets", offsets);
    uint64_t log_bytes = 0;
    OWNED(map_free) struct map held_files = {0};
    for (int32_t i = 0; i < topic_partitions(topic); i++) {
        struct stream *stream = topic_stream(topic, i);
        struct stream_bounds bounds = stream_bounds(stream);
        TRY(stream_add_usage(stream, &log_bytes, &held_files, err));
        json_array_append_new(offsets, json_pack("{si sI sI sI sI}", "partition", i, "start",
                                                 (json_int_t)bounds.start, "log_start",
                                                 (json_int_t)bounds.log_start, "converted",
                                                 (json_int_t)bounds.converted, "end",
                                                 (json_int_t)bounds.end));
    }
    json_set_integer(out, "log_bytes", (int64_t)log_bytes);
    json_set_integer(out, "held_files", (int64_t)held_files.count);
    return OK;
}

static enum status describe(struct http_request *request, struct topic *topic, struct error *err)
{
    const struct admin_service *service = request->service;
    json_auto_t *out = summarise(service, topic);
    json_set_text(out, "id", uuid_format(topic_id(topic)).text);
    json_set_integer(out, "max_message_bytes", topic_options(topic).intake.max_message_bytes);
    TRY(describe_partitions(topic, out, err));
    OWNED(batch_free) struct meta_batch reading = {.meta = service->meta};
    struct record_lock lock;
    TRY(topic_get_lock(&reading, topic, &lock, err));
    json_object_set_new(out, "lock",
                        record_lock_to_json(lock, clock_now_ms(service->tables->clock)));
    json_auto_t *warnings = json_array();
    struct table table;
    enum status status = converter_table_of(service->converter, topic, &table, err);
    if (status == OK && http_allows_table(request, RIGHT_DESCRIBE, &table.name)) {
        json_set_integer(out, "table_rows", table.rows);
        json_set_integer(out, "table_files", table.files);
        json_set_integer(out, "table_bytes", table.size_bytes);
        TRY(converter_warnings(service->converter, &table, warnings, err));
    } else if (status != OK && status != ERR_NOT_FOUND) {
        json_array_append_new(warnings, json_lossy_string(view_text(err->message)));
    }
    if (http_allows(request, RIGHT_DESCRIBE_CONFIGS, RESOURCE_TOPIC, view_text(topic_name(topic))))
        json_object_set_new(out, "settings", topic_given_settings(topic));
    json_object_set(out, "warnings", warnings);
    return http_reply_json(request, json_incref(out));
}

enum status admin_get_topic(struct http_request *request, struct error *err)
{
    OWNED(topic_release) struct topic *topic = NULL;
    TRY(find_topic(request, &topic, err));
    return describe(request, topic, err);
}

/* With `may_unset`, null takes a setting back to its default. */
static enum status read_settings(const json_t *body, bool may_unset, json_t *out, struct error *err)
{
    json_t *sent = json_object_get(body, "settings");
    if (sent != NULL && !json_is_object(sent))
        return error_set(err, ERR_INVALID, "settings must be an object");
    const char *name;
    json_t *value;
    json_object_foreach(sent, name, value) {
        const struct setting *setting;
        TRY(settings_find(&topic_settings, view_text(name), &setting, err));
        if (may_unset && json_is_null(value))
            json_object_set(out, name, value);
        else if (json_is_string(value))
            TRY(settings_set(&topic_settings, out, view_text(name), json_view(value), err));
        else
            return error_set(err, ERR_INVALID, "the value of %s must be a string", name);
    }
    return OK;
}

enum status admin_create_topic(struct http_request *request, struct error *err)
{
    const struct admin_service *service = request->service;
    json_auto_t *body = NULL;
    json_auto_t *settings = json_object();
    TRY(http_json_body(request, &body, err));
    TRY(read_settings(body, false, settings, err));
    const json_t *partitions = json_object_get(body, "partitions");
    struct topic_plan plan = {
        .name = json_view(json_object_get(body, "name")),
        .partitions = partitions ? json_integer_value(partitions) : service->default_partitions,
        .settings = settings,
    };
    OWNED(topic_release) struct topic *topic = NULL;
    TRY(http_refuse_if(
        request, caller_require_topic_or_cluster(request->caller, RIGHT_CREATE, plan.name, err)));
    TRY(http_refuse_if(request, topic_require_creation(request->caller, service->streams, plan.name,
                                                       settings, err)));
    TRY(topic_create(service->streams, &plan, &topic, err));
    return describe(request, topic, err);
}

enum status admin_alter_topic(struct http_request *request, struct error *err)
{
    OWNED(topic_release) struct topic *topic = NULL;
    json_auto_t *body = NULL;
    json_auto_t *changes = json_object();
    TRY(http_json_body(request, &body, err));
    TRY(read_settings(body, true, changes, err));
    const json_t *partitions = json_object_get(body, "partitions");
    if (partitions != NULL)
        TRY(http_require(request, RIGHT_ALTER, RESOURCE_TOPIC, request->parts[0], err));
    if (partitions == NULL || json_object_size(changes) > 0)
        TRY(http_require(request, RIGHT_ALTER_CONFIGS, RESOURCE_TOPIC, request->parts[0], err));
    TRY(find_topic(request, &topic, err));
    TRY(http_refuse_if(request,
                       topic_require_alteration(request->caller, topic, changes, false, err)));
    if (partitions != NULL && !json_is_integer(partitions))
        return error_set(err, ERR_INVALID, "partitions must be a whole number");
    /* Asking for as many as it has is no mistake, so that the call can be repeated. */
    int64_t count = json_integer_value(partitions);
    bool grows = partitions != NULL && count != topic_partitions(topic);
    if (grows)
        TRY(topic_grow(topic, count, true, err));
    TRY(topic_alter(topic, changes, false, false, err));
    if (grows)
        TRY(topic_grow(topic, count, false, err));
    return describe(request, topic, err);
}

enum status admin_delete_topic(struct http_request *request, struct error *err)
{
    const struct admin_service *service = request->service;
    OWNED(topic_release) struct topic *topic = NULL;
    TRY(find_topic(request, &topic, err));
    TRY(converter_delete_topic(service->converter, topic, err));
    return http_reply_json(request, json_pack("{ss}", "deleted", topic_name(topic)));
}
