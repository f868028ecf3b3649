/* Reading only what is committed. */
#pragma once

#include "stream/stream.h"

struct aborted {
    int64_t producer_id;
    int64_t first_offset;
    int64_t marker_offset;
    int64_t stable_after; /* no transaction that ends later began before this */
};

struct aborted_list {
    struct aborted *items;
    size_t count;
    size_t capacity;
};

/* Like stream_fetch, but it stops at the stable offset, and replaces the contents of `aborted`
 * with the transactions that the consumer must skip, in order of their first offsets. */
MUST_USE enum status stream_fetch_committed(struct stream *stream, struct stream_read wanted,
                                            struct buf *memory, struct fetched *out,
                                            struct aborted_list *aborted, struct error *err);
/* Like stream_scan_log, but markers and aborted batches come as batches with no records. `end` must
 * not pass the stable offset. ERR_CONFLICT means that the log was compacted meanwhile. */
MUST_USE enum status stream_scan_committed(struct stream *stream, int64_t offset, int64_t end,
                                           batch_visit *visit, void *context, struct error *err);
