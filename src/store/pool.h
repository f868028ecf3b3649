/* A pool: the PLogs on a disk, and their listing in metadata. Any thread may call it.
 *
 * 1. A PLog is listed before its file is made, and until its file is gone. So a file that is not
 *    listed proves that the metadata is not the newest, and the pool refuses to open.
 * 2. A PLog's id is never used again. A reader that loses a race with removal gets ERR_NOT_FOUND,
 *    and looks up where its bytes went.
 */
#pragma once

#include "disk/disk.h"
#include "meta/meta.h"

#define PLOG_FILES "plog"

enum plog_kind {
    PLOG_LOG = 1,       /* frames of streams, as they arrived; recovery replays these */
    PLOG_REGROUPED = 2, /* long-lived frames, by stream */
    PLOG_BLOBS = 3,
};

enum plog_state {
    PLOG_CREATING = 1,
    PLOG_OPEN = 2,
    PLOG_SEALED = 3,
    PLOG_DEAD = 4,
};

struct plog_info {
    uint64_t id;
    enum plog_kind kind;
    enum plog_state state;
    uint64_t size; /* once sealed */
};

struct plog_infos {
    struct plog_info *items;
    size_t count;
    size_t capacity;
};

struct pool {
    struct disk *disk;
    struct meta *meta;
    uint64_t plog_size_bytes; /* writers seal a PLog once it has reached this */
};

/* Finishes what a crash interrupted. Afterwards every PLog is sealed. */
MUST_USE enum status pool_recover(struct pool *pool, struct error *err);
/* The PLogs of a kind, oldest first; or all of them, for kind 0. */
MUST_USE enum status pool_list(struct pool *pool, enum plog_kind kind, struct plog_infos *out,
                               struct error *err);
/* Lists a new PLog as being created. */
MUST_USE enum status pool_reserve(struct pool *pool, enum plog_kind kind, struct plog_info *out,
                                  struct error *err);
MUST_USE enum status pool_update(struct pool *pool, const struct plog_info *info,
                                 struct error *err);
/* Removes a PLog. `batch` holds whatever must happen together with its death, and is committed. */
MUST_USE enum status pool_remove(struct pool *pool, struct plog_info info, struct meta_batch *batch,
                                 struct error *err);
