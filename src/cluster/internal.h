/* The state that the files of the cluster share. */
#pragma once

#include "base/thread.h"
#include "cluster/feed.h"

struct feed {
    pthread_mutex_t lock; /* held across I/O and the follower's callbacks */
    uint64_t applied;
    struct feed_follower follower;
    _Atomic uint64_t syncs_begun;
    struct error last_sync;
    int64_t give_way_until_ms;
    uint64_t asked_at; /* this node's last request for that */
};

struct held_lock {
    pthread_mutex_t lock;
    bool stale; /* metadata may name this node as its holder, though it is not in use */
};

struct cluster {
    struct meta fenced;
    struct meta *real;
    struct node self;
    struct meta_batch lease; /* has the one condition */
    _Atomic int64_t valid_until_ms;
    uint64_t pulses;
    atomic_bool wants_work;
    atomic_bool unfit;
    atomic_bool over;

    pthread_mutex_t lock; /* guards these three, and is taken last */
    struct roster *roster;
    struct error ending;
    struct error last_renewal;

    struct feed feed;
    struct held_lock locks[CLUSTER_LOCKS];
    struct map sightings; /* of the others' pulses, by life; the watch's own */
    struct ticker *tickers[3];
};

/* cluster.c: notes why this node must start again. Returns ERR_UNAVAILABLE. */
enum status cluster_end(struct cluster *cluster, const char *why, struct error *err);

/* feed.c: stages an entry for a node that has applied nothing yet, and gives its number. */
MUST_USE enum status feed_stage_first(struct meta_batch *batch, struct view roster,
                                      uint64_t *number, struct error *err);

/* lease.c */
MUST_USE enum status lease_take(struct cluster *cluster, struct error *err);
MUST_USE enum status lease_end(struct cluster *cluster, uint64_t life, struct error *err);
MUST_USE enum status lease_set_serving(struct cluster *cluster, bool serving, struct error *err);
/* Fails once the lease has lapsed because it cannot be renewed. Callers then give up at once: if
 * each waited out a silent store in turn, clients would not learn to go to another node. */
MUST_USE enum status lease_check_reach(struct cluster *cluster, struct error *err);
/* Two jobs that repeat: the first renews this node's lease, and the second ends others'. */
void lease_renew(void *context);
void lease_watch(void *context);

/* lock.c */
void locks_release_stale(struct cluster *cluster);
