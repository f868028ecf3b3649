/* What each topic's records took as they were produced, and what they take now. It reads the index
 * of every stream that has records, so it is for people, not for polling. */
#include "access/console/handlers.h"
#include "access/http/guard.h"
#include "stream/hold.h"
#include "stream/stream.h"

struct freed {
    int64_t log_start;
    uint64_t bytes;
};

/* Records that are in a hold and still in the log count with the log. */
static bool add_freed(void *context, const struct hold *hold)
{
    struct freed *freed = context;
    int64_t offsets = hold->last_offset + 1 - hold->first_offset;
    int64_t gone = MIN(freed->log_start - hold->first_offset, offsets);
    if (gone > 0)
        freed->bytes += (uint64_t)((double)gone / (double)offsets * (double)hold->log_bytes);
    return gone > 0;
}

/* A file that compaction has just replaced is left out. */
static enum status add_sizes(struct blobs *blobs, const struct map *files, uint64_t *bytes,
                             struct error *err)
{
    for (struct map_walk walk = {0}; map_next(files, &walk);) {
        struct uuid id;
        memcpy(&id, walk.key.data, sizeof id);
        OWNED(blob_close) struct blob_reader *blob = NULL;
        enum status status = blob_open(blobs, id, &blob, err);
        if (status == OK)
            *bytes += blob_size(blob);
        else if (status != ERR_NOT_FOUND)
            return status;
    }
    return OK;
}

static enum status add_topic(struct blobs *blobs, struct topic *topic, json_t *list,
                             struct error *err)
{
    uint64_t log_bytes = 0;
    uint64_t parquet_bytes = 0;
    struct freed freed = {0};
    OWNED(map_free) struct map files = {0};
    for (int32_t i = 0; i < topic_partitions(topic); i++) {
        struct stream *stream = topic_stream(topic, i);
        struct stream_bounds bounds = stream_bounds(stream);
        if (bounds.start >= bounds.end)
            continue;
        freed.log_start = bounds.log_start;
        TRY(stream_add_usage(stream, &log_bytes, &files, err));
        TRY(stream_scan_holds(stream, add_freed, &freed, err));
    }
    TRY(add_sizes(blobs, &files, &parquet_bytes, err));
    json_array_append_new(
        list, json_pack("{ss sI sI sI}", "name", topic_name(topic), "produced_bytes",
                        (json_int_t)freed.bytes + (json_int_t)log_bytes, "log_bytes",
                        (json_int_t)log_bytes, "parquet_bytes", (json_int_t)parquet_bytes));
    return OK;
}

static json_t *describe_table(const struct table *table)
{
    return json_pack("{ss ss sb sI sI}", "namespace", table->name.space, "name", table->name.name,
                     "dropped", table->dropped_ms != 0, "bytes",
                     (json_int_t)table->size_bytes + table->delete_bytes, "history_bytes",
                     (json_int_t)table->history_bytes);
}

enum status console_get_space(struct http_request *request, struct error *err)
{
    const struct console_service *service = request->service;
    json_auto_t *reply = json_pack("{s[] s[]}", "topics", "tables");
    OWNED(topics_release) struct topics topics = {0};
    topics_list(service->admin->streams, &topics);
    vec_each(topic, &topics)
        if (http_allows(request, RIGHT_DESCRIBE, RESOURCE_TOPIC, view_text(topic_name(*topic))))
            TRY(add_topic(service->blobs, *topic, json_object_get(reply, "topics"), err));
    OWNED(vec_free) struct table_list tables = {0};
    TRY(catalog_all_tables(service->admin->meta, &tables, err));
    vec_each(table, &tables)
        if (!table->purging && !table->cloning &&
            http_allows_table(request, RIGHT_DESCRIBE, &table->name))
            json_array_append_new(json_object_get(reply, "tables"), describe_table(table));
    return http_reply_json(request, json_incref(reply));
}
