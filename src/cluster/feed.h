/* The feed: one ordered log in metadata, which every node applies to its memory. Any thread may
 * call it, except an event loop and a follower's own callbacks.
 *
 * 1. A node adds an entry only after it has applied all those before, so it always commits in the
 *    knowledge of the current roster.
 * 2. It applies its own entries as it does the others', in their place in the order.
 */
#pragma once

#include "cluster/cluster.h"

enum {
    KEY_FEED_ENDS = '4', /* 0 for the last entry's number, or 1 for the last one trimmed */
    KEY_FEED = '5',      /* number */

    /* The kinds of entry that are the cluster's own. */
    FEED_ROSTER = 0,
    FEED_GIVE_WAY = 1, /* its writer keeps losing the race, and wants the next place */
    FEED_GO_ON = 2,    /* it has no use for that place after all */
    FEED_FIRST_FREE_KIND = 16,
};

struct feed_entry {
    uint8_t kind;
    struct view payload;
    uint64_t number;
};

typedef enum status feed_visit(void *context, const struct feed_entry *entry, struct error *err);

/* A callback that fails with ERR_UNAVAILABLE has changed nothing, and is called again later. */
struct feed_follower {
    feed_visit *apply;
    enum status (*adopt)(void *context, struct roster *roster, struct error *err);
    void *context;
};

/* Visits the stored entries after a number. It needs no cluster. */
MUST_USE enum status feed_read(struct meta *meta, uint64_t after, feed_visit *visit, void *context,
                               struct error *err);
/* Gives `replay` the entries from after a number up to now, and the follower all from then on. */
MUST_USE enum status feed_follow(struct cluster *cluster, uint64_t after, feed_visit *replay,
                                 struct feed_follower follower, struct error *err);
void feed_unfollow(struct cluster *cluster); /* Accepts NULL. */
/* Applies every entry that was committed before the call. Accepts NULL. */
MUST_USE enum status feed_sync(struct cluster *cluster, struct error *err);
/* The same for all that came before a ticket was taken, which does not block. Both accept NULL. */
uint64_t feed_ticket(const struct cluster *cluster);
MUST_USE enum status feed_sync_since(struct cluster *cluster, uint64_t ticket, struct error *err);

struct feed_addition {
    uint8_t kind;
    struct view payload;
    /* Optional. It has the last word, with every earlier entry applied and no later one. */
    enum status (*check)(void *context, struct error *err);
    void *context;
};

/* Commits the batch together with an entry, and applies that. After ERR_UNKNOWN_OUTCOME the entry
 * may yet be applied, but not once a later addition has succeeded. */
MUST_USE enum status feed_add(struct cluster *cluster, struct meta_batch *batch,
                              struct feed_addition addition, struct error *err);
/* Removes entries up to a number. A node that has yet to apply them must start again. */
MUST_USE enum status feed_trim(struct meta *meta, uint64_t last, struct error *err);
