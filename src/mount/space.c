#include "mount/space.h"

#include "base/clock.h"

#include <limits.h>

#define BLOCK_BYTES (4 * KIB)
#define UNKNOWN_BYTES (KIB * MIB * MIB) /* so that no program refuses to write */
#define FRESH_MS (5 * SECOND_MS)

static void refresh(struct space_gauge *gauge)
{
    json_auto_t *status = NULL;
    struct error err;
    enum status outcome = api_call(gauge->api, "GET", API_PATH("pool"), NULL, &status, &err);
    /* Each refusal is a line in the server's audit log. */
    gauge->due_ms = steady_ms() + (outcome == ERR_INVALID ? HOUR_MS : FRESH_MS);
    if (outcome != OK)
        return;
    const json_t *hot = json_array_get(json_object_get(status, "pools"), 0);
    gauge->capacity_bytes = (uint64_t)json_get_integer(hot, "capacity_bytes");
    gauge->free_bytes = (uint64_t)json_get_integer(hot, "free_bytes");
}

struct statvfs space_gauge_read(struct space_gauge *gauge)
{
    LOCKED(&gauge->lock);
    if (steady_ms() >= gauge->due_ms)
        refresh(gauge);
    bool is_known = gauge->capacity_bytes > 0;
    uint64_t free_blocks = (is_known ? gauge->free_bytes : UNKNOWN_BYTES) / BLOCK_BYTES;
    return (struct statvfs){
        .f_bsize = BLOCK_BYTES,
        .f_frsize = BLOCK_BYTES,
        .f_blocks = (is_known ? gauge->capacity_bytes : UNKNOWN_BYTES) / BLOCK_BYTES,
        .f_bfree = free_blocks,
        .f_bavail = free_blocks,
        .f_namemax = NAME_MAX,
    };
}
