#include "client/kafka.h"

#include "client/cluster.h"

enum {
    ABORT_PATIENCE_MS = 2000
};

struct producer {
    rd_kafka_t *client;
    rd_kafka_topic_t *topic;
    int64_t stored;
    rd_kafka_resp_err_t failure;
    const char *name;
    bool in_transaction;
    int64_t first_partition_end; /* after its last record and marker there */
};

static void on_delivery(rd_kafka_t *client, const rd_kafka_message_t *message, void *context)
{
    (void)client;
    struct producer *producer = context;
    producer->stored += !message->err;
    if (!message->err && message->partition == 0)
        producer->first_partition_end = MAX(producer->first_partition_end, message->offset + 2);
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

enum status producer_open(const struct api *api, const char *topic, const char *name,
                          size_t batch_max_bytes, struct producer **out, struct error *err)
{
    OWNED(buf_free) struct buf batch_size = {0};
    buf_printf(&batch_size, "%zu", MAX(MIN(batch_max_bytes, MIB), 1));
    const struct client_option options[] = {
        {"batch.size", buf_text(&batch_size)},
        {"enable.idempotence", "true"},
        {"enable.sparse.connections", "false"},
        {"enable.gapless.guarantee", name ? "false" : "true"},
        {"partitioner", "murmur2_random"},
        {"message.max.bytes", "100000000"},
        {"message.timeout.ms", "60000"},
        {"queue.buffering.max.kbytes", "131072"},
        {"linger.ms", "10"},
        {name ? "transactional.id" : NULL, name},
        {0},
    };
    struct producer *producer = *out = mem_zeroed(sizeof *producer);
    producer->name = name;
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_opaque(conf, producer);
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    const char *broker = json_get_text(api->status, "kafka");
    TRY(client_set_options(conf, api->login.kafka, err));
    TRY(client_new(RD_KAFKA_PRODUCER, conf, broker, options, &producer->client, err));
    producer->topic = rd_kafka_topic_new(producer->client, topic, NULL);
    TRY(client_check(producer->topic ? RD_KAFKA_RESP_ERR_NO_ERROR : rd_kafka_last_error(), err));
    /* librdkafka asks for its producer id when metadata arrives while the broker is connected, or
     * else after half a second. The first answer only tells it of the broker. */
    TRY(await_metadata(producer, broker, err));
    return await_metadata(producer, broker, err);
}

static enum status check_delivery(rd_kafka_resp_err_t result, struct error *err)
{
    if (result == RD_KAFKA_RESP_ERR__FENCED || result == RD_KAFKA_RESP_ERR_PRODUCER_FENCED ||
        result == RD_KAFKA_RESP_ERR_INVALID_PRODUCER_EPOCH)
        return error_set(
            err, ERR_FENCED,
            "the same command has been started elsewhere, or this one stalled for a minute");
    if (client_check(result, err) == ERR_IO)
        err->code = result == RD_KAFKA_RESP_ERR__MSG_TIMED_OUT ? ERR_UNAVAILABLE : ERR_INVALID;
    return result ? err->code : OK;
}

static enum status check_producer(const struct producer *producer, struct error *err)
{
    if (producer->failure == RD_KAFKA_RESP_ERR_NO_ERROR)
        return OK;
    rd_kafka_resp_err_t fatal =
        producer->name ? rd_kafka_fatal_error(producer->client, NULL, 0) : 0;
    return check_delivery(fatal ? fatal : producer->failure, err);
}

/* Takes `error` over. */
static enum status check_transaction(struct producer *producer, rd_kafka_error_t *error,
                                     struct error *err)
{
    if (error == NULL)
        return OK;
    bool was_refused = producer->failure != RD_KAFKA_RESP_ERR_NO_ERROR;
    bool may_pass = rd_kafka_error_is_retriable(error) && !was_refused;
    producer->failure = was_refused ? producer->failure : rd_kafka_error_code(error);
    rd_kafka_error_destroy(error);
    enum status status = check_producer(producer, err);
    return may_pass ? (err->code = ERR_UNAVAILABLE) : status;
}

static enum status begin(struct producer *producer, struct error *err)
{
    if (producer->name == NULL || producer->in_transaction)
        return OK;
    producer->in_transaction = true;
    return check_transaction(producer, rd_kafka_begin_transaction(producer->client), err);
}

static rd_kafka_headers_t *headers_of(struct view encoded)
{
    struct cursor in = cursor_of(encoded);
    int64_t count = encoded.size > 0 ? cursor_varint(&in) : 0;
    rd_kafka_headers_t *headers = count > 0 ? rd_kafka_headers_new((size_t)count) : NULL;
    for (int64_t i = 0; i < count; i++) {
        struct view name = cursor_sized(&in);
        struct view value = cursor_sized(&in);
        rd_kafka_header_add(headers, name.data ? (const char *)name.data : "", (ssize_t)name.size,
                            value.data, (ssize_t)value.size);
    }
    return headers;
}

enum status producer_send_record(struct producer *producer, int32_t partition,
                                 const struct record *record, struct error *err)
{
    TRY(begin(producer, err));
    rd_kafka_headers_t *headers = headers_of(record->headers);
    while (!producer->failure) {
        rd_kafka_resp_err_t cause = rd_kafka_producev(
            producer->client, RD_KAFKA_V_RKT(producer->topic), RD_KAFKA_V_PARTITION(partition),
            RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
            RD_KAFKA_V_VALUE((void *)record->value.data, record->value.size),
            RD_KAFKA_V_KEY(record->key.data, record->key.size),
            RD_KAFKA_V_TIMESTAMP(MAX(record->timestamp, 0)),
            headers ? RD_KAFKA_VTYPE_HEADERS : RD_KAFKA_VTYPE_END, headers, RD_KAFKA_V_END);
        if (cause == RD_KAFKA_RESP_ERR_NO_ERROR) /* and it has taken the headers over */
            return OK;
        rd_kafka_poll(producer->client, POLL_MS);
        if (cause != RD_KAFKA_RESP_ERR__QUEUE_FULL && !producer->failure)
            producer->failure = cause;
    }
    if (headers != NULL)
        rd_kafka_headers_destroy(headers);
    return check_producer(producer, err);
}

enum status producer_send(struct producer *producer, struct view value, struct error *err)
{
    if (value.data != NULL)
        return producer_send_record(producer, RD_KAFKA_PARTITION_UA,
                                    &(struct record){.value = value}, err);
    rd_kafka_poll(producer->client, 0);
    return check_producer(producer, err);
}

enum status producer_flush(struct producer *producer, struct error *err)
{
    rd_kafka_flush(producer->client, -1);
    return check_producer(producer, err);
}

enum status producer_resume(struct producer *producer, struct buf *note, struct error *err)
{
    TRY(check_transaction(producer, rd_kafka_init_transactions(producer->client, PATIENCE_MS),
                          err));
    OWNED(places_free) places *commits = NULL;
    TRY(cluster_commits(producer->client, producer->name, &commits, err));
    const rd_kafka_topic_partition_t *found =
        rd_kafka_topic_partition_list_find(commits, rd_kafka_topic_name(producer->topic), 0);
    note->size = 0;
    if (found != NULL) {
        buf_put(note, found->metadata, found->metadata_size);
        producer->first_partition_end = MAX(found->offset, 0);
    }
    return OK;
}

/* The offset only keeps the group from showing a lag. */
enum status producer_commit(struct producer *producer, struct view note, struct error *err)
{
    TRY(begin(producer, err));
    TRY(producer_flush(producer, err));
    OWNED(places_free) places *commits = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_t *commit =
        rd_kafka_topic_partition_list_add(commits, rd_kafka_topic_name(producer->topic), 0);
    commit->offset = producer->first_partition_end;
    commit->metadata = view_to_text(note);
    commit->metadata_size = note.size;
    rd_kafka_consumer_group_metadata_t *group =
        rd_kafka_consumer_group_metadata_new(producer->name);
    rd_kafka_error_t *error =
        rd_kafka_send_offsets_to_transaction(producer->client, commits, group, PATIENCE_MS);
    rd_kafka_consumer_group_metadata_destroy(group);
    TRY(check_transaction(producer, error, err));
    TRY(check_transaction(producer, rd_kafka_commit_transaction(producer->client, PATIENCE_MS),
                          err));
    producer->in_transaction = false;
    return OK;
}

int64_t producer_stored(const struct producer *producer)
{
    return producer->stored;
}

void producer_close(struct producer **producer)
{
    if (*producer != NULL && (*producer)->in_transaction)
        rd_kafka_error_destroy(rd_kafka_abort_transaction((*producer)->client, ABORT_PATIENCE_MS));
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
    if (message->err == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED) /* it uses no group */
        return OK;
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
    const char *broker = json_get_text(plan->api->status, "kafka");
    TRY(client_open_consumer(broker, plan->api->login.kafka, &consumer.client, err));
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
                             "%s has sent no record for %d s; see the server's log", broker,
                             PATIENCE_MS / 1000);
        if (message == NULL)
            continue;
        enum status status = take(&consumer, message, err);
        rd_kafka_message_destroy(message);
        TRY(status);
    }
    return OK;
}
