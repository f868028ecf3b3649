/* The threads that streams are dealt to, round-robin. They own no data, so their number can change
 * at any time. A number that is set online is kept in metadata, and wins over the configured one.
 */
#pragma once

#include "base/thread.h"
#include "meta/meta.h"

enum {
    WORKERS_MAX = 256,
    KEY_WORKERS = 'y', /* (nothing) */
};

struct streams;
struct workers;

struct worker_count {
    size_t running;
    bool set_online;
};

MUST_USE enum status workers_start(struct meta *meta, size_t configured, struct workers **out,
                                   struct error *err);
/* Runs what is queued. Accepts NULL. */
void workers_stop(struct workers *workers);
struct workers *streams_workers(struct streams *streams);

/* One stream's tasks run in the order that they were submitted. It does not block. */
void workers_submit(struct workers *workers, uint64_t stream, struct task *task);
struct worker_count workers_count(struct workers *workers);
/* Blocks until the new workers have taken over. 0 goes back to the configured number. */
MUST_USE enum status workers_set_count(struct workers *workers, size_t count, struct error *err);
