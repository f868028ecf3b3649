/* Notices disks that go and come back, and keeps ballast on them. Runs on a background thread. */
#include "base/random.h"
#include "disk/members_internal.h"

static bool has_file(struct member *member, const char *name, struct error *err)
{
    OWNED(disk_close) struct disk_file *file = NULL;
    return disk_open(&member->disk, name, DISK_READ, &file, err) == OK;
}

static bool is_labelled_as(const struct members *members, const struct member *member,
                           const struct label *label)
{
    return label->pool_id == members->pool_id && label->disk_id == member->id;
}

static void check_present(struct member *member)
{
    struct error err;
    enum status status = member_check_label(member, &err);
    if (status == OK || status == ERR_UNAVAILABLE)
        return;
    member_set_health(member, MEMBER_MISSING, err.message);
    member_detach(member);
}

static void look_for(struct members *members, struct member *member)
{
    OWNED(candidate_free) struct candidate candidate = {0};
    if (candidate_open(members, member->path, false, &candidate, &(struct error){0}) != OK ||
        !is_labelled_as(members, member, &candidate.label))
        return;
    members->membership.epoch = MAX(members->membership.epoch, candidate.label.epoch);
    members_attach(members, member, &candidate);
}

/* A new label both proves that it takes writes and brings it up to date. */
static void try_to_revive(struct members *members, struct member *member)
{
    struct error err;
    members->membership.epoch++;
    if (members_write_label(members, member, &members->membership, &err) != OK)
        return;
    if (member->vacated) {
        OWNED(membership_free) struct membership next = membership_copy(&members->membership);
        membership_find(&next, member->id)->vacated = false;
        if (members_publish(members, &next, &err) != OK)
            return;
    }
    member_set_health(member, MEMBER_UP, "it is working again");
    members->changes++;
}

/* One that left while it was away still takes itself for a member, and could mislead a start. */
static void dismiss(struct members *members, struct member *member)
{
    OWNED(candidate_free) struct candidate candidate = {0};
    struct error err;
    if (member->dismissed || disk_is_remote(member->path) ||
        candidate_open(members, member->path, false, &candidate, &err) != OK)
        return;
    const struct member_record *said = membership_find(&candidate.label.membership, member->id);
    member->dismissed = !is_labelled_as(members, member, &candidate.label) ||
                        (said != NULL && said->role == MEMBER_GONE);
    if (member->dismissed)
        return;
    members->membership.epoch = MAX(members->membership.epoch, candidate.label.epoch) + 1;
    member->dismissed = label_write(candidate.disk, member->id, &members->membership, &err) == OK;
}

static void keep_ballast(struct members *members, struct member *member)
{
    size_t size = members->options.ballast_bytes;
    struct error err;
    if (size == 0 || member->tier != TIER_HOT || disk_is_remote(member->path) ||
        has_file(member, BALLAST_FILE, &err) ||
        !members_has_room(members, member, size, CLAIM_UPKEEP))
        return;
    /* Zeros would take no room on a file system that compresses. */
    OWNED(buf_free) struct buf noise = {0};
    for (uint64_t state = member->id; noise.size < size;)
        buf_put_u64(&noise, seeded_next(&state));
    (void)!disk_store(&member->disk, BALLAST_FILE, buf_view(&noise), &err);
}

void members_watch(struct members *members)
{
    LOCKED(&members->change_lock);
    if (members_are_shared(members)) {
        members_watch_shared(members);
        return;
    }
    struct member_roll roll = members_roll(members);
    vec_each(each, &roll) {
        struct member *member = *each;
        if (member->role == MEMBER_GONE) {
            dismiss(members, member);
            continue;
        }
        if (member->health != MEMBER_MISSING)
            check_present(member);
        if (member->health == MEMBER_MISSING)
            look_for(members, member);
        if (member->health == MEMBER_FAILING)
            try_to_revive(members, member);
        if (member_is_sound(member))
            keep_ballast(members, member);
    }
}

bool members_drop_ballast(struct members *members)
{
    bool dropped = false;
    struct error err;
    struct member_roll roll = members_roll(members);
    vec_each(member, &roll)
        if (has_file(*member, BALLAST_FILE, &err))
            dropped |= disk_remove(&(*member)->disk, BALLAST_FILE, &err) == OK;
    return dropped;
}
