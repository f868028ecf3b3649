/* The calls that we offer. Dispatch, the ApiVersions reply and the manual all come from here. */
#include "access/kafka/handlers.h"
#include "access/kafka/handlers_data.h"

/* The calls that carry data are in apis_data.c. */
static const struct kafka_api apis[] = {
    /* name, key, lowest and highest version, first flexible version */
    {"Metadata", 3, 0, 12, 9, CALL(metadata), ON_POOL},
    {"FindCoordinator", 10, 0, 4, 3, CALL(find_coordinator), ON_LOOP},
    {"JoinGroup", 11, 0, 9, 6, CALL(join_group), DEFERRED},
    {"Heartbeat", 12, 0, 4, 4, CALL(heartbeat), ON_LOOP},
    {"LeaveGroup", 13, 0, 5, 4, CALL(leave_group), ON_LOOP},
    {"SyncGroup", 14, 0, 5, 4, CALL(sync_group), DEFERRED},
    {"DescribeGroups", 15, 0, 5, 5, CALL(describe_groups), ON_POOL},
    {"ListGroups", 16, 0, 5, 3, CALL(list_groups), ON_POOL},
    {"SaslHandshake", 17, 0, 1, 2, CALL(sasl_handshake), ON_LOOP},
    {"ApiVersions", 18, 0, 4, 3, CALL(api_versions), ON_LOOP},
    {"CreateTopics", 19, 0, 7, 5, CALL(create_topics), ON_POOL},
    {"DeleteTopics", 20, 0, 6, 4, CALL(delete_topics), ON_POOL},
    {"DescribeAcls", 29, 0, 3, 2, CALL(describe_acls), ON_POOL},
    {"CreateAcls", 30, 0, 3, 2, CALL(create_acls), ON_POOL},
    {"DeleteAcls", 31, 0, 3, 2, CALL(delete_acls), ON_POOL},
    {"DescribeConfigs", 32, 0, 4, 4, CALL(describe_configs), ON_POOL},
    {"AlterConfigs", 33, 0, 2, 2, CALL(alter_configs), ON_POOL},
    {"DescribeLogDirs", 35, 0, 4, 2, CALL(describe_log_dirs), ON_POOL},
    {"SaslAuthenticate", 36, 0, 2, 2, CALL(sasl_authenticate), ON_POOL},
    {"CreatePartitions", 37, 0, 3, 2, CALL(create_partitions), ON_POOL},
    {"DeleteGroups", 42, 0, 2, 2, CALL(delete_groups), ON_POOL},
    {"ElectLeaders", 43, 0, 2, 2, CALL(elect_leaders), ON_POOL},
    {"IncrementalAlterConfigs", 44, 0, 1, 1, kafka_incremental_alter_configs_request_type,
     kafka_alter_configs_response_type, handle_incremental_alter_configs, ON_POOL},
    {"AlterPartitionReassignments", 45, 0, 0, 0, CALL(alter_partition_reassignments), ON_POOL},
    {"ListPartitionReassignments", 46, 0, 0, 0, CALL(list_partition_reassignments), ON_LOOP},
    {"OffsetDelete", 47, 0, 0, 1, CALL(offset_delete), ON_POOL},
    {"DescribeClientQuotas", 48, 0, 1, 1, CALL(describe_client_quotas), ON_LOOP},
    {"AlterClientQuotas", 49, 0, 1, 1, CALL(alter_client_quotas), ON_LOOP},
    {"DescribeUserScramCredentials", 50, 0, 0, 0, CALL(describe_user_scram_credentials), ON_POOL},
    {"AlterUserScramCredentials", 51, 0, 0, 0, CALL(alter_user_scram_credentials), ON_POOL},
    {"DescribeCluster", 60, 0, 2, 0, CALL(describe_cluster), ON_LOOP},
    {"ListConfigResources", 74, 0, 1, 0, CALL(list_config_resources), ON_POOL},
};

enum {
    KEY_LIMIT = 128
};

const struct kafka_api *kafka_api_find(int16_t key)
{
    const struct kafka_api *found = kafka_data_api_find(key);
    for (size_t i = 0; found == NULL && i < COUNT_OF(apis); i++)
        if (apis[i].key == key)
            found = &apis[i];
    return found;
}

void handle_api_versions(struct request *request)
{
    struct kafka_api_versions_response *response = request->response;
    response->apis.items = arena_alloc(&request->arena, KEY_LIMIT * sizeof *response->apis.items);
    for (int key = 0; key < KEY_LIMIT; key++) {
        const struct kafka_api *api = kafka_api_find((int16_t)key);
        if (api != NULL)
            response->apis.items[response->apis.count++] =
                (struct kafka_api_range){api->key, api->min_version, api->max_version};
    }
}

void kafka_describe_apis(struct buf *out)
{
    buf_put_text(out, "| Call | Key | Versions |\n|---|---|---|\n");
    for (int key = 0; key < KEY_LIMIT; key++) {
        const struct kafka_api *api = kafka_api_find((int16_t)key);
        if (api != NULL)
            buf_printf(out, "| %s | %d | %d to %d |\n", api->name, api->key, api->min_version,
                       api->max_version);
    }
}
