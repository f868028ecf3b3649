#include "volume/read_ahead.h"

enum {
    SLOTS = AHEAD_REGIONS + 2, /* also the region that is being read, and the one before */
    RUN_MIN_BLOCKS = 64,
};

struct slot {
    struct task load;
    pthread_mutex_t lock; /* guards the next four; the loader owns the last two */
    pthread_cond_t loaded;
    bool is_loading;
    struct place first;
    size_t count; /* 0 if it has nothing */
    uint8_t *bytes;
    struct segment_reader reader;
};

struct volume_ahead {
    struct executor *loaders;
    struct slot slots[SLOTS];
};

static void load(struct task *task)
{
    struct slot *slot = CONTAINER_OF(task, struct slot, load);
    if (slot->bytes == NULL)
        slot->bytes = mem_resize(NULL, REGION_BYTES);
    enum status status =
        segment_read(&slot->reader, slot->first, 0, slot->count * VOLUME_BLOCK_BYTES, slot->bytes,
                     &(struct error){0});
    LOCKED(&slot->lock);
    /* The read that wants the blocks meets the failure again, and reports it. */
    if (status != OK)
        slot->count = 0;
    slot->is_loading = false;
    pthread_cond_broadcast(&slot->loaded);
}

struct volume_ahead *volume_ahead_new(struct meta *meta, struct blobs *blobs)
{
    struct volume_ahead *ahead = mem_zeroed(sizeof *ahead);
    ahead->loaders = executor_start("volume-ahead", AHEAD_REGIONS);
    for (size_t i = 0; i < SLOTS; i++)
        ahead->slots[i] = (struct slot){{load},
                                        PTHREAD_MUTEX_INITIALIZER,
                                        PTHREAD_COND_INITIALIZER,
                                        .reader = {meta, blobs, true}};
    return ahead;
}

void volume_ahead_free(struct volume_ahead *ahead)
{
    if (ahead == NULL)
        return;
    executor_stop(ahead->loaders);
    for (size_t i = 0; i < SLOTS; i++) {
        segment_reader_free(&ahead->slots[i].reader);
        free(ahead->slots[i].bytes);
    }
    free(ahead);
}

void volume_ahead_request(struct volume_ahead *ahead, uint64_t region, const struct leaf *leaf)
{
    struct place first = {0};
    size_t longest = 0;
    for (size_t at = 0, count; at < REGION_BLOCKS; at += count) {
        count = leaf_run_at(leaf, at);
        if (count > longest) {
            first = leaf->places[at];
            longest = count;
        }
    }
    struct slot *slot = &ahead->slots[region % SLOTS];
    /* Its caller holds up every read and write, so it waits for nothing. */
    if (longest < RUN_MIN_BLOCKS || pthread_mutex_trylock(&slot->lock) != 0)
        return;
    if (!slot->is_loading) {
        slot->is_loading = true;
        slot->first = first;
        slot->count = longest;
        executor_submit(ahead->loaders, &slot->load);
    }
    pthread_mutex_unlock(&slot->lock);
}

static bool covers(const struct slot *slot, struct place first, size_t bytes)
{
    return first.segment == slot->first.segment && first.block >= slot->first.block &&
           first.block * VOLUME_BLOCK_BYTES + bytes <=
               (slot->first.block + slot->count) * VOLUME_BLOCK_BYTES;
}

bool volume_ahead_read(struct volume_ahead *ahead, uint64_t region, struct place first, size_t skip,
                       size_t size, uint8_t *to)
{
    struct slot *slot = &ahead->slots[region % SLOTS];
    LOCKED(&slot->lock);
    while (slot->is_loading && covers(slot, first, skip + size))
        pthread_cond_wait(&slot->loaded, &slot->lock);
    if (!covers(slot, first, skip + size))
        return false;
    memcpy(to, slot->bytes + (first.block - slot->first.block) * VOLUME_BLOCK_BYTES + skip, size);
    return true;
}
