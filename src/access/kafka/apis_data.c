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
    {"InitProducerId", 22, 0, 4, 2, CALL(init_producer_id), ON_POOL},
    {"OffsetForLeaderEpoch", 23, 2, 4, 4, CALL(offset_for_leader_epoch), ON_LOOP},
};

const struct kafka_api *kafka_data_api_find(int16_t key)
{
    for (size_t i = 0; i < COUNT_OF(apis); i++)
        if (apis[i].key == key)
            return &apis[i];
    return NULL;
}
