/* Producing and consuming through the Kafka port, with librdkafka. */
#pragma once

#include "client/api.h"
#include "format/record_batch.h"

struct producer;

/* With a `name`, which must outlast it, it sends in transactions, and producer_resume comes first.
 */
MUST_USE enum status producer_open(const struct api *api, const char *topic, const char *name,
                                   size_t batch_max_bytes, struct producer **out,
                                   struct error *err);
/* These fail once any record has. With no value, it only collects the outcomes so far. */
MUST_USE enum status producer_send(struct producer *producer, struct view value, struct error *err);
/* A partition of -1 goes by the key, as in Java. `headers` may be null. */
MUST_USE enum status producer_send_record(struct producer *producer, int32_t partition,
                                          const struct record *record, struct error *err);
MUST_USE enum status producer_flush(struct producer *producer, struct error *err);
/* How many records the server has acknowledged. */
int64_t producer_stored(const struct producer *producer);
/* Fences any other producer of its name, and replaces the contents of `note` with the last one that
 * was committed under it. Here and below, ERR_UNAVAILABLE means that a new producer may succeed. */
MUST_USE enum status producer_resume(struct producer *producer, struct buf *note,
                                     struct error *err);
/* Commits the records sent since the last time, and a note, which the group of its name keeps. */
MUST_USE enum status producer_commit(struct producer *producer, struct view note,
                                     struct error *err);
/* Aborts what is not committed. */
void producer_close(struct producer **producer);

struct consume_plan {
    const struct api *api;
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
