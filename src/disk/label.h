/* The label on each disk: which disk of which pool it is, and the pool's whole membership.
 *
 * 1. The identity is in the file's name, so it outlives damage to the file's bytes.
 * 2. Members are only ever added, and a member's role only ever advances. So labels of any age can
 *    be merged, and a stale disk takes nothing back.
 */
#pragma once

#include "disk/disk.h"
#include "disk/redundancy.h"

enum {
    DISK_PATH_BYTES = 1024,
    MEMBERS_MAX = 1024, /* those that have left count too */
    FIRST_MEMBER_ID = 1,
    /* A pool holds nothing until all its disks have been given a later label than this. */
    EPOCH_FORMING = 1,
};

enum tier {
    TIER_HOT,
    TIER_COLD,
    TIERS,
};

enum member_role {
    MEMBER_ACTIVE,
    MEMBER_LEAVING, /* takes nothing new, and is being emptied */
    MEMBER_GONE,
};

struct member_record {
    uint32_t id;
    enum tier tier;
    enum member_role role;
    bool vacated; /* it is missing, but all that it held has been rebuilt elsewhere */
    uint64_t capacity_bytes;
    char path[DISK_PATH_BYTES]; /* where it was last seen */
};

struct membership {
    uint64_t pool_id;
    uint64_t epoch;
    struct {
        struct redundancy redundancy;
        bool chosen; /* or else it follows the number of disks */
    } tiers[TIERS];
    VEC(struct member_record) members; /* in order of id */
};

/* What a disk says about itself. Free its membership. */
struct label {
    uint32_t disk_id; /* 0 if it has no label */
    uint64_t pool_id;
    uint64_t epoch;
    struct membership membership; /* empty if the label's bytes are damaged */
    bool holds_data;
    uint64_t used_bytes;
};

const char *tier_name(enum tier tier);

void membership_free(struct membership *membership);
struct membership membership_copy(const struct membership *membership);
struct member_record *membership_find(const struct membership *membership, uint32_t id);
void membership_add(struct membership *membership, const struct member_record *record);
void membership_merge(struct membership *into, const struct membership *other);
/* Whether they agree in all but their epochs. */
bool membership_equal(const struct membership *a, const struct membership *b);
size_t membership_count_active(const struct membership *membership, enum tier tier);

struct disk_name label_name(uint64_t pool_id, uint32_t disk_id, uint64_t epoch);
MUST_USE enum status label_read(struct disk *disk, struct label *out, struct error *err);
MUST_USE enum status label_write(struct disk *disk, uint32_t disk_id,
                                 const struct membership *membership, struct error *err);
/* Removes the other labels, where it can. One that stays does no harm. */
void label_prune(struct disk *disk, struct disk_name kept);
/* Removes the data and the ballast. */
MUST_USE enum status label_clear_data(struct disk *disk, struct error *err);
