/* What a request's client may do, with Kafka's errors. With authentication off, that is everything.
 */
#pragma once

#include "access/auth/rights.h"
#include "access/kafka/request.h"

/* KAFKA_NONE, or the error for that kind of resource. A refusal is audited. */
int16_t request_check(const struct request *request, enum right right, enum resource resource,
                      struct view name);
int16_t request_check_cluster(const struct request *request, enum right right);
/* As request_check, but the same right on the cluster does as well. */
int16_t request_check_topic_or_cluster(const struct request *request, enum right right,
                                       struct view name);
/* For using a transactional id, and for a group's offsets in it unless `group` is null. */
int16_t request_check_sender(const struct request *request, struct view transactional_id,
                             struct view group);
/* Only asks, as for leaving something out of a list. For the cluster, `name` is null. */
bool request_may(const struct request *request, enum right right, enum resource resource,
                 struct view name);
bool request_may_write_some_topic(const struct request *request);
/* A bit for each operation that it may use, or what stands for "not asked for". */
int32_t request_operations(const struct request *request, bool asked_for, enum resource resource,
                           struct view name);

/* Like request_topic, but NULL too if the right is lacking. `missing` gets the error for a
 * partition that is then not found, which does not give away whether the topic exists. */
struct topic *request_topic_for(struct request *request, struct view name, enum right right,
                                int16_t *missing);
