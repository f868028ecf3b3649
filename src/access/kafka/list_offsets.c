/* Finding offsets: by time, and by leader epoch. */
#include "access/kafka/handlers_data.h"
#include "access/kafka/rights.h"
#include "base/log.h"

enum {
    LATEST = -1,
    EARLIEST = -2,
    GREATEST_TIMESTAMP = -3,
};

static void list_partition(struct topic *topic, int16_t missing,
                           const struct kafka_list_offsets_partition *asked, bool committed,
                           struct map *seen, struct kafka_listed_partition *result)
{
    *result = (struct kafka_listed_partition){asked->index, KAFKA_NONE, -1, -1, -1};
    struct stream *stream = topic_stream(topic, asked->index);
    struct stream_bounds bounds;
    result->error = request_check_stream(stream, missing, asked->leader_epoch, &bounds);
    if (result->error == KAFKA_NONE && asked->timestamp < GREATEST_TIMESTAMP)
        result->error = KAFKA_UNSUPPORTED_VERSION;
    /* As in Kafka. A search is costly, and a small request could ask for very many. */
    uintptr_t key = (uintptr_t)stream;
    if (result->error == KAFKA_NONE && map_put(seen, MAP_KEY(key), stream) != NULL)
        result->error = KAFKA_INVALID_REQUEST;
    if (result->error != KAFKA_NONE)
        return;

    int64_t end = committed ? MAX(bounds.stable, bounds.start) : bounds.end;
    struct timed_offset found = {asked->timestamp == LATEST ? end : bounds.start, -1};
    struct error err;
    enum status status = OK;
    if (asked->timestamp == GREATEST_TIMESTAMP)
        status = stream_find_latest_time(stream, &found, &err);
    else if (asked->timestamp >= 0)
        status = stream_find_time(stream, asked->timestamp, &found, &err);
    if (status != OK) {
        log_warn("find an offset by time: %s", err.message);
        result->error = kafka_error_of(status, KAFKA_READING);
    } else if (found.offset >= 0 && (found.timestamp == NO_TIMESTAMP || found.offset < end)) {
        *result = (struct kafka_listed_partition){asked->index, KAFKA_NONE, found.timestamp,
                                                  found.offset, bounds.epoch};
    }
}

void handle_list_offsets(struct request *request)
{
    const struct kafka_list_offsets_request *body = request->body;
    struct kafka_list_offsets_response *response = request->response;
    arena_array(&request->arena, &response->topics, body->topics.count);
    OWNED(map_free) struct map seen = {0};
    struct kafka_listed_topic *results = response->topics.items;
    vec_each(asked, &body->topics) {
        int16_t missing;
        struct topic *topic = request_topic_for(request, asked->name, RIGHT_DESCRIBE, &missing);
        results->name = asked->name;
        arena_array(&request->arena, &results->partitions, asked->partitions.count);
        for (size_t i = 0; i < asked->partitions.count; i++)
            list_partition(topic, missing, &asked->partitions.items[i],
                           body->isolation_level == KAFKA_READ_COMMITTED, &seen,
                           &results->partitions.items[i]);
        results++;
    }
}

/* A log is never cut back, so every epoch so far ends where the log does. */
static struct kafka_epoch_end find_epoch_end(struct topic *topic, int16_t missing,
                                             const struct kafka_epoch_partition *asked)
{
    struct stream_bounds bounds;
    int16_t error = request_check_stream(topic_stream(topic, asked->index), missing,
                                         asked->current_leader_epoch, &bounds);
    if (error != KAFKA_NONE || asked->leader_epoch < 0 || asked->leader_epoch > bounds.epoch)
        return (struct kafka_epoch_end){error, asked->index, -1, -1};
    return (struct kafka_epoch_end){KAFKA_NONE, asked->index, asked->leader_epoch, bounds.end};
}

void handle_offset_for_leader_epoch(struct request *request)
{
    const struct kafka_offset_for_leader_epoch_request *body = request->body;
    struct kafka_offset_for_leader_epoch_response *response = request->response;
    arena_array(&request->arena, &response->topics, body->topics.count);
    for (size_t t = 0; t < body->topics.count; t++) {
        const struct kafka_epoch_topic *asked = &body->topics.items[t];
        struct kafka_epoch_ends *ends = &response->topics.items[t];
        int16_t missing;
        struct topic *topic =
            request_topic_for(request, ends->name = asked->name, RIGHT_DESCRIBE, &missing);
        arena_array(&request->arena, &ends->partitions, asked->partitions.count);
        for (size_t p = 0; p < asked->partitions.count; p++)
            ends->partitions.items[p] = find_epoch_end(topic, missing, &asked->partitions.items[p]);
    }
}
