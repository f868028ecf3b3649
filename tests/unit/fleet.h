/* Nodes of a cluster in one process, on one embedded store and one simulated disk. Each reaches the
 * store through a link that can fail. Leases are long, and only the test ends them. */
#pragma once

#include "ledger.h"
#include "stream/owners.h"

#define FLEET_TEST(test) cmocka_unit_test_setup_teardown(test, fleet_setup, fleet_teardown)

enum {
    FLEET_NODES = 3
};

struct link {
    struct meta meta;
    struct meta *real;
    atomic_bool cut;
    /* The link is cut at the nth commit from now that is no pulse, just before it or just after. */
    atomic_int commits_left;
    atomic_bool lands;
};

struct fleet {
    struct rig *home; /* has the store and the disk */
    struct disk_opener opener;
    struct members *members;
    struct meta *meta;
    struct rig *nodes[FLEET_NODES]; /* NULL while one is down */
    struct link links[FLEET_NODES];
};

/* With all its nodes serving. */
struct fleet *fleet_new(uint64_t seed);
void fleet_free(struct fleet **fleet);
int fleet_setup(void **state);
int fleet_teardown(void **state);

void fleet_start(struct fleet *fleet, size_t node);
/* Cuts the node off, and has another end its lease. It goes on running. */
void fleet_evict(struct fleet *fleet, size_t node);
/* A clean stop, unless it was evicted. */
void fleet_stop(struct fleet *fleet, size_t node);
void fleet_fail_commit(struct fleet *fleet, size_t node, int nth, bool lands);
void fleet_heal(struct fleet *fleet, size_t node);

/* These first bring every node that can reach the store up to date. */
void fleet_sync(struct fleet *fleet);
size_t fleet_leader(struct fleet *fleet, const char *topic, int partition);
size_t fleet_coordinator(struct fleet *fleet, const char *name);
size_t fleet_steward(struct fleet *fleet);
/* Moves the clock, and runs every node's maintenance and reclaim. */
void fleet_maintain(struct fleet *fleet, int64_t after_ms);
size_t fleet_count_plogs(struct fleet *fleet, enum plog_kind kind);
