/* The newest frames of the streams that are being read at their end, in a ring of fixed size. Only
 * appends fill it, so a consumer of old data cannot flush it. Any thread may call it. */
#pragma once

#include "store/plog.h"

struct streams;
struct tail_cache;

struct tail_cache_counts {
    size_t bytes;
    uint64_t hits; /* of frames, since the start */
    uint64_t misses;
};

struct tail_cache *tail_cache_new(size_t capacity_bytes);
void tail_cache_free(struct tail_cache *cache);
void tail_cache_add(struct tail_cache *cache, struct extent entry, struct view payload);
void tail_cache_clear(struct tail_cache *cache);
/* On a hit, replaces the contents of `payload`. */
bool tail_cache_get(struct tail_cache *cache, struct extent entry, struct buf *payload);
struct tail_cache_counts tail_cache_counts(struct tail_cache *cache);
struct tail_cache *streams_tail_cache(struct streams *streams);
