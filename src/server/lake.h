/* The storage services, wired together, with no network and no timers. The server and
 * the simulations both run this. */
#pragma once

#include "brain/brain.h"
#include "cluster/cluster.h"
#include "disk/members.h"
#include "store/keeper.h"
#include "volume/volume.h"

struct lake_options {
    struct members_options disks;
    struct keeper_options keeper;
    struct brain_options brain;
    const struct clock *clock;
    const char *index_path;
    const char *journal_mark_path; /* may be NULL */
    const json_t *topic_defaults;
    size_t workers;
    size_t cache_bytes;
    size_t replay_cache_bytes;
    uint64_t plog_size_bytes;
    uint64_t journal_checkpoint_bytes;
    size_t file_input_bytes;
    /* With these it is a node of a cluster. The store must outlive the lake. */
    struct meta *shared_meta;
    struct node node;
    int64_t group_interval_ms;
};

struct lake {
    struct uuid cluster_id;
    struct members *members;
    struct cluster *cluster; /* or NULL */
    int64_t lease_ms;
    bool keeps_pool;       /* it has the cluster's lock for that */
    bool is_restoring;     /* nothing above the pool is open */
    struct meta *embedded; /* or NULL */
    struct meta *meta;
    struct pool pool;
    struct keeper *keeper;
    struct blobs *blobs;
    struct volumes *volumes;
    struct held_reader *replay;
    struct streams *streams;
    struct tables *tables;
    struct conversion_options conversion;
    struct compactor *compactor;
    struct brain *brain;
};

/* `lake` must stay where it is. Close it even after a failure. */
MUST_USE enum status lake_open(struct lake *lake, const struct lake_options *options,
                               struct error *err);
/* For a node of a cluster, once it is ready for requests: takes its share of the work. */
MUST_USE enum status lake_serve(struct lake *lake, struct error *err);
/* Why it must be closed and opened again, or OK. */
MUST_USE enum status lake_check(struct lake *lake, struct error *err);
/* Runs the pool's keeper, if that is this node's job. */
MUST_USE enum status lake_tend_pool(struct lake *lake, struct error *err);
/* Checkpoints, applies retention, and frees space. In a cluster the last is left to
 * streams_reclaim_shared and blobs_reclaim, which are slow there. */
MUST_USE enum status lake_maintain(struct lake *lake, struct error *err);
void lake_close(struct lake *lake);
