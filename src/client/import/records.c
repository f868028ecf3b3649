/* Reads the source's committed records, and stores them at the same offsets. */
#include "base/clock.h"
#include "client/import/internal.h"

#include <stdio.h>
#include <xxhash.h>

#define BATCH_BYTES (512 * KIB)
#define BUFFER_BYTES (8 * MIB)

enum {
    RECORD_OVERHEAD_BYTES = 8, /* about */
    REQUEST_BATCHES = 4096,    /* well within what the server takes at once */
};

uint64_t record_digest(const struct record *record)
{
    const struct view parts[] = {record->key, record->value, record->headers};
    uint64_t digest = (uint64_t)record->timestamp;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        digest = XXH3_64bits_withSeed(parts[i].data, parts[i].size, digest);
    return digest;
}

enum status poll_message(rd_kafka_t *client, int wait_ms, rd_kafka_message_t **out,
                         struct error *err)
{
    *out = rd_kafka_consumer_poll(client, wait_ms);
    if (*out != NULL && (*out)->err == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED)
        message_free(out); /* it uses no group */
    const rd_kafka_message_t *message = *out;
    if (message == NULL || message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF ||
        client_check(message->err, err) == OK)
        return OK;
    /* Retention has overtaken us, and a new import says what that cost. */
    if (message->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET)
        err->code = ERR_UNAVAILABLE;
    return error_set(err, err->code, "reading %s: %s",
                     message->rkt ? rd_kafka_topic_name(message->rkt) : "records",
                     rd_kafka_message_errstr(message));
}

void message_free(rd_kafka_message_t **message)
{
    if (*message != NULL)
        rd_kafka_message_destroy(*message);
    *message = NULL;
}

enum status refuse_divergence(const struct imported_partition *partition, struct error *err)
{
    return error_set(err, ERR_CONFLICT,
                     "partition %d of %s holds records that are not the source's, so nothing can "
                     "be added to it",
                     partition->index, partition->topic->name);
}

enum status store_partition(struct import *import, struct imported_partition *partition,
                            int64_t start, struct error *err)
{
    if (partition->position <= partition->stored_end)
        return OK;
    batch_writer_flush(&partition->writer);
    char index[16];
    snprintf(index, sizeof index, "%d", partition->index);
    json_auto_t *query = json_pack("{sI sI}", "from", (json_int_t)partition->stored_end, "end",
                                   (json_int_t)partition->position);
    if (start != NO_OFFSET)
        json_set_integer(query, "start", start);
    struct api_request request = {
        "POST", API_PATH("topics", partition->topic->name, "partitions", index, "import"), query,
        .bytes = buf_view(&partition->batches)};
    if (api_send(import->plan->api, &request, NULL, err) != OK)
        return error_prefix(err, "partition %s of %s", index, partition->topic->name);
    partition->stored_end = partition->position;
    json_t *copied = import->plan->copied;
    const char *name = partition->topic->name;
    json_set_integer(copied, name, json_get_integer(copied, name) + partition->buffered_records);
    partition->buffered_records = partition->buffered_batches = 0;
    buf_free(&partition->batches);
    return OK;
}

static enum status store_all(struct import *import, struct error *err)
{
    for (struct map_walk walk = {0}; map_next(&import->topics, &walk);) {
        const struct imported_topic *topic = walk.value;
        vec_each(partition, &topic->partitions)
            TRY(store_partition(import, *partition, NO_OFFSET, err));
    }
    import->buffered_bytes = 0;
    return OK;
}

/* For what the source has below the server's end. Compaction may have run on either side. */
static bool agrees(struct imported_partition *partition, const struct record *record)
{
    bool comparable = record != NULL && record->offset == partition->last_offset;
    partition->last_offset = NO_OFFSET;
    return comparable ? record_digest(record) == partition->last_digest
                      : partition->topic->compacted;
}

static void buffer_record(struct import *import, struct imported_partition *partition,
                          const struct record *record, bool log_append_time)
{
    struct batch_writer *writer = &partition->writer;
    size_t bytes =
        RECORD_OVERHEAD_BYTES + record->key.size + record->value.size + record->headers.size;
    if (writer->log_append_time != log_append_time ||
        partition->batches.size - writer->start + bytes > BATCH_BYTES)
        batch_writer_flush(writer);
    writer->log_append_time = log_append_time;
    batch_writer_add(writer, record);
    import->buffered_bytes += bytes;
    partition->buffered_records++;
    partition->buffered_batches += writer->header.count == 1;
    *import->plan->records += 1;
    *import->plan->bytes += (int64_t)bytes;
}

static bool has_append_time(const rd_kafka_message_t *message)
{
    rd_kafka_timestamp_type_t type;
    rd_kafka_message_timestamp(message, &type);
    return type == RD_KAFKA_TIMESTAMP_LOG_APPEND_TIME;
}

/* A partition's end is announced with the offset after any markers and aborted records. */
static enum status take(struct import *import, const rd_kafka_message_t *message, struct error *err)
{
    struct imported_partition *partition =
        import_partition(import, rd_kafka_topic_name(message->rkt), message->partition);
    struct record read =
        message->err ? (struct record){0} : client_record(message, &import->headers);
    const struct record *record = message->err ? NULL : &read;
    bool is_stored = record != NULL && record->offset < partition->stored_end;
    if ((is_stored || partition->last_offset != NO_OFFSET) && !agrees(partition, record))
        return refuse_divergence(partition, err);
    if (import->buffered_bytes + message->len + message->key_len > BUFFER_BYTES)
        TRY(store_all(import, err));
    if (record != NULL && !is_stored)
        buffer_record(import, partition, record, has_append_time(message));
    bool was_short = partition->position < partition->goal;
    partition->position = MAX(partition->position, message->offset + (record != NULL));
    import->unfinished -= was_short && partition->position >= partition->goal;
    bool is_full = partition->buffered_batches >= REQUEST_BATCHES;
    return is_full ? store_partition(import, partition, NO_OFFSET, err) : OK;
}

static enum status set_goals(struct import *import, struct error *err)
{
    OWNED(places_free) places *ends = NULL;
    TRY(cluster_bounds(import->source, import->all, BOUND_STABLE_END, &ends, err));
    import->unfinished = 0;
    for (int i = 0; i < ends->cnt; i++) {
        struct imported_partition *partition =
            import_partition(import, ends->elems[i].topic, ends->elems[i].partition);
        if (partition == NULL)
            continue;
        partition->goal = ends->elems[i].offset;
        import->unfinished += partition->position < partition->goal;
    }
    return OK;
}

enum status import_records(struct import *import, int64_t least_ms, struct error *err)
{
    TRY(set_goals(import, err));
    int64_t heard_ms = steady_ms();
    for (int64_t until_ms = heard_ms + least_ms;
         import->unfinished > 0 || steady_ms() < until_ms;) {
        OWNED(message_free) rd_kafka_message_t *message = NULL;
        TRY(poll_message(import->source, POLL_MS, &message, err));
        if (message != NULL) {
            TRY(take(import, message, err));
            heard_ms = steady_ms();
        } else if (import->unfinished > 0 && steady_ms() - heard_ms > PATIENCE_MS) {
            return error_set(err, ERR_UNAVAILABLE, "%s has sent no record for %d s",
                             import->plan->source, PATIENCE_MS / 1000);
        } else {
            TRY(store_all(import, err));
        }
    }
    return store_all(import, err);
}
