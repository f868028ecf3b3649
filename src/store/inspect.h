/* Looks for what is lost, damaged or left over. Runs on the thread that moves pieces. */
#pragma once

#include "store/pool.h"

/* scrub.c. These mark a sealed PLog's bad pieces as damaged, and add their number to `*found`. A
 * PLog that is gone is no failure. The first reads every byte, and the second only the sizes. */
MUST_USE enum status scrub_plog(struct pool *pool, uint64_t id, uint64_t *found, struct error *err);
MUST_USE enum status scrub_sizes(struct pool *pool, uint64_t id, uint64_t *found,
                                 struct error *err);

/* audit.c. Compares the disks' listings with the metadata. It marks the pieces that are gone, and
 * removes the files that nothing names. */
MUST_USE enum status audit_pool(struct pool *pool, uint64_t *found, struct error *err);
/* The files of PLogs that are gone, which an audit has yet to remove. Any thread may count. */
MUST_USE enum status audit_count_orphans(struct pool *pool, size_t *count, struct error *err);
