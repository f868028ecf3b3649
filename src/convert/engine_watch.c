#include "convert/engine_watch.h"

#include "base/clock.h"

#define QUIET_MS (5 * MINUTE_MS)
#define WAIT_MAX_MS HOUR_MS

struct loads {
    int64_t first_ms;
    int64_t last_ms;
};

void engine_watch_note(struct engine_watch *watch, struct uuid table, int64_t now_ms)
{
    LOCKED(&watch->lock);
    struct loads *loads = map_get(&watch->tables, MAP_KEY(table));
    if (loads == NULL) {
        loads = mem_zeroed(sizeof *loads);
        loads->first_ms = now_ms;
        map_put(&watch->tables, MAP_KEY(table), loads);
    }
    loads->last_ms = now_ms;
}

bool engine_watch_holds_back(struct engine_watch *watch, struct uuid table, int64_t now_ms)
{
    LOCKED(&watch->lock);
    const struct loads *loads = map_get(&watch->tables, MAP_KEY(table));
    return loads != NULL && now_ms - loads->last_ms < QUIET_MS &&
           now_ms - loads->first_ms < WAIT_MAX_MS;
}

void engine_watch_renew(struct engine_watch *watch, struct uuid table, int64_t now_ms)
{
    LOCKED(&watch->lock);
    struct loads *loads = map_get(&watch->tables, MAP_KEY(table));
    if (loads != NULL)
        loads->first_ms = now_ms;
}

void engine_watch_trim(struct engine_watch *watch, int64_t now_ms)
{
    LOCKED(&watch->lock);
    for (struct map_walk walk = {0}; map_next(&watch->tables, &walk);)
        if (now_ms - ((const struct loads *)walk.value)->last_ms >= QUIET_MS)
            free(map_remove(&watch->tables, walk.key));
}

void engine_watch_free(struct engine_watch *watch)
{
    map_free_with(&watch->tables, free);
}
