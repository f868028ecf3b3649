/* Where things are: the brokers, the topics, and the coordinators. */
#include "access/auth/topic_tables.h"
#include "access/kafka/brokers.h"
#include "access/kafka/handlers.h"
#include "access/kafka/rights.h"
#include "base/log.h"

enum {
    GROUP_COORDINATOR = 0,
    TRANSACTION_COORDINATOR = 1,
    BROKER_ENDPOINTS = 1,
    KEY_LIST_FROM = 4,
};

static void describe_topic(struct request *request, struct topic *topic,
                           struct kafka_metadata_topic *out)
{
    out->name = view_text(topic_name(topic));
    out->id = topic_id(topic);
    arena_array(&request->arena, &out->partitions, (size_t)topic_partitions(topic));
    for (int32_t i = 0; i < (int32_t)out->partitions.count; i++) {
        struct kafka_metadata_partition *partition = &out->partitions.items[i];
        partition->index = i;
        partition->leader =
            broker_of_stream(request, topic_stream(topic, i), &partition->leader_epoch).id;
        bool has_leader = partition->leader >= 0;
        partition->error = has_leader ? KAFKA_NONE : KAFKA_LEADER_NOT_AVAILABLE;
        partition->replicas.items = partition->in_sync.items = &partition->leader;
        partition->replicas.count = partition->in_sync.count = has_leader;
    }
}

static int16_t find_or_create(struct request *request, const struct kafka_metadata_wanted *wanted,
                              struct topic **out)
{
    const struct kafka_metadata_request *body = request->body;
    const struct kafka_options *options = request->options;
    if (wanted->name.size == 0 && !view_equal(MAP_KEY(wanted->id), MAP_KEY((struct uuid){0}))) {
        *out = topic_find_by_id(options->streams, wanted->id);
        if (*out == NULL)
            return KAFKA_UNKNOWN_TOPIC_ID;
        return request_check(request, RIGHT_DESCRIBE, RESOURCE_TOPIC, view_text(topic_name(*out)));
    }
    if (request_check(request, RIGHT_DESCRIBE, RESOURCE_TOPIC, wanted->name) != KAFKA_NONE)
        return KAFKA_TOPIC_AUTHORIZATION_FAILED;
    struct error err;
    if (topic_check_name(wanted->name, &err) != OK)
        return KAFKA_INVALID_TOPIC;
    *out = topic_find(options->streams, wanted->name);
    if (*out != NULL)
        return KAFKA_NONE;
    if (!body->allow_auto_creation || !options->auto_create_topics)
        return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    if (request_check_topic_or_cluster(request, RIGHT_CREATE, wanted->name) != KAFKA_NONE ||
        topic_require_creation(request->caller, options->streams, wanted->name, NULL, &err) != OK)
        return KAFKA_TOPIC_AUTHORIZATION_FAILED;
    struct topic_plan plan = {.name = wanted->name, .partitions = options->default_partitions};
    enum status status = topic_create(options->streams, &plan, out, &err);
    if (status != OK && status != ERR_EXISTS)
        log_warn("cannot create topic %.*s: %s", VIEW_ARGS(wanted->name), err.message);
    if (status == ERR_INVALID)
        return KAFKA_INVALID_TOPIC;
    return status == OK ? KAFKA_NONE : KAFKA_LEADER_NOT_AVAILABLE;
}

static void list_visible(struct request *request)
{
    OWNED(topics_release) struct topics all = {0};
    topics_list(request->options->streams, &all);
    vec_each(topic, &all)
        if (request_may(request, RIGHT_DESCRIBE, RESOURCE_TOPIC, view_text(topic_name(*topic))))
            vec_push(&request->topics, topic_retain(*topic));
}

void handle_metadata(struct request *request)
{
    const struct kafka_metadata_request *body = request->body;
    struct kafka_metadata_response *response = request->response;
    struct brokers brokers = brokers_list(request);
    arena_array(&request->arena, &response->brokers, brokers.count);
    struct kafka_broker *listed = response->brokers.items;
    vec_each(broker, &brokers)
        *listed++ = (struct kafka_broker){broker->id, broker->host, broker->port};
    response->cluster_id = view_text(request->options->cluster_id);
    response->controller = broker_own_id(request);
    response->operations = request_operations(request, body->include_cluster_operations,
                                              RESOURCE_CLUSTER, (struct view){0});

    bool all = body->topics.null || (request->format.version == 0 && body->topics.count == 0);
    if (all)
        list_visible(request);
    arena_array(&request->arena, &response->topics,
                all ? request->topics.count : body->topics.count);
    for (size_t i = 0; i < response->topics.count && !request_is_bloated(request); i++) {
        struct kafka_metadata_topic *out = &response->topics.items[i];
        struct topic *topic = all ? request->topics.items[i] : NULL;
        if (!all) {
            out->name = body->topics.items[i].name;
            out->id = body->topics.items[i].id;
            out->error = find_or_create(request, &body->topics.items[i], &topic);
            if (topic != NULL)
                vec_push(&request->topics, topic);
        }
        if (topic != NULL && out->error == KAFKA_NONE)
            describe_topic(request, topic, out);
        out->operations =
            request_operations(request, body->include_topic_operations, RESOURCE_TOPIC, out->name);
    }
}

void handle_describe_cluster(struct request *request)
{
    const struct kafka_describe_cluster_request *body = request->body;
    struct kafka_describe_cluster_response *response = request->response;
    response->endpoint_type = BROKER_ENDPOINTS;
    if (body->endpoint_type != BROKER_ENDPOINTS) {
        response->error = KAFKA_MISMATCHED_ENDPOINT_TYPE;
        response->message = view_text("this is a broker's address; there are no controllers");
        response->controller = -1;
        response->operations =
            request_operations(request, false, RESOURCE_CLUSTER, (struct view){0});
        return;
    }
    response->cluster_id = view_text(request->options->cluster_id);
    response->controller = broker_own_id(request);
    response->operations =
        request_operations(request, body->include_operations, RESOURCE_CLUSTER, (struct view){0});
    struct brokers brokers = brokers_list(request);
    arena_array(&request->arena, &response->brokers, brokers.count);
    struct kafka_cluster_broker *listed = response->brokers.items;
    vec_each(broker, &brokers)
        *listed++ = (struct kafka_cluster_broker){broker->id, broker->host, broker->port};
}

static struct kafka_found_coordinator find_coordinator(struct request *request, struct view key)
{
    const struct kafka_find_coordinator_request *body = request->body;
    struct kafka_found_coordinator none = {key, .node = -1, .port = -1};
    if (body->key_type != GROUP_COORDINATOR && body->key_type != TRANSACTION_COORDINATOR) {
        none.error = KAFKA_INVALID_REQUEST;
        none.message = view_text("only groups and transactions have coordinators");
        return none;
    }
    none.error = request_check(
        request, RIGHT_DESCRIBE,
        body->key_type == GROUP_COORDINATOR ? RESOURCE_GROUP : RESOURCE_TRANSACTIONAL_ID, key);
    if (none.error != KAFKA_NONE)
        return none;
    struct broker broker = broker_of_name(request, key);
    return (struct kafka_found_coordinator){key, broker.id, broker.host, broker.port,
                                            .error = broker.id < 0 ? KAFKA_COORDINATOR_NOT_AVAILABLE
                                                                   : KAFKA_NONE};
}

void handle_find_coordinator(struct request *request)
{
    const struct kafka_find_coordinator_request *body = request->body;
    struct kafka_find_coordinator_response *response = request->response;
    if (request->format.version < KEY_LIST_FROM) {
        struct kafka_found_coordinator found = find_coordinator(request, body->key);
        *response = (struct kafka_find_coordinator_response){0,          found.error, found.message,
                                                             found.node, found.host,  found.port};
    }
    arena_array(&request->arena, &response->coordinators, body->keys.count);
    for (size_t i = 0; i < body->keys.count; i++)
        response->coordinators.items[i] = find_coordinator(request, body->keys.items[i]);
}
