/* Creating, growing and deleting topics. */
#include "access/auth/topic_tables.h"
#include "access/kafka/configs.h"
#include "access/kafka/handlers.h"
#include "access/kafka/rights.h"
#include "base/log.h"
#include "convert/converter.h"
#include "object/record_lock.h"

#define NOT_AUTHORIZED "Authorization failed."

static void describe_created(struct request *request, const json_t *given,
                             struct kafka_created_topic *out)
{
    struct kafka_described_config_array configs = configs_of_topic(request, given);
    arena_array(&request->arena, &out->configs, configs.count);
    struct kafka_created_config *created = out->configs.items;
    vec_each(config, &configs)
        *created++ = (struct kafka_created_config){config->name, config->value, false,
                                                   config->source, false};
}

/* The brokers that are named do not matter, but the partitions must be 0, 1, 2 and so on. */
static int16_t check_assignments(const struct kafka_new_topic *asked, struct error *err)
{
    if (asked->assignments.count == 0)
        return KAFKA_NONE;
    if (asked->partitions != -1 || asked->replication_factor != -1) {
        error_set(err, ERR_INVALID, "with an assignment, partitions and replication must be -1");
        return KAFKA_INVALID_REQUEST;
    }
    OWNED(mem_release) bool *seen = mem_zeroed(asked->assignments.count);
    vec_each(assignment, &asked->assignments) {
        if ((size_t)assignment->partition >= asked->assignments.count ||
            seen[assignment->partition] || assignment->brokers.count == 0) {
            error_set(err, ERR_INVALID,
                      "an assignment must give each partition from 0 on a broker");
            return KAFKA_INVALID_REPLICA_ASSIGNMENT;
        }
        seen[assignment->partition] = true;
    }
    return KAFKA_NONE;
}

/* Any replication factor is accepted: the pool's redundancy is what protects the records. */
static int16_t create_topic(struct request *request, const struct kafka_new_topic *asked,
                            struct kafka_created_topic *out, struct error *err)
{
    const struct kafka_create_topics_request *body = request->body;
    if (request_check_topic_or_cluster(request, RIGHT_CREATE, asked->name) != KAFKA_NONE) {
        error_set(err, ERR_INVALID, NOT_AUTHORIZED);
        return KAFKA_TOPIC_AUTHORIZATION_FAILED;
    }
    if (topic_check_name(asked->name, err) != OK)
        return KAFKA_INVALID_TOPIC;
    if (asked->replication_factor == 0 || asked->replication_factor < -1) {
        error_set(err, ERR_INVALID, "the replication factor must be -1, or 1 or more");
        return KAFKA_INVALID_REPLICATION_FACTOR;
    }
    int16_t error = check_assignments(asked, err);
    if (error != KAFKA_NONE)
        return error;
    json_auto_t *settings = json_object();
    struct topic_plan plan = {asked->name, asked->partitions, settings, body->validate_only};
    if (asked->partitions == -1)
        plan.partitions = asked->assignments.count ? (int64_t)asked->assignments.count
                                                   : request->options->default_partitions;
    OWNED(topic_release) struct topic *topic = NULL;
    if (configs_collect(&asked->configs, &topic_settings, settings, err) != OK)
        return kafka_error_of(err->code, KAFKA_ADMINISTERING);
    if (topic_require_creation(request->caller, request->options->streams, asked->name, settings,
                               err) != OK)
        return KAFKA_TOPIC_AUTHORIZATION_FAILED;
    if (topic_create(request->options->streams, &plan, &topic, err) != OK)
        return kafka_error_of(err->code, KAFKA_ADMINISTERING);
    json_auto_t *given = topic ? topic_given_settings(topic) : json_incref(settings);
    if (request_may(request, RIGHT_DESCRIBE_CONFIGS, RESOURCE_TOPIC, asked->name))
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
    if (topic != NULL)
        vec_push(&request->topics, topic);
    struct view name = topic ? view_text(topic_name(topic)) : asked.name;
    if (name.data != NULL &&
        request_check_topic_or_cluster(request, RIGHT_DELETE, name) != KAFKA_NONE)
        return (struct kafka_deleted_topic){asked.name, asked.id, KAFKA_TOPIC_AUTHORIZATION_FAILED};
    if (topic == NULL)
        return (struct kafka_deleted_topic){asked.name, asked.id,
                                            asked.name.data ? KAFKA_UNKNOWN_TOPIC_OR_PARTITION
                                                            : KAFKA_UNKNOWN_TOPIC_ID,
                                            view_text("there is no such topic")};
    struct error err;
    enum status status = converter_delete_topic(request->options->converter, topic, &err);
    /* Before version 5, the response has no room for a message. */
    if (status == ERR_UNAVAILABLE || status == ERR_LOCKED)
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

static int16_t grow_topic(struct request *request, const struct kafka_growing_topic *asked,
                          struct error *err)
{
    const struct kafka_create_partitions_request *body = request->body;
    if (request_check(request, RIGHT_ALTER, RESOURCE_TOPIC, asked->name) != KAFKA_NONE) {
        error_set(err, ERR_INVALID, NOT_AUTHORIZED);
        return KAFKA_TOPIC_AUTHORIZATION_FAILED;
    }
    struct topic *topic = request_topic(request, asked->name);
    if (topic == NULL) {
        error_set(err, ERR_NOT_FOUND, "there is no topic %.*s", VIEW_ARGS(asked->name));
        return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    }
    int64_t added = (int64_t)asked->partitions - topic_partitions(topic);
    if (added > 0 && asked->assignments.count > 0 && (int64_t)asked->assignments.count != added) {
        error_set(err, ERR_INVALID, "an assignment must cover just the new partitions");
        return KAFKA_INVALID_REPLICA_ASSIGNMENT;
    }
    return kafka_error_of(topic_grow(topic, asked->partitions, body->validate_only, err),
                          KAFKA_ADMINISTERING);
}

void handle_create_partitions(struct request *request)
{
    const struct kafka_create_partitions_request *body = request->body;
    struct kafka_create_partitions_response *response = request->response;
    arena_array(&request->arena, &response->topics, body->topics.count);
    struct kafka_grown_topic *out = response->topics.items;
    vec_each(asked, &body->topics) {
        struct error err;
        int16_t error = grow_topic(request, asked, &err);
        *out++ = (struct kafka_grown_topic){asked->name, error,
                                            request_message(request, error ? err.code : OK, &err)};
    }
}
