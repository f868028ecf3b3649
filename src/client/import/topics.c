/* Makes topics and partitions ready on the server, and finds where the copy of each goes on. */
#include "base/clock.h"
#include "client/import/internal.h"

#include <inttypes.h>

enum {
    /* How many offsets at a partition's end are searched for a record to compare. */
    OVERLAP_OFFSETS = 100
};

void imported_topic_free(void *topic)
{
    struct imported_topic *self = topic;
    vec_each(partition, &self->partitions) {
        buf_free(&(*partition)->batches);
        free(*partition);
    }
    vec_free(&self->partitions);
    json_decref(self->groups);
    free(self->name);
    free(self);
}

static bool is_wanted(const struct import_plan *plan, const char *topic)
{
    for (size_t i = 0; i < plan->topic_count; i++)
        if (strcmp(plan->topics[i], topic) == 0)
            return true;
    return plan->topic_count == 0 && !view_starts_with(view_text(topic), view_text("__"));
}

/* If a setting is refused, only the policy is given at once, as it decides which of the server's
 * defaults the topic gets. */
static enum status create(struct api *api, const char *name, size_t partitions, json_t *settings,
                          json_t **described, struct error *err)
{
    json_auto_t *body =
        json_pack("{ss si sO}", "name", name, "partitions", (int)partitions, "settings", settings);
    enum status status = api_call(api, "POST", API_PATH("topics"), body, described, err);
    if (status == OK || status == ERR_UNAVAILABLE)
        return status;
    json_object_set_new(
        body, "settings",
        json_pack("{sO*}", "cleanup.policy", json_object_get(settings, "cleanup.policy")));
    return api_call(api, "POST", API_PATH("topics"), body, described, err);
}

/* One at a time, so that a refusal costs only its own. What the server was given stays. */
static enum status copy_settings(struct import *import, const char *topic, json_t *settings,
                                 const json_t *given, struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach(settings, name, value) {
        const char *kept = json_get_text(given, name);
        if (kept != NULL && strcasecmp(kept, json_string_value(value)) != 0)
            import_warn(import, "%s keeps %s=%s, though the source has %s", topic, name, kept,
                        json_string_value(value));
        if (kept != NULL)
            continue;
        json_auto_t *body = json_pack("{s{sO}}", "settings", name, value);
        enum status status =
            api_call(import->plan->api, "PATCH", API_PATH("topics", topic), body, NULL, err);
        if (status == ERR_UNAVAILABLE)
            return status;
        if (status != OK)
            import_warn(import, "%s does without %s=%s: %s", topic, name, json_string_value(value),
                        err->message);
    }
    return OK;
}

static enum status prepare_topic(struct import *import, struct imported_topic *topic,
                                 size_t partitions, json_t **described, struct error *err)
{
    struct api *api = import->plan->api;
    json_auto_t *settings = json_object();
    TRY(cluster_settings(import->source, topic->name, settings, err));
    const char *policy = json_get_text(settings, "cleanup.policy");
    topic->compacted = policy != NULL && strstr(policy, "compact") != NULL;

    json_auto_t *found = NULL;
    enum status status = api_call(api, "GET", API_PATH("topics", topic->name), NULL, &found, err);
    /* What a new topic has are only the server's defaults, which the source's settings replace. */
    const json_t *given = json_object_get(found, "settings");
    TRY(status == ERR_NOT_FOUND ? create(api, topic->name, partitions, settings, &found, err)
                                : status);
    if (topic->partitions.count == 0)
        TRY(copy_settings(import, topic->name, settings, given, err));
    size_t present = json_array_size(json_object_get(found, "offsets"));
    if (present > partitions)
        return error_set(err, ERR_CONFLICT, "it has %zu partitions here, but %zu at the source",
                         present, partitions);
    json_auto_t *growth = json_pack("{si}", "partitions", (int)partitions);
    if (present < partitions)
        return api_call(api, "PATCH", API_PATH("topics", topic->name), growth, described, err);
    *described = json_incref(found);
    return OK;
}

/* Lists each new partition in `added`, and in `tails` too if the server has records of it. */
static enum status add_partitions(struct import *import, const char *name, size_t count,
                                  places *added, places *tails, struct error *err)
{
    struct imported_topic *topic = map_get(&import->topics, view_text(name));
    if (topic == NULL) {
        topic = mem_zeroed(sizeof *topic);
        *topic = (struct imported_topic){.name = mem_text(name), .groups = json_object()};
        map_put(&import->topics, view_text(name), topic);
    }
    if (topic->partitions.count >= count)
        return OK;
    json_auto_t *described = NULL;
    if (prepare_topic(import, topic, count, &described, err) != OK)
        return error_prefix(err, "topic %s", name);
    for (int32_t i = (int32_t)topic->partitions.count; i < (int32_t)count; i++) {
        const json_t *bounds = json_array_get(json_object_get(described, "offsets"), (size_t)i);
        int64_t start = json_get_integer(bounds, "start");
        int64_t end = json_get_integer(bounds, "end");
        struct imported_partition *partition = mem_zeroed(sizeof *partition);
        *partition = (struct imported_partition){topic, i, end, end, .last_offset = NO_OFFSET};
        partition->writer =
            (struct batch_writer){&partition->batches, .codec = import->plan->codec};
        vec_push(&topic->partitions, partition);
        rd_kafka_topic_partition_list_add(import->all, name, i);
        rd_kafka_topic_partition_list_add(added, name, i);
        if (start < end)
            rd_kafka_topic_partition_list_add(tails, name, i)->offset =
                MAX(start, end - OVERLAP_OFFSETS);
    }
    return OK;
}

static enum status find_last_records(struct import *import, const places *tails, struct error *err)
{
    TRY(client_check(rd_kafka_assign(import->server, tails), err));
    int64_t heard_ms = steady_ms();
    for (int unread = tails->cnt; unread > 0;) {
        OWNED(message_free) rd_kafka_message_t *message = NULL;
        TRY(poll_message(import->server, POLL_MS, &message, err));
        if (message == NULL && steady_ms() - heard_ms > PATIENCE_MS)
            return error_set(err, ERR_UNAVAILABLE, "the server sends no records");
        if (message == NULL)
            continue;
        heard_ms = steady_ms();
        unread -= message->err != 0;
        struct imported_partition *partition =
            import_partition(import, rd_kafka_topic_name(message->rkt), message->partition);
        if (!message->err && message->offset < partition->stored_end) {
            struct record record = client_record(message, &import->headers);
            partition->last_offset = record.offset;
            partition->last_digest = record_digest(&record);
        }
    }
    return client_check(rd_kafka_assign(import->server, NULL), err);
}

static enum status check_ends(struct import *import, const places *added, struct error *err)
{
    OWNED(places_free) places *ends = NULL;
    TRY(cluster_bounds(import->source, added, BOUND_END, &ends, err));
    for (int i = 0; i < ends->cnt; i++) {
        const struct imported_partition *partition =
            import_partition(import, ends->elems[i].topic, ends->elems[i].partition);
        if (partition != NULL && partition->stored_end > ends->elems[i].offset)
            return refuse_divergence(partition, err);
    }
    return OK;
}

static enum status choose_position(struct import *import, struct imported_partition *partition,
                                   int64_t source_start, struct error *err)
{
    if (partition->stored_end > 0 && source_start > partition->stored_end)
        import_warn(import,
                    "offsets %" PRId64 " to %" PRId64 " of partition %d of %s left the source "
                    "before they were copied",
                    partition->stored_end, source_start - 1, partition->index,
                    partition->topic->name);
    if (partition->last_offset < source_start)
        partition->last_offset = NO_OFFSET;
    partition->position = partition->last_offset != NO_OFFSET
                              ? partition->last_offset
                              : MAX(source_start, partition->stored_end);
    return partition->stored_end == 0 ? store_partition(import, partition, source_start, err) : OK;
}

static enum status start_reading(struct import *import, const places *added, struct error *err)
{
    OWNED(places_free) places *starts = NULL;
    TRY(cluster_bounds(import->source, added, BOUND_START, &starts, err));
    for (int i = 0; i < starts->cnt; i++) {
        rd_kafka_topic_partition_t *start = &starts->elems[i];
        struct imported_partition *partition =
            import_partition(import, start->topic, start->partition);
        if (partition == NULL)
            return error_set(err, ERR_IO, "the source answers for %s unasked", start->topic);
        TRY(choose_position(import, partition, start->offset, err));
        start->offset = partition->position;
    }
    rd_kafka_error_t *failure = rd_kafka_incremental_assign(import->source, starts);
    rd_kafka_resp_err_t cause = rd_kafka_error_code(failure);
    rd_kafka_error_destroy(failure);
    return client_check(cause, err);
}

static enum status list_source(struct import *import, json_t *topics, struct error *err)
{
    const struct import_plan *plan = import->plan;
    if (cluster_topics(import->source, topics, err) != OK)
        return error_prefix(err, "cannot reach Kafka at %s", plan->source);
    char *cluster = rd_kafka_clusterid(import->source, 0);
    bool is_server = cluster != NULL && json_text_is(plan->api->status, "cluster_id", cluster);
    rd_kafka_mem_free(import->source, cluster);
    if (is_server)
        return error_set(err, ERR_INVALID, "%s is the server itself", plan->source);
    for (size_t i = 0; i < plan->topic_count; i++)
        if (json_object_get(topics, plan->topics[i]) == NULL)
            return error_set(err, ERR_NOT_FOUND, "there is no topic %s at %s", plan->topics[i],
                             plan->source);
    for (struct map_walk known = {0}; map_next(&import->topics, &known);)
        if (json_object_getn(topics, (const char *)known.key.data, known.key.size) == NULL)
            return error_set(err, ERR_UNAVAILABLE, "topic %.*s has left the source",
                             VIEW_ARGS(known.key));
    return OK;
}

enum status import_discover(struct import *import, struct error *err)
{
    json_auto_t *topics = json_object();
    OWNED(places_free) places *added = rd_kafka_topic_partition_list_new(0);
    OWNED(places_free) places *tails = rd_kafka_topic_partition_list_new(0);
    TRY(list_source(import, topics, err));
    const char *name;
    json_t *count;
    json_object_foreach(topics, name, count) {
        if (is_wanted(import->plan, name))
            TRY(add_partitions(import, name, (size_t)json_integer_value(count), added, tails, err));
    }
    if (added->cnt == 0)
        return OK;
    TRY(check_ends(import, added, err));
    TRY(find_last_records(import, tails, err));
    return start_reading(import, added, err);
}
