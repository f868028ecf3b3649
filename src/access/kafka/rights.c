#include "access/kafka/rights.h"

#include "access/auth/caller.h"

int16_t request_check(const struct request *request, enum right right, enum resource resource,
                      struct view name)
{
    static const int16_t codes[] = {
        [RESOURCE_TOPIC] = KAFKA_TOPIC_AUTHORIZATION_FAILED,
        [RESOURCE_GROUP] = KAFKA_GROUP_AUTHORIZATION_FAILED,
        [RESOURCE_CLUSTER] = KAFKA_CLUSTER_AUTHORIZATION_FAILED,
        [RESOURCE_TRANSACTIONAL_ID] = KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    };
    struct error err;
    if (request->caller == NULL ||
        caller_require(request->caller, (struct acl_question){right, resource, name}, &err) == OK)
        return KAFKA_NONE;
    return codes[resource];
}

int16_t request_check_cluster(const struct request *request, enum right right)
{
    return request_check(request, right, RESOURCE_CLUSTER, (struct view){0});
}

int16_t request_check_topic_or_cluster(const struct request *request, enum right right,
                                       struct view name)
{
    struct error err;
    return caller_require_topic_or_cluster(request->caller, right, name, &err) == OK
               ? KAFKA_NONE
               : KAFKA_TOPIC_AUTHORIZATION_FAILED;
}

int16_t request_check_sender(const struct request *request, struct view transactional_id,
                             struct view group)
{
    int16_t error =
        request_check(request, RIGHT_WRITE, RESOURCE_TRANSACTIONAL_ID, transactional_id);
    if (error != KAFKA_NONE || group.data == NULL)
        return error;
    return request_check(request, RIGHT_READ, RESOURCE_GROUP, group);
}

bool request_may(const struct request *request, enum right right, enum resource resource,
                 struct view name)
{
    return caller_may(request->caller, (struct acl_question){right, resource, name});
}

bool request_may_write_some_topic(const struct request *request)
{
    return caller_may(request->caller, (struct acl_question){RIGHT_WRITE, RESOURCE_TOPIC,
                                                             view_text(""), REACH_SOME_BELOW});
}

int32_t request_operations(const struct request *request, bool asked_for, enum resource resource,
                           struct view name)
{
    static const int32_t possible[] = {
        [RESOURCE_TOPIC] = 0x0df8, [RESOURCE_GROUP] = 0x0148, [RESOURCE_CLUSTER] = 0x1fa0};
    if (!asked_for)
        return INT32_MIN;
    if (!request_may(request, RIGHT_DESCRIBE, resource, name))
        return 0;
    int32_t operations = 0;
    for (enum right right = RIGHT_READ; right < RIGHTS_END; right++)
        if ((possible[resource] >> right & 1) && request_may(request, right, resource, name))
            operations |= 1 << right;
    return operations;
}

struct topic *request_topic_for(struct request *request, struct view name, enum right right,
                                int16_t *missing)
{
    *missing = KAFKA_TOPIC_AUTHORIZATION_FAILED;
    if (right != RIGHT_NONE && request_check(request, right, RESOURCE_TOPIC, name) != KAFKA_NONE)
        return NULL;
    *missing = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    return request_topic(request, name);
}
