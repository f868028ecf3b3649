#include "client/cluster.h"

/* One admin request, and then its answer. */
struct call {
    rd_kafka_queue_t *queue;
    rd_kafka_AdminOptions_t *options;
    rd_kafka_event_t *answer;
};

static struct call call_new(rd_kafka_t *client)
{
    struct call call = {rd_kafka_queue_new(client),
                        rd_kafka_AdminOptions_new(client, RD_KAFKA_ADMIN_OP_ANY)};
    char why[64];
    rd_kafka_AdminOptions_set_request_timeout(call.options, PATIENCE_MS, why, sizeof why);
    return call;
}

static void call_free(struct call *call)
{
    rd_kafka_event_destroy(call->answer);
    rd_kafka_AdminOptions_destroy(call->options);
    rd_kafka_queue_destroy(call->queue);
}

static enum status call_await(struct call *call, struct error *err)
{
    while (call->answer == NULL)
        call->answer = rd_kafka_queue_poll(call->queue, -1);
    return client_check(rd_kafka_event_error(call->answer), err);
}

static enum status check_place(const rd_kafka_topic_partition_t *place, struct error *err)
{
    if (client_check(place->err, err) == OK)
        return OK;
    return error_prefix(err, "partition %d of %s", place->partition, place->topic);
}

static enum status check_places(const places *list, struct error *err)
{
    for (int i = 0; i < list->cnt; i++)
        TRY(check_place(&list->elems[i], err));
    return OK;
}

enum status cluster_topics(rd_kafka_t *client, json_t *out, struct error *err)
{
    const struct rd_kafka_metadata *metadata;
    TRY(client_check(rd_kafka_metadata(client, 1, NULL, &metadata, PATIENCE_MS), err));
    for (int i = 0; i < metadata->topic_cnt; i++)
        if (metadata->topics[i].partition_cnt > 0)
            json_set_integer(out, metadata->topics[i].topic, metadata->topics[i].partition_cnt);
    rd_kafka_metadata_destroy(metadata);
    return OK;
}

enum status cluster_settings(rd_kafka_t *client, const char *topic, json_t *out, struct error *err)
{
    OWNED(call_free) struct call call = call_new(client);
    rd_kafka_ConfigResource_t *wanted = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic);
    rd_kafka_DescribeConfigs(client, &wanted, 1, call.options, call.queue);
    rd_kafka_ConfigResource_destroy(wanted);
    TRY(call_await(&call, err));
    size_t count;
    const rd_kafka_ConfigResource_t **found =
        rd_kafka_DescribeConfigs_result_resources(call.answer, &count);
    TRY(client_check(count ? rd_kafka_ConfigResource_error(*found) : RD_KAFKA_RESP_ERR__BAD_MSG,
                     err));
    const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(*found, &count);
    for (size_t i = 0; i < count; i++)
        if (!rd_kafka_ConfigEntry_is_default(entries[i]) && rd_kafka_ConfigEntry_value(entries[i]))
            json_set_text(out, rd_kafka_ConfigEntry_name(entries[i]),
                          rd_kafka_ConfigEntry_value(entries[i]));
    return OK;
}

enum status cluster_bounds(rd_kafka_t *client, const places *wanted, enum bound bound, places **out,
                           struct error *err)
{
    *out = rd_kafka_topic_partition_list_new(wanted->cnt);
    if (wanted->cnt == 0)
        return OK;
    OWNED(call_free) struct call call = call_new(client);
    OWNED(places_free) places *asked = rd_kafka_topic_partition_list_copy(wanted);
    for (int i = 0; i < asked->cnt; i++)
        asked->elems[i].offset =
            bound == BOUND_START ? RD_KAFKA_OFFSET_SPEC_EARLIEST : RD_KAFKA_OFFSET_SPEC_LATEST;
    rd_kafka_AdminOptions_set_isolation_level(
        call.options, bound == BOUND_STABLE_END ? RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED
                                                : RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED);
    rd_kafka_ListOffsets(client, asked, call.options, call.queue);
    TRY(call_await(&call, err));
    size_t count;
    const rd_kafka_ListOffsetsResultInfo_t **found =
        rd_kafka_ListOffsets_result_infos(call.answer, &count);
    for (size_t i = 0; i < count; i++) {
        const rd_kafka_topic_partition_t *place =
            rd_kafka_ListOffsetsResultInfo_topic_partition(found[i]);
        TRY(check_place(place, err));
        rd_kafka_topic_partition_list_add(*out, place->topic, place->partition)->offset =
            place->offset;
    }
    return OK;
}

enum status cluster_groups(rd_kafka_t *client, json_t *out, struct error *err)
{
    OWNED(call_free) struct call call = call_new(client);
    rd_kafka_ListConsumerGroups(client, call.options, call.queue);
    TRY(call_await(&call, err));
    size_t count;
    const rd_kafka_error_t **failures =
        rd_kafka_ListConsumerGroups_result_errors(call.answer, &count);
    if (count > 0)
        return client_check(rd_kafka_error_code(*failures), err);
    const rd_kafka_ConsumerGroupListing_t **found =
        rd_kafka_ListConsumerGroups_result_valid(call.answer, &count);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(out, json_string(rd_kafka_ConsumerGroupListing_group_id(found[i])));
    return OK;
}

static enum status only_group(const rd_kafka_group_result_t **results, size_t count,
                              const places **out, struct error *err)
{
    if (count != 1)
        return error_set(err, ERR_IO, "the answer leaves the group out");
    *out = rd_kafka_group_result_partitions(*results);
    return client_check(rd_kafka_error_code(rd_kafka_group_result_error(*results)), err);
}

enum status cluster_commits(rd_kafka_t *client, const char *group, places **out, struct error *err)
{
    OWNED(call_free) struct call call = call_new(client);
    rd_kafka_ListConsumerGroupOffsets_t *request =
        rd_kafka_ListConsumerGroupOffsets_new(group, NULL);
    rd_kafka_ListConsumerGroupOffsets(client, &request, 1, call.options, call.queue);
    rd_kafka_ListConsumerGroupOffsets_destroy(request);
    TRY(call_await(&call, err));
    size_t count;
    const rd_kafka_group_result_t **results =
        rd_kafka_ListConsumerGroupOffsets_result_groups(call.answer, &count);
    const places *found = NULL;
    TRY(only_group(results, count, &found, err));
    *out = found ? rd_kafka_topic_partition_list_copy(found) : rd_kafka_topic_partition_list_new(0);
    return check_places(*out, err);
}

enum status cluster_commit(rd_kafka_t *client, const char *group, const places *commits,
                           struct error *err)
{
    OWNED(call_free) struct call call = call_new(client);
    rd_kafka_AlterConsumerGroupOffsets_t *request =
        rd_kafka_AlterConsumerGroupOffsets_new(group, commits);
    rd_kafka_AlterConsumerGroupOffsets(client, &request, 1, call.options, call.queue);
    rd_kafka_AlterConsumerGroupOffsets_destroy(request);
    TRY(call_await(&call, err));
    size_t count;
    const rd_kafka_group_result_t **results =
        rd_kafka_AlterConsumerGroupOffsets_result_groups(call.answer, &count);
    const places *done = NULL;
    TRY(only_group(results, count, &done, err));
    if (done == NULL || done->cnt == 0)
        return error_set(err, ERR_IO, "the answer leaves the commits out");
    rd_kafka_resp_err_t first = done->elems[0].err;
    if (first == RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID ||
        first == RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS)
        return error_set(err, ERR_CONFLICT, "group %s has members", group);
    return check_places(done, err);
}
