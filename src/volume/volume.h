/* Block volumes and their snapshots, by name. Any thread may call these, except an event loop.
 *
 * 1. Each change is one commit. A snapshot or a clone only adds a reference to a tree.
 * 2. A snapshot is named VOLUME@NAME, never changes, and does not outlive its volume. A clone is
 *    a volume like any other, and needs nothing of its origin.
 */
#pragma once

#include "object/blob.h"

#define VOLUME_BLOCK_BYTES (4 * KIB)
#define VOLUME_MAX_BYTES (UINT64_C(1) << 48)

enum {
    VOLUME_SECTOR_BYTES = 512,   /* a size is a multiple of it */
    VOLUME_NAME_MAX_BYTES = 120, /* on each side of the '@' */
    VOLUME_SNAPSHOTS_MAX = 10000,
};

struct volume_name {
    char text[2 * VOLUME_NAME_MAX_BYTES + 2];
};

/* Who is writing, for people. Empty if nobody is. */
struct volume_writer {
    char text[200];
};

struct volume {
    struct volume_name name;
    uint64_t id;
    uint64_t size;
    uint64_t root;    /* of its tree; 0 while it is all holes */
    uint64_t version; /* rises with each change of the tree, and each snapshot */
    uint64_t blocks;  /* that are not holes, be they shared or not */
    uint64_t snapshots;
    int64_t created_ms;
    struct volume_name origin; /* what it was cloned from, or empty */
};

struct volume_list {
    struct volume *items;
    size_t count;
    size_t capacity;
};

static inline bool volume_is_snapshot(const struct volume *volume)
{
    return strchr(volume->name.text, '@') != NULL;
}

/* The volume's own name, from that or a snapshot's. */
static inline struct view volume_name_base(struct view name)
{
    return view_split(&name, '@');
}

struct volumes;

struct volumes *volumes_new(struct pool *pool, struct blobs *blobs);
void volumes_free(struct volumes *volumes); /* Accepts NULL. */
/* Releases what no volume needs any more, for a few seconds at most. One thread at a time. */
MUST_USE enum status volumes_reclaim(struct volumes *volumes, struct error *err);

/* Adds the volumes and snapshots whose names start so, in order. */
MUST_USE enum status volumes_list(struct volumes *volumes, struct view prefix,
                                  struct volume_list *out, struct error *err);
MUST_USE enum status volume_find(struct volumes *volumes, struct view name, struct volume *out,
                                 struct error *err);
MUST_USE enum status volume_find_writer(struct volumes *volumes, const struct volume *volume,
                                        struct volume_writer *out, struct error *err);

MUST_USE enum status volume_create(struct volumes *volumes, struct view name, uint64_t size,
                                   struct error *err);
/* These two take in at least every write that has been flushed. `snapshot` has no '@'. */
MUST_USE enum status volume_snapshot(struct volumes *volumes, struct view name,
                                     struct view snapshot, struct error *err);
MUST_USE enum status volume_clone(struct volumes *volumes, struct view origin, struct view name,
                                  struct error *err);
/* Shrinking and deleting give ERR_EXISTS while the volume has a writer. */
MUST_USE enum status volume_resize(struct volumes *volumes, struct view name, uint64_t size,
                                   bool may_shrink, struct error *err);
MUST_USE enum status volume_delete(struct volumes *volumes, struct view name, bool with_snapshots,
                                   struct error *err);
