/* Fetch. It reads on the pool. If that yields too little, it parks on the loop, holding no thread,
 * until one of its streams grows or its time is up. There are no fetch sessions. */
#include "access/kafka/handlers_data.h"
#include "access/kafka/rights.h"
#include "base/log.h"
#include "stream/isolation.h"
#include "stream/measure.h"

#include <stdatomic.h>

#define RESPONSE_MAX_BYTES (55 * MIB)
/* No further partition is read past this. More would only take memory, and delay the first. */
#define RESPONSE_ENOUGH_BYTES (8 * MIB)
#define WAIT_MAX_MS (5 * MINUTE_MS)

enum {
    STORAGE_ERROR_FROM = 6,
    ZSTD_FROM = 10,
    LIBRDKAFKA_COMPLAINS_FROM_BYTES = 1 << 30,
};

struct wanted_partition {
    const struct kafka_fetch_partition *asked;
    struct kafka_fetched_partition *result;
    struct stream *stream;
    int16_t missing;
    struct stream_watch watch;
    int64_t seen_end; /* before the last read */
    struct kafka_aborted_transaction_array aborted;
};

struct fetching {
    struct task task;
    struct request *request;
    int64_t deadline_ms;
    atomic_flag woken;
    bool last_try;
    struct {
        struct wanted_partition *items;
        size_t count;
    } partitions;
};

static bool holds_zstd(struct view batches)
{
    for (struct batch_header header; batch_parse_header(batches, &header);
         batches = view_from(batches, header.size))
        if (batch_codec(&header) == CODEC_ZSTD)
            return true;
    return false;
}

static bool is_only_gaps(struct view batches)
{
    struct view rest = batches;
    for (struct batch_header header; batch_parse_header(rest, &header) && header.count == 0;)
        rest = view_from(rest, header.size);
    return batches.size > 0 && rest.size == 0;
}

static bool reads_committed(const struct request *request)
{
    const struct kafka_fetch_request *body = request->body;
    return body->isolation_level == KAFKA_READ_COMMITTED;
}

/* A parked fetch reads again and again, so the list's memory is used again too. */
static void list_aborted(struct request *request, const struct aborted_list *aborted,
                         struct wanted_partition *wanted)
{
    if (aborted->count > wanted->aborted.count)
        arena_array(&request->arena, &wanted->aborted, 2 * aborted->count);
    for (size_t i = 0; i < aborted->count; i++)
        wanted->aborted.items[i] = (struct kafka_aborted_transaction){
            aborted->items[i].producer_id, aborted->items[i].first_offset};
    wanted->result->aborted =
        (struct kafka_aborted_transaction_array){wanted->aborted.items, aborted->count};
}

/* librdkafka takes a reply with no record for one that was cut short. It doubles its limit each
 * time, and from 1 GiB on gives the program an error, unless the reply has an aborted or a control
 * batch. The first needs read_committed, in which aiokafka refuses an empty one of the second. */
static void calm_librdkafka(struct request *request, struct wanted_partition *wanted, int32_t epoch,
                            struct buf *records, struct fetched *fetched)
{
    const struct kafka_fetch_partition *asked = wanted->asked;
    if (asked->max_bytes < LIBRDKAFKA_COMPLAINS_FROM_BYTES || !is_only_gaps(fetched->batches))
        return;
    bool committed = reads_committed(request);
    records->size = 0;
    batch_put_flagged_gap(records, asked->offset, fetched->next_offset - 1, epoch,
                          committed ? BATCH_TRANSACTIONAL : BATCH_CONTROL);
    fetched->batches = buf_view(records);
    struct aborted gap = {.producer_id = 0, .first_offset = asked->offset};
    list_aborted(request, &(struct aborted_list){&gap, committed ? 1 : 0}, wanted);
}

static int16_t read_records(struct request *request, struct wanted_partition *wanted,
                            struct stream_read read, struct buf *records, struct fetched *fetched)
{
    struct error err;
    OWNED(vec_free) struct aborted_list aborted = {0};
    enum status status =
        reads_committed(request)
            ? stream_fetch_committed(wanted->stream, read, records, fetched, &aborted, &err)
            : stream_fetch(wanted->stream, read, records, fetched, &err);
    list_aborted(request, &aborted, wanted);
    int16_t error = kafka_error_of(status, KAFKA_READING);
    if (error == KAFKA_STORAGE_ERROR || error == KAFKA_CORRUPT_MESSAGE)
        log_warn("fetch: %s", err.message);
    if (error == KAFKA_STORAGE_ERROR && request->format.version < STORAGE_ERROR_FROM)
        return KAFKA_NOT_LEADER;
    if (error == KAFKA_NONE && request->format.version < ZSTD_FROM && holds_zstd(fetched->batches))
        return KAFKA_UNSUPPORTED_COMPRESSION;
    return error;
}

/* Returns whether the partition has records beyond those that it gave. */
static bool fetch_partition(struct request *request, struct wanted_partition *wanted,
                            struct stream_read read, struct buf *records)
{
    struct kafka_fetched_partition *result = wanted->result;
    struct stream_bounds before;
    *result = (struct kafka_fetched_partition){wanted->asked->index,   0, -1, -1, -1,
                                               .preferred_replica = -1};
    struct fetched fetched = {0};
    result->error =
        request_check_stream(wanted->stream, wanted->missing, wanted->asked->leader_epoch, &before);
    wanted->seen_end = before.end;
    if (result->error == KAFKA_NONE)
        result->error = read_records(request, wanted, read, records, &fetched);
    if (result->error != KAFKA_NONE)
        return false;
    /* Taken after the read, so that the watermark is never below a record that we send. */
    struct stream_bounds bounds = stream_bounds(wanted->stream);
    calm_librdkafka(request, wanted, bounds.epoch, records, &fetched);
    result->high_watermark = bounds.end;
    result->last_stable_offset = MAX(bounds.stable, bounds.start);
    result->log_start_offset = bounds.start;
    result->records = fetched.batches;
    return fetched.next_offset < (reads_committed(request) ? bounds.stable : bounds.end);
}

/* Returns whether there is no reason to wait. */
static bool fetch_all(struct fetching *fetching)
{
    struct request *request = fetching->request;
    const struct kafka_fetch_request *body = request->body;
    size_t limit = request->frugal ? 0 : MIN((size_t)MAX(body->max_bytes, 0), RESPONSE_MAX_BYTES);
    size_t total = 0;
    bool more = false;
    bool failed = false;
    for (size_t i = 0; i < fetching->partitions.count; i++) {
        struct wanted_partition *wanted = &fetching->partitions.items[i];
        struct stream_read read = {
            .offset = wanted->asked->offset,
            .max_bytes = MIN((size_t)MAX(wanted->asked->max_bytes, 0), limit - MIN(total, limit)),
            .at_least_one = total == 0,
        };
        bool has_more = fetch_partition(request, wanted, read, &request->payloads.items[i]);
        /* The response is full. What room is left is not worth a read of each later partition. */
        if (has_more && read.max_bytes < (size_t)MAX(wanted->asked->max_bytes, 0))
            limit = 0;
        more |= has_more;
        total += wanted->result->records.size;
        if (total >= MAX(RESPONSE_ENOUGH_BYTES, (size_t)MAX(body->min_bytes, 0)))
            limit = 0;
        failed |= wanted->result->error != KAFKA_NONE;
    }
    return failed || (int64_t)total >= body->min_bytes || (more && total > 0);
}

static void run_read(struct task *task);

static void unpark(struct task *task)
{
    struct fetching *fetching = CONTAINER_OF(task, struct fetching, task);
    request_set_alarm(fetching->request, 0, NULL, NULL);
    vec_each(wanted, &fetching->partitions)
        stream_unwatch(wanted->stream, &wanted->watch);
    task->run = run_read;
    request_run_on_pool(fetching->request, task);
}

static void wake(void *context)
{
    struct fetching *fetching = context;
    if (!atomic_flag_test_and_set(&fetching->woken))
        request_run_on_loop(fetching->request, &fetching->task);
}

static void on_time_up(void *context)
{
    ((struct fetching *)context)->last_try = true;
    wake(context);
}

static void park(struct task *task)
{
    struct fetching *fetching = CONTAINER_OF(task, struct fetching, task);
    task->run = unpark;
    atomic_flag_clear(&fetching->woken);
    vec_each(wanted, &fetching->partitions) {
        wanted->watch = (struct stream_watch){wake, fetching};
        stream_watch(wanted->stream, &wanted->watch, wanted->seen_end);
    }
    request_set_alarm(fetching->request, fetching->deadline_ms - steady_ms(), on_time_up, fetching);
}

static void run_read(struct task *task)
{
    struct fetching *fetching = CONTAINER_OF(task, struct fetching, task);
    if (fetch_all(fetching) || fetching->last_try || steady_ms() >= fetching->deadline_ms) {
        vec_each(wanted, &fetching->partitions)
            if (wanted->result->records.size > 0)
                stream_count_fetched(wanted->stream, wanted->result->records.size);
        request_finish(fetching->request);
        return;
    }
    task->run = park;
    request_run_on_loop(fetching->request, task);
}

static void list_partitions(struct fetching *fetching)
{
    struct request *request = fetching->request;
    const struct kafka_fetch_request *body = request->body;
    struct kafka_fetch_response *response = request->response;
    size_t count = 0;
    vec_each(asked, &body->topics)
        count += asked->partitions.count;
    arena_array(&request->arena, &fetching->partitions, count);
    arena_array(&request->arena, &response->topics, body->topics.count);
    struct wanted_partition *wanted = fetching->partitions.items;
    struct kafka_fetched_topic *results = response->topics.items;
    vec_each(asked, &body->topics) {
        int16_t missing;
        struct topic *topic = request_topic_for(request, asked->name, RIGHT_READ, &missing);
        results->name = asked->name;
        arena_array(&request->arena, &results->partitions, asked->partitions.count);
        for (size_t i = 0; i < asked->partitions.count; i++) {
            const struct kafka_fetch_partition *partition = &asked->partitions.items[i];
            *wanted++ = (struct wanted_partition){partition, &results->partitions.items[i],
                                                  topic_stream(topic, partition->index), missing};
            vec_push(&request->payloads, (struct buf){0});
        }
        results++;
    }
}

void handle_fetch(struct request *request)
{
    const struct kafka_fetch_request *body = request->body;
    /* An incremental fetch belongs to a session that some other broker gave out. */
    if (body->session_epoch > 0) {
        ((struct kafka_fetch_response *)request->response)->error = KAFKA_FETCH_SESSION_NOT_FOUND;
        request_finish(request);
        return;
    }
    struct fetching *fetching = arena_alloc(&request->arena, sizeof *fetching);
    fetching->request = request;
    fetching->deadline_ms = steady_ms() + MIN(body->max_wait_ms, WAIT_MAX_MS);
    fetching->task.run = run_read;
    list_partitions(fetching);
    request_run_on_pool(request, &fetching->task);
}
