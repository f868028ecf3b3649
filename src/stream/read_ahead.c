/* A consumer that is catching up asks for the next records as soon as it has these. Reading them
 * meanwhile hides the disk, or the rebuilding from Parquet, behind the network.
 *
 * 1. An offset's records never change, so what was read ahead only has to be still in bounds.
 * 2. A reading is owned by the map until it is taken or dropped, and by its task until that has
 *    run.
 */
#include "stream/internal.h"

#include <sys/sysinfo.h>

#define READING_MAX_BYTES (8 * MIB)
#define ALL_READINGS_MIN_BYTES (16 * MIB)
#define UNCLAIMED_MAX_MS (5 * SECOND_MS)

enum {
    DEPTH = 4, /* fetches to stay ahead by, which rides out a slow read */
};

struct place {
    uint64_t stream;
    int64_t offset;
};

struct reading {
    struct task task;
    struct stream *stream; /* it holds a reference to the topic */
    struct stream_read wanted;
    int64_t began_ms; /* 0 once it must not be served */
    enum {
        QUEUED,
        CANCELLED,
        RUNNING,
        DONE
    } state;
    int depth;           /* how many more to read after it */
    struct buf batches;  /* empty if the read failed */
    size_t start;        /* of the batches in that buffer */
    int64_t next_offset; /* once done; -1 if there is no reason to read on */
};

struct read_ahead {
    struct executor *executor;
    pthread_mutex_t lock;
    pthread_cond_t done;
    struct map readings; /* by place */
    size_t reserved_bytes;
    bool stopping;
};

static void reading_free(void *value)
{
    struct reading *reading = value;
    topic_release(&(struct topic *){reading->stream->topic});
    buf_free(&reading->batches);
    free(reading);
}

struct read_ahead *read_ahead_new(void)
{
    struct read_ahead *ahead = mem_zeroed(sizeof *ahead);
    pthread_mutex_init(&ahead->lock, NULL);
    pthread_cond_init(&ahead->done, NULL);
    /* Two keep a disk busy. On a small machine more only take the cores from sending. */
    ahead->executor = executor_start("read-ahead", (size_t)MAX(get_nprocs() / 2, 2));
    return ahead;
}

void read_ahead_free(struct read_ahead *ahead)
{
    {
        LOCKED(&ahead->lock);
        ahead->stopping = true;
    }
    executor_stop(ahead->executor);
    map_free_with(&ahead->readings, reading_free);
    free(ahead);
}

static struct reading *withdraw(struct read_ahead *ahead, struct view place)
{
    struct reading *reading = map_remove(&ahead->readings, place);
    if (reading != NULL)
        ahead->reserved_bytes -= reading->wanted.max_bytes;
    return reading;
}

void read_ahead_drop_unclaimed(struct read_ahead *ahead)
{
    LOCKED(&ahead->lock);
    for (struct map_walk walk = {0}; map_next(&ahead->readings, &walk);) {
        const struct reading *reading = walk.value;
        if (reading->state == DONE && steady_ms() - reading->began_ms > UNCLAIMED_MAX_MS)
            reading_free(withdraw(ahead, walk.key));
    }
}

void read_ahead_forget(struct read_ahead *ahead)
{
    LOCKED(&ahead->lock);
    for (struct map_walk walk = {0}; map_next(&ahead->readings, &walk);)
        ((struct reading *)walk.value)->began_ms = 0;
}

static int64_t offset_after(struct view rest, int64_t offset)
{
    for (struct batch_header last; batch_parse_header(rest, &last);
         rest = view_from(rest, last.size))
        offset = last.last_offset + 1;
    return offset;
}

static void run_reading(struct task *task);

/* Sees to it that `depth` readings follow one another from `wanted`. Needs the lock. */
static void keep_ahead(struct read_ahead *ahead, struct stream *stream, struct stream_read wanted,
                       int depth)
{
    struct place place = {stream->id, wanted.offset};
    if (depth == 0 || wanted.offset < 0 || ahead->stopping)
        return;
    struct reading *reading = map_get(&ahead->readings, MAP_KEY(place));
    if (reading != NULL) {
        reading->depth = depth - 1;
        wanted.offset = reading->next_offset;
        keep_ahead(ahead, stream, wanted, depth - 1);
        return;
    }
    /* Going deep must leave room for other streams' first. */
    size_t all = MAX(stream->topic->owner->options.cache_bytes / 2, ALL_READINGS_MIN_BYTES);
    size_t room = depth == DEPTH ? all : all / 4 * 3;
    if (ahead->reserved_bytes + wanted.max_bytes > room)
        return;
    reading = mem_zeroed(sizeof *reading);
    *reading = (struct reading){{run_reading},      stream,           wanted, steady_ms(),
                                .depth = depth - 1, .next_offset = -1};
    reading->wanted.start = &reading->start;
    topic_retain(stream->topic);
    ahead->reserved_bytes += wanted.max_bytes;
    map_put(&ahead->readings, MAP_KEY(place), reading);
    executor_submit(ahead->executor, &reading->task);
}

static void run_reading(struct task *task)
{
    struct reading *reading = CONTAINER_OF(task, struct reading, task);
    struct stream *stream = reading->stream;
    struct read_ahead *ahead = stream->topic->owner->read_ahead;
    {
        LOCKED(&ahead->lock);
        if (reading->state == CANCELLED) {
            reading_free(reading);
            return;
        }
        reading->state = RUNNING;
    }
    /* Buffers of one size reuse each other's memory, where growing ones would fragment the heap. */
    size_t capacity = reading->wanted.max_bytes + 1;
    reading->batches = (struct buf){mem_resize(NULL, capacity), 0, capacity};
    /* The consumer's own read meets the failure again, and reports it. */
    if (stream_read(stream, reading->wanted, &reading->batches, &(struct error){0}) != OK)
        reading->batches.size = reading->start = 0;
    struct stream_read next = reading->wanted;
    next.offset = offset_after(view_from(buf_view(&reading->batches), reading->start), -1);
    if (next.offset >= stream_bounds(stream).end)
        next.offset = -1;
    LOCKED(&ahead->lock);
    reading->state = DONE;
    reading->next_offset = next.offset;
    keep_ahead(ahead, stream, next, reading->depth);
    pthread_cond_broadcast(&ahead->done);
}

/* Returns whether it could swap batches into the empty `out`. */
static bool take_reading(struct read_ahead *ahead, struct stream *stream, struct stream_read wanted,
                         struct buf *out)
{
    struct place place = {stream->id, wanted.offset};
    LOCKED(&ahead->lock);
    struct reading *reading = map_get(&ahead->readings, MAP_KEY(place));
    if (reading == NULL || reading->began_ms == 0 || reading->wanted.max_bytes > wanted.max_bytes)
        return false;
    withdraw(ahead, MAP_KEY(place));
    /* It may be queued behind other consumers' slow reads. */
    if (reading->state == QUEUED) {
        reading->state = CANCELLED;
        return false;
    }
    while (reading->state != DONE)
        pthread_cond_wait(&ahead->done, &ahead->lock);
    struct buf empty = *out;
    *out = reading->batches;
    reading->batches = empty;
    *wanted.start = reading->start;
    reading_free(reading);
    return out->size > 0;
}

enum status stream_fetch(struct stream *stream, struct stream_read wanted, struct buf *memory,
                         struct fetched *out, struct error *err)
{
    struct read_ahead *ahead = stream->topic->owner->read_ahead;
    struct stream_bounds bounds = stream_bounds(stream);
    size_t start = memory->size = 0;
    wanted.start = &start;
    bool in_bounds = wanted.offset >= bounds.start && wanted.offset <= bounds.end;
    /* A response that is full still asks about each further partition. */
    bool has_room = wanted.max_bytes > 0 || wanted.at_least_one;
    if (!in_bounds || (has_room && !take_reading(ahead, stream, wanted, memory)))
        TRY(stream_read(stream, wanted, memory, err));
    out->batches = view_from(buf_view(memory), start);
    out->next_offset = offset_after(out->batches, wanted.offset);
    if (out->batches.size > 0 && out->batches.size <= wanted.max_bytes &&
        out->next_offset < bounds.end) {
        struct stream_read next = {out->next_offset, MIN(wanted.max_bytes, READING_MAX_BYTES)};
        LOCKED(&ahead->lock);
        keep_ahead(ahead, stream, next, DEPTH);
    }
    return OK;
}
