/* There are two generations. What is used goes to the young one, and once that has half the room,
 * the old one is dropped. */
#include "table/memo.h"

#include "base/map.h"
#include "base/memory.h"
#include "base/thread.h"

enum {
    OVERHEAD_BYTES = 128
};

struct entry {
    size_t size;
    uint8_t bytes[];
};

struct memo {
    pthread_mutex_t lock;
    size_t capacity_bytes;
    size_t young_bytes;
    struct map young;
    struct map old;
};

struct memo *memo_new(size_t capacity_bytes)
{
    struct memo *memo = mem_zeroed(sizeof *memo);
    pthread_mutex_init(&memo->lock, NULL);
    memo->capacity_bytes = capacity_bytes;
    return memo;
}

void memo_clear(struct memo *memo)
{
    LOCKED(&memo->lock);
    map_free_with(&memo->young, free);
    map_free_with(&memo->old, free);
    memo->young_bytes = 0;
}

void memo_free(struct memo *memo)
{
    memo_clear(memo);
    free(memo);
}

/* These two need the lock. */

static struct entry *take(struct memo *memo, struct view name)
{
    struct entry *entry = map_remove(&memo->young, name);
    if (entry == NULL)
        return map_remove(&memo->old, name);
    memo->young_bytes -= entry->size + OVERHEAD_BYTES;
    return entry;
}

static void keep(struct memo *memo, struct view name, struct entry *entry)
{
    if (memo->young_bytes + entry->size + OVERHEAD_BYTES > memo->capacity_bytes / 2) {
        map_free_with(&memo->old, free);
        memo->old = memo->young;
        memo->young = (struct map){0};
        memo->young_bytes = 0;
    }
    map_put(&memo->young, name, entry);
    memo->young_bytes += entry->size + OVERHEAD_BYTES;
}

bool memo_get(struct memo *memo, struct view name, void *out, size_t size)
{
    LOCKED(&memo->lock);
    struct entry *entry = take(memo, name);
    if (entry == NULL)
        return false;
    keep(memo, name, entry);
    if (entry->size == size)
        memcpy(out, entry->bytes, size);
    return entry->size == size;
}

void memo_put(struct memo *memo, struct view name, struct view bytes)
{
    if (bytes.size > memo->capacity_bytes / 4)
        return;
    struct entry *entry = mem_resize(NULL, sizeof *entry + bytes.size);
    entry->size = bytes.size;
    memcpy(entry->bytes, bytes.data, bytes.size);
    LOCKED(&memo->lock);
    free(take(memo, name));
    keep(memo, name, entry);
}

void memo_forget(struct memo *memo, struct view name)
{
    LOCKED(&memo->lock);
    free(take(memo, name));
}
