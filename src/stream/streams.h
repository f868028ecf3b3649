/* The stream service: it recovers the streams, runs their log, and keeps their space in check. */
#pragma once

#include "base/clock.h"
#include "object/blob.h"

struct streams;
struct hold;

struct stream_read {
    int64_t offset;
    size_t max_bytes;
    bool at_least_one; /* give the first batch even if it is larger */
    /* If set, the batches need not be at the start of an empty buffer, and this says where they
     * are. It is left alone if they are. */
    size_t *start;
    bool log_append_time; /* for a held_reader: the type of timestamp that its batches claim */
};

/* Serves offsets that have left the log: appends batches rebuilt from a held file to `out`. */
struct held_reader {
    enum status (*read)(struct held_reader *reader, const struct hold *hold, int32_t partition,
                        int32_t epoch, struct stream_read wanted, struct buf *out,
                        struct error *err);
};

struct streams_options {
    struct pool *pool;
    const struct clock *clock;
    struct held_reader *held_reader;
    const json_t *topic_defaults;
    size_t workers;
    size_t cache_bytes;
    int64_t group_interval_ms; /* in a cluster, the least time between two writes to the pool */
};

MUST_USE enum status streams_open(const struct streams_options *options, struct streams **out,
                                  struct error *err);
/* Finishes the appends under way. Accepts NULL. */
void streams_close(struct streams *streams);
/* Aborts overdue transactions, writes a checkpoint, applies retention, frees log space, and starts
 * compaction in the background. Call it about once a second. */
MUST_USE enum status streams_maintain(struct streams *streams, struct error *err);
/* Frees the log space that this node of a cluster wrote. Call it about once a second. */
MUST_USE enum status streams_reclaim_shared(struct streams *streams, struct error *err);
/* One round of compaction: a pass, over at most `keys_max` new keys, of each stream that is due. */
MUST_USE enum status streams_compact(struct streams *streams, size_t keys_max, struct error *err);
/* Whether the last write to the log succeeded, and if not, why. */
MUST_USE enum status streams_health(struct streams *streams, struct error *err);
MUST_USE enum status streams_new_producer_id(struct streams *streams, int64_t *out,
                                             struct error *err);
