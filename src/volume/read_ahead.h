/* Fetches the next regions' blocks while a device is read from front to back. Any thread may call
 * it. A segment's blocks never change, so no write can make what it holds out of date. */
#pragma once

#include "volume/segment.h"

enum {
    AHEAD_REGIONS = 2
};

struct volume_ahead;

struct volume_ahead *volume_ahead_new(struct meta *meta, struct blobs *blobs);
void volume_ahead_free(struct volume_ahead *ahead); /* Accepts NULL. */
/* Starts on the region's longest run of blocks, if that is long enough to gain from it. */
void volume_ahead_request(struct volume_ahead *ahead, uint64_t region, const struct leaf *leaf);
/* As segment_read. False if those blocks were not asked for, or cannot be had this way. */
bool volume_ahead_read(struct volume_ahead *ahead, uint64_t region, struct place first, size_t skip,
                       size_t size, uint8_t *to);
