/* The calls about where partitions lie. To Kafka's tools, each has one replica, which leads it and
 * lies in one log dir: the pool. */
#include "access/kafka/brokers.h"
#include "access/kafka/handlers.h"
#include "access/kafka/rights.h"
#include "base/log.h"

#define LOG_DIR "pool"

/* Stands in for a null list, which asks for every partition. */
static struct kafka_topic_partitions_array all_partitions(struct request *request)
{
    OWNED(topics_release) struct topics topics = {0};
    topics_list(request->options->streams, &topics);
    struct kafka_topic_partitions_array all = {0};
    arena_array(&request->arena, &all, topics.count);
    struct kafka_topic_partitions *out = all.items;
    vec_each(topic, &topics) {
        out->name = arena_copy(&request->arena, view_text(topic_name(*topic)));
        arena_array(&request->arena, &out->partitions, (size_t)topic_partitions(*topic));
        for (size_t i = 0; i < out->partitions.count; i++)
            out->partitions.items[i] = (int32_t)i;
        out++;
    }
    return all;
}

/* Each stream is measured once, since that reads its whole index. */
static enum status measure_topic(struct request *request,
                                 const struct kafka_topic_partitions *asked, struct map *seen,
                                 struct kafka_topic_sizes *out, struct error *err)
{
    struct topic *topic = request_topic(request, asked->name);
    struct kafka_partition_size_array *sizes = &out->partitions;
    out->name = asked->name;
    sizes->items = arena_alloc(&request->arena, asked->partitions.count * sizeof *sizes->items);
    vec_each(partition, &asked->partitions) {
        struct stream *stream = topic_stream(topic, *partition);
        if (stream == NULL || stream_bounds(stream).elsewhere ||
            map_put(seen, MAP_KEY((uintptr_t){(uintptr_t)stream}), stream))
            continue;
        uint64_t bytes = 0;
        OWNED(map_free) struct map held_files = {0};
        TRY(stream_add_usage(stream, &bytes, &held_files, err));
        sizes->items[sizes->count++] = (struct kafka_partition_size){*partition, (int64_t)bytes};
    }
    return OK;
}

void handle_describe_log_dirs(struct request *request)
{
    const struct kafka_describe_log_dirs_request *body = request->body;
    struct kafka_describe_log_dirs_response *response = request->response;
    response->error = request_check_cluster(request, RIGHT_DESCRIBE);
    if (response->error != KAFKA_NONE)
        return;
    struct kafka_topic_partitions_array asked =
        body->topics.null ? all_partitions(request) : body->topics;
    arena_array(&request->arena, &response->dirs, 1);
    struct kafka_log_dir *dir = response->dirs.items;
    *dir =
        (struct kafka_log_dir){.name = view_text(LOG_DIR), .total_bytes = -1, .usable_bytes = -1};
    dir->topics.items = arena_alloc(&request->arena, asked.count * sizeof *dir->topics.items);
    OWNED(map_free) struct map seen = {0};
    vec_each(topic, &asked) {
        struct kafka_topic_sizes *sizes = &dir->topics.items[dir->topics.count];
        struct error err;
        if (measure_topic(request, topic, &seen, sizes, &err) != OK) {
            log_warn("DescribeLogDirs: %s", err.message);
            dir->error = KAFKA_STORAGE_ERROR;
            dir->topics.count = 0;
            return;
        }
        dir->topics.count += sizes->partitions.count > 0;
    }
}

/* Returns where the outcomes of the topic's partitions go. */
static struct kafka_partition_outcome *add_outcomes(struct request *request, struct view name,
                                                    size_t count, struct kafka_topic_outcomes *out)
{
    out->name = name;
    arena_array(&request->arena, &out->partitions, count);
    return out->partitions.items;
}

void handle_elect_leaders(struct request *request)
{
    const struct kafka_elect_leaders_request *body = request->body;
    struct kafka_elect_leaders_response *response = request->response;
    response->error = request_check_cluster(request, RIGHT_ALTER);
    if (response->error != KAFKA_NONE)
        return;
    arena_array(&request->arena, &response->topics, body->topics.count);
    struct kafka_topic_outcomes *results = response->topics.items;
    vec_each(asked, &body->topics) {
        struct topic *topic = request_topic(request, asked->name);
        struct kafka_partition_outcome *out =
            add_outcomes(request, asked->name, asked->partitions.count, results++);
        vec_each(partition, &asked->partitions)
            *out++ = (struct kafka_partition_outcome){
                *partition, topic_stream(topic, *partition) ? KAFKA_ELECTION_NOT_NEEDED
                                                            : KAFKA_UNKNOWN_TOPIC_OR_PARTITION};
    }
}

static struct kafka_partition_outcome reassign(struct request *request, struct topic *topic,
                                               const struct kafka_reassigned_partition *asked)
{
    struct kafka_partition_outcome outcome = {asked->index};
    if (topic_stream(topic, asked->index) == NULL) {
        outcome.error = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    } else if (asked->replicas.null) {
        outcome.error = KAFKA_NO_REASSIGNMENT_IN_PROGRESS;
    } else if (asked->replicas.count != 1 ||
               asked->replicas.items[0] !=
                   broker_of_stream(request, topic_stream(topic, asked->index), &(int32_t){0}).id) {
        outcome.error = KAFKA_INVALID_REPLICA_ASSIGNMENT;
        outcome.message =
            view_text("partitions are dealt to brokers by themselves; the pool keeps the copies");
    }
    return outcome;
}

void handle_alter_partition_reassignments(struct request *request)
{
    const struct kafka_alter_partition_reassignments_request *body = request->body;
    struct kafka_alter_partition_reassignments_response *response = request->response;
    response->error = request_check_cluster(request, RIGHT_ALTER);
    if (response->error != KAFKA_NONE)
        return;
    arena_array(&request->arena, &response->topics, body->topics.count);
    struct kafka_topic_outcomes *results = response->topics.items;
    vec_each(asked, &body->topics) {
        struct topic *topic = request_topic(request, asked->name);
        struct kafka_partition_outcome *out =
            add_outcomes(request, asked->name, asked->partitions.count, results++);
        vec_each(partition, &asked->partitions)
            *out++ = reassign(request, topic, partition);
    }
}

/* None is ever under way, which the empty response says. */
void handle_list_partition_reassignments(struct request *request)
{
    struct kafka_list_partition_reassignments_response *response = request->response;
    response->error = request_check_cluster(request, RIGHT_DESCRIBE);
}
