/* Keeps groups' membership in metadata, on a thread of its own, so that no caller waits for it. */
#pragma once

#include "base/thread.h"
#include "meta/meta.h"

enum {
    KEY_GROUP = 'z' /* name */
};

struct group_store;

/* These fill a map of groups by name. The second leaves out one that it cannot read. */
MUST_USE enum status group_store_load(struct meta *meta, struct map *out, struct error *err);
void group_store_load_one(struct meta *meta, struct view name, struct map *out);
void saved_groups_free(struct map *groups);

struct group_store *group_store_start(struct meta *meta);
/* Finishes what it was given. */
void group_store_stop(struct group_store *store);
/* A null value removes the group. */
void group_store_save(struct group_store *store, struct view name, struct view value);
/* Runs `task` once every save so far has been tried. One that failed is tried again with the next:
 * groups go on even when the disk is full, and a stale record only costs a rebalance. */
void group_store_then(struct group_store *store, struct task *task);
