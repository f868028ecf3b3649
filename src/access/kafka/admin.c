/* Creating and deleting topics, and their settings. */
#include "access/kafka/handlers.h"
#include "base/log.h"
#include "convert/converter.h"

enum {
    RESOURCE_TOPIC = 2,
    RESOURCE_BROKER = 4,

    SOURCE_TOPIC = 1,
    SOURCE_STATIC_BROKER = 4,
    SOURCE_DEFAULT = 5,

    OPERATION_SET = 0,
    OPERATION_DELETE = 1,
};

static void describe_settings(struct request *request, const struct kafka_config_resource *asked,
                              const json_t *given, struct kafka_described_config_array *out)
{
    static const int8_t types[] = {
        [SETTING_TEXT] = 2, [SETTING_BOOLEAN] = 1, [SETTING_INTEGER] = 5, [SETTING_CHOICE] = 2};
    bool of_topic = asked->type == RESOURCE_TOPIC;
    const struct setting_table *table =
        of_topic ? &topic_settings : request->options->server_settings;
    int8_t given_source = of_topic ? SOURCE_TOPIC : SOURCE_STATIC_BROKER;
    out->items = arena_alloc(&request->arena, table->count * sizeof *out->items);
    vec_each(setting, table) {
        bool wanted = asked->keys.count == 0;
        vec_each(key, &asked->keys)
            wanted |= view_is(*key, setting->name);
        if (!wanted)
            continue;
        bool is_default = json_object_get(given, setting->name) == NULL;
        struct kafka_config_synonym *self = arena_alloc(&request->arena, sizeof *self);
        *self = (struct kafka_config_synonym){
            view_text(setting->name),
            arena_copy(&request->arena, view_text(setting_text(setting, given))),
            (int8_t)(is_default ? SOURCE_DEFAULT : given_source)};
        out->items[out->count++] = (struct kafka_described_config){
            .name = self->name,
            .value = self->value,
            .read_only = !of_topic,
            .is_default = is_default,
            .source = self->source,
            .synonyms = {self, 1},
            .type = types[setting->type],
            .documentation = view_text(setting->help),
        };
    }
}

static enum status find_topic(struct request *request, int8_t type, struct view name,
                              struct topic **out, struct error *err)
{
    if (type != RESOURCE_TOPIC)
        return error_set(err, ERR_UNSUPPORTED, "only the settings of topics can be used this way");
    *out = request_topic(request, name);
    return *out ? OK : error_set(err, ERR_NOT_FOUND, "there is no topic %.*s", VIEW_ARGS(name));
}

static enum status describe_resource(struct request *request,
                                     const struct kafka_config_resource *asked,
                                     struct kafka_described_config_array *out, struct error *err)
{
    if (asked->type == RESOURCE_BROKER) {
        /* An empty name asks for the defaults set on a running cluster, and there are none. */
        if (asked->name.size > 0)
            describe_settings(request, asked, request->options->given_server_settings, out);
        return OK;
    }
    struct topic *topic = NULL;
    TRY(find_topic(request, asked->type, asked->name, &topic, err));
    json_auto_t *given = topic_given_settings(topic);
    describe_settings(request, asked, given, out);
    return OK;
}

void handle_describe_configs(struct request *request)
{
    const struct kafka_describe_configs_request *body = request->body;
    struct kafka_describe_configs_response *response = request->response;
    arena_array(&request->arena, &response->resources, body->resources.count);
    for (size_t i = 0; i < body->resources.count && !request_is_bloated(request); i++) {
        const struct kafka_config_resource *asked = &body->resources.items[i];
        struct kafka_described_resource *out = &response->resources.items[i];
        struct error err;
        enum status status = describe_resource(request, asked, &out->configs, &err);
        out->error = kafka_error_of(status, KAFKA_ADMINISTERING);
        out->message = request_message(request, status, &err);
        out->type = asked->type;
        out->name = asked->name;
        vec_each(config, &out->configs) {
            config->synonyms.count = body->include_synonyms;
            if (!body->include_documentation)
                config->documentation = (struct view){0};
        }
    }
}

static enum status collect_values(const struct kafka_config_value_array *sent, json_t *settings,
                                  struct error *err)
{
    vec_each(config, sent)
        if (config->value.data != NULL)
            TRY(settings_set(&topic_settings, settings, config->name, config->value, err));
    return OK;
}

static enum status collect_changes(const struct kafka_config_change_array *sent, json_t *changes,
                                   struct error *err)
{
    vec_each(change, sent) {
        const struct setting *setting;
        TRY(settings_find(&topic_settings, change->name, &setting, err));
        if (change->operation == OPERATION_DELETE)
            json_object_set_new(changes, setting->name, json_null());
        else if (change->operation == OPERATION_SET && change->value.data != NULL)
            TRY(settings_set(&topic_settings, changes, change->name, change->value, err));
        else
            return error_set(err, ERR_INVALID, "%s can only be given a value or deleted",
                             setting->name);
    }
    return OK;
}

struct alteration {
    int8_t type;
    struct view name;
    const struct kafka_config_value_array *replacement; /* one of these two */
    const struct kafka_config_change_array *changes;
    bool check_only;
};

static enum status apply_alteration(struct request *request, const struct alteration *asked,
                                    struct error *err)
{
    struct topic *topic = NULL;
    TRY(find_topic(request, asked->type, asked->name, &topic, err));
    json_auto_t *changes = json_object();
    TRY(asked->replacement ? collect_values(asked->replacement, changes, err)
                           : collect_changes(asked->changes, changes, err));
    return topic_alter(topic, changes, asked->replacement != NULL, asked->check_only, err);
}

static struct kafka_altered_resource alter(struct request *request, struct alteration asked)
{
    struct error err;
    enum status status = apply_alteration(request, &asked, &err);
    return (struct kafka_altered_resource){kafka_error_of(status, KAFKA_ADMINISTERING),
                                           request_message(request, status, &err), asked.type,
                                           asked.name};
}

void handle_alter_configs(struct request *request)
{
    const struct kafka_alter_configs_request *body = request->body;
    struct kafka_alter_configs_response *response = request->response;
    arena_array(&request->arena, &response->resources, body->resources.count);
    struct kafka_altered_resource *out = response->resources.items;
    vec_each(sent, &body->resources)
        *out++ = alter(request, (struct alteration){sent->type, sent->name, &sent->configs, NULL,
                                                    body->validate_only});
}

void handle_incremental_alter_configs(struct request *request)
{
    const struct kafka_incremental_alter_configs_request *body = request->body;
    struct kafka_alter_configs_response *response = request->response;
    arena_array(&request->arena, &response->resources, body->resources.count);
    struct kafka_altered_resource *out = response->resources.items;
    vec_each(sent, &body->resources)
        *out++ = alter(request, (struct alteration){sent->type, sent->name, NULL, &sent->configs,
                                                    body->validate_only});
}

static void describe_created(struct request *request, const json_t *given,
                             struct kafka_created_topic *out)
{
    struct kafka_described_config_array configs = {0};
    describe_settings(request, &(struct kafka_config_resource){.type = RESOURCE_TOPIC}, given,
                      &configs);
    arena_array(&request->arena, &out->configs, configs.count);
    struct kafka_created_config *created = out->configs.items;
    vec_each(config, &configs)
        *created++ = (struct kafka_created_config){config->name, config->value, false,
                                                   config->source, false};
}

/* Any replication factor is accepted: the pool's redundancy is what protects the records. */
static int16_t create_topic(struct request *request, const struct kafka_new_topic *asked,
                            struct kafka_created_topic *out, struct error *err)
{
    const struct kafka_create_topics_request *body = request->body;
    if (topic_check_name(asked->name, err) != OK)
        return KAFKA_INVALID_TOPIC;
    if (asked->replication_factor == 0 || asked->replication_factor < -1) {
        error_set(err, ERR_INVALID, "the replication factor must be -1, or 1 or more");
        return KAFKA_INVALID_REPLICATION_FACTOR;
    }
    json_auto_t *settings = json_object();
    struct topic_plan plan = {asked->name, asked->partitions, settings, body->validate_only};
    if (asked->partitions == -1)
        plan.partitions = asked->assignments.count ? (int64_t)asked->assignments.count
                                                   : request->options->default_partitions;
    OWNED(topic_release) struct topic *topic = NULL;
    if (collect_values(&asked->configs, settings, err) != OK ||
        topic_create(request->options->streams, &plan, &topic, err) != OK)
        return kafka_error_of(err->code, KAFKA_ADMINISTERING);
    json_auto_t *given = topic ? topic_given_settings(topic) : json_incref(settings);
    describe_created(request, given, out);
    out->id = topic ? topic_id(topic) : out->id;
    out->partitions = (int32_t)plan.partitions;
    out->replication_factor = 1;
    return KAFKA_NONE;
}

void handle_create_topics(struct request *request)
{
    const struct kafka_create_topics_request *body = request->body;
    struct kafka_create_topics_response *response = request->response;
    arena_array(&request->arena, &response->topics, body->topics.count);
    for (size_t i = 0; i < body->topics.count && !request_is_bloated(request); i++) {
        struct kafka_created_topic *out = &response->topics.items[i];
        *out = (struct kafka_created_topic){body->topics.items[i].name, .partitions = -1,
                                            .replication_factor = -1};
        struct error err;
        out->error = create_topic(request, &body->topics.items[i], out, &err);
        out->message = request_message(request, out->error ? err.code : OK, &err);
    }
}

static struct kafka_deleted_topic delete_topic(struct request *request,
                                               struct kafka_doomed_topic asked)
{
    struct streams *streams = request->options->streams;
    struct topic *topic =
        asked.name.data ? topic_find(streams, asked.name) : topic_find_by_id(streams, asked.id);
    if (topic == NULL)
        return (struct kafka_deleted_topic){asked.name, asked.id,
                                            asked.name.data ? KAFKA_UNKNOWN_TOPIC_OR_PARTITION
                                                            : KAFKA_UNKNOWN_TOPIC_ID,
                                            view_text("there is no such topic")};
    vec_push(&request->topics, topic);
    struct error err;
    enum status status = converter_delete_topic(request->options->converter, topic, &err);
    /* Before version 5, the response has no room for a message. */
    if (status == ERR_UNAVAILABLE)
        log_warn("DeleteTopics: %s", err.message);
    return (struct kafka_deleted_topic){view_text(topic_name(topic)), topic_id(topic),
                                        kafka_error_of(status, KAFKA_ADMINISTERING),
                                        request_message(request, status, &err)};
}

void handle_delete_topics(struct request *request)
{
    const struct kafka_delete_topics_request *body = request->body;
    struct kafka_delete_topics_response *response = request->response;
    arena_array(&request->arena, &response->topics, body->topics.count + body->names.count);
    struct kafka_deleted_topic *out = response->topics.items;
    vec_each(asked, &body->topics)
        *out++ = delete_topic(request, *asked);
    vec_each(name, &body->names)
        *out++ = delete_topic(request, (struct kafka_doomed_topic){*name});
}
