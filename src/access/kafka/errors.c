#include "access/kafka/errors.h"

int16_t kafka_error_of(enum status status, enum kafka_activity activity)
{
    /* What is not listed is our own trouble, and clients try again after a storage error. */
    static const int16_t codes[ERR_UNKNOWN_OUTCOME + 1][3] = {
        [ERR_INVALID] = {KAFKA_INVALID_RECORD, 0, KAFKA_INVALID_CONFIG},
        [ERR_TOO_LARGE] = {KAFKA_MESSAGE_TOO_LARGE, 0, KAFKA_INVALID_REQUEST},
        [ERR_UNSUPPORTED] = {KAFKA_INVALID_RECORD, 0, KAFKA_INVALID_CONFIG},
        [ERR_NOT_FOUND] = {KAFKA_UNKNOWN_TOPIC_OR_PARTITION, KAFKA_UNKNOWN_TOPIC_OR_PARTITION,
                           KAFKA_UNKNOWN_TOPIC_OR_PARTITION},
        [ERR_EXISTS] = {0, 0, KAFKA_TOPIC_ALREADY_EXISTS},
        [ERR_CONFLICT] = {KAFKA_INVALID_TXN_STATE},
        [ERR_OUT_OF_RANGE] = {KAFKA_INVALID_TIMESTAMP, KAFKA_OFFSET_OUT_OF_RANGE,
                              KAFKA_INVALID_PARTITIONS},
        [ERR_SEQUENCE] = {KAFKA_OUT_OF_ORDER_SEQUENCE},
        [ERR_FENCED] = {KAFKA_INVALID_PRODUCER_EPOCH, 0, KAFKA_POLICY_VIOLATION},
        [ERR_CORRUPT] = {KAFKA_CORRUPT_MESSAGE, KAFKA_CORRUPT_MESSAGE},
        [ERR_UNKNOWN_OUTCOME] = {KAFKA_REQUEST_TIMED_OUT, 0, KAFKA_REQUEST_TIMED_OUT},
    };
    if (status == OK)
        return KAFKA_NONE;
    return (int16_t)(codes[status][activity] ? codes[status][activity] : KAFKA_STORAGE_ERROR);
}

int16_t kafka_transaction_error_of(enum status status, bool knows_fenced)
{
    static const int16_t codes[ERR_UNKNOWN_OUTCOME + 1] = {
        [ERR_INVALID] = KAFKA_INVALID_REQUEST,
        [ERR_TOO_LARGE] = KAFKA_POLICY_VIOLATION,
        [ERR_NOT_FOUND] = KAFKA_INVALID_PRODUCER_ID_MAPPING,
        [ERR_EXISTS] = KAFKA_CONCURRENT_TRANSACTIONS,
        [ERR_CONFLICT] = KAFKA_INVALID_TXN_STATE,
    };
    if (status == ERR_FENCED)
        return knows_fenced ? KAFKA_PRODUCER_FENCED : KAFKA_INVALID_PRODUCER_EPOCH;
    return (int16_t)(status == OK || codes[status] ? codes[status]
                                                   : KAFKA_COORDINATOR_NOT_AVAILABLE);
}

int16_t kafka_directory_error_of(enum status status)
{
    return status == ERR_INVALID ? KAFKA_INVALID_REQUEST
                                 : kafka_error_of(status, KAFKA_ADMINISTERING);
}

int16_t kafka_group_error_of(enum group_result result)
{
    static const int16_t codes[] = {
        [GROUP_OK] = KAFKA_NONE,
        [GROUP_BAD_NAME] = KAFKA_INVALID_GROUP_ID,
        [GROUP_BAD_SESSION_TIMEOUT] = KAFKA_INVALID_SESSION_TIMEOUT,
        [GROUP_INCONSISTENT_PROTOCOL] = KAFKA_INCONSISTENT_GROUP_PROTOCOL,
        [GROUP_MEMBER_ID_REQUIRED] = KAFKA_MEMBER_ID_REQUIRED,
        [GROUP_UNKNOWN_MEMBER] = KAFKA_UNKNOWN_MEMBER_ID,
        [GROUP_FENCED_INSTANCE] = KAFKA_FENCED_INSTANCE_ID,
        [GROUP_OLD_GENERATION] = KAFKA_ILLEGAL_GENERATION,
        [GROUP_REBALANCING] = KAFKA_REBALANCE_IN_PROGRESS,
        [GROUP_FULL] = KAFKA_GROUP_MAX_SIZE_REACHED,
        [GROUP_NOT_FOUND] = KAFKA_GROUP_ID_NOT_FOUND,
        [GROUP_NOT_EMPTY] = KAFKA_NON_EMPTY_GROUP,
        [GROUP_UNAVAILABLE] = KAFKA_COORDINATOR_NOT_AVAILABLE,
        [GROUP_ELSEWHERE] = KAFKA_NOT_COORDINATOR,
    };
    return codes[result];
}
