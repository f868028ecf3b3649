/* What the clients in this folder share in their use of librdkafka. */
#pragma once

#include "format/record_batch.h"

#include <librdkafka/rdkafka.h>

enum {
    POLL_MS = 100,
    PATIENCE_MS = 30000,
};

/* A list of them ends with an empty one. */
struct client_option {
    const char *name;
    const char *value;
};

/* It destroys `conf` if it fails. */
MUST_USE enum status client_set_options(rd_kafka_conf_t *conf, const struct client_option *options,
                                        struct error *err);
/* Takes `conf` over. */
MUST_USE enum status client_new(rd_kafka_type_t type, rd_kafka_conf_t *conf, const char *brokers,
                                const struct client_option *options, rd_kafka_t **out,
                                struct error *err);
/* It joins no group, reads what is committed, and announces each partition's end. `options` may
 * be NULL. */
MUST_USE enum status client_open_consumer(const char *brokers, const struct client_option *options,
                                          rd_kafka_t **out, struct error *err);
void client_close_consumer(rd_kafka_t **client);
/* ERR_UNAVAILABLE for what a restart, or a change of leaders or topics, explains. */
MUST_USE enum status client_check(rd_kafka_resp_err_t result, struct error *err);
/* It borrows from the message, and from `headers`; if that is NULL it has none. */
struct record client_record(const rd_kafka_message_t *message, struct buf *headers);

/* Partitions, each with an offset. */
typedef rd_kafka_topic_partition_list_t places;

void places_free(places **list);
