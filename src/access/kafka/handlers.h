/* One handler for each admin and group call. The table in apis.c says where each runs. */
#pragma once

#include "access/kafka/request.h"

void handle_api_versions(struct request *request);
void handle_sasl_handshake(struct request *request);
void handle_sasl_authenticate(struct request *request);

void handle_metadata(struct request *request);
void handle_describe_cluster(struct request *request);
void handle_find_coordinator(struct request *request);

void handle_join_group(struct request *request);
void handle_sync_group(struct request *request);
void handle_heartbeat(struct request *request);
void handle_leave_group(struct request *request);
void handle_describe_groups(struct request *request);
void handle_list_groups(struct request *request);
void handle_delete_groups(struct request *request);
void handle_offset_delete(struct request *request);

void handle_create_topics(struct request *request);
void handle_create_partitions(struct request *request);
void handle_delete_topics(struct request *request);
void handle_describe_configs(struct request *request);
void handle_alter_configs(struct request *request);
void handle_incremental_alter_configs(struct request *request);
void handle_list_config_resources(struct request *request);

void handle_describe_log_dirs(struct request *request);
void handle_elect_leaders(struct request *request);
void handle_alter_partition_reassignments(struct request *request);
void handle_list_partition_reassignments(struct request *request);

void handle_describe_acls(struct request *request);
void handle_create_acls(struct request *request);
void handle_delete_acls(struct request *request);
void handle_describe_client_quotas(struct request *request);
void handle_alter_client_quotas(struct request *request);
void handle_describe_user_scram_credentials(struct request *request);
void handle_alter_user_scram_credentials(struct request *request);
