/* The simulated disk's files, and how its operations fail. */
#include "base/random.h"
#include "disk/sim_internal.h"

#include <stdio.h>

enum {
    SECTOR_BYTES = 512
};

struct sim_file {
    struct disk_file file;
    struct sim *sim;
    struct node *node;
    enum disk_mode mode;
};

static struct sim_file *file_of(struct disk_file *handle)
{
    return CONTAINER_OF(handle, struct sim_file, file);
}

struct node *sim_find(struct sim *sim, const char *name)
{
    vec_each(node, &sim->nodes)
        if (!(*node)->removed && strcmp((*node)->name, name) == 0)
            return *node;
    return NULL;
}

struct node *sim_create(struct sim *sim, const char *name)
{
    struct node *node = mem_zeroed(sizeof *node);
    node->name = mem_text(name);
    vec_push(&sim->nodes, node);
    return node;
}

static void node_free(struct node *node)
{
    free(node->name);
    buf_free(&node->bytes);
    free(node);
}

void sim_collect(struct sim *sim)
{
    size_t kept = 0;
    vec_each(node, &sim->nodes) {
        if ((*node)->removed && (*node)->handles == 0)
            node_free(*node);
        else
            sim->nodes.items[kept++] = *node;
    }
    sim->nodes.count = kept;
}

uint64_t sim_used_bytes(const struct sim *sim)
{
    uint64_t total = 0;
    vec_each(node, &sim->nodes)
        total += (*node)->removed ? 0 : (*node)->bytes.size;
    return total;
}

static uint64_t free_bytes(const struct sim *sim)
{
    uint64_t used = sim_used_bytes(sim);
    return sim->capacity_bytes - MIN(used, sim->capacity_bytes);
}

/* Whether this operation fails. One that fails may still take effect, unless the power is off. */
static bool strikes(struct sim *sim, bool *takes_effect)
{
    struct machine *machine = sim->machine;
    bool dead = machine->fault == SIM_POWER_CUT || machine->fault == SIM_KILL;
    *takes_effect = !sim->unplugged;
    if (sim->unplugged)
        return true;
    bool due = machine->countdown == 1;
    machine->countdown -= machine->countdown > 0;
    if (due) {
        machine->fired = true;
        machine->failures_left =
            machine->fault == SIM_ERROR_RUN ? 1 + seeded_below(&machine->random, 8) : 0;
    } else if (machine->fired && dead) {
        *takes_effect = false;
        return true;
    } else if (machine->failures_left > 0) {
        machine->failures_left--;
    } else {
        return false;
    }
    *takes_effect = seeded_below(&machine->random, 2) == 0;
    return true;
}

static enum status outcome(bool failed, struct error *err)
{
    return failed ? error_set(err, ERR_IO, "simulated disk fault") : OK;
}

static enum status sim_open(struct disk *disk, const char *name, enum disk_mode mode,
                            struct disk_file **out, struct error *err)
{
    struct sim *sim = sim_of(disk);
    LOCKED(&sim->machine->lock);
    TRY(outcome(sim->unplugged, err));
    struct node *node = sim_find(sim, name);
    if (!disk_mode_creates(mode) && node == NULL)
        return error_set(err, ERR_NOT_FOUND, "%s/%s does not exist", disk->name, name);
    if (disk_mode_creates(mode)) {
        if (node != NULL)
            return error_set(err, ERR_IO, "%s/%s exists", disk->name, name);
        bool takes_effect;
        bool failed = strikes(sim, &takes_effect);
        node = sim_create(sim, name);
        node->removed = !takes_effect;
        TRY(outcome(failed, err));
    }
    struct sim_file *file = mem_zeroed(sizeof *file);
    *file = (struct sim_file){{disk->ops, node->bytes.size}, sim, node, mode};
    node->handles++;
    *out = &file->file;
    return OK;
}

static enum status sim_remove(struct disk *disk, const char *name, struct error *err)
{
    struct sim *sim = sim_of(disk);
    LOCKED(&sim->machine->lock);
    bool takes_effect;
    bool failed = strikes(sim, &takes_effect);
    struct node *node = sim_find(sim, name);
    if (node != NULL && takes_effect)
        node->removed = true;
    sim_collect(sim);
    return outcome(failed, err);
}

static enum status sim_list(struct disk *disk, disk_visit *visit, void *context, struct error *err)
{
    struct sim *sim = sim_of(disk);
    LOCKED(&sim->machine->lock);
    TRY(outcome(sim->unplugged, err));
    vec_each(node, &sim->nodes)
        if (!(*node)->removed)
            visit(context, (*node)->name, (*node)->bytes.size);
    return OK;
}

static enum status sim_measure(struct disk *disk, struct disk_space *out, struct error *err)
{
    struct sim *sim = sim_of(disk);
    LOCKED(&sim->machine->lock);
    *out = (struct disk_space){sim->capacity_bytes, free_bytes(sim)};
    return outcome(sim->unplugged, err);
}

static void sim_free(struct disk *disk)
{
    struct machine *machine = sim_of(disk)->machine;
    {
        LOCKED(&machine->lock);
        if (--machine->references > 0)
            return;
    }
    vec_each(sim, &machine->disks) {
        vec_each(node, &(*sim)->nodes)
            node_free(*node);
        vec_free(&(*sim)->nodes);
        free(*sim);
    }
    vec_free(&machine->disks);
    free(machine);
}

/* A real disk would refuse anything else. */
static void check_alignment(const struct sim_file *file, const void *memory, size_t size,
                            uint64_t position)
{
    ASSERT(file->mode == DISK_READ || file->mode == DISK_CREATE ||
           ((uintptr_t)memory | size | position) % DISK_BLOCK_BYTES == 0);
}

static enum status sim_append(struct disk_file *handle, struct view bytes, struct error *err)
{
    struct sim_file *file = file_of(handle);
    struct sim *sim = file->sim;
    check_alignment(file, bytes.data, bytes.size, 0);
    LOCKED(&sim->machine->lock);
    bool takes_effect;
    bool failed = strikes(sim, &takes_effect);
    if (failed)
        bytes.size = takes_effect ? seeded_below(&sim->machine->random, bytes.size + 1) : 0;
    uint64_t room = free_bytes(sim);
    buf_put(&file->node->bytes, bytes.data, MIN(bytes.size, room));
    sim->written_bytes += bytes.size;
    if (bytes.size > room)
        return error_set(err, ERR_FULL, "%s has no space left", sim->name);
    return outcome(failed, err);
}

/* Keeps all, none or a part of the unsynced tail, with holes where sectors never arrived. */
void sim_lose_unsynced(struct machine *machine, struct node *node)
{
    size_t unsynced = node->bytes.size - node->synced;
    uint64_t luck = seeded_below(&machine->random, 4);
    if (luck == 0)
        node->bytes.size = node->synced;
    if (luck == 1)
        node->bytes.size = node->synced + seeded_below(&machine->random, unsynced + 1);
    for (size_t at = node->synced, next; luck != 3 && at < node->bytes.size; at = next) {
        next = MIN((at / SECTOR_BYTES + 1) * SECTOR_BYTES, node->bytes.size);
        if (seeded_below(&machine->random, 4) == 0)
            memset(node->bytes.data + at, 0, next - at);
    }
    node->synced = node->bytes.size;
    node->sync_failed = false;
}

static bool is_named(const struct node *node, const char *prefix)
{
    return prefix != NULL && view_starts_with(view_text(node->name), view_text(prefix));
}

static enum status sim_sync(struct disk_file *handle, struct error *err)
{
    struct sim_file *file = file_of(handle);
    struct node *node = file->node;
    struct machine *machine = file->sim->machine;
    LOCKED(&machine->lock);
    bool takes_effect;
    bool failed = strikes(file->sim, &takes_effect);
    if (!failed && node->sync_failed && !disk_mode_creates(file->mode)) {
        sim_lose_unsynced(machine, node);
        handle->size = node->bytes.size;
    }
    bool ignored = is_named(node, machine->ignored_syncs);
    if (takes_effect && !node->sync_failed && !ignored)
        node->synced = node->bytes.size;
    if (failed && machine->fault != SIM_KILL)
        node->sync_failed = true;
    return outcome(failed, err);
}

static enum status sim_read(struct disk_file *handle, uint64_t position, const struct iovec *parts,
                            int count, struct error *err)
{
    struct sim_file *file = file_of(handle);
    struct sim *sim = file->sim;
    LOCKED(&sim->machine->lock);
    TRY(outcome(sim->unplugged, err));
    struct view bytes = buf_view(&file->node->bytes);
    for (int i = 0; i < count; position += parts[i++].iov_len) {
        check_alignment(file, parts[i].iov_base, parts[i].iov_len, position);
        if (position + parts[i].iov_len > bytes.size)
            return error_set(err, ERR_CORRUPT, "%s/%s is cut short", sim->name, file->node->name);
        TRY(outcome(is_named(file->node, sim->unreadable) &&
                        position + parts[i].iov_len > sim->unreadable_from,
                    err));
        if (parts[i].iov_len > 0)
            memcpy(parts[i].iov_base, bytes.data + position, parts[i].iov_len);
        sim->read_bytes += parts[i].iov_len;
    }
    return OK;
}

static void sim_close(struct disk_file *handle)
{
    struct sim_file *file = file_of(handle);
    LOCKED(&file->sim->machine->lock);
    file->node->handles--;
    free(file);
}

static const struct disk_ops sim_ops = {
    .open = sim_open,
    .remove = sim_remove,
    .list = sim_list,
    .measure = sim_measure,
    .free = sim_free,
    .append = sim_append,
    .sync = sim_sync,
    .read = sim_read,
    .close = sim_close,
};

static enum status open_by_name(const struct disk_opener *opener, const char *path, bool create,
                                struct disk **out, struct error *err)
{
    (void)create;
    struct machine *machine = CONTAINER_OF(opener, struct machine, opener);
    LOCKED(&machine->lock);
    vec_each(sim, &machine->disks) {
        if (strcmp((*sim)->name, path) == 0 && !(*sim)->unplugged) {
            machine->references++;
            *out = &(*sim)->disk;
            return OK;
        }
    }
    return error_set(err, ERR_NOT_FOUND, "there is no disk %s", path);
}

static struct disk *add_disk(struct machine *machine)
{
    struct sim *sim = mem_zeroed(sizeof *sim);
    LOCKED(&machine->lock);
    snprintf(sim->name, sizeof sim->name, "sim%zu", machine->disks.count);
    sim->disk = (struct disk){&sim_ops, sim->name, machine->disks.count};
    sim->machine = machine;
    sim->capacity_bytes = KIB * KIB * MIB;
    machine->references++;
    vec_push(&machine->disks, sim);
    return &sim->disk;
}

struct disk *sim_disk_new(uint64_t seed)
{
    struct machine *machine = mem_zeroed(sizeof *machine);
    machine->opener.open = open_by_name;
    machine->random = seed;
    pthread_mutex_init(&machine->lock, NULL);
    return add_disk(machine);
}

struct disk *sim_disk_beside(struct disk *disk)
{
    return add_disk(sim_of(disk)->machine);
}

const struct disk_opener *sim_disk_opener(struct disk *disk)
{
    return &sim_of(disk)->machine->opener;
}
