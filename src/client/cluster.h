/* Blocking admin calls to a cluster that speaks Kafka's protocol, be it Kafka or a server of ours.
 */
#pragma once

#include "base/json.h"
#include "client/librdkafka.h"

/* Adds each topic's number of partitions to an object, by name. */
MUST_USE enum status cluster_topics(rd_kafka_t *client, json_t *out, struct error *err);
/* Adds to an object the settings that the topic or its broker were given. */
MUST_USE enum status cluster_settings(rd_kafka_t *client, const char *topic, json_t *out,
                                      struct error *err);

enum bound {
    BOUND_START,
    BOUND_STABLE_END, /* what read_committed reaches */
    BOUND_END,
};

/* Gives `wanted` again, with that bound as each offset, and perhaps in another order. */
MUST_USE enum status cluster_bounds(rd_kafka_t *client, const places *wanted, enum bound bound,
                                    places **out, struct error *err);

/* Appends the consumer groups' names to an array. */
MUST_USE enum status cluster_groups(rd_kafka_t *client, json_t *out, struct error *err);
MUST_USE enum status cluster_commits(rd_kafka_t *client, const char *group, places **out,
                                     struct error *err);
/* Gives ERR_CONFLICT if the group has members. */
MUST_USE enum status cluster_commit(rd_kafka_t *client, const char *group, const places *commits,
                                    struct error *err);
