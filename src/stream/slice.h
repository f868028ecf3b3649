/* The index of a stream's log in metadata. A slice is whole batches of one stream in one PLog: up
 * to 256 records, or one larger batch. */
#pragma once

#include "store/plog.h"

/* A frame stands for the gap before its batch too, so a stream's frames leave out no offset. */
struct frame_ref {
    int64_t first_offset;
    int64_t last_offset;
    int64_t max_timestamp; /* in a stored slice, these two are the slice's */
    int64_t arrival_ms;
    struct extent entry;
};

struct frame_refs {
    struct frame_ref *items;
    size_t count;
    size_t capacity;
};

struct slice {
    int64_t first_offset;
    int64_t last_offset;
    int64_t max_timestamp;
    int64_t last_arrival_ms;
    uint64_t plog;
    uint64_t bytes;
    struct frame_refs frames;
    struct view stored; /* its value in metadata */
};

/* What one stream has put into one PLog. */
struct plog_share {
    uint64_t stream;
    int64_t first_offset;
    int64_t last_offset;
    uint64_t bytes;
};

struct plog_shares {
    struct plog_share *items;
    size_t count;
    size_t capacity;
};

/* Stores `frames` as one slice, and adds it to the stream's share of its PLog. */
MUST_USE enum status slice_stage(struct meta_batch *batch, uint64_t stream,
                                 const struct frame_ref *frames, size_t count, struct error *err);
/* Says that metadata has no share of the stream in the PLog, which saves looking. */
void plog_share_start(struct meta_batch *batch, uint64_t plog, uint64_t stream);
/* Cuts `frames` into slices and stores them. */
MUST_USE enum status slices_stage(struct meta_batch *batch, uint64_t stream,
                                  const struct frame_refs *frames, struct error *err);
struct key slice_key(uint64_t stream, int64_t last_offset);

typedef bool slice_visit(void *context, const struct slice *slice);

/* Visits the slices that end at `offset` or later. */
MUST_USE enum status slices_scan(struct meta *meta, uint64_t stream, int64_t offset,
                                 slice_visit *visit, void *context, struct error *err);
MUST_USE enum status plog_shares_list(struct meta *meta, uint64_t plog, struct plog_shares *out,
                                      struct error *err);
/* Deletes the slices from `first_offset` to `last_offset`, and takes them out of their shares.
 * ERR_CONFLICT unless they are exactly those offsets. */
MUST_USE enum status slices_remove(struct meta_batch *batch, uint64_t stream, int64_t first_offset,
                                   int64_t last_offset, struct error *err);
