/* The ordered, transactional key-value store: get, scan, and commit a batch under conditions.
 * Any thread may call it, except an event loop, since a call may wait for a disk or a network.
 *
 * Values are stored after a version byte, which these functions add, check and strip.
 */
#pragma once

#include "base/json.h"
#include "base/map.h"
#include "base/memory.h"
#include "meta/key.h"

struct meta {
    const struct meta_ops *ops;
};

/* A key's new value or its required one. A null value means that the key is absent. */
struct meta_change {
    struct view key;
    struct view value;
};

/* Changes to apply all at once. Start one as {.meta = meta}. */
struct meta_batch {
    struct meta *meta;
    struct map writes;     /* of struct meta_change */
    struct map conditions; /* likewise */
};

/* Returns whether to go on. The views end with the call, which may itself read the store. */
typedef bool meta_visit(void *context, struct view key, struct view value);

/* How well the store's own files are protected. Free `disk_ids`. */
struct meta_survey {
    int spare_replicas; /* how many more disks it can lose */
    bool could_do_better;
    VEC(uint32_t) disk_ids; /* those that it needs; one may be there twice */
};

struct meta_ops {
    /* Visits, in order and at one moment, the keys from `from` on that start with `prefix`. */
    enum status (*scan)(struct meta *meta, struct view prefix, struct view from, meta_visit *visit,
                        void *context, struct error *err);
    enum status (*get)(struct meta *meta, struct view key, struct buf *value, struct error *err);
    enum status (*commit)(struct meta *meta, const struct meta_batch *batch, struct error *err);
    enum status (*maintain)(struct meta *meta, bool rewrite, struct error *err);
    void (*survey)(struct meta *meta, struct meta_survey *out);
    void (*close)(struct meta *meta);
};

/* Replaces the contents of `value`, or gives ERR_NOT_FOUND. */
MUST_USE enum status meta_get(struct meta *meta, struct key key, struct buf *value,
                              struct error *err);
MUST_USE enum status meta_get_json(struct meta *meta, struct key key, json_t **out,
                                   struct error *err);
MUST_USE enum status meta_scan(struct meta *meta, struct key prefix, meta_visit *visit,
                               void *context, struct error *err);
MUST_USE enum status meta_scan_from(struct meta *meta, struct key prefix, struct key from,
                                    meta_visit *visit, void *context, struct error *err);
MUST_USE enum status meta_has_prefix(struct meta *meta, struct key prefix, bool *out,
                                     struct error *err);
/* Housekeeping that is too slow for a commit's path. Call it about once a second. */
MUST_USE enum status meta_maintain(struct meta *meta, struct error *err);
void meta_survey(struct meta *meta, struct meta_survey *out);
/* Writes the store's files anew, on the disks that are sound now. */
MUST_USE enum status meta_rewrite(struct meta *meta, struct error *err);
void meta_close(struct meta *meta); /* Accepts NULL. */
/* The error for a stored value that its owner cannot decode. */
enum status meta_damaged(struct error *err, const char *what);

/* Like meta_get, but it sees the batch's own writes, and the commit requires that the key is
 * still as it was read, or still absent. */
MUST_USE enum status batch_get(struct meta_batch *batch, struct key key, struct buf *value,
                               struct error *err);
MUST_USE enum status batch_get_json(struct meta_batch *batch, struct key key, json_t **out,
                                    struct error *err);
/* Makes the commit require a value that is known already. */
void batch_require(struct meta_batch *batch, struct key key, struct view value);
/* Takes a write back. */
void batch_forget(struct meta_batch *batch, struct key key);
void batch_put(struct meta_batch *batch, struct key key, struct view value);
void batch_put_json(struct meta_batch *batch, struct key key, const json_t *value);
void batch_delete(struct meta_batch *batch, struct key key);
/* Takes `count` numbers, never 0 and never given before, from a named counter. */
MUST_USE enum status batch_take_ids(struct meta_batch *batch, const char *counter, uint64_t count,
                                    uint64_t *first, struct error *err);
/* Applied and durable (OK), not applied (ERR_CONFLICT and others), or ERR_UNKNOWN_OUTCOME.
 * A commit of unknown outcome is settled once a later one succeeds: reads then tell which way. */
MUST_USE enum status batch_commit(struct meta_batch *batch, struct error *err);
/* Leaves the batch empty and usable. */
void batch_free(struct meta_batch *batch);
