/* As in Kafka, no record is refused for a quota. A partition may run a second ahead of its rate.
 * Past that, the response says how long the debt takes to pay off, and for that long the connection
 * is not read, so a client that ignores the throttle time is slowed all the same. */
#include "access/kafka/quota.h"

#include "access/kafka/connection.h"

#define BURST_MS SECOND_MS
#define THROTTLE_MAX_MS (5 * MINUTE_MS)

enum {
    CLIENT_WAITS_FROM = 6 /* before it, the response itself is held back */
};

struct partition_key {
    struct uuid topic;
    int32_t partition;
};

struct bucket {
    double owed_records;
    int64_t as_of_ms;
    int64_t paid_off_ms;
};

void quota_admit(struct request *request)
{
    vec_each(topic, &request->topics)
        request->alone |= topic_options(*topic).quota_records_per_second > 0;
}

/* Returns how long the producer has to wait. */
static int64_t charge(struct map *quotas, struct partition_key key, int64_t records,
                      int64_t records_per_second)
{
    struct bucket *bucket = map_get(quotas, MAP_KEY(key));
    if (bucket == NULL) {
        bucket = mem_zeroed(sizeof *bucket);
        map_put(quotas, MAP_KEY(key), bucket);
    }
    int64_t now_ms = steady_ms();
    double per_ms = (double)records_per_second / (double)SECOND_MS;
    double paid = (double)(now_ms - bucket->as_of_ms) * per_ms;
    double owed = MAX(bucket->owed_records - paid, 0) + (double)records;
    owed = MIN(owed, (double)(BURST_MS + THROTTLE_MAX_MS) * per_ms);
    *bucket = (struct bucket){owed, now_ms, now_ms + (int64_t)(owed / per_ms)};
    return bucket->paid_off_ms - now_ms - BURST_MS;
}

static int64_t charge_topic(struct request *request, const struct kafka_produce_topic *sent,
                            const struct kafka_produced_topic *results)
{
    struct topic *topic = request_topic(request, sent->name);
    int64_t rate = topic ? topic_options(topic).quota_records_per_second : 0;
    int64_t wait_ms = 0;
    for (size_t i = 0; rate > 0 && i < sent->partitions.count; i++) {
        const struct kafka_produce_partition *partition = &sent->partitions.items[i];
        struct batch_header header;
        if (results->partitions.items[i].error != KAFKA_NONE ||
            !batch_parse_header(partition->records, &header))
            continue;
        struct partition_key key = {topic_id(topic), partition->index};
        int64_t own_ms = charge(&request->connection->server->quotas, key, header.count, rate);
        wait_ms = MAX(wait_ms, own_ms);
    }
    return wait_ms;
}

void quota_charge(struct request *request)
{
    const struct kafka_produce_request *body = request->body;
    struct kafka_produce_response *response = request->response;
    for (size_t i = 0; request->alone && i < body->topics.count; i++) {
        int64_t wait_ms = charge_topic(request, &body->topics.items[i], &response->topics.items[i]);
        request->mute_ms = MAX(request->mute_ms, wait_ms);
    }
    response->throttle_ms = (int32_t)request->mute_ms;
    request->answer_after_mute = request->format.version < CLIENT_WAITS_FROM;
}

void quota_forget_idle(struct kafka_server *server)
{
    int64_t now_ms = steady_ms();
    for (struct map_walk walk = {0}; map_next(&server->quotas, &walk);)
        if (((const struct bucket *)walk.value)->paid_off_ms < now_ms)
            free(map_remove(&server->quotas, walk.key));
}
