/* Writes a PLog's bytes, in order, to some or all of its pieces. For one thread at a time. */
#pragma once

#include "disk/file_set.h"
#include "store/entry.h"
#include "store/layout.h"
#include "store/stripe.h"

struct spreader {
    struct file_set files;
    uint64_t plog;
    struct redundancy shape;
    size_t pieces[PIECES_MAX]; /* which one each file is */
    bool is_cached;            /* set it before the files are created */

    /* For shards. Bytes wait here until they fill whole stripes. */
    struct plog_group pending;
    struct plog_group shards[PIECES_MAX];
    struct buf checksums[PIECES_MAX];
    size_t stripes_written;
    struct coder coder;
};

/* How much background work moves at a time, so that it is never long in the way. */
size_t transfer_bytes(const struct member *member);

/* Start with a zeroed spreader, and free it even on failure. */
MUST_USE enum status spreader_create(struct spreader *spreader, struct members *members,
                                     const struct plog_record *record, piece_set pieces,
                                     struct error *err);
/* `bytes` is whole blocks in aligned memory. */
MUST_USE enum status spreader_write(struct spreader *spreader, struct view bytes,
                                    struct error *err);
/* The same, for what is already in the form of a piece. */
MUST_USE enum status spreader_copy(struct spreader *spreader, struct view bytes, struct error *err);
/* Replicas can be written to again afterwards. Shards are then complete. */
MUST_USE enum status spreader_sync(struct spreader *spreader, struct error *err);
void spreader_free(struct spreader *spreader);
