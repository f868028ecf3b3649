/* Committing and fetching a group's offsets, alone or in a transaction. */
#include "access/kafka/brokers.h"
#include "access/kafka/handlers_data.h"
#include "access/kafka/rights.h"
#include "base/log.h"
#include "stream/transactions.h"

enum {
    GROUP_ERROR_FROM = 2,
    GROUP_LIST_FROM = 8,
};

struct committing {
    struct log_write write;
    struct request *request;
    struct kafka_topic_errors_array *results;
    int16_t refusal; /* of the group or the transactional id */
    int16_t missing; /* for the topic that was added last */
};

void kafka_fill_errors(struct kafka_topic_errors_array *topics, int16_t error)
{
    vec_each(topic, topics)
        vec_each(partition, &topic->partitions)
            if (partition->error == KAFKA_NONE)
                partition->error = error;
}

static void finish_commit(struct committing *committing, int16_t outcome)
{
    kafka_fill_errors(committing->results, outcome);
    request_finish(committing->request);
}

static void on_committed(struct task *task)
{
    struct committing *committing = CONTAINER_OF(task, struct committing, write.done);
    bool durable = committing->write.result.code == OK;
    finish_commit(committing, durable ? KAFKA_NONE : KAFKA_COORDINATOR_NOT_AVAILABLE);
}

static struct committing *committing_new(struct request *request,
                                         struct kafka_topic_errors_array *results, size_t topics)
{
    struct committing *committing = arena_alloc(&request->arena, sizeof *committing);
    *committing = (struct committing){{.done.run = on_committed}, request, results};
    results->items = arena_alloc(&request->arena, topics * sizeof *results->items);
    return committing;
}

static struct topic *add_topic(struct committing *committing, struct view name, size_t partitions)
{
    struct kafka_partition_error *results =
        arena_alloc(&committing->request->arena, partitions * sizeof *results);
    committing->results->items[committing->results->count++] =
        (struct kafka_topic_errors){name, {results}};
    committing->missing = committing->refusal;
    return committing->refusal
               ? NULL
               : request_topic_for(committing->request, name, RIGHT_READ, &committing->missing);
}

static void add_offset(struct committing *committing, struct topic *topic,
                       struct group_offset offset, struct group_offset_list *accepted)
{
    struct kafka_partition_error result = {offset.partition};
    if (topic_stream(topic, offset.partition) == NULL)
        result.error = committing->missing;
    else if (offset.metadata.size > OFFSET_METADATA_MAX_BYTES)
        result.error = KAFKA_OFFSET_METADATA_TOO_LARGE;
    else
        vec_push(accepted, offset);
    struct kafka_partition_error_array *results = &vec_last(committing->results)->partitions;
    results->items[results->count++] = result;
}

/* The two requests differ only in the versions of their fields. */
#define ADD_OFFSETS(committing, topics, accepted)                                        \
    vec_each(sent, topics) {                                                             \
        struct topic *topic = add_topic(committing, sent->name, sent->partitions.count); \
        vec_each(part, &sent->partitions)                                                \
            add_offset(committing, topic,                                                \
                       (struct group_offset){sent->name, part->index, part->offset,      \
                                             part->leader_epoch, part->metadata},        \
                       accepted);                                                        \
    }

static int16_t refuse_for_size(const struct error *err)
{
    log_warn("offset commit: %s", err->message);
    return KAFKA_INVALID_COMMIT_OFFSET_SIZE;
}

void handle_offset_commit(struct request *request)
{
    const struct kafka_offset_commit_request *body = request->body;
    struct kafka_offset_commit_response *response = request->response;
    struct committing *committing = committing_new(request, &response->topics, body->topics.count);
    OWNED(vec_free) struct group_offset_list accepted = {0};
    committing->refusal = request_check(request, RIGHT_READ, RESOURCE_GROUP, body->group);
    ADD_OFFSETS(committing, &body->topics, &accepted)
    struct member_ref who = {body->group, body->member_id, body->instance_id, body->generation};
    enum group_result result =
        committing->refusal ? GROUP_OK
                            : coordinator_may_commit(request->coordinator, &who, steady_ms());
    struct error err;
    if (result != GROUP_OK || accepted.count == 0)
        finish_commit(committing, kafka_group_error_of(result));
    else if (group_offsets_commit(request->options->streams, body->group, &accepted,
                                  &committing->write, &err) != OK)
        finish_commit(committing, refuse_for_size(&err));
}

void handle_txn_offset_commit(struct request *request)
{
    const struct kafka_txn_offset_commit_request *body = request->body;
    struct kafka_txn_offset_commit_response *response = request->response;
    struct committing *committing = committing_new(request, &response->topics, body->topics.count);
    OWNED(vec_free) struct group_offset_list accepted = {0};
    committing->refusal = request_check_sender(request, body->transactional_id, body->group);
    ADD_OFFSETS(committing, &body->topics, &accepted)
    struct member_ref member = {body->group, body->member_id, body->instance_id, body->generation};
    enum group_result result =
        committing->refusal
            ? GROUP_OK
            : coordinator_may_commit_in_transaction(request->coordinator, &member, steady_ms());
    if (result != GROUP_OK || accepted.count == 0) {
        finish_commit(committing, kafka_group_error_of(result));
        return;
    }
    struct error err;
    enum status status = transaction_add_offsets(request->options->streams, KAFKA_SENDER(body),
                                                 body->group, &accepted, &committing->write, &err);
    if (status == ERR_TOO_LARGE)
        finish_commit(committing, refuse_for_size(&err));
    else if (status != OK) /* older clients do not expect CONCURRENT_TRANSACTIONS here */
        finish_commit(committing, kafka_transaction_error_of(
                                      status == ERR_EXISTS ? ERR_UNAVAILABLE : status, false));
}

/* `unsettled` has the streams for which a transaction may yet commit another offset. */
static struct kafka_committed_partition committed_partition(struct request *request,
                                                            const struct map *unsettled,
                                                            const struct group_offset *offset)
{
    OWNED(topic_release) struct topic *topic =
        unsettled->count > 0 ? topic_find(request->options->streams, offset->topic) : NULL;
    uintptr_t stream = (uintptr_t)topic_stream(topic, offset->partition);
    if (map_get(unsettled, MAP_KEY(stream)) != NULL)
        return (struct kafka_committed_partition){offset->partition, -1, -1,
                                                  .error = KAFKA_UNSTABLE_OFFSET_COMMIT};
    return (struct kafka_committed_partition){offset->partition, offset->offset,
                                              offset->leader_epoch, offset->metadata};
}

static void fetch_all(struct request *request, struct view group, const struct map *unsettled,
                      struct kafka_committed_topic_array *out)
{
    OWNED(vec_free) struct group_offset_list offsets = {0};
    group_offsets_list(request->options->streams, group, &request->arena, &offsets);
    struct kafka_committed_partition *next =
        arena_alloc(&request->arena, offsets.count * sizeof *next);
    out->items = arena_alloc(&request->arena, offsets.count * sizeof *out->items);
    vec_each(offset, &offsets) {
        if (!request_may(request, RIGHT_DESCRIBE, RESOURCE_TOPIC, offset->topic))
            continue;
        if (out->count == 0 || !view_equal(vec_last(out)->name, offset->topic))
            out->items[out->count++] = (struct kafka_committed_topic){offset->topic, {next}};
        *next++ = committed_partition(request, unsettled, offset);
        vec_last(out)->partitions.count++;
    }
}

static int16_t fetch_group(struct request *request, struct view group,
                           const struct kafka_topic_partitions_array *asked,
                           struct kafka_committed_topic_array *out)
{
    const struct kafka_offset_fetch_request *body = request->body;
    int16_t refusal = request_check(request, RIGHT_DESCRIBE, RESOURCE_GROUP, group);
    if (refusal == KAFKA_NONE)
        refusal = broker_check_coordinator(request, group);
    if (refusal != KAFKA_NONE && request->format.version >= GROUP_ERROR_FROM)
        return refusal;
    OWNED(map_free) struct map unsettled = {0};
    if (body->require_stable)
        transactions_find_unsettled(request->options->streams, group, &unsettled);
    if (asked->null && refusal == KAFKA_NONE) {
        fetch_all(request, group, &unsettled, out);
        return KAFKA_NONE;
    }
    arena_array(&request->arena, out, asked->count);
    for (size_t t = 0; t < asked->count; t++) {
        const struct kafka_topic_partitions *topic = &asked->items[t];
        out->items[t].name = topic->name;
        int16_t error = refusal;
        if (error == KAFKA_NONE)
            error = request_check(request, RIGHT_DESCRIBE, RESOURCE_TOPIC, topic->name);
        arena_array(&request->arena, &out->items[t].partitions, topic->partitions.count);
        for (size_t p = 0; p < topic->partitions.count && !request_is_bloated(request); p++) {
            struct group_offset offset = {topic->name, topic->partitions.items[p], -1, -1};
            struct kafka_committed_partition *result = &out->items[t].partitions.items[p];
            *result = (struct kafka_committed_partition){offset.partition, -1, -1, .error = error};
            if (error != KAFKA_NONE)
                continue;
            group_offsets_get(request->options->streams, group, &request->arena, &offset);
            *result = committed_partition(request, &unsettled, &offset);
        }
    }
    return KAFKA_NONE;
}

void handle_offset_fetch(struct request *request)
{
    const struct kafka_offset_fetch_request *body = request->body;
    struct kafka_offset_fetch_response *response = request->response;
    if (request->format.version < GROUP_LIST_FROM)
        response->error = fetch_group(request, body->group, &body->topics, &response->topics);
    arena_array(&request->arena, &response->groups, body->groups.count);
    for (size_t i = 0; i < body->groups.count && !request_is_bloated(request); i++) {
        const struct kafka_offset_fetch_group *asked = &body->groups.items[i];
        response->groups.items[i].group = asked->group;
        response->groups.items[i].error =
            fetch_group(request, asked->group, &asked->topics, &response->groups.items[i].topics);
    }
}
