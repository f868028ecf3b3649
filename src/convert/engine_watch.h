/* Which tables an engine may be in the middle of changing. Any thread may call these.
 *
 * A MERGE, UPDATE or DELETE fails if its files are compacted between its load and its commit, and
 * nothing tells it from a query. So the background waits for some time after a load, but not for
 * ever.
 */
#pragma once

#include "base/map.h"
#include "base/random.h"
#include "base/thread.h"

/* Start one zeroed but for its lock. */
struct engine_watch {
    pthread_mutex_t lock;
    struct map tables;
};

void engine_watch_note(struct engine_watch *watch, struct uuid table, int64_t now_ms);
bool engine_watch_holds_back(struct engine_watch *watch, struct uuid table, int64_t now_ms);
/* The table has had its compaction, so the next may wait in full again. */
void engine_watch_renew(struct engine_watch *watch, struct uuid table, int64_t now_ms);
/* Forgets the tables that have not been loaded lately. */
void engine_watch_trim(struct engine_watch *watch, int64_t now_ms);
void engine_watch_free(struct engine_watch *watch);
