/* The calls that we offer. Dispatch, the ApiVersions reply and the manual all come from here. */
#include "access/kafka/handlers.h"

#define CALL(name) kafka_##name##_request_type, kafka_##name##_response_type, handle_##name

/* Old versions are listed on purpose: librdkafka turns features on only if it sees them. */
static const struct kafka_api apis[] = {
    /* name, key, lowest and highest version, first flexible version */
    {"Produce", 0, 0, 9, 9, CALL(produce), PIPELINED},
    {"Fetch", 1, 4, 12, 12, CALL(fetch), DEFERRED},
    {"ListOffsets", 2, 1, 7, 6, CALL(list_offsets), ON_POOL},
    {"Metadata", 3, 0, 12, 9, CALL(metadata), ON_POOL},
    {"OffsetCommit", 8, 2, 8, 8, CALL(offset_commit), DEFERRED},
    {"OffsetFetch", 9, 1, 8, 6, CALL(offset_fetch), ON_POOL},
    {"FindCoordinator", 10, 0, 4, 3, CALL(find_coordinator), ON_LOOP},
    {"JoinGroup", 11, 0, 9, 6, CALL(join_group), DEFERRED},
    {"Heartbeat", 12, 0, 4, 4, CALL(heartbeat), ON_LOOP},
    {"LeaveGroup", 13, 0, 5, 4, CALL(leave_group), ON_LOOP},
    {"SyncGroup", 14, 0, 5, 4, CALL(sync_group), DEFERRED},
    {"DescribeGroups", 15, 0, 5, 5, CALL(describe_groups), ON_LOOP},
    {"ListGroups", 16, 0, 4, 3, CALL(list_groups), ON_LOOP},
    {"ApiVersions", 18, 0, 4, 3, CALL(api_versions), ON_LOOP},
    {"CreateTopics", 19, 0, 7, 5, CALL(create_topics), ON_POOL},
    {"DeleteTopics", 20, 0, 6, 4, CALL(delete_topics), ON_POOL},
    {"InitProducerId", 22, 0, 4, 2, CALL(init_producer_id), ON_POOL},
    {"OffsetForLeaderEpoch", 23, 2, 4, 4, CALL(offset_for_leader_epoch), ON_LOOP},
    {"DescribeConfigs", 32, 0, 4, 4, CALL(describe_configs), ON_POOL},
    {"AlterConfigs", 33, 0, 2, 2, CALL(alter_configs), ON_POOL},
    {"IncrementalAlterConfigs", 44, 0, 1, 1, kafka_incremental_alter_configs_request_type,
     kafka_alter_configs_response_type, handle_incremental_alter_configs, ON_POOL},
    {"DescribeCluster", 60, 0, 1, 0, CALL(describe_cluster), ON_LOOP},
};

const struct kafka_api *kafka_api_find(int16_t key)
{
    for (size_t i = 0; i < COUNT_OF(apis); i++)
        if (apis[i].key == key)
            return &apis[i];
    return NULL;
}

void handle_api_versions(struct request *request)
{
    struct kafka_api_versions_response *response = request->response;
    arena_array(&request->arena, &response->apis, COUNT_OF(apis));
    for (size_t i = 0; i < COUNT_OF(apis); i++)
        response->apis.items[i] =
            (struct kafka_api_range){apis[i].key, apis[i].min_version, apis[i].max_version};
}

void kafka_describe_apis(struct buf *out)
{
    buf_put_text(out, "| Call | Key | Versions |\n|---|---|---|\n");
    for (size_t i = 0; i < COUNT_OF(apis); i++)
        buf_printf(out, "| %s | %d | %d to %d |\n", apis[i].name, apis[i].key, apis[i].min_version,
                   apis[i].max_version);
}
