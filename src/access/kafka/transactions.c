/* A producer's id, and the calls that begin, grow and end its transactions. */
#include "stream/transactions.h"

#include "access/kafka/handlers_data.h"
#include "access/kafka/rights.h"

enum {
    INIT_FENCED_FROM = 4,
    FENCED_FROM = 2,
};

static int16_t init_transactional(struct request *request, struct producer_ref *out)
{
    const struct kafka_init_producer_id_request *body = request->body;
    if (request_check_sender(request, body->transactional_id, (struct view){0}) != KAFKA_NONE)
        return KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
    if ((body->producer_id < 0) != (body->producer_epoch < 0) || body->producer_id < NO_PRODUCER)
        return KAFKA_INVALID_REQUEST;
    if (body->timeout_ms <= 0 || body->timeout_ms > request->options->transaction_max_timeout_ms)
        return KAFKA_INVALID_TRANSACTION_TIMEOUT;
    struct transaction_ref who = {body->transactional_id,
                                  {body->producer_id, body->producer_epoch}};
    struct awaited_write awaited;
    struct error err;
    awaited_write_start(&awaited);
    enum status status =
        transaction_init(request->options->streams, &who, body->timeout_ms, &awaited.write, &err);
    if (status == OK)
        status = awaited_write_finish(&awaited, &err);
    *out = who.producer;
    return kafka_transaction_error_of(status, request->format.version >= INIT_FENCED_FROM);
}

void handle_init_producer_id(struct request *request)
{
    const struct kafka_init_producer_id_request *body = request->body;
    struct kafka_init_producer_id_response *response = request->response;
    struct producer_ref producer = {0};
    struct error err;
    if (body->transactional_id.data != NULL)
        response->error = init_transactional(request, &producer);
    else if (!request_may_write_some_topic(request) &&
             request_check_cluster(request, RIGHT_IDEMPOTENT_WRITE) != KAFKA_NONE)
        response->error = KAFKA_CLUSTER_AUTHORIZATION_FAILED;
    else if (streams_new_producer_id(request->options->streams, &producer.id, &err) != OK)
        response->error = KAFKA_COORDINATOR_NOT_AVAILABLE;
    if (response->error != KAFKA_NONE)
        producer = (struct producer_ref){NO_PRODUCER, -1};
    response->producer_id = producer.id;
    response->producer_epoch = producer.epoch;
}

/* A request that waits for the log. Its outcome goes to one error, or to each partition's. */
struct changing {
    struct log_write write;
    struct request *request;
    int16_t *error;
    struct kafka_topic_errors_array *topics;
};

static void answer(struct changing *changing, enum status status)
{
    int16_t error =
        kafka_transaction_error_of(status, changing->request->format.version >= FENCED_FROM);
    if (changing->topics != NULL)
        kafka_fill_errors(changing->topics, error);
    else
        *changing->error = error;
    request_finish(changing->request);
}

static void on_changed(struct task *task)
{
    struct changing *changing = CONTAINER_OF(task, struct changing, write.done);
    answer(changing, changing->write.result.code);
}

static struct changing *changing_new(struct request *request)
{
    struct changing *changing = arena_alloc(&request->arena, sizeof *changing);
    changing->write.done.run = on_changed;
    changing->request = request;
    return changing;
}

static void answer_if_refused(struct changing *changing, enum status status)
{
    if (status != OK)
        answer(changing, status);
}

/* Makes a result for each partition, which is `refusal` unless that is KAFKA_NONE. Returns whether
 * they all exist, and the client has `right` on them. */
static bool find_streams(struct request *request, int16_t refusal, enum right right,
                         const struct kafka_topic_partitions_array *asked,
                         struct kafka_topic_errors_array *results, struct stream_list *found)
{
    bool all = refusal == KAFKA_NONE;
    arena_array(&request->arena, results, asked->count);
    for (size_t t = 0; t < asked->count; t++) {
        struct kafka_topic_errors *result = &results->items[t];
        result->name = asked->items[t].name;
        int16_t missing = refusal;
        struct topic *topic =
            refusal ? NULL : request_topic_for(request, result->name, right, &missing);
        arena_array(&request->arena, &result->partitions, asked->items[t].partitions.count);
        for (size_t p = 0; p < result->partitions.count; p++) {
            int32_t index = asked->items[t].partitions.items[p];
            struct stream *stream = topic_stream(topic, index);
            result->partitions.items[p] =
                (struct kafka_partition_error){index, stream ? KAFKA_NONE : missing};
            all &= stream != NULL;
            if (stream != NULL)
                vec_push(found, stream);
        }
    }
    return all;
}

void handle_add_partitions_to_txn(struct request *request)
{
    const struct kafka_add_partitions_to_txn_request *body = request->body;
    struct kafka_add_partitions_to_txn_response *response = request->response;
    OWNED(vec_free) struct stream_list added = {0};
    int16_t refusal = request_check_sender(request, body->transactional_id, (struct view){0});
    if (!find_streams(request, refusal, RIGHT_WRITE, &body->topics, &response->topics, &added)) {
        kafka_fill_errors(&response->topics, KAFKA_OPERATION_NOT_ATTEMPTED);
        request_finish(request);
        return;
    }
    struct changing *changing = changing_new(request);
    changing->topics = &response->topics;
    answer_if_refused(changing,
                      transaction_add_streams(request->options->streams, KAFKA_SENDER(body), &added,
                                              &changing->write, &(struct error){0}));
}

/* If not, the request is answered. */
static bool may_change(struct changing *changing, struct view transactional_id, struct view group)
{
    *changing->error = request_check_sender(changing->request, transactional_id, group);
    if (*changing->error == KAFKA_NONE)
        return true;
    request_finish(changing->request);
    return false;
}

/* Offsets are part of the transaction's own state, so this only has to open it. */
void handle_add_offsets_to_txn(struct request *request)
{
    const struct kafka_add_offsets_to_txn_request *body = request->body;
    struct changing *changing = changing_new(request);
    changing->error = &((struct kafka_add_offsets_to_txn_response *)request->response)->error;
    if (may_change(changing, body->transactional_id, body->group))
        answer_if_refused(changing,
                          transaction_add_streams(request->options->streams, KAFKA_SENDER(body),
                                                  &(struct stream_list){0}, &changing->write,
                                                  &(struct error){0}));
}

void handle_end_txn(struct request *request)
{
    const struct kafka_end_txn_request *body = request->body;
    struct changing *changing = changing_new(request);
    changing->error = &((struct kafka_end_txn_response *)request->response)->error;
    if (may_change(changing, body->transactional_id, (struct view){0}))
        answer_if_refused(changing,
                          transaction_end(request->options->streams, KAFKA_SENDER(body),
                                          body->commit, &changing->write, &(struct error){0}));
}

/* How Kafka's tool aborts a transaction. It names one partition, but all end together here. */
static int16_t write_marker(struct request *request, const struct kafka_txn_marker *marker)
{
    if (marker->commit)
        return KAFKA_INVALID_REQUEST;
    struct awaited_write awaited;
    struct error err;
    awaited_write_start(&awaited);
    enum status status = transaction_abort(
        request->options->streams,
        (struct producer_ref){marker->producer_id, marker->producer_epoch}, &awaited.write, &err);
    return kafka_transaction_error_of(status == OK ? awaited_write_finish(&awaited, &err) : status,
                                      false);
}

void handle_write_txn_markers(struct request *request)
{
    const struct kafka_write_txn_markers_request *body = request->body;
    struct kafka_write_txn_markers_response *response = request->response;
    bool is_broker = request_may(request, RIGHT_CLUSTER_ACTION, RESOURCE_CLUSTER, (struct view){0});
    int16_t refusal =
        request_check_cluster(request, is_broker ? RIGHT_CLUSTER_ACTION : RIGHT_ALTER);
    arena_array(&request->arena, &response->markers, body->markers.count);
    for (size_t i = 0; i < body->markers.count; i++) {
        const struct kafka_txn_marker *marker = &body->markers.items[i];
        struct kafka_written_marker *result = &response->markers.items[i];
        OWNED(vec_free) struct stream_list named = {0};
        result->producer_id = marker->producer_id;
        find_streams(request, refusal, RIGHT_NONE, &marker->topics, &result->topics, &named);
        if (named.count > 0)
            kafka_fill_errors(&result->topics, write_marker(request, marker));
    }
}
