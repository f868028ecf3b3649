/* A stream object: one partition's records, appended and read by offset.
 *
 * 1. Readers see only what is durable.
 * 2. Offsets from `start` to `log_start` are in held files, and those from there to `end` in the
 *    log. Those before `converted` are in the table. DeleteRecords may put `start` after these.
 * 3. Offsets need not have records: markers, aborts, compaction and imports leave gaps.
 */
#pragma once

#include "base/latch.h"
#include "base/thread.h"
#include "format/record_batch.h"
#include "stream/dispatcher.h"
#include "stream/producers.h"

struct stream_bounds {
    int64_t start;
    int64_t log_start;
    int64_t converted;
    int64_t stable; /* where the oldest open transaction begins, or else the end */
    int64_t end;
    int32_t epoch; /* of its owner; Kafka's leader epoch */
    bool deleted;
    bool elsewhere;      /* another node of the cluster serves it */
    int64_t convertible; /* before `log_start` while records are archived */
};

struct stream_bounds stream_bounds(struct stream *stream);

static inline int64_t stream_next_to_convert(struct stream_bounds bounds)
{
    return MAX(bounds.converted, bounds.convertible);
}

/* How many offsets conversion could take now. */
static inline int64_t stream_unconverted(struct stream_bounds bounds)
{
    return MAX(bounds.stable - stream_next_to_convert(bounds), 0);
}

/* A frame on its way into the log. */
struct log_write {
    /* Set `run`. It is called once the frame is durable or has failed, on any thread, and must
     * not block. */
    struct task done;
    struct error result;
    struct stream *stream;
    int64_t producer_id;
    struct extent entry;
};

/* For a thread that may block: start it, add `write` to the log, and await it. */
struct awaited_write {
    struct log_write write;
    struct latch done;
};

void awaited_write_start(struct awaited_write *awaited);
MUST_USE enum status awaited_write_finish(struct awaited_write *awaited, struct error *err);

/* The caller keeps it, the batch and a reference to the topic until `write.done` runs. */
struct append {
    struct log_write write;
    struct task work;
    uint64_t feed_ticket;
    uint8_t *batch;
    size_t size;
    int64_t first_offset;   /* set on success */
    int64_t append_time_ms; /* likewise; NO_TIMESTAMP if the records keep their own times */
};

/* Hands a producer's batch to the stream's worker. Appends to one stream keep their order. */
void stream_append(struct stream *stream, struct append *append);

/* Appends batches that keep their offsets and timestamps, all or none, and waits for them. The
 * stream must end at `from`, or it gives ERR_CONFLICT, and then ends at `end` at least. */
MUST_USE enum status stream_import(struct stream *stream, int64_t from, struct buf *batches,
                                   int64_t end, struct error *err);

struct deletion {
    struct stream *stream;
    int64_t before; /* at most the stream's end */
};

/* Moves the starts of streams, in one commit. What a table has yet to take is still converted.
 * ERR_LOCKED if that would hide a locked record. */
MUST_USE enum status streams_delete_records(struct streams *streams,
                                            const struct deletion *deletions, size_t count,
                                            struct error *err);

/* Lists the producers that the stream remembers. */
void stream_list_producers(struct stream *stream, struct producer_states *out);

/* Appends whole batches to `out`, starting with the one that holds the offset. */
MUST_USE enum status stream_read(struct stream *stream, struct stream_read wanted, struct buf *out,
                                 struct error *err);

struct fetched {
    struct view batches;
    int64_t next_offset;
};

/* The same for a consumer, which is likely to ask for the next offset next, so that is read ahead.
 * It replaces the contents of `memory`, which the batches lie in. */
MUST_USE enum status stream_fetch(struct stream *stream, struct stream_read wanted,
                                  struct buf *memory, struct fetched *out, struct error *err);

/* Returns whether to go on. */
typedef bool batch_visit(void *context, struct view batch, int64_t arrival_ms);

/* Visits the log's batches, from the one that holds `offset` to the one before `end`. */
MUST_USE enum status stream_scan_log(struct stream *stream, int64_t offset, int64_t end,
                                     batch_visit *visit, void *context, struct error *err);

struct timed_offset {
    int64_t offset;
    int64_t timestamp;
};

/* The first record whose timestamp is `timestamp` or later; both are -1 if there is none. */
MUST_USE enum status stream_find_time(struct stream *stream, int64_t timestamp,
                                      struct timed_offset *out, struct error *err);
MUST_USE enum status stream_find_latest_time(struct stream *stream, struct timed_offset *out,
                                             struct error *err);

struct stream_watch {
    /* Called with the service's lock held, each time the stream grows, and when it is deleted. */
    void (*notify)(void *context);
    void *context;
    struct stream_watch *next;
    struct stream_watch **link;
};

/* Notifies at once if the stream no longer ends at `end`. */
void stream_watch(struct stream *stream, struct stream_watch *watch, int64_t end);
void stream_unwatch(struct stream *stream, struct stream_watch *watch);

/* Adds what the stream keeps: its bytes in the log, and the blob ids of its files as keys. */
MUST_USE enum status stream_add_usage(struct stream *stream, uint64_t *log_bytes,
                                      struct map *held_files, struct error *err);
