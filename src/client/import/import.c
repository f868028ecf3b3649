#include "client/import/internal.h"

#include <stdarg.h>
#include <stdio.h>

enum status import_open(const struct import_plan *plan, struct import **out, struct error *err)
{
    struct import *import = *out = mem_zeroed(sizeof *import);
    import->plan = plan;
    import->all = rd_kafka_topic_partition_list_new(0);
    import->mirrored = json_object();
    const char *server = json_get_text(plan->api->status, "kafka");
    TRY(client_open_consumer(plan->source, plan->source_options, &import->source, err));
    return client_open_consumer(server, plan->api->login.kafka, &import->server, err);
}

void import_close(struct import **import)
{
    if (*import == NULL)
        return;
    client_close_consumer(&(*import)->source);
    client_close_consumer(&(*import)->server);
    map_free_with(&(*import)->topics, imported_topic_free);
    places_free(&(*import)->all);
    buf_free(&(*import)->headers);
    json_decref((*import)->mirrored);
    free(*import);
    *import = NULL;
}

void import_warn(const struct import *import, const char *format, ...)
{
    char sentence[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    import->plan->warn(sentence);
}

struct imported_partition *import_partition(const struct import *import, const char *topic,
                                            int32_t index)
{
    const struct imported_topic *found = map_get(&import->topics, view_text(topic));
    return found && (size_t)index < found->partitions.count ? found->partitions.items[index] : NULL;
}

enum status import_round(struct import *import, int64_t least_ms, struct error *err)
{
    OWNED(commits_free) struct map commits = {0};
    TRY(import_discover(import, err));
    TRY(import_read_commits(import, &commits, err));
    TRY(import_records(import, least_ms, err));
    return import_write_commits(import, &commits, err);
}

enum status import_report(struct import *import, json_t *out, struct error *err)
{
    OWNED(places_free) places *ends = NULL;
    TRY(cluster_bounds(import->source, import->all, BOUND_END, &ends, err));
    rd_kafka_topic_partition_list_sort(ends, NULL, NULL);
    json_t *row = NULL;
    for (int i = 0; i < ends->cnt; i++) {
        const rd_kafka_topic_partition_t *end = &ends->elems[i];
        const struct imported_partition *partition =
            import_partition(import, end->topic, end->partition);
        if (partition == NULL)
            continue;
        const struct imported_topic *topic = partition->topic;
        if (!json_text_is(row, "topic", topic->name)) {
            row = json_pack("{ss si sI si}", "topic", topic->name, "partitions",
                            (int)topic->partitions.count, "copied",
                            (json_int_t)json_get_integer(import->plan->copied, topic->name),
                            "groups", (int)json_object_size(topic->groups));
            json_array_append_new(out, row);
        }
        json_set_integer(row, "behind",
                         json_get_integer(row, "behind") + end->offset - partition->stored_end);
    }
    return OK;
}
