/* What the files of log compaction share. cleaner.c chooses streams, log_compaction.c makes a pass
 * over one, and swap.c puts the results in place. One round runs at a time. */
#pragma once

#include "stream/internal.h"

/* A run of whole slices, and the frames that replace it. */
struct swap {
    struct stream *stream;
    size_t first_frame;
    size_t frame_count;
};

struct finished_pass {
    struct stream *stream;
    struct cleaning cleaning;
};

/* The results of a round that have yet to be committed. Start one with its first member. Streams
 * share it, so that many small ones cost one PLog and one commit. */
struct swaps {
    struct streams *streams;
    struct plog_writer writer;
    size_t written_bytes;
    struct frame_refs frames;
    VEC(struct swap) swaps;
    VEC(struct finished_pass) passes;
    bool failed;          /* nothing more may be added or committed */
    struct map abandoned; /* ids of the streams that changed under their pass */
};

/* `frames` place the batches within `batches`, and stand for all the offsets of the run. */
MUST_USE enum status swaps_add(struct swaps *swaps, struct stream *stream, struct view batches,
                               const struct frame_refs *frames, struct error *err);
MUST_USE enum status swaps_commit(struct swaps *swaps, struct error *err);
void swaps_free(struct swaps *swaps);

/* While it is held, no pass on any node has records in hand. Take it before admin_begin. */
MUST_USE enum status cleaner_hold(struct streams *streams, struct streams **held,
                                  struct error *err);
void cleaner_let_go(struct streams **held);

struct pass_plan {
    struct stream *stream;
    int64_t first_offset; /* these two are where slices start */
    int64_t end;
    int64_t tombstones_before; /* those before it have stayed long enough */
    int64_t merge_span_ms;     /* records share a batch only if they arrived within one of these */
    size_t keys_max;
    const atomic_bool *stopping;
};

MUST_USE enum status log_compaction_pass(const struct pass_plan *plan, struct swaps *swaps,
                                         struct error *err);
