/* The PLogs on the hot and the cold pool, and their listing in metadata. Any thread may call it.
 *
 * 1. A PLog is listed, and its id taken, before any of its files is made. So a file with an id that
 *    was never given proves that the metadata is not the newest, and the pool refuses to open.
 * 2. A PLog's id is never used again. A reader that loses a race with removal gets ERR_NOT_FOUND,
 *    and looks up where its bytes went. One that loses a race with a move does not notice.
 * 3. A file goes only after a commit that no longer names it is confirmed.
 */
#pragma once

#include "base/clock.h"
#include "base/thread.h"
#include "meta/meta.h"

enum plog_kind {
    PLOG_LOG = 1,       /* frames of streams, as they arrived; recovery replays these */
    PLOG_REGROUPED = 2, /* long-lived frames, by stream */
    PLOG_BLOBS = 3,
    PLOG_GROUP = 4, /* one group of a cluster's log */
};

enum plog_state {
    PLOG_CREATING = 1, /* nothing points into it yet */
    PLOG_OPEN = 2,
    PLOG_SEALED = 3,
    PLOG_DEAD = 4,
};

struct plog_info {
    uint64_t id;
    enum plog_kind kind;
    enum plog_state state;
    uint64_t size;   /* once sealed */
    uint64_t writer; /* the life of the node that made it; 0 outside a cluster */
};

struct plog_infos {
    struct plog_info *items;
    size_t count;
    size_t capacity;
};

/* Start one with the first four. */
struct pool {
    struct members *members;
    struct meta *meta;
    const struct clock *clock;
    uint64_t plog_size_bytes; /* writers seal a PLog once it has reached this */

    pthread_mutex_t listing_lock; /* orders changes to the PLogs' records */
    pthread_mutex_t lock;         /* guards the rest, and is never held across I/O */
    VEC(struct plog_sink *) sinks;
    size_t creating;     /* writers that may have listed a PLog, and have no sink yet */
    uint64_t seal_below; /* open PLogs with a lower id are wanted sealed */
    struct map suspects; /* the ids of PLogs that a reader found a piece of lost or damaged */
};

/* Finishes what a crash interrupted. Afterwards every PLog is sealed, unless other nodes share the
 * pool. Close it even on failure. */
MUST_USE enum status pool_open(struct pool *pool, struct error *err);
/* Refuses a shared pool that is not this cluster's. One node at a time calls it. */
MUST_USE enum status pool_check_labels(struct pool *pool, struct uuid cluster_id,
                                       struct error *err);
void pool_close(struct pool *pool);
/* The PLogs of a kind, oldest first; or all of them, for kind 0. */
MUST_USE enum status pool_list_all(struct pool *pool, enum plog_kind kind, struct plog_infos *out,
                                   struct error *err);
/* The same, but in a cluster only those that are this node's to reclaim. */
MUST_USE enum status pool_list(struct pool *pool, enum plog_kind kind, struct plog_infos *out,
                               struct error *err);
/* The same for those among so many from an id on. `*next` becomes the id to go on from, which is
 * past the last PLog if there were fewer. */
MUST_USE enum status pool_list_some(struct pool *pool, uint64_t *next, size_t count,
                                    struct plog_infos *out, struct error *err);
/* Removes a PLog. `batch` holds whatever must happen together with its death, and is committed. */
MUST_USE enum status pool_remove(struct pool *pool, uint64_t id, struct meta_batch *batch,
                                 struct error *err);
MUST_USE enum status pool_remove_all(struct pool *pool, const uint64_t *ids, size_t count,
                                     struct meta_batch *batch, struct error *err);
/* Whether the writer of an open PLog should seal it early, so that it can be encoded or moved. */
bool pool_wants_sealed(struct pool *pool, uint64_t id);
/* Whether other nodes write to it too. A PLog there takes one sync only. */
bool pool_is_shared(struct pool *pool);
/* Whether sealed PLogs are erasure-coded, which suits large ones better. */
bool pool_makes_stripes(struct pool *pool);
