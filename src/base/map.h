/* A hash map from bytes to pointers. It copies its keys. A zeroed map is ready to use. */
#pragma once

#include "base/buffer.h"

struct map {
    struct map_entry **buckets;
    size_t bucket_count;
    size_t count;
    uint64_t seed;
};

struct map_walk {
    size_t bucket;
    struct map_entry *next;
    struct view key;
    void *value;
};

/* A fixed-size value as a key. */
#define MAP_KEY(value) view_of(&(value), sizeof(value))

void *map_get(const struct map *map, struct view key);
/* These two return the value that the key had, or NULL. */
void *map_put(struct map *map, struct view key, void *value);
void *map_remove(struct map *map, struct view key);
/* Steps a zeroed `walk` through the entries. Only the current one may be removed meanwhile. */
bool map_next(const struct map *map, struct map_walk *walk);
void map_free(struct map *map);
/* Also passes every value to `release`. */
void map_free_with(struct map *map, void (*release)(void *value));
