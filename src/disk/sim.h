/* A disk in memory that fails on demand. All its choices follow from the seed. */
#pragma once

#include "disk/disk.h"

enum sim_fault {
    SIM_POWER_CUT, /* this operation and all later ones fail, until sim_disk_restart */
    SIM_KILL,      /* the same, but the restart keeps unsynced bytes visible, and still unsynced */
    SIM_ERROR,     /* this operation alone fails */
    SIM_ERROR_RUN, /* this operation and the next few fail */
};

struct disk *sim_disk_new(uint64_t seed);
/* Strikes the nth create, append, sync or remove from now, counting from 1. */
void sim_disk_fail(struct disk *disk, unsigned nth, enum sim_fault fault);
bool sim_disk_fault_fired(struct disk *disk);
/* Cuts the power now, between two operations. */
void sim_disk_stop(struct disk *disk);
/* Drops, tears and reorders what was never synced, and lets the disk work again. */
void sim_disk_restart(struct disk *disk);
/* Makes syncs do nothing, to prove that a test would notice a missing one. */
void sim_disk_ignore_syncs(struct disk *disk);
void sim_disk_flip_bit(struct disk *disk, const char *name, uint64_t position);
uint64_t sim_disk_used_bytes(struct disk *disk);
