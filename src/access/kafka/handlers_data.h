/* One handler for each call that carries data. The table in apis_data.c says where each runs. */
#pragma once

#include "access/kafka/request.h"

/* NULL for any other call. */
const struct kafka_api *kafka_data_api_find(int16_t key);

enum {
    KAFKA_READ_COMMITTED = 1 /* an isolation level */
};

/* The transaction_ref of a request's body. */
#define KAFKA_SENDER(body)                              \
    ((struct transaction_ref){(body)->transactional_id, \
                              {(body)->producer_id, (body)->producer_epoch}})

/* Gives `error` to the partitions that have none yet. */
void kafka_fill_errors(struct kafka_topic_errors_array *topics, int16_t error);

void handle_produce(struct request *request);
void handle_init_producer_id(struct request *request);
void handle_fetch(struct request *request);
void handle_list_offsets(struct request *request);
void handle_offset_for_leader_epoch(struct request *request);
void handle_offset_commit(struct request *request);
void handle_offset_fetch(struct request *request);
void handle_delete_records(struct request *request);

void handle_add_partitions_to_txn(struct request *request);
void handle_add_offsets_to_txn(struct request *request);
void handle_txn_offset_commit(struct request *request);
void handle_end_txn(struct request *request);
void handle_write_txn_markers(struct request *request);
void handle_describe_producers(struct request *request);
void handle_describe_transactions(struct request *request);
void handle_list_transactions(struct request *request);
