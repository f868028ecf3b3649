/* This process as one of several nodes on the same metadata. Any thread may call it, and only the
 * calls that can fail block. Those that say so accept NULL, which stands for a machine by itself.
 *
 * 1. Every commit through cluster_meta requires this node's lease. Once others have ended that, it
 *    can commit nothing, and the only way back is to start again.
 * 2. A node owns nothing from the moment that its lease could have been ended.
 */
#pragma once

#include "cluster/roster.h"
#include "meta/meta.h"

enum {
    KEY_ROSTER = '0', /* (nothing) */
    KEY_LEASE = '1',  /* life */
    KEY_PULSE = '2',  /* life */
    KEY_LOCK = '3',   /* its number */
};

#define EPOCH_COUNTER "epoch"

struct cluster;

/* Takes a lease, as a node that does not serve yet. `meta` must outlive the cluster. */
MUST_USE enum status cluster_join(struct meta *meta, const struct node *self, struct cluster **out,
                                  struct error *err);
/* Gives up the lease, if the metadata can be reached. Accepts NULL. */
void cluster_leave(struct cluster *cluster);
/* The store to use from then on. It is not to be closed. */
struct meta *cluster_meta(struct cluster *cluster);
/* The cluster whose store this is, or NULL. */
struct cluster *cluster_of(struct meta *meta);

/* Takes this node's share of the work, once an earlier start at its address is out of the way. */
MUST_USE enum status cluster_serve(struct cluster *cluster, struct error *err);
/* A node that is unfit hands its work to the others, if there are any, until it is fit again. */
void cluster_set_fit(struct cluster *cluster, bool fit);
/* Hands the work over at once, before a stop. Accepts NULL. */
void cluster_stand_aside(struct cluster *cluster);
/* Why this node must start again, or OK. Accepts NULL. */
MUST_USE enum status cluster_check(struct cluster *cluster, struct error *err);

/* 0 for NULL. */
uint64_t cluster_life(const struct cluster *cluster);
/* A new reference to the newest roster that this node has seen; NULL for NULL. */
struct roster *cluster_roster(struct cluster *cluster);
/* Whether `node`, which may be NULL, is this one, with its lease in force. */
bool cluster_is_self(const struct cluster *cluster, const struct node *node);
/* These two give true for NULL. */
bool cluster_is_steward(struct cluster *cluster);
bool cluster_owns_table(struct cluster *cluster, const struct table_name *name);

/* Each is held by one node at a time, until it lets go or its lease ends. */
enum cluster_lock {
    LOCK_STREAMS,
    LOCK_CLEANER,
    LOCK_KEEPER,
    CLUSTER_LOCKS,
};

/* One thread at a time calls these for each lock. With the lock, this node has seen all that its
 * last holder did. Both accept NULL. */
MUST_USE enum status cluster_lock(struct cluster *cluster, enum cluster_lock lock,
                                  struct error *err);
void cluster_unlock(struct cluster *cluster, enum cluster_lock lock);
