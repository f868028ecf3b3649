/* What writing, reading and reclaiming blobs share. */
#pragma once

#include "base/thread.h"
#include "object/blob.h"

/* A blob is cut into entries of this size, so a ranged read checks little more than it needs. */
#define BLOB_CHUNK_BYTES (64 * KIB)

/* Chunks that lie one after the other. Only a blob's last chunk is short. */
struct blob_run {
    uint64_t plog;
    uint32_t position;
    uint32_t size;
};

struct blob_record {
    uint64_t references;
    uint64_t size;
    VEC(struct blob_run) runs;
};

struct blobs {
    struct pool *pool;
    pthread_mutex_t shared_lock;
    struct plog_writer shared; /* for small blobs */
    pthread_mutex_t writers_lock;
    VEC(struct blob_writer *) writers;
};

void blob_record_stage(struct meta_batch *batch, struct uuid id, const struct blob_record *record);
struct key blob_in_plog_key(uint64_t plog, struct uuid blob);
bool blobs_is_written_to(struct blobs *blobs, uint64_t plog);
