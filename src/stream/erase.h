/* Takes records out of the log for good. Any thread may call these, except an event loop.
 *
 * 1. A batch keeps its offsets, its producer and its transaction, so only the records are missing.
 * 2. A slice is repointed only after its new frames are synced. The old ones stay on the disks
 *    until streams_purge.
 */
#pragma once

#include "base/ranges.h"
#include "stream/stream.h"

/* Visits every batch that the log stores from `*offset` on, aborted and deleted ones too, and
 * moves `*offset` past those visited. */
MUST_USE enum status stream_scan_stored(struct stream *stream, int64_t *offset, batch_visit *visit,
                                        void *context, struct error *err);
/* Adds how many records went to `*count`. */
MUST_USE enum status stream_erase(struct stream *stream, const struct ranges *offsets,
                                  int64_t *count, struct error *err);
/* Frees the dead frames of the topic, which may be NULL, and of deleted topics, and empties the
 * read caches. ERR_UNAVAILABLE if the log has not been sealed by the deadline. */
MUST_USE enum status streams_purge(struct streams *streams, const struct topic *topic,
                                   int64_t deadline_ms, struct error *err);
