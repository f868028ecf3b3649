/* Chooses disks: rendezvous hashing of the logical shards, weighted by capacity. A disk that joins
 * or leaves changes the order of the others for no shard. */
#include "base/random.h"
#include "disk/members_internal.h"

#include <math.h>

static bool member_list_has(const struct member_list *list, const struct member *member)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] == member)
            return true;
    return false;
}

size_t member_list_count_sound(const struct member_list *list)
{
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++)
        count += member_is_sound(list->items[i]);
    return count;
}

bool members_has_room(struct members *members, struct member *member, uint64_t bytes,
                      enum claim claim)
{
    return member_has_room(member, bytes, claim, members->metadata_bytes);
}

void members_expect_metadata(struct members *members, uint64_t bytes)
{
    members->metadata_bytes = bytes;
}

struct bid {
    double score;
    struct member *member;
};

/* The chance that a disk scores highest is its share of all the capacity. */
static double score(const struct member *member, uint16_t shard)
{
    uint64_t hash = seeded_next(&(uint64_t){(uint64_t)member->id << 32 | shard});
    double uniform = ((double)(hash >> 12) + 0.5) / (double)(UINT64_C(1) << 52);
    return -(double)member->capacity_bytes / log(uniform);
}

static int compare_bids(const void *left, const void *right)
{
    const struct bid *a = left;
    const struct bid *b = right;
    return (a->score < b->score) - (a->score > b->score);
}

/* Adds members of one role and health to `out`, until it has `count`. */
static void fill(struct members *members, const struct disk_wish *wish, enum member_role role,
                 enum member_health health, size_t count, struct member_list *out)
{
    struct bid bids[MEMBERS_MAX];
    size_t bidders = 0;
    struct member_roll roll = members_roll(members);
    vec_each(member, &roll)
        if ((*member)->tier == wish->tier && (*member)->role == role &&
            (*member)->health == health && !(*member)->closing &&
            !member_list_has(&wish->besides, *member) && !member_list_has(out, *member))
            bids[bidders++] = (struct bid){score(*member, wish->shard), *member};
    qsort(bids, bidders, sizeof *bids, compare_bids);
    for (size_t i = 0; i < bidders && out->count < count; i++)
        if (members_has_room(members, bids[i].member, wish->bytes, wish->claim))
            out->items[out->count++] = bids[i].member;
}

struct member_list members_rank(struct members *members, const struct disk_wish *wish, size_t count)
{
    struct member_list out = {0};
    fill(members, wish, MEMBER_ACTIVE, MEMBER_UP, count, &out);
    return out;
}

static size_t replicas_wanted(struct members *members)
{
    return (size_t)members_redundancy(members, TIER_HOT).spare + 1;
}

size_t members_least_replicas(struct members *members)
{
    size_t wanted = replicas_wanted(members);
    size_t active = members_count_active(members, TIER_HOT);
    if (members->salvaging || active < wanted)
        return 1;
    return MIN(wanted, active - (wanted - 1));
}

static size_t count_sound(struct members *members)
{
    struct disk_wish anywhere = {.tier = TIER_HOT, .claim = CLAIM_METADATA};
    return members_rank(members, &anywhere, replicas_wanted(members)).count;
}

bool members_has_alternative(struct members *members, size_t failures, enum status cause)
{
    /* A file dies with its disk's absence, so the same disk will do if it is back. */
    size_t choices = members_count_active(members, TIER_HOT) + (cause == ERR_UNAVAILABLE);
    return failures < choices && failures <= SPARE_PIECES_MAX &&
           count_sound(members) >= members_least_replicas(members);
}

enum status members_choose_replicas(struct members *members, uint16_t shard, enum claim claim,
                                    uint64_t bytes, struct member_list *out, struct error *err)
{
    size_t wanted = replicas_wanted(members);
    struct disk_wish wish = {TIER_HOT, shard, MIN(claim, CLAIM_UPKEEP), bytes};
    *out = members_rank(members, &wish, wanted);
    wish.claim = claim;
    fill(members, &wish, MEMBER_ACTIVE, MEMBER_UP, wanted, out);
    /* Only a failure excuses fewer replicas. A want of space does not. */
    if (out->count < count_sound(members))
        return error_set(err, ERR_FULL, "the hot pool is full");
    size_t least = members_least_replicas(members);
    fill(members, &wish, MEMBER_LEAVING, MEMBER_UP, wanted, out);
    fill(members, &wish, MEMBER_ACTIVE, MEMBER_FAILING, least, out);
    fill(members, &wish, MEMBER_LEAVING, MEMBER_FAILING, least, out);
    if (out->count >= least)
        return OK;
    OWNED(buf_free) struct buf down = {0};
    members_name_down(members, TIER_HOT, &down);
    return error_set(err, ERR_UNAVAILABLE, "too few disks are left to write to; these are down: %s",
                     buf_text(&down));
}

bool members_could_do_better(struct members *members, const struct member_list *holders)
{
    size_t sound = member_list_count_sound(holders);
    size_t possible = count_sound(members);
    /* With a full set on sound disks, one more on a disk that is leaving must still go. */
    return sound < possible || (sound < holders->count && possible == replicas_wanted(members));
}
