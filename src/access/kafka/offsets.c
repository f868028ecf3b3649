/* Committing and fetching a group's offsets. */
#include "access/kafka/handlers_data.h"
#include "base/log.h"
#include "stream/group_offsets.h"

enum {
    GROUP_LIST_FROM = 8
};

struct committing {
    struct log_write write;
    struct request *request;
};

static void finish_commit(struct request *request, int16_t outcome)
{
    struct kafka_offset_commit_response *response = request->response;
    vec_each(topic, &response->topics)
        vec_each(partition, &topic->partitions)
            if (partition->error == KAFKA_NONE)
                partition->error = outcome;
    request_finish(request);
}

static void on_committed(struct task *task)
{
    struct committing *committing = CONTAINER_OF(task, struct committing, write.done);
    bool durable = committing->write.result.code == OK;
    finish_commit(committing->request, durable ? KAFKA_NONE : KAFKA_COORDINATOR_NOT_AVAILABLE);
}

static void check_topic(struct request *request, const struct kafka_commit_topic *sent,
                        int16_t group_error, struct kafka_topic_errors *results,
                        struct group_offset_list *accepted)
{
    struct topic *topic = request_topic(request, sent->name);
    results->name = sent->name;
    arena_array(&request->arena, &results->partitions, sent->partitions.count);
    struct kafka_partition_error *result = results->partitions.items;
    vec_each(partition, &sent->partitions) {
        *result = (struct kafka_partition_error){partition->index, group_error};
        if (topic_stream(topic, partition->index) == NULL)
            result->error = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
        else if (partition->metadata.size > OFFSET_METADATA_MAX_BYTES)
            result->error = KAFKA_OFFSET_METADATA_TOO_LARGE;
        if (result++->error == KAFKA_NONE)
            vec_push(accepted,
                     (struct group_offset){sent->name, partition->index, partition->offset,
                                           partition->leader_epoch, partition->metadata});
    }
}

void handle_offset_commit(struct request *request)
{
    const struct kafka_offset_commit_request *body = request->body;
    struct kafka_offset_commit_response *response = request->response;
    struct member_ref who = {body->group, body->member_id, body->instance_id, body->generation};
    int16_t group_error =
        kafka_group_error_of(coordinator_may_commit(request->coordinator, &who, steady_ms()));
    OWNED(vec_free) struct group_offset_list accepted = {0};
    arena_array(&request->arena, &response->topics, body->topics.count);
    for (size_t i = 0; i < body->topics.count; i++)
        check_topic(request, &body->topics.items[i], group_error, &response->topics.items[i],
                    &accepted);
    if (accepted.count == 0) {
        request_finish(request);
        return;
    }
    struct committing *committing = arena_alloc(&request->arena, sizeof *committing);
    committing->write.done.run = on_committed;
    committing->request = request;
    struct error err;
    if (group_offsets_commit(request->options->streams, body->group, &accepted, &committing->write,
                             &err) != OK) {
        log_warn("offset commit: %s", err.message);
        finish_commit(request, KAFKA_INVALID_COMMIT_OFFSET_SIZE);
    }
}

static struct kafka_committed_partition committed_partition(const struct group_offset *offset)
{
    return (struct kafka_committed_partition){offset->partition, offset->offset,
                                              offset->leader_epoch, offset->metadata};
}

static void fetch_all(struct request *request, struct view group,
                      struct kafka_committed_topic_array *out)
{
    OWNED(vec_free) struct group_offset_list offsets = {0};
    group_offsets_list(request->options->streams, group, &request->arena, &offsets);
    struct kafka_committed_partition *next =
        arena_alloc(&request->arena, offsets.count * sizeof *next);
    out->items = arena_alloc(&request->arena, offsets.count * sizeof *out->items);
    vec_each(offset, &offsets) {
        if (out->count == 0 || !view_equal(vec_last(out)->name, offset->topic))
            out->items[out->count++] = (struct kafka_committed_topic){offset->topic, {next}};
        *next++ = committed_partition(offset);
        vec_last(out)->partitions.count++;
    }
}

static void fetch_group(struct request *request, struct view group,
                        const struct kafka_topic_partitions_array *asked,
                        struct kafka_committed_topic_array *out)
{
    if (asked->null) {
        fetch_all(request, group, out);
        return;
    }
    arena_array(&request->arena, out, asked->count);
    for (size_t t = 0; t < asked->count; t++) {
        const struct kafka_topic_partitions *topic = &asked->items[t];
        out->items[t].name = topic->name;
        arena_array(&request->arena, &out->items[t].partitions, topic->partitions.count);
        for (size_t p = 0; p < topic->partitions.count && !request_is_bloated(request); p++) {
            struct group_offset offset = {topic->name, topic->partitions.items[p], -1, -1};
            group_offsets_get(request->options->streams, group, &request->arena, &offset);
            out->items[t].partitions.items[p] = committed_partition(&offset);
        }
    }
}

void handle_offset_fetch(struct request *request)
{
    const struct kafka_offset_fetch_request *body = request->body;
    struct kafka_offset_fetch_response *response = request->response;
    if (request->format.version < GROUP_LIST_FROM)
        fetch_group(request, body->group, &body->topics, &response->topics);
    arena_array(&request->arena, &response->groups, body->groups.count);
    for (size_t i = 0; i < body->groups.count && !request_is_bloated(request); i++) {
        const struct kafka_offset_fetch_group *asked = &body->groups.items[i];
        response->groups.items[i].group = asked->group;
        fetch_group(request, asked->group, &asked->topics, &response->groups.items[i].topics);
    }
}
