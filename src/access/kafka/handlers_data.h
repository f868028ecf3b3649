/* One handler for each call that carries data. The table in apis_data.c says where each runs. */
#pragma once

#include "access/kafka/request.h"

/* NULL for any other call. */
const struct kafka_api *kafka_data_api_find(int16_t key);

void handle_produce(struct request *request);
void handle_init_producer_id(struct request *request);
void handle_fetch(struct request *request);
void handle_list_offsets(struct request *request);
void handle_offset_for_leader_epoch(struct request *request);
void handle_offset_commit(struct request *request);
void handle_offset_fetch(struct request *request);
