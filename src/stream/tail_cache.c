#include "stream/tail_cache.h"

#include "base/thread.h"

/* In the ring, each payload follows one of these. */
struct slot {
    struct extent entry;
};

struct tail_cache {
    pthread_mutex_t lock;
    uint8_t *ring;
    size_t capacity;
    size_t head;      /* where the next slot goes */
    size_t oldest;    /* the first slot left from the lap before */
    size_t lap_end;   /* where that lap's slots end */
    struct map slots; /* by extent */
    struct tail_cache_counts counts;
};

struct tail_cache *tail_cache_new(size_t capacity_bytes)
{
    struct tail_cache *cache = mem_zeroed(sizeof *cache);
    pthread_mutex_init(&cache->lock, NULL);
    cache->ring = mem_resize(NULL, capacity_bytes);
    cache->capacity = capacity_bytes;
    return cache;
}

void tail_cache_free(struct tail_cache *cache)
{
    map_free(&cache->slots);
    free(cache->ring);
    free(cache);
}

static void evict_before(struct tail_cache *cache, size_t end)
{
    while (cache->oldest < MIN(end, cache->lap_end)) {
        struct slot slot;
        memcpy(&slot, cache->ring + cache->oldest, sizeof slot);
        map_remove(&cache->slots, MAP_KEY(slot.entry));
        cache->counts.bytes -= slot.entry.size;
        cache->oldest += sizeof slot + slot.entry.size;
    }
}

void tail_cache_add(struct tail_cache *cache, struct extent entry, struct view payload)
{
    struct slot slot = {entry};
    size_t size = sizeof slot + payload.size;
    if (size > cache->capacity / 2)
        return;
    LOCKED(&cache->lock);
    if (cache->head + size > cache->capacity) {
        evict_before(cache, cache->capacity);
        cache->lap_end = cache->head;
        cache->head = cache->oldest = 0;
    }
    evict_before(cache, cache->head + size);
    uint8_t *start = mempcpy(cache->ring + cache->head, &slot, sizeof slot);
    map_put(&cache->slots, MAP_KEY(entry), memcpy(start, payload.data, payload.size));
    cache->head += size;
    cache->counts.bytes += payload.size;
}

void tail_cache_clear(struct tail_cache *cache)
{
    LOCKED(&cache->lock);
    explicit_bzero(cache->ring, MAX(cache->head, cache->lap_end));
    map_free(&cache->slots);
    cache->head = cache->oldest = cache->lap_end = cache->counts.bytes = 0;
}

bool tail_cache_get(struct tail_cache *cache, struct extent entry, struct buf *payload)
{
    LOCKED(&cache->lock);
    const uint8_t *found = map_get(&cache->slots, MAP_KEY(entry));
    ++*(found ? &cache->counts.hits : &cache->counts.misses);
    if (found == NULL)
        return false;
    payload->size = 0;
    buf_put(payload, found, entry.size);
    return true;
}

struct tail_cache_counts tail_cache_counts(struct tail_cache *cache)
{
    LOCKED(&cache->lock);
    return cache->counts;
}
