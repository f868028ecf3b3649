/* Listing, describing and deleting groups and their offsets. Runs on the pool. */
#include "access/kafka/brokers.h"
#include "access/kafka/handlers.h"
#include "access/kafka/rights.h"

#define GROUP_TYPE "classic"

static void describe_members(struct request *request, const struct group_summary *group,
                             struct kafka_described_member_array *members)
{
    arena_array(&request->arena, members, group->members.count);
    struct kafka_described_member *out = members->items;
    vec_each(member, &group->members) {
        *out = (struct kafka_described_member){member->id, member->instance_id, member->client_id,
                                               member->client_host};
        /* In a rebalance these are of different generations, so Kafka leaves them out. */
        if (group->state == GROUP_STABLE) {
            out->metadata = member->metadata;
            out->assignment = member->assignment;
        }
        out++;
    }
}

void handle_describe_groups(struct request *request)
{
    const struct kafka_describe_groups_request *body = request->body;
    struct kafka_describe_groups_response *response = request->response;
    arena_array(&request->arena, &response->groups, body->groups.count);
    for (size_t i = 0; i < body->groups.count && !request_is_bloated(request); i++) {
        struct view name = body->groups.items[i];
        struct kafka_described_group *out = &response->groups.items[i];
        *out = (struct kafka_described_group){
            request_check(request, RIGHT_DESCRIBE, RESOURCE_GROUP, name), name,
            .operations =
                request_operations(request, body->include_operations, RESOURCE_GROUP, name)};
        if (out->error == KAFKA_NONE)
            out->error = broker_check_coordinator(request, name);
        if (out->error != KAFKA_NONE)
            continue;
        struct group_summary group =
            coordinator_describe(request->coordinator, name, &request->arena);
        *out = (struct kafka_described_group){
            .group = group.name,
            .state = view_text(group_state_name(group.state)),
            .protocol_type = group.protocol_type,
            .protocol = group.state == GROUP_STABLE ? group.protocol : view_text(""),
            .operations = out->operations,
        };
        describe_members(request, &group, &out->members);
    }
}

/* An empty filter lets everything through. */
static bool passes(const struct view *filter, size_t count, const char *word)
{
    for (size_t i = 0; i < count; i++)
        if (filter[i].size == strlen(word) &&
            strncasecmp((const char *)filter[i].data, word, filter[i].size) == 0)
            return true;
    return count == 0;
}

void handle_list_groups(struct request *request)
{
    const struct kafka_list_groups_request *body = request->body;
    struct kafka_listed_group_array *out =
        &((struct kafka_list_groups_response *)request->response)->groups;
    if (!passes(body->types.items, body->types.count, GROUP_TYPE))
        return;
    bool wanted[GROUP_DEAD + 1];
    for (enum group_state state = GROUP_EMPTY; state <= GROUP_DEAD; state++)
        wanted[state] = passes(body->states.items, body->states.count, group_state_name(state));
    struct group_summaries groups = coordinator_list(request->coordinator, &request->arena);
    out->items = arena_alloc(&request->arena, groups.count * sizeof *out->items);
    bool sees_all = request_may(request, RIGHT_DESCRIBE, RESOURCE_CLUSTER, (struct view){0});
    vec_each(group, &groups)
        if (wanted[group->state] &&
            (sees_all || request_may(request, RIGHT_DESCRIBE, RESOURCE_GROUP, group->name)))
            out->items[out->count++] = (struct kafka_listed_group){
                group->name, group->protocol_type, view_text(group_state_name(group->state)),
                view_text(GROUP_TYPE)};
}

void handle_delete_groups(struct request *request)
{
    const struct kafka_delete_groups_request *body = request->body;
    struct kafka_delete_groups_response *response = request->response;
    arena_array(&request->arena, &response->groups, body->groups.count);
    struct kafka_deleted_group *out = response->groups.items;
    vec_each(name, &body->groups) {
        int16_t error = request_check(request, RIGHT_DELETE, RESOURCE_GROUP, *name);
        if (error == KAFKA_NONE)
            error = kafka_group_error_of(coordinator_delete_group(request->coordinator, *name));
        *out++ = (struct kafka_deleted_group){*name, error};
    }
}

static struct kafka_topic_errors
report_deleted(struct request *request, const struct kafka_topic_partitions *asked, bool in_use)
{
    int16_t missing;
    struct topic *topic = request_topic_for(request, asked->name, RIGHT_READ, &missing);
    struct kafka_topic_errors results = {asked->name};
    arena_array(&request->arena, &results.partitions, asked->partitions.count);
    struct kafka_partition_error *out = results.partitions.items;
    vec_each(partition, &asked->partitions) {
        *out = (struct kafka_partition_error){*partition};
        if (topic_stream(topic, *partition) == NULL)
            out->error = missing;
        else if (in_use)
            out->error = KAFKA_GROUP_SUBSCRIBED_TO_TOPIC;
        out++;
    }
    return results;
}

void handle_offset_delete(struct request *request)
{
    const struct kafka_offset_delete_request *body = request->body;
    struct kafka_offset_delete_response *response = request->response;
    response->error = request_check(request, RIGHT_DELETE, RESOURCE_GROUP, body->group);
    if (response->error != KAFKA_NONE)
        return;
    OWNED(vec_free) struct group_offset_list offsets = {0};
    vec_each(topic, &body->topics)
        if (request_may(request, RIGHT_READ, RESOURCE_TOPIC, topic->name))
            vec_each(partition, &topic->partitions)
                vec_push(&offsets, (struct group_offset){topic->name, *partition});
    OWNED(map_free) struct map in_use = {0};
    response->error = kafka_group_error_of(
        coordinator_delete_offsets(request->coordinator, body->group, &offsets, &in_use));
    if (response->error != KAFKA_NONE)
        return;
    arena_array(&request->arena, &response->topics, body->topics.count);
    struct kafka_topic_errors *out = response->topics.items;
    vec_each(topic, &body->topics)
        *out++ = report_deleted(request, topic, map_get(&in_use, topic->name) != NULL);
}
