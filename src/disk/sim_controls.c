/* What a test does to simulated disks. */
#include "base/random.h"
#include "disk/sim_internal.h"

void sim_disk_fail(struct disk *disk, unsigned nth, enum sim_fault fault)
{
    struct machine *machine = sim_of(disk)->machine;
    LOCKED(&machine->lock);
    machine->countdown = nth;
    machine->fault = fault;
    machine->failures_left = 0;
    machine->fired = false;
}

bool sim_disk_fault_fired(struct disk *disk)
{
    struct machine *machine = sim_of(disk)->machine;
    LOCKED(&machine->lock);
    return machine->fired;
}

void sim_disk_stop(struct disk *disk)
{
    struct machine *machine = sim_of(disk)->machine;
    LOCKED(&machine->lock);
    machine->countdown = 0;
    machine->fault = SIM_POWER_CUT;
    machine->fired = true;
}

void sim_disk_restart(struct disk *disk)
{
    struct machine *machine = sim_of(disk)->machine;
    LOCKED(&machine->lock);
    if (!machine->fired || machine->fault != SIM_KILL)
        vec_each(sim, &machine->disks)
            vec_each(node, &(*sim)->nodes)
                sim_lose_unsynced(machine, *node);
    machine->countdown = 0;
    machine->failures_left = 0;
    machine->fired = false;
}

void sim_disk_ignore_syncs(struct disk *disk, const char *prefix)
{
    struct machine *machine = sim_of(disk)->machine;
    LOCKED(&machine->lock);
    machine->ignored_syncs = prefix;
}

void sim_disk_unplug(struct disk *disk, bool unplugged)
{
    struct sim *sim = sim_of(disk);
    LOCKED(&sim->machine->lock);
    sim->unplugged = unplugged;
}

void sim_disk_fail_reads(struct disk *disk, const char *prefix, uint64_t position)
{
    struct sim *sim = sim_of(disk);
    LOCKED(&sim->machine->lock);
    sim->unreadable = prefix;
    sim->unreadable_from = position;
}

void sim_disk_set_capacity(struct disk *disk, uint64_t bytes)
{
    struct sim *sim = sim_of(disk);
    LOCKED(&sim->machine->lock);
    sim->capacity_bytes = bytes;
}

void sim_disk_wipe(struct disk *disk)
{
    struct sim *sim = sim_of(disk);
    LOCKED(&sim->machine->lock);
    vec_each(node, &sim->nodes)
        (*node)->removed = true;
    sim_collect(sim);
}

void sim_disk_copy(struct disk *from, struct disk *to)
{
    sim_disk_wipe(to);
    struct sim *source = sim_of(from);
    LOCKED(&source->machine->lock);
    vec_each(node, &source->nodes) {
        if ((*node)->removed)
            continue;
        struct node *copy = sim_create(sim_of(to), (*node)->name);
        buf_put(&copy->bytes, (*node)->bytes.data, (*node)->synced);
        copy->synced = copy->bytes.size;
    }
}

static void flip(struct sim *sim, struct node *node, uint64_t position)
{
    node->bytes.data[position] ^= 1U << seeded_below(&sim->machine->random, 8);
}

void sim_disk_flip_bit(struct disk *disk, const char *name, uint64_t position)
{
    struct sim *sim = sim_of(disk);
    LOCKED(&sim->machine->lock);
    struct node *node = sim_find(sim, name);
    ASSERT(node != NULL && position < node->bytes.size);
    flip(sim, node, position);
}

void sim_disk_rot(struct disk *disk, unsigned flips)
{
    struct sim *sim = sim_of(disk);
    LOCKED(&sim->machine->lock);
    vec_each(node, &sim->nodes)
        for (unsigned i = 0; i < flips && (*node)->bytes.size > 0; i++)
            flip(sim, *node, seeded_below(&sim->machine->random, (*node)->bytes.size));
}

uint64_t sim_disk_used_bytes(struct disk *disk)
{
    struct sim *sim = sim_of(disk);
    LOCKED(&sim->machine->lock);
    return sim_used_bytes(sim);
}

uint64_t sim_disk_written_bytes(struct disk *disk)
{
    struct sim *sim = sim_of(disk);
    LOCKED(&sim->machine->lock);
    return sim->written_bytes;
}

uint64_t sim_disk_read_bytes(struct disk *disk)
{
    struct sim *sim = sim_of(disk);
    LOCKED(&sim->machine->lock);
    return sim->read_bytes;
}
