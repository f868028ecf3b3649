/* What the simulated disk and its controls share. The machine's lock guards all of it. */
#pragma once

#include "base/thread.h"
#include "disk/sim.h"

struct node {
    char *name;
    struct buf bytes;
    size_t synced;
    unsigned handles;
    bool removed;
    bool sync_failed; /* as on Linux, later syncs succeed without saving the bytes */
};

struct machine {
    struct disk_opener opener;
    pthread_mutex_t lock;
    uint64_t random;
    VEC(struct sim *) disks;
    unsigned references; /* to any of its disks */
    enum sim_fault fault;
    unsigned countdown;
    unsigned failures_left;
    bool fired;
    const char *ignored_syncs;
};

struct sim {
    struct disk disk;
    struct machine *machine;
    char name[16];
    VEC(struct node *) nodes;
    bool unplugged;
    const char *unreadable;
    uint64_t unreadable_from;
    uint64_t capacity_bytes;
    uint64_t written_bytes;
    uint64_t read_bytes;
};

static inline struct sim *sim_of(struct disk *disk)
{
    return CONTAINER_OF(disk, struct sim, disk);
}

struct node *sim_find(struct sim *sim, const char *name);
struct node *sim_create(struct sim *sim, const char *name);
/* Frees the removed files that are not open. */
void sim_collect(struct sim *sim);
uint64_t sim_used_bytes(const struct sim *sim);
void sim_lose_unsynced(struct machine *machine, struct node *node);
