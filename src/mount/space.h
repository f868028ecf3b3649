/* What df shows: the hot pool's disks, for a user who may see them. Any thread may call it. */
#pragma once

#include "base/thread.h"
#include "client/api.h"

#include <sys/statvfs.h>

struct space_gauge {
    struct api *api; /* no other code may make its admin calls meanwhile */
    pthread_mutex_t lock;
    int64_t due_ms;
    uint64_t capacity_bytes;
    uint64_t free_bytes;
};

struct statvfs space_gauge_read(struct space_gauge *gauge);
