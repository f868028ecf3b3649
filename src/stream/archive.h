/* The stream's side of archiving: holds on files that belong to no table.
 *
 * 1. Archived offsets are not converted ones. A table that is turned on later reads them from the
 *    archive, and its holds then take the place of the archive's.
 * 2. No offset has two holds: each kind of commit depends on how far the other has come.
 */
#pragma once

#include "stream/hold.h"

/* As a hold's time of conversion. It is before any other, so the log is freed at once. */
#define ARCHIVED_MS INT64_MIN

/* Whether the topic's old records are to be archived now. */
bool archive_is_on(const struct topic_options *options);

/* Whole slices of the log, from the first offset that has no hold. */
struct archive_run {
    int64_t from;
    int64_t end;
    int64_t oldest_ms;
    uint64_t bytes;
    bool is_cut_short; /* more is old enough */
};

struct archived {
    struct stream *stream;
    struct hold hold;
};

/* Finds what arrived by `before_ms`, up to about `max_bytes` of it. The run may be empty. */
MUST_USE enum status archive_find_run(struct stream *stream, int64_t before_ms, uint64_t max_bytes,
                                      struct archive_run *out, struct error *err);
/* Commits `batch` with these holds. ERR_CONFLICT if that is no longer wanted. */
MUST_USE enum status archive_commit(struct topic *topic, struct meta_batch *batch,
                                    const struct archived *parts, size_t count, struct error *err);

/* The archive's hold on an offset, or ERR_NOT_FOUND. */
MUST_USE enum status archive_find_hold(struct stream *stream, int64_t offset, struct hold *out,
                                       struct error *err);
/* Takes the offsets of a table's new hold out of the archive, with the bytes that they count for.
 */
MUST_USE enum status archive_stage_handover(struct stream *stream, struct meta_batch *batch,
                                            struct hold *hold, struct error *err);
