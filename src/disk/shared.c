/* A pool that the nodes of a cluster share: one remote disk in each tier, given by the settings.
 * It has no labels, as its membership cannot change. */
#include "base/random.h"
#include "disk/members_internal.h"

#include <stdio.h>

#define PROBE_FILES "ping"

enum {
    WATCHES_PER_PROBE = 10
};

static enum status probe(struct member *member, struct error *err)
{
    struct disk_name name = disk_name(PROBE_FILES, random_u64());
    TRY(disk_store(&member->disk, name.text, view_text("StreamLake\n"), err));
    return disk_remove(&member->disk, name.text, err);
}

static enum status describe(const struct members_options *options, struct membership *out,
                            struct error *err)
{
    for (enum tier tier = 0; tier < TIERS; tier++) {
        const char *url = options->tiers[tier].disks;
        struct member_record record = {FIRST_MEMBER_ID + tier, tier,
                                       .capacity_bytes = REMOTE_CAPACITY_BYTES};
        if (url == NULL && tier == TIER_COLD)
            out->tiers[tier].redundancy = redundancy_default(0);
        else if (url == NULL || !disk_is_remote(url) || strchr(url, ',') != NULL ||
                 snprintf(record.path, sizeof record.path, "%s", url) >= DISK_PATH_BYTES)
            return error_set(err, ERR_INVALID,
                             "with meta.url, pool.%s.disks must be one s3://BUCKET/PREFIX",
                             tier_name(tier));
        else
            membership_add(out, &record);
        TRY(membership_settle_redundancy(out, tier, options->tiers[tier].redundancy, err));
    }
    return OK;
}

static enum status attach(struct members *members, struct member *member, struct error *err)
{
    OWNED(candidate_free) struct candidate candidate = {0};
    const struct disk_opener *opener = members->options.opener;
    TRY(opener->open(opener, member->path, true, &candidate.disk, err));
    member->shared = true;
    members_attach(members, member, &candidate);
    if (member->tier == TIER_HOT)
        TRY(probe(member, err));
    member_set_health(member, MEMBER_UP, NULL);
    return OK;
}

enum status members_open_shared(const struct members_options *options, struct members **out,
                                struct error *err)
{
    OWNED(membership_free) struct membership membership = {0};
    TRY(describe(options, &membership, err));
    struct members *members = members_new(options);
    members_adopt(members, &membership);
    struct member_roll roll = members_roll(members);
    vec_each(member, &roll) {
        if (attach(members, *member, err) != OK) {
            members_close(members);
            return err->code;
        }
    }
    if (options->threads > 0)
        members->threads = executor_start("disk", options->threads);
    *out = members;
    return OK;
}

bool members_are_shared(struct members *members)
{
    return members->items[0]->shared;
}

/* A node that only reads must notice too that it is cut off. */
void members_watch_shared(struct members *members)
{
    bool due = ++members->watches % WATCHES_PER_PROBE == 0;
    struct member_roll roll = members_roll(members);
    vec_each(member, &roll)
        if ((due || (*member)->health != MEMBER_UP) && probe(*member, &(struct error){0}) == OK)
            member_set_health(*member, MEMBER_UP, "it is working again");
}
