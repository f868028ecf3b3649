/* Adds, removes and replaces disks while the pool is in use. Only the labels change here; the
 * store then moves the data. */
#include "base/log.h"
#include "disk/members_internal.h"

#include <inttypes.h>
#include <stdio.h>

struct candidates {
    struct candidate *items;
    size_t count;
    size_t capacity;
};

static void candidates_free(struct candidates *candidates)
{
    vec_each(candidate, candidates)
        candidate_free(candidate);
    vec_free(candidates);
}

static enum status check_remote_is_alone(const struct membership *membership, enum tier tier,
                                         struct error *err)
{
    vec_each(record, &membership->members)
        if (record->tier == tier && record->role == MEMBER_ACTIVE && disk_is_remote(record->path) &&
            membership_count_active(membership, tier) > 1)
            return error_set(err, ERR_INVALID,
                             "a pool is either folders or one S3 prefix, whose store supplies the "
                             "redundancy");
    return OK;
}

enum status membership_settle_redundancy(struct membership *membership, enum tier tier,
                                         const char *setting, struct error *err)
{
    size_t active = membership_count_active(membership, tier);
    struct redundancy *redundancy = &membership->tiers[tier].redundancy;
    if (setting != NULL && active > 0) {
        TRY(redundancy_parse(setting, redundancy, err));
        membership->tiers[tier].chosen = true;
    }
    if (!membership->tiers[tier].chosen &&
        redundancy_width(redundancy_default(active)) > redundancy_width(*redundancy))
        *redundancy = redundancy_default(active);
    TRY(check_remote_is_alone(membership, tier, err));
    if (active > ACTIVE_DISKS_MAX || membership->members.count > MEMBERS_MAX)
        return error_set(err, ERR_TOO_LARGE, "a pool has at most %d disks, and %d in its life",
                         ACTIVE_DISKS_MAX, MEMBERS_MAX);
    if (active < redundancy_width(*redundancy) && (active > 0 || tier == TIER_HOT))
        return error_set(err, ERR_INVALID, "%s needs %zu disks, and the %s pool would have %zu",
                         redundancy_format(*redundancy).text, redundancy_width(*redundancy),
                         tier_name(tier), active);
    return OK;
}

static enum status check_free(struct members *members, const struct candidate *candidate,
                              struct error *err)
{
    const struct label *label = &candidate->label;
    const char *path = candidate->disk->name;
    struct member *member = members_find(members, label->disk_id);
    if (label->disk_id == 0 && label->holds_data)
        return error_set(err, ERR_EXISTS, "%s holds data but has no label; empty it to use it here",
                         path);
    if (label->disk_id != 0 && label->pool_id != members->pool_id)
        return error_set(err, ERR_EXISTS, "%s belongs to another pool; empty it to use it here",
                         path);
    if (member != NULL && member->role != MEMBER_GONE)
        return error_set(err, ERR_EXISTS, "%s is the pool's disk %08" PRIx32 ", last seen at %s",
                         path, member->id, member->path);
    return OK;
}

static enum status open_newcomer(struct members *members, const char *path, struct candidate *out,
                                 struct error *err)
{
    struct member_roll roll = members_roll(members);
    vec_each(member, &roll)
        if ((*member)->health != MEMBER_MISSING && strcmp((*member)->path, path) == 0)
            return error_set(err, ERR_EXISTS, "%s is in the pool already", path);
    TRY(candidate_open(members, path, true, out, err));
    return check_free(members, out, err);
}

static void forget_stranger(struct members *members, const char *path)
{
    LOCKED(&members->warnings_lock);
    for (size_t i = json_array_size(members->strangers); i-- > 0;)
        if (view_is(json_view(json_array_get(members->strangers, i)), path))
            json_array_remove(members->strangers, i);
}

enum status members_enrol(struct members *members, struct membership *next, enum tier tier,
                          const char *const *paths, size_t count, struct error *err)
{
    OWNED(candidates_free) struct candidates newcomers = {0};
    for (size_t i = 0; i < count; i++) {
        struct member_record record;
        vec_push(&newcomers, (struct candidate){0});
        struct candidate *newcomer = vec_last(&newcomers);
        TRY(open_newcomer(members, paths[i], newcomer, err));
        TRY(candidate_describe(members, newcomer, tier, next, &record, err));
        membership_add(next, &record);
        newcomer->label.disk_id = record.id;
    }
    TRY(membership_settle_redundancy(next, tier, members->options.tiers[tier].redundancy, err));
    next->epoch = ++members->membership.epoch;
    /* Their labels come first, so that no label ever names a disk that does not know it. */
    vec_each(newcomer, &newcomers) {
        TRY(label_clear_data(newcomer->disk, err));
        TRY(label_write(newcomer->disk, newcomer->label.disk_id, next, err));
        label_prune(newcomer->disk,
                    label_name(next->pool_id, newcomer->label.disk_id, next->epoch));
        newcomer->label.epoch = next->epoch;
        newcomer->label.used_bytes = 0;
    }
    TRY(members_publish(members, next, err));
    vec_each(newcomer, &newcomers) {
        struct member *member = members_find(members, newcomer->label.disk_id);
        forget_stranger(members, member->path);
        members_attach(members, member, newcomer);
        member_set_health(member, MEMBER_UP, "it has joined the pool");
    }
    members->changes++;
    return OK;
}

enum status members_add(struct members *members, enum tier tier, const char *path,
                        struct error *err)
{
    LOCKED(&members->change_lock);
    OWNED(membership_free) struct membership next = membership_copy(&members->membership);
    return members_enrol(members, &next, tier, &path, 1, err);
}

/* Of two members at one path, the one that replaced the other is meant. */
static enum status find_active(struct membership *membership, const char *which,
                               struct member_record **out, struct error *err)
{
    OWNED(mem_release) char *resolved = realpath(which, NULL);
    bool leaving = false;
    vec_each(record, &membership->members) {
        char id[16];
        snprintf(id, sizeof id, "%08" PRIx32, record->id);
        if (strcmp(which, id) != 0 && strcmp(resolved ? resolved : which, record->path) != 0)
            continue;
        *out = record;
        if (record->role == MEMBER_ACTIVE)
            return OK;
        leaving |= record->role == MEMBER_LEAVING;
    }
    if (leaving)
        return error_set(err, ERR_CONFLICT, "%s is leaving the pool already", which);
    return error_set(err, ERR_NOT_FOUND,
                     "%s is not a disk of the pool; 'streamlake pool status' lists them", which);
}

enum status members_remove(struct members *members, const char *which, struct error *err)
{
    LOCKED(&members->change_lock);
    OWNED(membership_free) struct membership next = membership_copy(&members->membership);
    struct member_record *record = NULL;
    TRY(find_active(&next, which, &record, err));
    INVARIANT(record != NULL);
    record->role = MEMBER_LEAVING;
    TRY(membership_settle_redundancy(&next, record->tier, NULL, err));
    return members_publish(members, &next, err);
}

enum status members_replace(struct members *members, const char *which, const char *path,
                            struct error *err)
{
    /* The old disk may have been swapped a moment ago. */
    members_watch(members);
    LOCKED(&members->change_lock);
    OWNED(membership_free) struct membership next = membership_copy(&members->membership);
    struct member_record *record = NULL;
    TRY(find_active(&next, which, &record, err));
    INVARIANT(record != NULL);
    record->role = MEMBER_LEAVING;
    struct member *old = members_find(members, record->id);
    if (path == NULL && old->health != MEMBER_MISSING)
        return error_set(err, ERR_EXISTS,
                         "%s is still the old disk; put the new one there first, or name its path",
                         old->path);
    return members_enrol(members, &next, old->tier, &(const char *){path ? path : old->path}, 1,
                         err);
}

enum status members_note_emptied(struct members *members, struct member *member, struct error *err)
{
    LOCKED(&members->change_lock);
    OWNED(membership_free) struct membership next = membership_copy(&members->membership);
    struct member_record *record = membership_find(&next, member->id);
    if (record->role == MEMBER_ACTIVE) {
        record->vacated = member->health == MEMBER_MISSING;
        return members_publish(members, &next, err);
    }
    record->role = MEMBER_GONE;
    TRY(members_publish(members, &next, err));
    /* Its label stays, and leads a start that looks there to the other disks. */
    (void)!label_clear_data(&member->disk, &(struct error){0});
    member_detach(member);
    log_info("disk %s has left the pool", member->path);
    return OK;
}

enum status members_relabel(struct members *members, struct error *err)
{
    if (members_are_shared(members))
        return OK;
    LOCKED(&members->change_lock);
    OWNED(membership_free) struct membership next = membership_copy(&members->membership);
    return members_publish(members, &next, err);
}
