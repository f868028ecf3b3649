/* Frees some of the log's PLogs at once, after copying their live slices, stream by stream, into a
 * new one.
 *
 * 1. One commit seals the new PLog, repoints the slices at it, and marks the old ones dead.
 * 2. That commit fails if one of the slices has changed meanwhile, so it needs no lock.
 */
#pragma once

#include "stream/internal.h"

/* Start one with its first member. */
struct regroup {
    struct streams *streams;
    VEC(uint64_t) plogs;
    uint64_t live_bytes;
    struct map sources;      /* a reader for each PLog that has live slices */
    struct plog_shares live; /* their shares */
    struct meta_batch batch;
};

/* Exact when it is 0. Otherwise it takes a stream's records to be of one size. */
uint64_t shares_live_bytes(struct streams *streams, const struct plog_shares *shares);
/* The checkpoint must have passed the PLog's end. */
void regroup_add(struct regroup *regroup, uint64_t plog, const struct plog_shares *shares);
MUST_USE enum status regroup_run(struct regroup *regroup, struct error *err);
void regroup_free(struct regroup *regroup);
