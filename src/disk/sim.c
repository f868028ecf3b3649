#include "disk/sim.h"

#include "base/random.h"
#include "base/thread.h"

enum {
    SECTOR_BYTES = 512
};

struct node {
    char *name;
    struct buf bytes;
    size_t synced;
    bool removed;
    bool sync_failed; /* as on Linux, later syncs succeed without saving the bytes */
};

struct sim {
    struct disk disk;
    pthread_mutex_t lock;
    uint64_t random;
    VEC(struct node *) nodes;
    enum sim_fault fault;
    unsigned countdown;
    unsigned failures_left;
    bool fired;
    bool ignore_syncs;
};

struct sim_file {
    struct disk_file file;
    struct sim *sim;
    struct node *node;
    enum disk_mode mode;
};

static struct sim *sim_of(struct disk *disk)
{
    return CONTAINER_OF(disk, struct sim, disk);
}

static struct node *find(struct sim *sim, const char *name)
{
    vec_each(node, &sim->nodes)
        if (!(*node)->removed && strcmp((*node)->name, name) == 0)
            return *node;
    return NULL;
}

/* Whether this operation fails. One that fails may still take effect, unless the power is off. */
static bool strikes(struct sim *sim, bool *takes_effect)
{
    bool dead = sim->fault == SIM_POWER_CUT || sim->fault == SIM_KILL;
    *takes_effect = true;
    bool due = sim->countdown == 1;
    sim->countdown -= sim->countdown > 0;
    if (due) {
        sim->fired = true;
        sim->failures_left = sim->fault == SIM_ERROR_RUN ? 1 + seeded_below(&sim->random, 8) : 0;
    } else if (sim->fired && dead) {
        *takes_effect = false;
        return true;
    } else if (sim->failures_left > 0) {
        sim->failures_left--;
    } else {
        return false;
    }
    *takes_effect = seeded_below(&sim->random, 2) == 0;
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
    LOCKED(&sim->lock);
    struct node *node = find(sim, name);
    if (!disk_mode_creates(mode) && node == NULL)
        return error_set(err, ERR_NOT_FOUND, "%s does not exist", name);
    if (disk_mode_creates(mode)) {
        if (node != NULL)
            return error_set(err, ERR_IO, "%s exists", name);
        bool takes_effect;
        bool failed = strikes(sim, &takes_effect);
        node = mem_zeroed(sizeof *node);
        *node = (struct node){.name = mem_text(name), .removed = !takes_effect};
        vec_push(&sim->nodes, node);
        TRY(outcome(failed, err));
    }
    struct sim_file *file = mem_zeroed(sizeof *file);
    *file = (struct sim_file){{disk->ops, node->bytes.size}, sim, node, mode};
    *out = &file->file;
    return OK;
}

static enum status sim_remove(struct disk *disk, const char *name, struct error *err)
{
    struct sim *sim = sim_of(disk);
    LOCKED(&sim->lock);
    bool takes_effect;
    bool failed = strikes(sim, &takes_effect);
    struct node *node = find(sim, name);
    if (node != NULL && takes_effect)
        node->removed = true;
    return outcome(failed, err);
}

static enum status sim_list(struct disk *disk, disk_visit *visit, void *context, struct error *err)
{
    (void)err;
    struct sim *sim = sim_of(disk);
    LOCKED(&sim->lock);
    vec_each(node, &sim->nodes)
        if (!(*node)->removed)
            visit(context, (*node)->name);
    return OK;
}

static void sim_free(struct disk *disk)
{
    struct sim *sim = sim_of(disk);
    vec_each(node, &sim->nodes) {
        free((*node)->name);
        buf_free(&(*node)->bytes);
        free(*node);
    }
    vec_free(&sim->nodes);
    free(sim);
}

static enum status sim_append(struct disk_file *handle, struct view bytes, struct error *err)
{
    struct sim_file *file = CONTAINER_OF(handle, struct sim_file, file);
    LOCKED(&file->sim->lock);
    bool takes_effect;
    bool failed = strikes(file->sim, &takes_effect);
    if (failed)
        bytes.size = takes_effect ? seeded_below(&file->sim->random, bytes.size + 1) : 0;
    buf_put_view(&file->node->bytes, bytes);
    return outcome(failed, err);
}

/* Keeps all, none or a part of the unsynced tail, with holes where sectors never arrived. */
static void lose_unsynced(struct sim *sim, struct node *node)
{
    size_t unsynced = node->bytes.size - node->synced;
    uint64_t luck = seeded_below(&sim->random, 4);
    if (luck == 0)
        node->bytes.size = node->synced;
    if (luck == 1)
        node->bytes.size = node->synced + seeded_below(&sim->random, unsynced + 1);
    for (size_t at = node->synced, next; luck != 3 && at < node->bytes.size; at = next) {
        next = MIN((at / SECTOR_BYTES + 1) * SECTOR_BYTES, node->bytes.size);
        if (seeded_below(&sim->random, 4) == 0)
            memset(node->bytes.data + at, 0, next - at);
    }
    node->synced = node->bytes.size;
    node->sync_failed = false;
}

static enum status sim_sync(struct disk_file *handle, struct error *err)
{
    struct sim_file *file = CONTAINER_OF(handle, struct sim_file, file);
    struct sim *sim = file->sim;
    LOCKED(&sim->lock);
    bool takes_effect;
    bool failed = strikes(sim, &takes_effect);
    if (!failed && file->node->sync_failed && !disk_mode_creates(file->mode)) {
        lose_unsynced(sim, file->node);
        handle->size = file->node->bytes.size;
    }
    if (takes_effect && !file->node->sync_failed && !sim->ignore_syncs)
        file->node->synced = file->node->bytes.size;
    if (failed && sim->fault != SIM_KILL)
        file->node->sync_failed = true;
    return outcome(failed, err);
}

static enum status sim_read(struct disk_file *handle, uint64_t position, const struct iovec *parts,
                            int count, struct error *err)
{
    struct sim_file *file = CONTAINER_OF(handle, struct sim_file, file);
    LOCKED(&file->sim->lock);
    struct view bytes = buf_view(&file->node->bytes);
    for (int i = 0; i < count; position += parts[i++].iov_len) {
        if (position + parts[i].iov_len > bytes.size)
            return error_set(err, ERR_CORRUPT, "%s is cut short", file->node->name);
        if (parts[i].iov_len > 0)
            memcpy(parts[i].iov_base, bytes.data + position, parts[i].iov_len);
    }
    return OK;
}

static void sim_close(struct disk_file *handle)
{
    free(CONTAINER_OF(handle, struct sim_file, file));
}

static const struct disk_ops sim_ops = {
    .open = sim_open,
    .remove = sim_remove,
    .list = sim_list,
    .free = sim_free,
    .append = sim_append,
    .sync = sim_sync,
    .read = sim_read,
    .close = sim_close,
};

struct disk *sim_disk_new(uint64_t seed)
{
    struct sim *sim = mem_zeroed(sizeof *sim);
    sim->disk = (struct disk){&sim_ops, "simulated disk"};
    sim->random = seed;
    pthread_mutex_init(&sim->lock, NULL);
    return &sim->disk;
}

void sim_disk_fail(struct disk *disk, unsigned nth, enum sim_fault fault)
{
    struct sim *sim = sim_of(disk);
    LOCKED(&sim->lock);
    sim->countdown = nth;
    sim->fault = fault;
    sim->fired = false;
}

bool sim_disk_fault_fired(struct disk *disk)
{
    struct sim *sim = sim_of(disk);
    LOCKED(&sim->lock);
    return sim->fired;
}

void sim_disk_stop(struct disk *disk)
{
    struct sim *sim = sim_of(disk);
    LOCKED(&sim->lock);
    sim->countdown = 0;
    sim->fault = SIM_POWER_CUT;
    sim->fired = true;
}

void sim_disk_restart(struct disk *disk)
{
    struct sim *sim = sim_of(disk);
    LOCKED(&sim->lock);
    if (!sim->fired || sim->fault != SIM_KILL)
        vec_each(node, &sim->nodes)
            lose_unsynced(sim, *node);
    sim->countdown = 0;
    sim->failures_left = 0;
    sim->fired = false;
}

void sim_disk_ignore_syncs(struct disk *disk)
{
    struct sim *sim = sim_of(disk);
    LOCKED(&sim->lock);
    sim->ignore_syncs = true;
}

void sim_disk_flip_bit(struct disk *disk, const char *name, uint64_t position)
{
    struct sim *sim = sim_of(disk);
    LOCKED(&sim->lock);
    struct node *node = find(sim, name);
    ASSERT(node != NULL && position < node->bytes.size);
    node->bytes.data[position] ^= 1U << seeded_below(&sim->random, 8);
}

uint64_t sim_disk_used_bytes(struct disk *disk)
{
    struct sim *sim = sim_of(disk);
    LOCKED(&sim->lock);
    uint64_t total = 0;
    vec_each(node, &sim->nodes)
        total += (*node)->removed ? 0 : (*node)->bytes.size;
    return total;
}
