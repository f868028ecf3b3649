#include "base/map.h"

#include "base/memory.h"
#include "base/random.h"

#include <xxhash.h>

struct map_entry {
    struct map_entry *next;
    uint64_t hash;
    void *value;
    size_t key_size;
    uint8_t key[];
};

static uint64_t hash_key(const struct map *map, struct view key)
{
    return XXH3_64bits_withSeed(key.data, key.size, map->seed);
}

static struct map_entry **find_link(const struct map *map, struct view key, uint64_t hash)
{
    struct map_entry **link = &map->buckets[hash & (map->bucket_count - 1)];
    while (*link != NULL &&
           ((*link)->hash != hash || !view_equal(view_of((*link)->key, (*link)->key_size), key)))
        link = &(*link)->next;
    return link;
}

static void grow(struct map *map)
{
    /* Clients choose many of the keys, so they must not be able to predict collisions. */
    if (map->bucket_count == 0)
        map->seed = random_u64();
    size_t count = MAX(map->bucket_count * 2, 8);
    struct map_entry **buckets = (struct map_entry **)mem_zeroed(count * sizeof(void *));
    for (size_t i = 0; i < map->bucket_count; i++) {
        for (struct map_entry *entry = map->buckets[i], *next; entry != NULL; entry = next) {
            next = entry->next;
            entry->next = buckets[entry->hash & (count - 1)];
            buckets[entry->hash & (count - 1)] = entry;
        }
    }
    free((void *)map->buckets);
    map->buckets = buckets;
    map->bucket_count = count;
}

void *map_get(const struct map *map, struct view key)
{
    struct map_entry *entry = map->count ? *find_link(map, key, hash_key(map, key)) : NULL;
    return entry ? entry->value : NULL;
}

void *map_put(struct map *map, struct view key, void *value)
{
    if (map->count >= map->bucket_count)
        grow(map);
    uint64_t hash = hash_key(map, key);
    struct map_entry **link = find_link(map, key, hash);
    if (*link == NULL) {
        *link = mem_zeroed(sizeof **link + key.size);
        (*link)->hash = hash;
        (*link)->key_size = key.size;
        if (key.size > 0)
            memcpy((*link)->key, key.data, key.size);
        map->count++;
    }
    void *old = (*link)->value;
    (*link)->value = value;
    return old;
}

void *map_remove(struct map *map, struct view key)
{
    struct map_entry **link = map->count ? find_link(map, key, hash_key(map, key)) : NULL;
    if (link == NULL || *link == NULL)
        return NULL;
    struct map_entry *entry = *link;
    void *value = entry->value;
    *link = entry->next;
    free(entry);
    map->count--;
    return value;
}

bool map_next(const struct map *map, struct map_walk *walk)
{
    while (walk->next == NULL && walk->bucket < map->bucket_count)
        walk->next = map->buckets[walk->bucket++];
    if (walk->next == NULL)
        return false;
    walk->key = view_of(walk->next->key, walk->next->key_size);
    walk->value = walk->next->value;
    walk->next = walk->next->next;
    return true;
}

void map_free_with(struct map *map, void (*release)(void *value))
{
    for (size_t i = 0; i < map->bucket_count; i++) {
        for (struct map_entry *entry = map->buckets[i], *next; entry != NULL; entry = next) {
            next = entry->next;
            if (release != NULL)
                release(entry->value);
            free(entry);
        }
    }
    free((void *)map->buckets);
    *map = (struct map){0};
}

void map_free(struct map *map)
{
    map_free_with(map, NULL);
}
