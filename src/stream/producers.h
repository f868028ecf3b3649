/* Idempotence: the last few batches of each producer in one stream, in a map by producer id.
 * Each has what was accepted, and what is durable, which it falls back to when a write fails. */
#pragma once

#include "format/record_batch.h"
#include "meta/meta.h"

/* Checks a batch's sequence, and notes it as accepted at `header->first_offset`. For a repeat it
 * gives the offset of the first copy instead. */
MUST_USE enum status producers_accept(struct map *producers, const struct batch_header *header,
                                      bool *repeated, int64_t *first_offset, struct error *err);
/* For a new producer's batch that may fail: those sent after it must not be taken for the first. */
void producers_expect(struct map *producers, const struct batch_header *header);
void producers_apply(struct map *producers, const struct batch_header *header, int64_t arrival_ms);
void producers_forget_accepted(struct map *producers, int64_t producer_id);

/* Stores the producers that wrote at `from_offset` or later. */
void producers_stage(struct map *producers, uint64_t stream, int64_t from_offset,
                     struct meta_batch *batch);
/* Forgets those that have been idle for a day. */
void producers_expire(struct map *producers, uint64_t stream, int64_t durable_end, int64_t now_ms,
                      struct meta_batch *batch);
MUST_USE bool producers_load(struct map *producers, int64_t producer_id, struct view value);

struct producer_state {
    int64_t id;
    int16_t epoch;
    int32_t last_sequence;
    int64_t last_arrival_ms;
    int64_t open_since; /* the first offset of its open transaction, or -1 */
};

struct producer_states {
    struct producer_state *items;
    size_t count;
    size_t capacity;
};

/* Adds those with a durable batch, leaving `open_since` at -1. */
void producers_list(const struct map *producers, struct producer_states *out);
