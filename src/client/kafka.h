/* Producing and consuming through the Kafka port, with librdkafka. */
#pragma once

#include "format/record_batch.h"

struct producer;

MUST_USE enum status producer_open(const char *broker, const char *topic, size_t batch_max_bytes,
                                   struct producer **out, struct error *err);
/* These fail once any record has. With no value, it only collects the outcomes so far. */
MUST_USE enum status producer_send(struct producer *producer, struct view value, struct error *err);
MUST_USE enum status producer_flush(struct producer *producer, struct error *err);
/* How many records the server has acknowledged. */
int64_t producer_stored(const struct producer *producer);
void producer_close(struct producer **producer);

struct consume_plan {
    const char *broker;
    const char *topic;
    int32_t partitions;
    const int64_t *starts; /* for each partition */
    const int64_t *ends;   /* likewise; NULL to go on for ever */
    int64_t start_time_ms; /* if it is not negative, it replaces `starts` */
    /* `record` is NULL when there is a pause. Its headers are not given. */
    enum status (*visit)(void *context, int32_t partition, const struct record *record,
                         struct error *err);
    void *context;
};

MUST_USE enum status consume(const struct consume_plan *plan, struct error *err);
