/* Reading and changing the settings of topics and of the server. */
#include "access/kafka/configs.h"

#include "access/auth/topic_tables.h"
#include "access/kafka/brokers.h"
#include "access/kafka/handlers.h"
#include "access/kafka/rights.h"
#include "stream/workers.h"

#define WORKERS_SETTING "stream.workers"
#define SECRET_SETTING "meta.url" /* it may hold a password */
#define LIST_SETTING "cleanup.policy"

enum {
    OF_TOPIC = 2,
    OF_BROKER = 4,

    SOURCE_TOPIC = 1,
    SOURCE_DYNAMIC_BROKER = 2,
    SOURCE_STATIC_BROKER = 4,
    SOURCE_DEFAULT = 5,

    CONFIG_TYPE_BOOLEAN = 1,
    CONFIG_TYPE_STRING = 2,
    CONFIG_TYPE_INT = 3,
    CONFIG_TYPE_LONG = 5,
    CONFIG_TYPE_DOUBLE = 6,
    CONFIG_TYPE_LIST = 7,

    OPERATION_SET = 0,
    OPERATION_DELETE = 1,
    OPERATION_APPEND = 2,
    OPERATION_SUBTRACT = 3,
};

/* Kafka's tools and web UIs decide what to offer by these. */
static const struct setting broker_facts[] = {
    {"broker.id", SETTING_INTEGER}, /* those with no value have the node's id */
    {"node.id", SETTING_INTEGER},
    {"default.replication.factor", SETTING_INTEGER, "1"},
    {"delete.topic.enable", SETTING_BOOLEAN, "true"},
    {"group.coordinator.rebalance.protocols", SETTING_TEXT, "classic"},
};

/* Kafka's names for the defaults of topic settings. */
static const struct {
    const char *of_broker;
    const char *of_topic;
} broker_defaults[] = {
    {"log.cleanup.policy", "cleanup.policy"},
    {"log.message.timestamp.type", "message.timestamp.type"},
    {"log.retention.bytes", "retention.bytes"},
    {"log.retention.ms", "retention.ms"},
    {"message.max.bytes", "max.message.bytes"},
    {"min.insync.replicas", "min.insync.replicas"},
};

static int8_t type_of(const struct setting *setting)
{
    if (setting->type == SETTING_INTEGER)
        return setting->max <= INT32_MAX ? CONFIG_TYPE_INT : CONFIG_TYPE_LONG;
    if (setting->type == SETTING_BOOLEAN)
        return CONFIG_TYPE_BOOLEAN;
    if (strcmp(setting->name, LIST_SETTING) == 0)
        return CONFIG_TYPE_LIST;
    return strstr(setting->name, ".ratio") ? CONFIG_TYPE_DOUBLE : CONFIG_TYPE_STRING;
}

static struct kafka_described_config describe(struct request *request,
                                              const struct setting *setting, const json_t *given,
                                              int8_t given_source)
{
    bool is_default = json_object_get(given, setting->name) == NULL;
    return (struct kafka_described_config){
        .name = view_text(setting->name),
        .value = arena_copy(&request->arena, view_text(setting_text(setting, given))),
        .read_only = given_source == SOURCE_STATIC_BROKER,
        .is_default = is_default,
        .source = (int8_t)(is_default ? SOURCE_DEFAULT : given_source),
        .type = type_of(setting),
        .documentation = view_text(setting->help),
    };
}

struct kafka_described_config_array configs_of_topic(struct request *request, const json_t *given)
{
    struct kafka_described_config_array all = {0};
    arena_array(&request->arena, &all, topic_settings.count);
    for (size_t i = 0; i < all.count; i++)
        all.items[i] = describe(request, &topic_settings.items[i], given, SOURCE_TOPIC);
    return all;
}

static void describe_workers(struct request *request, struct kafka_described_config *config)
{
    struct worker_count count = workers_count(streams_workers(request->options->streams));
    config->read_only = false;
    if (!count.set_online)
        return;
    config->value = view_text(arena_printf(&request->arena, "%zu", count.running));
    config->is_default = false;
    config->source = SOURCE_DYNAMIC_BROKER;
}

static struct view own_id(struct request *request)
{
    return view_text(arena_printf(&request->arena, "%d", broker_own_id(request)));
}

static struct kafka_described_config_array configs_of_broker(struct request *request)
{
    const struct kafka_options *options = request->options;
    struct kafka_described_config_array all = {0};
    arena_array(&request->arena, &all,
                options->server_settings->count + COUNT_OF(broker_facts) +
                    COUNT_OF(broker_defaults));
    struct kafka_described_config *out = all.items;
    vec_each(setting, options->server_settings) {
        *out = describe(request, setting, options->given_server_settings, SOURCE_STATIC_BROKER);
        if (view_is(out->name, WORKERS_SETTING))
            describe_workers(request, out);
        out->sensitive = view_is(out->name, SECRET_SETTING);
        out->value = out->sensitive ? (struct view){0} : out->value;
        out++;
    }
    for (size_t i = 0; i < COUNT_OF(broker_facts); i++, out++) {
        *out = describe(request, &broker_facts[i], NULL, SOURCE_STATIC_BROKER);
        if (broker_facts[i].initial == NULL)
            out->value = own_id(request);
    }
    for (size_t i = 0; i < COUNT_OF(broker_defaults); i++) {
        *out = describe(request, setting_named(&topic_settings, broker_defaults[i].of_topic),
                        topic_defaults(options->streams), SOURCE_STATIC_BROKER);
        out++->name = view_text(broker_defaults[i].of_broker);
    }
    return all;
}

static enum status find_topic(struct request *request, struct view name, struct topic **out,
                              struct error *err)
{
    *out = request_topic(request, name);
    return *out ? OK : error_set(err, ERR_NOT_FOUND, "there is no topic %.*s", VIEW_ARGS(name));
}

/* An empty name stands for every broker of a cluster. */
static enum status check_broker(struct request *request, struct view name, struct error *err)
{
    int64_t id;
    if (name.size == 0 || (view_to_integer(name, &id) && id == broker_own_id(request)))
        return OK;
    return error_set(err, ERR_UNSUPPORTED, "this broker is number %d", broker_own_id(request));
}

static enum status describe_resource(struct request *request,
                                     const struct kafka_config_resource *asked,
                                     struct kafka_described_config_array *out, struct error *err)
{
    if (asked->type == OF_BROKER) {
        TRY(check_broker(request, asked->name, err));
        if (asked->name.size > 0)
            *out = configs_of_broker(request);
    } else if (asked->type == OF_TOPIC) {
        struct topic *topic = NULL;
        TRY(find_topic(request, asked->name, &topic, err));
        json_auto_t *given = topic_given_settings(topic);
        *out = configs_of_topic(request, given);
    }
    return OK;
}

/* Leaves out the settings, and the parts of each, that were not asked for. */
static void trim(struct request *request, const struct kafka_config_resource *asked,
                 struct kafka_described_config_array *configs)
{
    const struct kafka_describe_configs_request *body = request->body;
    size_t kept = 0;
    vec_each(config, configs) {
        bool wanted = asked->keys.count == 0;
        vec_each(key, &asked->keys)
            wanted |= view_equal(*key, config->name);
        if (!wanted)
            continue;
        if (!body->include_documentation)
            config->documentation = (struct view){0};
        if (body->include_synonyms) {
            arena_array(&request->arena, &config->synonyms, 1);
            config->synonyms.items[0] =
                (struct kafka_config_synonym){config->name, config->value, config->source};
        }
        configs->items[kept++] = *config;
    }
    configs->count = kept;
}

static int16_t error_of(enum status status, int8_t type, struct view name)
{
    if (type == OF_TOPIC && topic_check_name(name, &(struct error){0}) != OK)
        return KAFKA_INVALID_TOPIC;
    if (status == ERR_UNSUPPORTED && type != OF_TOPIC)
        return KAFKA_INVALID_REQUEST;
    return kafka_error_of(status, KAFKA_ADMINISTERING);
}

static int16_t check_right(const struct request *request, enum right right, int8_t type,
                           struct view name)
{
    return request_check(request, right, type == OF_TOPIC ? RESOURCE_TOPIC : RESOURCE_CLUSTER,
                         name);
}

void handle_describe_configs(struct request *request)
{
    const struct kafka_describe_configs_request *body = request->body;
    struct kafka_describe_configs_response *response = request->response;
    arena_array(&request->arena, &response->resources, body->resources.count);
    for (size_t i = 0; i < body->resources.count && !request_is_bloated(request); i++) {
        const struct kafka_config_resource *asked = &body->resources.items[i];
        struct kafka_described_resource *out = &response->resources.items[i];
        *out = (struct kafka_described_resource){
            check_right(request, RIGHT_DESCRIBE_CONFIGS, asked->type, asked->name),
            .type = asked->type, .name = asked->name};
        if (out->error != KAFKA_NONE)
            continue;
        struct error err;
        enum status status = describe_resource(request, asked, &out->configs, &err);
        out->error = error_of(status, asked->type, asked->name);
        out->message = request_message(request, status, &err);
        trim(request, asked, &out->configs);
    }
}

enum status configs_collect(const struct kafka_config_value_array *sent,
                            const struct setting_table *table, json_t *settings, struct error *err)
{
    vec_each(config, sent)
        if (config->value.data != NULL)
            TRY(settings_set(table, settings, config->name, config->value, err));
    return OK;
}

static bool list_has(struct view list, struct view item)
{
    while (list.data != NULL)
        if (view_equal(view_trim(view_split(&list, ',')), item))
            return true;
    return false;
}

static void list_add_missing(struct view items, struct view except, struct buf *out)
{
    while (items.data != NULL) {
        struct view item = view_trim(view_split(&items, ','));
        if (item.size > 0 && !list_has(except, item))
            buf_printf(out, "%s%.*s", out->size ? "," : "", VIEW_ARGS(item));
    }
}

static enum status collect_change(const struct kafka_config_change *change,
                                  const struct setting_table *table, const json_t *given,
                                  json_t *changes, struct error *err)
{
    const struct setting *setting;
    TRY(settings_find(table, change->name, &setting, err));
    if (change->operation == OPERATION_DELETE) {
        json_object_set_new(changes, setting->name, json_null());
        return OK;
    }
    if (change->operation == OPERATION_SET && change->value.data != NULL)
        return settings_set(table, changes, change->name, change->value, err);
    bool appends = change->operation == OPERATION_APPEND;
    if (strcmp(setting->name, LIST_SETTING) != 0 ||
        (!appends && change->operation != OPERATION_SUBTRACT))
        return error_set(err, ERR_INVALID, "%s can only be given a value or deleted",
                         setting->name);
    struct view list = view_text(setting_text(setting, given));
    OWNED(buf_free) struct buf edited = {0};
    list_add_missing(list, appends ? (struct view){0} : change->value, &edited);
    if (appends)
        list_add_missing(change->value, list, &edited);
    return settings_set(table, changes, change->name, buf_view(&edited), err);
}

struct alteration {
    int8_t type;
    struct view name;
    const struct kafka_config_value_array *replacement; /* one of these two */
    const struct kafka_config_change_array *changes;
    bool check_only;
    bool was_refused; /* for want of a right on the table */
};

static enum status collect(const struct alteration *asked, const struct setting_table *table,
                           const json_t *given, json_t *changes, struct error *err)
{
    if (asked->replacement != NULL)
        return configs_collect(asked->replacement, table, changes, err);
    vec_each(change, asked->changes)
        TRY(collect_change(change, table, given, changes, err));
    return OK;
}

static enum status alter_broker(struct request *request, const struct alteration *asked,
                                struct error *err)
{
    const struct setting_table *table = request->options->server_settings;
    json_auto_t *changes = json_object();
    TRY(check_broker(request, asked->name, err));
    TRY(collect(asked, table, NULL, changes, err));
    const json_t *workers = json_object_get(changes, WORKERS_SETTING);
    if (json_object_size(changes) > (workers != NULL))
        return error_set(err, ERR_UNSUPPORTED,
                         "only " WORKERS_SETTING " can change while the server runs");
    if (asked->check_only || (workers == NULL && asked->replacement == NULL))
        return OK;
    int64_t count = json_is_string(workers)
                        ? setting_integer(setting_named(table, WORKERS_SETTING), changes)
                        : 0;
    return workers_set_count(streams_workers(request->options->streams), (size_t)count, err);
}

static enum status apply_alteration(struct request *request, struct alteration *asked,
                                    struct error *err)
{
    if (asked->type == OF_BROKER)
        return alter_broker(request, asked, err);
    if (asked->type != OF_TOPIC)
        return error_set(err, ERR_UNSUPPORTED, "only topics and the broker have settings");
    struct topic *topic = NULL;
    TRY(find_topic(request, asked->name, &topic, err));
    json_auto_t *given = topic_given_settings(topic);
    json_auto_t *changes = json_object();
    TRY(collect(asked, &topic_settings, given, changes, err));
    enum status status =
        topic_require_alteration(request->caller, topic, changes, asked->replacement != NULL, err);
    asked->was_refused = status == ERR_INVALID;
    TRY(status);
    return topic_alter(topic, changes, asked->replacement != NULL, asked->check_only, err);
}

static struct kafka_altered_resource alter(struct request *request, struct alteration asked)
{
    int16_t error = check_right(request, RIGHT_ALTER_CONFIGS, asked.type, asked.name);
    if (error != KAFKA_NONE)
        return (struct kafka_altered_resource){error, {0}, asked.type, asked.name};
    struct error err;
    enum status status = apply_alteration(request, &asked, &err);
    error = asked.was_refused ? KAFKA_TOPIC_AUTHORIZATION_FAILED
                              : error_of(status, asked.type, asked.name);
    return (struct kafka_altered_resource){error, request_message(request, status, &err),
                                           asked.type, asked.name};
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

/* Version 0 asks for subscriptions to clients' metrics, of which there are none. */
static bool lists_type(const struct request *request, int8_t type)
{
    const struct kafka_list_config_resources_request *body = request->body;
    vec_each(asked, &body->types)
        if (*asked == type)
            return true;
    return body->types.count == 0 && request->format.version > 0;
}

void handle_list_config_resources(struct request *request)
{
    struct kafka_list_config_resources_response *response = request->response;
    struct kafka_listed_resource_array *out = &response->resources;
    response->error = request_check_cluster(request, RIGHT_DESCRIBE_CONFIGS);
    if (response->error != KAFKA_NONE)
        return;
    if (lists_type(request, OF_TOPIC))
        topics_list(request->options->streams, &request->topics);
    out->items = arena_alloc(&request->arena, (request->topics.count + 1) * sizeof *out->items);
    vec_each(topic, &request->topics)
        out->items[out->count++] =
            (struct kafka_listed_resource){view_text(topic_name(*topic)), OF_TOPIC};
    if (lists_type(request, OF_BROKER))
        out->items[out->count++] = (struct kafka_listed_resource){own_id(request), OF_BROKER};
}
