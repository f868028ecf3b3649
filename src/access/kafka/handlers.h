/* One handler for each call. The table in apis.c says where each runs. */
#pragma once

#include "access/kafka/request.h"

void handle_api_versions(struct request *request);

void handle_produce(struct request *request);
void handle_init_producer_id(struct request *request);
void handle_fetch(struct request *request);
void handle_list_offsets(struct request *request);
void handle_offset_for_leader_epoch(struct request *request);

void handle_metadata(struct request *request);
void handle_describe_cluster(struct request *request);
void handle_find_coordinator(struct request *request);

void handle_join_group(struct request *request);
void handle_sync_group(struct request *request);
void handle_heartbeat(struct request *request);
void handle_leave_group(struct request *request);
void handle_describe_groups(struct request *request);
void handle_list_groups(struct request *request);
void handle_offset_commit(struct request *request);
void handle_offset_fetch(struct request *request);

void handle_create_topics(struct request *request);
void handle_delete_topics(struct request *request);
void handle_describe_configs(struct request *request);
void handle_alter_configs(struct request *request);
void handle_incremental_alter_configs(struct request *request);
