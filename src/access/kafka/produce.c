/* Produce. Every value of acks waits for the sync; with acks=0 the answer is simply not sent. */
#include "access/kafka/handlers_data.h"
#include "access/kafka/quota.h"
#include "access/kafka/rights.h"
#include "base/map.h"

#include <stdatomic.h>

enum {
    BATCH_FORMAT_2_FROM = 3,
    STORAGE_ERROR_FROM = 4,
    ZSTD_FROM = 7,
};

struct producing {
    struct request *request;
    int16_t refusal; /* of its transactional id */
    atomic_size_t unfinished;
    struct partition_append *appends;
    struct task answer;
};

struct partition_append {
    struct append append;
    struct producing *producing;
    struct kafka_produced_partition *result;
    struct partition_append *next;
};

static void answer(struct task *task)
{
    struct producing *producing = CONTAINER_OF(task, struct producing, answer);
    struct request *request = producing->request;
    for (struct partition_append *part = producing->appends; part != NULL; part = part->next) {
        const struct error *err = &part->append.write.result;
        struct kafka_produced_partition *result = part->result;
        result->error = kafka_error_of(err->code, KAFKA_WRITING);
        if (err->code == ERR_UNAVAILABLE && stream_bounds(part->append.write.stream).elsewhere)
            result->error = KAFKA_NOT_LEADER;
        result->message = request_message(request, err->code, err);
        if (result->error == KAFKA_STORAGE_ERROR && request->format.version < STORAGE_ERROR_FROM)
            result->error = KAFKA_NOT_LEADER;
        if (err->code == OK) {
            result->base_offset = part->append.first_offset;
            result->log_append_time_ms = part->append.append_time_ms;
            result->log_start_offset = stream_bounds(part->append.write.stream).start;
        }
    }
    /* With no answer to carry an error, a closed connection makes the client look again. */
    const struct kafka_produce_response *response = request->response;
    vec_each(topic, &response->topics)
        vec_each(result, &topic->partitions)
            request->hang_up |= request->silent && result->error != KAFKA_NONE;
    quota_charge(request);
    request_finish(request);
}

static void count_down(struct producing *producing)
{
    if (atomic_fetch_sub(&producing->unfinished, 1) == 1)
        request_run_on_loop(producing->request, &producing->answer);
}

static void on_appended(struct task *task)
{
    count_down(CONTAINER_OF(task, struct partition_append, append.write.done)->producing);
}

static int16_t check_partition(const struct request *request, struct stream *stream,
                               int16_t missing, struct view records)
{
    const struct kafka_produce_request *body = request->body;
    struct batch_header header;
    if (request->format.version < BATCH_FORMAT_2_FROM)
        return KAFKA_UNSUPPORTED_VERSION;
    if (body->acks < -1 || body->acks > 1)
        return KAFKA_INVALID_REQUIRED_ACKS;
    if (stream == NULL)
        return missing;
    if (records.size == 0)
        return KAFKA_INVALID_RECORD;
    if (!batch_parse_header(records, &header) || header.magic != 2)
        return KAFKA_NONE; /* the worker says what is wrong with it */
    if (request->format.version < ZSTD_FROM && batch_codec(&header) == CODEC_ZSTD)
        return KAFKA_UNSUPPORTED_COMPRESSION;
    if ((header.attributes & BATCH_TRANSACTIONAL) && body->transactional_id.data == NULL)
        return KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
    return KAFKA_NONE;
}

static void produce_topic(struct producing *producing, const struct kafka_produce_topic *sent,
                          struct map *seen, struct kafka_produced_topic *results)
{
    struct request *request = producing->request;
    int16_t missing = producing->refusal;
    struct topic *topic =
        missing ? NULL : request_topic_for(request, sent->name, RIGHT_WRITE, &missing);
    results->name = sent->name;
    arena_array(&request->arena, &results->partitions, sent->partitions.count);
    struct kafka_produced_partition *result = results->partitions.items;
    vec_each(partition, &sent->partitions) {
        struct stream *stream = topic_stream(topic, partition->index);
        *result = (struct kafka_produced_partition){
            partition->index, check_partition(request, stream, missing, partition->records), -1, -1,
            -1};
        /* One batch for each partition, or a small request could keep a worker unpacking for hours.
         */
        uintptr_t key = (uintptr_t)stream;
        if (result->error == KAFKA_NONE && map_get(seen, MAP_KEY(key)) != NULL)
            result->error = KAFKA_INVALID_RECORD;
        if (result->error == KAFKA_NONE) {
            map_put(seen, MAP_KEY(key), stream);
            struct partition_append *part = arena_alloc(&request->arena, sizeof *part);
            part->append.write.done.run = on_appended;
            part->append.batch = (uint8_t *)partition->records.data; /* in the request's frame */
            part->append.size = partition->records.size;
            part->producing = producing;
            part->result = result;
            part->next = producing->appends;
            producing->appends = part;
            atomic_fetch_add(&producing->unfinished, 1);
            stream_append(stream, &part->append);
        }
        result++;
    }
}

void handle_produce(struct request *request)
{
    const struct kafka_produce_request *body = request->body;
    struct kafka_produce_response *response = request->response;
    struct producing *producing = arena_alloc(&request->arena, sizeof *producing);
    producing->request = request;
    if (body->transactional_id.data != NULL)
        producing->refusal =
            request_check(request, RIGHT_WRITE, RESOURCE_TRANSACTIONAL_ID, body->transactional_id);
    producing->answer.run = answer;
    atomic_init(&producing->unfinished, 1);
    request->silent = body->acks == 0;
    arena_array(&request->arena, &response->topics, body->topics.count);
    OWNED(map_free) struct map seen = {0};
    for (size_t i = 0; i < body->topics.count; i++)
        produce_topic(producing, &body->topics.items[i], &seen, &response->topics.items[i]);
    quota_admit(request);
    count_down(producing);
}
