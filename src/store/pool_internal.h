/* What the files of the store share about a pool. */
#pragma once

#include "store/pool.h"
#include "store/spreader.h"

/* A PLog that is being written. The pool's lock guards the last two. */
struct plog_sink {
    struct plog_record record;
    struct spreader spreader;
    bool whole; /* it is synced only once, at its end */
    unsigned members_changes;
    int64_t opened_ms;
    int64_t written_ms;
    uint64_t size;
};

/* The id that the next PLog will have. */
MUST_USE enum status pool_next_id(struct pool *pool, uint64_t *out, struct error *err);
/* Gives a record its shard and its disks. */
MUST_USE enum status pool_place(struct pool *pool, bool whole, enum claim claim,
                                struct plog_record *record, struct error *err);
/* Chooses the disks of a new PLog, and lists it as being created. With `whole`, it may be shards
 * from the start. */
MUST_USE enum status pool_reserve(struct pool *pool, enum plog_kind kind, bool whole,
                                  enum claim claim, struct plog_record *out, struct error *err);
/* Stores a record. ERR_NOT_FOUND if the PLog has died, or no longer has the files of `before`. */
MUST_USE enum status pool_update(struct pool *pool, const struct plog_layout *before,
                                 const struct plog_record *record, struct error *err);
/* Removes the files of `record` that `kept`, which may be NULL, does not have. Those on missing
 * disks are left for the audit. */
MUST_USE enum status pool_remove_files(struct pool *pool, const struct plog_record *record,
                                       const struct plog_layout *kept, struct error *err);
/* Whether the PLog is being written. Needs the pool's lock. */
bool pool_has_sink(const struct pool *pool, uint64_t id);
/* Has the PLog scrubbed soon. */
void pool_suspect(struct pool *pool, uint64_t id);
bool pool_take_suspect(struct pool *pool, uint64_t *id);
/* Asks for every PLog that is open now to be sealed. They all have ids lower than `*below`. */
MUST_USE enum status pool_seal_all(struct pool *pool, uint64_t *below, struct error *err);
bool pool_is_sealing(struct pool *pool, uint64_t below);
