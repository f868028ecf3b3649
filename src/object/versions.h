/* The versions of a name, and their locks. Any thread may call these.
 *
 * 1. The newest version is also the name's current object, unless it is a delete marker.
 * 2. An object that was there before versioning is its name's only version, "null". So the calls
 *    work in any bucket.
 * 3. A version goes only in a commit that requires its lock to be one that lets it go.
 * 4. A call that refuses with ERR_FENCED or ERR_INVALID has changed nothing in the batch.
 */
#pragma once

#include "object/buckets.h"

#define NULL_VERSION "null"

struct version_id {
    char text[33];
};

struct object_version {
    struct named_blob target; /* a delete marker has only a time */
    bool is_marker;
    struct object_lock lock;
    struct version_id id;
    bool is_latest;
    bool has_older;
};

/* Whether it has the form of an id. */
bool version_id_is_valid(struct view id);

/* Takes a version's first three fields, and gives it its id, and the bucket's default retention if
 * it has none. In a bucket that has never had versioning, a marker simply deletes the name. */
MUST_USE enum status version_add(struct meta_batch *batch, struct view name,
                                 struct object_version *version, struct error *err);

/* In these, a null `id` stands for the newest version, and ERR_NOT_FOUND says that there is none.
 */
MUST_USE enum status version_read(struct meta_batch *batch, struct arena *arena, struct view name,
                                  struct view id, struct object_version *out, struct error *err);
/* ERR_FENCED if its lock forbids it, here and in the next. */
MUST_USE enum status version_remove(struct meta_batch *batch, struct view name, struct view id,
                                    struct lock_warrant warrant, struct error *err);
MUST_USE enum status version_set_lock(struct meta_batch *batch, struct view name, struct view id,
                                      struct object_lock lock, struct lock_warrant warrant,
                                      struct error *err);
MUST_USE enum status version_set_attributes(struct meta_batch *batch, struct view name,
                                            struct view id, struct view attributes,
                                            struct error *err);

typedef bool version_visit(void *context, struct view name, const struct object_version *version);

struct version_range {
    struct view prefix;   /* of names, with at least a bucket and its slash */
    struct view from;     /* the first name */
    struct view after_id; /* if not null, `from` has only its versions that are older than this */
};

/* By name, and then from the newest to the oldest. */
MUST_USE enum status versions_scan(struct meta *meta, struct version_range range,
                                   version_visit *visit, void *context, struct error *err);

/* For the sweep of a dying bucket: removes the name's newest version, unless it has ever been
 * locked, and leaves the current object alone. `more` says whether others remain. */
MUST_USE enum status version_drop(struct meta_batch *batch, struct view name, bool *more,
                                  struct error *err);
