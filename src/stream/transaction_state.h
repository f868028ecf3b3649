/* What the coordinator knows of each transactional id. All of it is under the service's lock.
 *
 * 1. It changes only when a frame is applied, so it is durable, but for the members that say what
 *    is on its way to the log.
 * 2. A frame holds the whole status, and adds streams and offsets. A checkpoint's value is a frame
 *    that adds them all.
 */
#pragma once

#include "stream/transactions.h"

struct transaction_record {
    struct transaction_status status;
    int64_t serial;               /* its first producer id, which names it in metadata */
    struct producer_ref previous; /* who asked for this epoch, and may ask again */
    int64_t updated_ms;
};

struct transaction {
    struct transaction_record record;
    struct map streams; /* their ids are the keys */
    struct buf offsets; /* sized bodies of frames of group offsets */
    size_t cost_bytes;
    uint64_t changes;
    uint64_t staged_changes;

    unsigned writes;
    enum {
        CLOSING_NOTHING,
        CLOSING_TRANSACTION,
        CLOSING_EPOCH
    } closing;
    struct buf accepted_offsets;

    struct view id;
    uint8_t id_bytes[];
};

/* The first map owns them. */
struct transactions {
    struct map by_id;
    struct map by_producer;
    struct map open;    /* by serial, as is the next */
    struct map changed; /* since the last checkpoint */
    size_t cost_bytes;
    int64_t swept_ms; /* under `admin_lock` */
};

static inline bool same_producer(struct producer_ref a, struct producer_ref b)
{
    return a.id == b.id && a.epoch == b.epoch;
}

/* A new one has no producer. */
struct transaction *transaction_find_or_add(struct transactions *all, struct view id);
void transaction_forget(struct transactions *all, struct transaction *transaction);
void transaction_encode(struct view id, const struct transaction_record *record,
                        const struct map *streams, struct view offsets, struct buf *out);
/* Gives each of its streams the marker for its end in `next`. An abort that fences takes an epoch
 * for its markers. */
void transaction_mark(struct streams *streams, const struct transaction *transaction,
                      const struct transaction_record *next,
                      void (*give)(struct stream *stream, const struct batch_marker *marker));
void transactions_free(struct transactions *all);
