/* The calls that write and read records, offsets and transactions. */
#include "access/kafka/handlers_data.h"

/* Old versions are listed on purpose: librdkafka turns features on only if it sees them. */
static const struct kafka_api apis[] = {
    /* name, key, lowest and highest version, first flexible version */
    {"Produce", 0, 0, 9, 9, CALL(produce), PIPELINED},
    {"Fetch", 1, 4, 12, 12, CALL(fetch), DEFERRED},
    {"ListOffsets", 2, 1, 7, 6, CALL(list_offsets), ON_POOL},
    {"OffsetCommit", 8, 2, 8, 8, CALL(offset_commit), DEFERRED},
    {"OffsetFetch", 9, 1, 8, 6, CALL(offset_fetch), ON_POOL},
    {"DeleteRecords", 21, 0, 2, 2, CALL(delete_records), ON_POOL},
    {"InitProducerId", 22, 0, 4, 2, CALL(init_producer_id), ON_POOL},
    {"OffsetForLeaderEpoch", 23, 2, 4, 4, CALL(offset_for_leader_epoch), ON_LOOP},
    {"AddPartitionsToTxn", 24, 0, 3, 3, CALL(add_partitions_to_txn), DEFERRED},
    {"AddOffsetsToTxn", 25, 0, 3, 3, CALL(add_offsets_to_txn), DEFERRED},
    {"EndTxn", 26, 0, 3, 3, CALL(end_txn), DEFERRED},
    {"WriteTxnMarkers", 27, 0, 1, 1, CALL(write_txn_markers), ON_POOL},
    {"TxnOffsetCommit", 28, 0, 3, 3, CALL(txn_offset_commit), DEFERRED},
    {"DescribeProducers", 61, 0, 0, 0, CALL(describe_producers), ON_POOL},
    {"DescribeTransactions", 65, 0, 0, 0, CALL(describe_transactions), ON_POOL},
    {"ListTransactions", 66, 0, 1, 0, CALL(list_transactions), ON_POOL},
};

const struct kafka_api *kafka_data_api_find(int16_t key)
{
    for (size_t i = 0; i < COUNT_OF(apis); i++)
        if (apis[i].key == key)
            return &apis[i];
    return NULL;
}
