#include "client/librdkafka.h"

enum status client_set_options(rd_kafka_conf_t *conf, const struct client_option *options,
                               struct error *err)
{
    char why[256];
    for (; options != NULL && options->name != NULL; options++)
        if (rd_kafka_conf_set(conf, options->name, options->value, why, sizeof why) !=
            RD_KAFKA_CONF_OK) {
            rd_kafka_conf_destroy(conf);
            return error_set(err, ERR_INVALID, "Kafka client: %s", why);
        }
    return OK;
}

enum status client_new(rd_kafka_type_t type, rd_kafka_conf_t *conf, const char *brokers,
                       const struct client_option *options, rd_kafka_t **out, struct error *err)
{
    /* The topic is known to exist, so if it is missing it was deleted: that is a failure. */
    const struct client_option common[] = {
        {"bootstrap.servers", brokers},
        {"allow.auto.create.topics", "false"},
        {"topic.metadata.propagation.max.ms", "0"},
        {"enable.metrics.push", "false"},
        {0},
    };
    rd_kafka_conf_set_log_cb(conf, NULL);
    TRY(client_set_options(conf, options, err));
    TRY(client_set_options(conf, common, err));
    char why[256];
    *out = rd_kafka_new(type, conf, why, sizeof why);
    if (*out != NULL)
        return OK;
    rd_kafka_conf_destroy(conf);
    return error_set(err, ERR_INVALID, "Kafka client: %s", why);
}

enum status client_open_consumer(const char *brokers, const struct client_option *options,
                                 rd_kafka_t **out, struct error *err)
{
    static const struct client_option defaults[] = {
        {"group.id", "streamlake-consume"}, /* never joined, and nothing is committed for it */
        {"fetch.wait.max.ms", "100"},
        {"fetch.queue.backoff.ms", "10"},
        {0},
    };
    static const struct client_option fixed[] = {
        {"enable.auto.commit", "false"},
        {"auto.offset.reset", "error"},
        {"isolation.level", "read_committed"},
        {"enable.partition.eof", "true"},
        {"check.crcs", "true"},
        {0},
    };
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    TRY(client_set_options(conf, defaults, err));
    TRY(client_set_options(conf, options, err));
    return client_new(RD_KAFKA_CONSUMER, conf, brokers, fixed, out, err);
}

void client_close_consumer(rd_kafka_t **client)
{
    if (*client != NULL)
        rd_kafka_destroy_flags(*client, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    *client = NULL;
}

enum status client_check(rd_kafka_resp_err_t result, struct error *err)
{
    switch (result) {
    case RD_KAFKA_RESP_ERR_NO_ERROR:
        return OK;
    case RD_KAFKA_RESP_ERR__TRANSPORT:
    case RD_KAFKA_RESP_ERR__TIMED_OUT:
    case RD_KAFKA_RESP_ERR__TIMED_OUT_QUEUE:
    case RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN:
    case RD_KAFKA_RESP_ERR__WAIT_COORD:
    case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
    case RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION:
    case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
    case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_ID:
    case RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT:
    case RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE:
    case RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION:
    case RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE:
    case RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS:
    case RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE:
    case RD_KAFKA_RESP_ERR_NOT_COORDINATOR:
    case RD_KAFKA_RESP_ERR_KAFKA_STORAGE_ERROR:
        return error_set(err, ERR_UNAVAILABLE, "%s", rd_kafka_err2str(result));
    default:
        return error_set(err, ERR_IO, "%s", rd_kafka_err2str(result));
    }
}

static struct view encode_headers(const rd_kafka_message_t *message, struct buf *out)
{
    rd_kafka_headers_t *headers;
    size_t count = rd_kafka_message_headers(message, &headers) ? 0 : rd_kafka_header_cnt(headers);
    out->size = 0;
    buf_put_varint(out, (int64_t)count);
    for (size_t i = 0; i < count; i++) {
        const char *name;
        const void *value;
        size_t size;
        rd_kafka_header_get_all(headers, i, &name, &value, &size);
        buf_put_sized(out, view_text(name));
        buf_put_sized(out, view_of(value, value ? size : 0));
    }
    return buf_view(out);
}

struct record client_record(const rd_kafka_message_t *message, struct buf *headers)
{
    return (struct record){
        .offset = message->offset,
        .timestamp = rd_kafka_message_timestamp(message, NULL),
        .key = view_of(message->key, message->key_len),
        .value = view_of(message->payload, message->len),
        .headers = headers ? encode_headers(message, headers) : (struct view){0},
    };
}

void places_free(places **list)
{
    if (*list != NULL)
        rd_kafka_topic_partition_list_destroy(*list);
    *list = NULL;
}
