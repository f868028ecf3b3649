/* Disks in memory that fail on demand. All their choices follow from the seed.
 *
 * The disks of one machine share its power and its count of operations, so the calls about faults
 * and power take any one of them. */
#pragma once

#include "disk/disk.h"

enum sim_fault {
    SIM_POWER_CUT, /* this operation and all later ones fail, until sim_disk_restart */
    SIM_KILL,      /* the same, but the restart keeps unsynced bytes visible, and still unsynced */
    SIM_ERROR,     /* this operation alone fails */
    SIM_ERROR_RUN, /* this operation and the next few fail */
};

/* The first disk of a new machine. Disks are named "sim0", "sim1" and so on. */
struct disk *sim_disk_new(uint64_t seed);
/* Another disk in the same machine. */
struct disk *sim_disk_beside(struct disk *disk);
/* Opens the machine's disks by name. */
const struct disk_opener *sim_disk_opener(struct disk *disk);

/* Strikes the nth create, append, sync or remove from now, counting from 1. */
void sim_disk_fail(struct disk *disk, unsigned nth, enum sim_fault fault);
bool sim_disk_fault_fired(struct disk *disk);
/* Cuts the power now, between two operations. */
void sim_disk_stop(struct disk *disk);
/* Drops, tears and reorders what was never synced, and lets the disks work again. */
void sim_disk_restart(struct disk *disk);
/* Makes syncs of files whose names start so do nothing, to prove that a test would notice. */
void sim_disk_ignore_syncs(struct disk *disk, const char *prefix);

/* These concern one disk. While it is unplugged, every call to it fails. */
void sim_disk_unplug(struct disk *disk, bool unplugged);
/* Fails each read that reaches past a position in files whose names start so. NULL ends that. */
void sim_disk_fail_reads(struct disk *disk, const char *prefix, uint64_t position);
void sim_disk_set_capacity(struct disk *disk, uint64_t bytes);
void sim_disk_wipe(struct disk *disk);
/* Gives `to` the synced contents of `from`, in place of its own. */
void sim_disk_copy(struct disk *from, struct disk *to);
void sim_disk_flip_bit(struct disk *disk, const char *name, uint64_t position);
/* Flips up to so many bits in each file. */
void sim_disk_rot(struct disk *disk, unsigned flips);
uint64_t sim_disk_used_bytes(struct disk *disk);
/* Since it was made. */
uint64_t sim_disk_written_bytes(struct disk *disk);
uint64_t sim_disk_read_bytes(struct disk *disk);
