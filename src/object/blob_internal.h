/* What writing, reading and reclaiming blobs share. */
#pragma once

#include "base/thread.h"
#include "object/blob.h"

/* A blob is cut into entries of this size, so a ranged read checks little more than it needs. */
#define BLOB_CHUNK_BYTES (64 * KIB)
#define SHARED_PLOG_BYTES (4 * MIB)

/* Chunks that lie one after the other. Only the last is short. */
struct blob_run {
    uint64_t plog;
    uint32_t position;
    uint32_t size;
};

struct blob_record {
    uint64_t references;
    uint64_t size;
    uint64_t use; /* in memory alone: how many uses began before this one */
    VEC(struct blob_run) runs;
};

struct blobs {
    struct pool *pool;
    pthread_mutex_t reclaim_lock; /* taken first */
    uint64_t thinned_to;          /* the last PLog that reclaim has looked into */
    pthread_mutex_t shared_lock;
    struct plog_writer shared;              /* for small blobs */
    pthread_mutex_t users_lock;             /* guards the list, and changes to the records in it */
    VEC(const struct blob_record *) in_use; /* oldest first */
    uint64_t uses;
};

static inline size_t blob_run_chunks(const struct blob_run *run)
{
    return (run->size + BLOB_CHUNK_BYTES - 1) / BLOB_CHUNK_BYTES;
}

struct extent blob_run_chunk(const struct blob_run *run, size_t index);

/* Adds to what `out` has. */
MUST_USE enum status blob_record_get(struct meta_batch *batch, struct uuid id,
                                     struct blob_record *out, struct error *err);
/* Also notes the PLogs that it lies in. */
void blob_record_stage_new(struct meta_batch *batch, struct uuid id,
                           const struct blob_record *record);
void blob_record_free(struct blob_record *record);
struct key blob_in_plog_key(uint64_t plog, struct uuid blob);
/* It changes whenever a blob comes to lie in a PLog that is sealed already. */
struct key blob_joins_key(void);

/* Keeps the PLogs of a writer's or a reader's runs from being reclaimed. */
void blobs_begin_use(struct blobs *blobs, struct blob_record *record);
void blobs_end_use(struct blobs *blobs, const struct blob_record *record);
bool blobs_is_in_use(struct blobs *blobs, uint64_t plog);
/* Needs `shared_lock`. Sets the run's PLog and position. */
MUST_USE enum status blobs_append_shared(struct blobs *blobs, struct plog_group *group,
                                         struct blob_run *out, struct error *err);
