/* Pieces of objects in a fixed amount of memory, and reading ahead. Any thread may call it. */
#pragma once

#include "mount/remote.h"

struct piece_cache;

/* One version of an object. */
struct object_version {
    uint64_t id; /* no other bytes ever have it */
    const char *key;
    struct etag etag;
    uint64_t size;
};

struct piece_cache *piece_cache_new(struct remote *remote);
void piece_cache_free(struct piece_cache *cache);
/* The range must lie within the object. */
MUST_USE int piece_cache_read(struct piece_cache *cache, const struct object_version *version,
                              uint64_t start, size_t size, uint8_t *to);
