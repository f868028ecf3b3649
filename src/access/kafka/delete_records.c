/* DeleteRecords: moving the starts of partitions. */
#include "access/kafka/handlers_data.h"
#include "access/kafka/rights.h"
#include "base/log.h"
#include "stream/topic_lock.h"

enum {
    UP_TO_THE_END = -1
};

struct deleting {
    VEC(struct deletion) deletions;
    VEC(struct kafka_partition_start *) results; /* one for each of them */
    struct map seen;
};

static void deleting_free(struct deleting *deleting)
{
    vec_free(&deleting->deletions);
    vec_free(&deleting->results);
    map_free(&deleting->seen);
}

static int16_t add_partition(struct deleting *deleting, struct topic *topic, int16_t missing,
                             const struct kafka_cut_partition *asked,
                             struct kafka_partition_start *result)
{
    struct stream *stream = topic_stream(topic, asked->index);
    struct stream_bounds bounds;
    int16_t error = request_check_stream(stream, missing, -1, &bounds);
    if (error != KAFKA_NONE)
        return error;
    if (!topic_options(topic).deletes)
        return KAFKA_POLICY_VIOLATION;
    int64_t before = asked->offset == UP_TO_THE_END ? bounds.end : asked->offset;
    if (before < 0 || before > bounds.end)
        return KAFKA_OFFSET_OUT_OF_RANGE;
    /* The commit asks again. This keeps one locked topic from failing the others. */
    if (topic_lock_ask_start(stream, before, &(struct error){0}) == ERR_LOCKED)
        return KAFKA_POLICY_VIOLATION;
    uintptr_t key = (uintptr_t)stream;
    if (map_put(&deleting->seen, MAP_KEY(key), stream) != NULL)
        return KAFKA_INVALID_REQUEST;
    vec_push(&deleting->deletions, (struct deletion){stream, before});
    vec_push(&deleting->results, result);
    return KAFKA_NONE;
}

void handle_delete_records(struct request *request)
{
    const struct kafka_delete_records_request *body = request->body;
    struct kafka_delete_records_response *response = request->response;
    OWNED(deleting_free) struct deleting deleting = {0};
    arena_array(&request->arena, &response->topics, body->topics.count);
    struct kafka_topic_starts *results = response->topics.items;
    vec_each(asked, &body->topics) {
        int16_t missing;
        struct topic *topic =
            request_topic_for(request, results->name = asked->name, RIGHT_DELETE, &missing);
        arena_array(&request->arena, &results->partitions, asked->partitions.count);
        for (size_t p = 0; p < asked->partitions.count; p++) {
            struct kafka_partition_start *result = &results->partitions.items[p];
            *result = (struct kafka_partition_start){asked->partitions.items[p].index, -1};
            result->error =
                add_partition(&deleting, topic, missing, &asked->partitions.items[p], result);
        }
        results++;
    }
    struct error err;
    enum status status = streams_delete_records(request->options->streams, deleting.deletions.items,
                                                deleting.deletions.count, &err);
    if (status != OK)
        log_warn("delete records: %s", err.message);
    for (size_t i = 0; i < deleting.results.count; i++) {
        if (status == OK)
            deleting.results.items[i]->low_watermark =
                stream_bounds(deleting.deletions.items[i].stream).start;
        else
            deleting.results.items[i]->error =
                status == ERR_LOCKED ? KAFKA_POLICY_VIOLATION : KAFKA_STORAGE_ERROR;
    }
}
