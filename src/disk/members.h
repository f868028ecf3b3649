/* The disks of the hot and the cold pool: finding them, choosing among them, watching them, and
 * changing which they are. Any thread may call it.
 *
 * 1. Whatever is acknowledged lies on M + 1 hot disks, so a start that misses at most M sees the
 *    newest of everything. With too few disks up for that, it lies on all but M; the others then
 *    count as lost until they have been repaired.
 * 2. A change of membership is on that many labels before anything relies on it.
 */
#pragma once

#include "base/json.h"
#include "disk/member.h"

enum {
    LOGICAL_SHARDS = 4096,
    ACTIVE_DISKS_MAX = 256, /* in each pool */
};

struct members;

struct tier_options {
    const char *disks;      /* where to look, separated by commas; may be NULL */
    const char *redundancy; /* NULL keeps what the labels say */
    uint64_t disk_bytes;    /* the most to put on each disk; 0 for no limit */
};

struct members_options {
    const struct disk_opener *opener;
    const struct clock *clock;
    struct tier_options tiers[TIERS];
    const char *default_disk; /* the hot pool, if none is listed */
    bool must_exist;          /* blank disks give ERR_NOT_FOUND instead of a new pool */
    bool salvage;             /* start even with more disks missing than the pool tolerates */
    size_t threads;           /* for writing to several disks at once; with none, they take turns */
    size_t ballast_bytes; /* kept on each hot disk, to be given up when something else fills it */
};

struct member_list {
    size_t count;
    struct member *items[PIECES_MAX];
};

/* Every member there has been. It only grows. */
struct member_roll {
    size_t count;
    struct member *const *items;
};

struct disk_wish {
    enum tier tier;
    uint16_t shard;
    enum claim claim;
    uint64_t bytes;             /* that each disk needs room for */
    struct member_list besides; /* disks to leave out */
};

/* assembly.c. What `options` points at must outlive the members. */
MUST_USE enum status members_open(const struct members_options *options, struct members **out,
                                  struct error *err);

/* shared.c: the same for a cluster, whose nodes all use the same disks. */
MUST_USE enum status members_open_shared(const struct members_options *options,
                                         struct members **out, struct error *err);
bool members_are_shared(struct members *members);

/* members.c */
void members_close(struct members *members); /* Accepts NULL. */
struct member_roll members_roll(struct members *members);
struct member *members_find(struct members *members, uint32_t id); /* or NULL */
uint64_t members_pool_id(const struct members *members);
struct redundancy members_redundancy(struct members *members, enum tier tier);
size_t members_count_active(struct members *members, enum tier tier);
/* Whether the start went on without proof that the metadata is the newest. */
bool members_is_salvaging(const struct members *members);
/* Rises whenever a disk joins, comes back or starts to leave. */
unsigned members_changes(const struct members *members);
/* Appends sentences to a JSON array: disks that share a device, or are listed but not members. */
void members_list_warnings(struct members *members, json_t *warnings);
/* Appends the paths of the tier's members that are not up. */
void members_name_down(struct members *members, enum tier tier, struct buf *out);
/* Calls `run` with each index below `count`, at once where that pays, and waits for them all. */
void members_in_parallel(struct members *members, size_t count,
                         void (*run)(void *context, size_t index), void *context);

/* placement.c */
size_t member_list_count_sound(const struct member_list *list);
bool members_has_room(struct members *members, struct member *member, uint64_t bytes,
                      enum claim claim);
/* Says how much room a checkpoint of the metadata needs, which is then kept free. */
void members_expect_metadata(struct members *members, uint64_t bytes);
/* The first `count` sound disks with room, or all of them, in the shard's rendezvous order. */
struct member_list members_rank(struct members *members, const struct disk_wish *wish,
                                size_t count);
/* The fewest replicas that anything is acknowledged with. */
size_t members_least_replicas(struct members *members);
/* Whether a write that has failed so many times is worth trying on other hot disks. */
bool members_has_alternative(struct members *members, size_t failures, enum status cause);
/* The hot disks for something that is written as replicas. */
MUST_USE enum status members_choose_replicas(struct members *members, uint16_t shard,
                                             enum claim claim, uint64_t bytes,
                                             struct member_list *out, struct error *err);
/* Whether replicas on these disks would be safer if they were written anew. */
bool members_could_do_better(struct members *members, const struct member_list *holders);

/* watch.c */
/* Notices disks that have gone or come back. Call it about once a second. */
void members_watch(struct members *members);
/* Gives up the ballast, so that metadata can be written. Returns whether there was any. */
bool members_drop_ballast(struct members *members);

/* changes.c. `which` is a member's path or id. */
MUST_USE enum status members_add(struct members *members, enum tier tier, const char *path,
                                 struct error *err);
MUST_USE enum status members_remove(struct members *members, const char *which, struct error *err);
/* `path` may be NULL, for a new disk where the old one was. */
MUST_USE enum status members_replace(struct members *members, const char *which, const char *path,
                                     struct error *err);
/* Call it once nothing lies on a member that is leaving or missing. */
MUST_USE enum status members_note_emptied(struct members *members, struct member *member,
                                          struct error *err);
/* Writes every label anew, in case one has rotted. */
MUST_USE enum status members_relabel(struct members *members, struct error *err);
