/* Decides what a sealed PLog needs. It keeps every piece that can stay where it is. */
#include "store/move.h"

struct planner {
    struct members *members;
    const struct plog_record *record;
    int64_t given_up_ms;
};

enum standing {
    STAYS,
    LEAVES, /* sound, on a disk that is being emptied */
    LOST,
};

int layout_spare(struct members *members, const struct plog_layout *layout)
{
    int sound = 0;
    for (size_t i = 0; i < layout_width(layout); i++) {
        const struct member *member = members_find(members, layout->pieces[i].disk_id);
        sound += member != NULL && member->health == MEMBER_UP && !layout->pieces[i].damaged;
    }
    return sound - layout->shape.data;
}

static enum standing standing_of(const struct planner *planner, struct piece piece)
{
    const struct member *member = members_find(planner->members, piece.disk_id);
    if (member == NULL)
        return LOST;
    if (member->health != MEMBER_UP)
        return member->role == MEMBER_ACTIVE && member->down_since_ms > planner->given_up_ms ? STAYS
                                                                                             : LOST;
    if (piece.damaged)
        return LOST;
    return member->role == MEMBER_ACTIVE ? STAYS : LEAVES;
}

/* Shards have a fixed cost each, so a small PLog is cheaper as replicas. */
static struct redundancy best_shape(const struct planner *planner, enum tier tier)
{
    struct redundancy coded = members_redundancy(planner->members, tier);
    struct redundancy copied = {1, coded.spare};
    uint64_t size = planner->record->info.size;
    return piece_bytes(size, coded) * redundancy_width(coded) < size * redundancy_width(copied)
               ? coded
               : copied;
}

static struct disk_wish wish_for(const struct planner *planner, const struct plog_layout *layout)
{
    return (struct disk_wish){layout->tier, planner->record->shard, CLAIM_UPKEEP,
                              piece_bytes(planner->record->info.size, layout->shape)};
}

static void put_piece(struct move *move, size_t index, const struct member *member)
{
    move->to.pieces[index] = piece_on(member);
    move->fresh |= 1U << index;
}

static bool plan_anew(const struct planner *planner, enum tier tier, struct redundancy shape,
                      struct move *out)
{
    *out = (struct move){.to = {tier, shape}};
    struct disk_wish wish = wish_for(planner, &out->to);
    struct member_list disks = members_rank(planner->members, &wish, layout_width(&out->to));
    for (size_t i = 0; i < disks.count; i++)
        put_piece(out, i, disks.items[i]);
    return disks.count == layout_width(&out->to);
}

/* A damaged piece is made again on its own disk if that will do. Others need a disk with none. */
static struct member *find_home(const struct planner *planner, struct disk_wish *wish,
                                const struct piece *old)
{
    struct member *home = old ? members_find(planner->members, old->disk_id) : NULL;
    if (home != NULL && member_is_sound(home) &&
        members_has_room(planner->members, home, wish->bytes, wish->claim))
        return home;
    struct member_list found = members_rank(planner->members, wish, 1);
    if (found.count == 0)
        return NULL;
    /* In place of the disk that it leaves, which cannot be chosen anyway. */
    size_t at = 0;
    while (at < wish->besides.count && (wish->besides.items[at] != home || member_is_sound(home)))
        at++;
    if (at == PIECES_MAX)
        return NULL;
    wish->besides.count = MAX(wish->besides.count, at + 1);
    return wish->besides.items[at] = found.items[0];
}

/* Drops the replicas beyond those wanted, and keeps the soundest. */
static void trim(const struct planner *planner, struct plog_layout *layout, size_t wanted)
{
    while (layout_width(layout) > wanted) {
        size_t worst = 0;
        int worst_rank = -1;
        for (size_t i = 0; i < layout_width(layout); i++) {
            struct plog_layout alone = {.shape = {1, 0}, .pieces = {layout->pieces[i]}};
            int rank = (int)standing_of(planner, layout->pieces[i]) -
                       3 * layout_spare(planner->members, &alone);
            if (rank >= worst_rank) {
                worst = i;
                worst_rank = rank;
            }
        }
        layout->pieces[worst] = layout->pieces[layout->shape.spare--];
    }
}

static bool plan_mending(const struct planner *planner, struct move *out)
{
    const struct plog_layout *now = &planner->record->layout;
    struct plog_layout *to = &out->to;
    *out = (struct move){.to = *now};
    size_t wanted = layout_is_striped(now)
                        ? layout_width(now)
                        : (size_t)members_redundancy(planner->members, now->tier).spare + 1;
    trim(planner, to, wanted);
    struct disk_wish wish = wish_for(planner, to);
    for (size_t i = 0; i < layout_width(to); i++) {
        struct member *member = members_find(planner->members, to->pieces[i].disk_id);
        if (member != NULL)
            wish.besides.items[wish.besides.count++] = member;
    }
    /* With too few homes for all, a disk that is leaving goes first: its successor has come. */
    piece_set leaving = 0;
    for (size_t i = 0; i < layout_width(to); i++) {
        const struct member *member = members_find(planner->members, to->pieces[i].disk_id);
        leaving |= (piece_set)(member != NULL && member->role != MEMBER_ACTIVE) << i;
    }
    for (size_t turn = 0; turn < 2 * wanted; turn++) {
        size_t i = turn % wanted;
        bool exists = i < layout_width(to);
        if ((leaving >> i & 1) != (turn < wanted) ||
            (exists && standing_of(planner, to->pieces[i]) == STAYS))
            continue;
        const struct member *home = find_home(planner, &wish, exists ? &to->pieces[i] : NULL);
        if (home != NULL)
            put_piece(out, exists ? i : (size_t)++to->shape.spare, home);
    }
    return !layout_same_files(now, to);
}

static enum pool_job job_of(const struct planner *planner, const struct plog_layout *to)
{
    const struct plog_layout *now = &planner->record->layout;
    enum standing worst = STAYS;
    for (size_t i = 0; i < layout_width(now); i++)
        worst = MAX(worst, standing_of(planner, now->pieces[i]));
    if (worst == LOST || (now->tier == to->tier && now->shape.spare < to->shape.spare))
        return JOB_REBUILD;
    if (worst == LEAVES)
        return JOB_DRAIN;
    return now->tier != to->tier ? JOB_TIER : JOB_ENCODE;
}

static bool plan_in_tier(const struct planner *planner, struct move *out)
{
    const struct plog_layout *now = &planner->record->layout;
    struct redundancy shape = best_shape(planner, now->tier);
    bool reshapes = shape.data != now->shape.data ||
                    (layout_is_striped(now) && shape.spare != now->shape.spare);
    return (reshapes && plan_anew(planner, now->tier, shape, out)) || plan_mending(planner, out);
}

/* With too few disks up for a stripe it goes as replicas, and is encoded later. */
static bool plan_tiering(const struct planner *planner, enum tier tier, struct move *out)
{
    struct redundancy shape = best_shape(planner, tier);
    return plan_anew(planner, tier, shape, out) ||
           plan_anew(planner, tier, (struct redundancy){1, shape.spare}, out);
}

bool plan_move(struct pool *pool, const struct plog_record *record, enum tier tier,
               int64_t given_up_ms, struct move *out)
{
    struct planner planner = {pool->members, record, given_up_ms};
    if (!(tier != record->layout.tier && plan_tiering(&planner, tier, out)) &&
        !plan_in_tier(&planner, out))
        return false;
    out->job = job_of(&planner, &out->to);
    return true;
}

bool plan_shift(const struct plog_record *record, const struct member *from,
                const struct member *to, struct move *out)
{
    *out = (struct move){JOB_BALANCE, record->layout};
    for (size_t i = 0; i < layout_width(&record->layout); i++) {
        if (record->layout.pieces[i].disk_id == to->id)
            return false;
        if (record->layout.pieces[i].disk_id == from->id)
            put_piece(out, i, to);
    }
    return out->fresh != 0;
}
