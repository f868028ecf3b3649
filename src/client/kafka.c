#include "client/kafka.h"

#include "client/librdkafka.h"

struct producer {
    rd_kafka_t *client;
    rd_kafka_topic_t *topic;
    int64_t stored;
    rd_kafka_resp_err_t failure;
};

static void on_delivery(rd_kafka_t *client, const rd_kafka_message_t *message, void *context)
{
    (void)client;
    struct producer *producer = context;
    producer->stored += !message->err;
    if (!producer->failure)
        producer->failure = message->err;
}

static enum status await_metadata(struct producer *producer, const char *broker, struct error *err)
{
    const struct rd_kafka_metadata *metadata;
    if (client_check(
            rd_kafka_metadata(producer->client, 0, producer->topic, &metadata, PATIENCE_MS), err) !=
        OK)
        return error_prefix(err, "cannot reach the Kafka port at %s", broker);
    rd_kafka_metadata_destroy(metadata);
    return OK;
}

enum status producer_open(const char *broker, const char *topic, size_t batch_max_bytes,
                          struct producer **out, struct error *err)
{
    OWNED(buf_free) struct buf batch_size = {0};
    buf_printf(&batch_size, "%zu", MAX(MIN(batch_max_bytes, MIB), 1));
    const struct client_option options[] = {
        {"batch.size", buf_text(&batch_size)},
        {"enable.idempotence", "true"},
        {"enable.sparse.connections", "false"},
        {"enable.gapless.guarantee", "true"},
        {"message.max.bytes", "100000000"},
        {"message.timeout.ms", "60000"},
        {"queue.buffering.max.kbytes", "131072"},
        {"linger.ms", "10"},
        {0},
    };
    struct producer *producer = *out = mem_zeroed(sizeof *producer);
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_opaque(conf, producer);
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    TRY(client_new(RD_KAFKA_PRODUCER, conf, broker, options, &producer->client, err));
    producer->topic = rd_kafka_topic_new(producer->client, topic, NULL);
    TRY(client_check(producer->topic ? RD_KAFKA_RESP_ERR_NO_ERROR : rd_kafka_last_error(), err));
    /* librdkafka asks for its producer id when metadata arrives while the broker is connected, or
     * else after half a second. The first answer only tells it of the broker. */
    TRY(await_metadata(producer, broker, err));
    return await_metadata(producer, broker, err);
}

enum status producer_send(struct producer *producer, struct view value, struct error *err)
{
    if (value.data == NULL)
        rd_kafka_poll(producer->client, 0);
    while (value.data != NULL && !producer->failure &&
           rd_kafka_produce(producer->topic, RD_KAFKA_PARTITION_UA, RD_KAFKA_MSG_F_COPY,
                            (void *)value.data, value.size, NULL, 0, NULL) != 0) {
        rd_kafka_resp_err_t cause = rd_kafka_last_error();
        rd_kafka_poll(producer->client, POLL_MS);
        if (cause != RD_KAFKA_RESP_ERR__QUEUE_FULL && !producer->failure)
            producer->failure = cause;
    }
    return client_check(producer->failure, err);
}

enum status producer_flush(struct producer *producer, struct error *err)
{
    rd_kafka_flush(producer->client, -1);
    return client_check(producer->failure, err);
}

int64_t producer_stored(const struct producer *producer)
{
    return producer->stored;
}

void producer_close(struct producer **producer)
{
    if (*producer != NULL && (*producer)->topic != NULL)
        rd_kafka_topic_destroy((*producer)->topic);
    if (*producer != NULL && (*producer)->client != NULL)
        rd_kafka_destroy((*producer)->client);
    free(*producer);
    *producer = NULL;
}

struct consumer {
    const struct consume_plan *plan;
    rd_kafka_t *client;
    rd_kafka_topic_partition_list_t *partitions; /* each one's offset is the next to read */
    int32_t unfinished;
};

static void consumer_free(struct consumer *consumer)
{
    places_free(&consumer->partitions);
    client_close_consumer(&consumer->client);
}

static bool is_unfinished(const struct consumer *consumer, int32_t partition)
{
    int64_t next = consumer->partitions->elems[partition].offset;
    const int64_t *ends = consumer->plan->ends;
    return ends == NULL || (next != RD_KAFKA_OFFSET_END && next < ends[partition]);
}

static enum status assign(struct consumer *consumer, struct error *err)
{
    const struct consume_plan *plan = consumer->plan;
    consumer->partitions = rd_kafka_topic_partition_list_new(plan->partitions);
    for (int32_t i = 0; i < plan->partitions; i++)
        rd_kafka_topic_partition_list_add(consumer->partitions, plan->topic, i)->offset =
            plan->start_time_ms >= 0 ? plan->start_time_ms : plan->starts[i];
    if (plan->start_time_ms >= 0)
        TRY(client_check(
            rd_kafka_offsets_for_times(consumer->client, consumer->partitions, PATIENCE_MS), err));
    for (int32_t i = 0; i < plan->partitions; i++) {
        TRY(client_check(consumer->partitions->elems[i].err, err));
        consumer->unfinished += is_unfinished(consumer, i);
    }
    return client_check(rd_kafka_assign(consumer->client, consumer->partitions), err);
}

/* The last offsets may hold no record, or an open transaction's. Then the end is only announced. */
static enum status take(struct consumer *consumer, const rd_kafka_message_t *message,
                        struct error *err)
{
    const struct consume_plan *plan = consumer->plan;
    bool at_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
    if (message->err && !at_end)
        return error_set(err, ERR_IO, "%s", rd_kafka_message_errstr(message));
    if (!is_unfinished(consumer, message->partition))
        return OK;
    consumer->partitions->elems[message->partition].offset =
        at_end ? RD_KAFKA_OFFSET_END : message->offset + 1;
    consumer->unfinished -= !is_unfinished(consumer, message->partition);
    if (at_end || (plan->ends != NULL && message->offset >= plan->ends[message->partition]))
        return OK;
    struct record record = client_record(message, NULL);
    return plan->visit(plan->context, message->partition, &record, err);
}

enum status consume(const struct consume_plan *plan, struct error *err)
{
    OWNED(consumer_free) struct consumer consumer = {.plan = plan};
    TRY(client_open_consumer(plan->broker, NULL, &consumer.client, err));
    TRY(assign(&consumer, err));
    for (int waited_ms = 0; consumer.unfinished > 0;) {
        rd_kafka_message_t *message = rd_kafka_consumer_poll(consumer.client, 0);
        if (message == NULL) {
            TRY(plan->visit(plan->context, 0, NULL, err));
            message = rd_kafka_consumer_poll(consumer.client, POLL_MS);
        }
        waited_ms = message || plan->ends == NULL ? 0 : waited_ms + POLL_MS;
        if (waited_ms > PATIENCE_MS)
            return error_set(err, ERR_UNAVAILABLE,
                             "%s has sent no record for %d s; see the server's log", plan->broker,
                             PATIENCE_MS / 1000);
        if (message == NULL)
            continue;
        enum status status = take(&consumer, message, err);
        rd_kafka_message_destroy(message);
        TRY(status);
    }
    return OK;
}
