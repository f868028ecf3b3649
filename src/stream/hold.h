/* A stream's hold on a table's files: they rebuild these offsets, and stay until the stream's
 * retention has passed, whatever happens to the table. */
#pragma once

#include "stream/dispatcher.h"

enum {
    HOLD_FILES_MAX = 257 /* which bounds the merge that replays a hold */
};

struct hold {
    int64_t first_offset;
    int64_t last_offset;
    int64_t max_timestamp;
    int64_t last_arrival_ms;
    int64_t converted_ms;
    uint64_t log_bytes; /* what its records took in the log */
    size_t file_count;  /* 0 if none of the offsets has a committed record */
    /* Each record is in one of these blobs. They may have other rows too. */
    struct uuid files[HOLD_FILES_MAX];
};

static inline bool hold_has_file(const struct hold *hold)
{
    return hold->file_count > 0;
}

/* Adds the hold and the stream's new converted offset to the table's commit. The commit fails if
 * the converted offset is no longer `converted_before`, so that it never repeats or goes back. */
MUST_USE enum status hold_stage(struct stream *stream, struct meta_batch *batch,
                                int64_t converted_before, const struct hold *hold,
                                struct error *err);
/* These two are for the archive. `kind` is KEY_CONVERTED or KEY_ARCHIVED. */
MUST_USE enum status hold_read_progress(struct meta_batch *batch, char kind,
                                        const struct stream *stream, int64_t *out,
                                        struct error *err);
MUST_USE enum status hold_put(struct meta_batch *batch, uint64_t stream, const struct hold *hold,
                              struct error *err);
/* Reads the converted offset again, after a commit that may have moved it. */
MUST_USE enum status hold_refresh_converted(struct stream *stream, struct error *err);
/* ERR_CONFLICT, here or from the commit, if the hold has moved to another file. */
MUST_USE enum status hold_release(struct meta_batch *batch, uint64_t stream,
                                  const struct hold *hold, struct error *err);

typedef bool hold_visit(void *context, const struct hold *hold);

/* Visits the holds that end at `offset` or later. */
MUST_USE enum status holds_scan(struct meta *meta, uint64_t stream, int64_t offset,
                                hold_visit *visit, void *context, struct error *err);
MUST_USE enum status stream_scan_holds(struct stream *stream, hold_visit *visit, void *context,
                                       struct error *err);
/* Moves the holds on the blobs that are the keys of `from` to the blobs `to`, which must rebuild
 * all that those did. Neighbours of about the same age become one. ERR_TOO_LARGE if a hold would
 * pass HOLD_FILES_MAX. It reads committed holds, so a batch can have one move for each stream. */
MUST_USE enum status holds_move(struct stream *stream, struct meta_batch *batch,
                                const struct map *from, const struct uuid *to, size_t to_count,
                                struct error *err);
/* The same, but each blob has its own successor: the `struct uuid` that it maps to, or none if
 * that is all zeros. */
MUST_USE enum status holds_swap(struct stream *stream, struct meta_batch *batch,
                                const struct map *swaps, struct error *err);
