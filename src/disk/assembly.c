/* Finds a pool's disks at the start, or makes a new pool of blank ones. The settings only say where
 * to look: the labels say which disks there are, and where they were last seen. */
#include "base/arena.h"
#include "base/log.h"
#include "base/random.h"
#include "disk/members_internal.h"

#include <stdio.h>

/* A place that has been looked at. */
struct place {
    const char *path;
    enum tier tier;
    bool listed;
    struct candidate found; /* empty if it could not be read */
    struct error failure;
};

struct assembly {
    struct members *members;
    struct arena arena;
    VEC(struct place) places;
    struct membership membership;
};

static void assembly_free(struct assembly *assembly)
{
    vec_each(place, &assembly->places)
        candidate_free(&place->found);
    vec_free(&assembly->places);
    membership_free(&assembly->membership);
    arena_free(&assembly->arena);
}

static bool was_looked_at(const struct assembly *assembly, const char *path)
{
    OWNED(mem_release) char *resolved = realpath(path, NULL);
    vec_each(place, &assembly->places)
        if (strcmp(place->path, path) == 0 ||
            (place->found.disk && strcmp(place->found.disk->name, resolved ? resolved : path) == 0))
            return true;
    return false;
}

/* A disk that cannot be read is only missing. One that is in use, or too new, stops the start. */
static enum status look_at(struct assembly *assembly, struct place place, struct error *err)
{
    if (candidate_open(assembly->members, place.path, false, &place.found, &place.failure) != OK)
        candidate_free(&place.found);
    else
        place.failure.code = OK;
    vec_push(&assembly->places, place);
    *err = place.failure;
    bool fatal = err->code == ERR_EXISTS || err->code == ERR_UNSUPPORTED ||
                 err->code == ERR_INVALID || err->code == ERR_TOO_LARGE;
    return fatal && place.listed ? err->code : OK;
}

static enum status look_at_listed(struct assembly *assembly, enum tier tier, struct error *err)
{
    const struct members_options *options = &assembly->members->options;
    struct view rest = view_text(options->tiers[tier].disks);
    if (rest.data == NULL && tier == TIER_HOT)
        return look_at(assembly, (struct place){options->default_disk, tier, .listed = true}, err);
    while (rest.data != NULL) {
        const char *path = arena_text(&assembly->arena, view_trim(view_split(&rest, ',')));
        if (path[0] == 0)
            continue;
        if (was_looked_at(assembly, path))
            return error_set(err, ERR_INVALID, "%s is listed twice", path);
        TRY(look_at(assembly, (struct place){path, tier, .listed = true}, err));
    }
    return OK;
}

static bool is_formed(const struct place *place)
{
    return place->found.label.epoch > EPOCH_FORMING;
}

static size_t count_votes(const struct assembly *assembly, uint64_t pool_id)
{
    size_t votes = 0;
    vec_each(place, &assembly->places)
        votes += place->found.label.disk_id != 0 && place->found.label.pool_id == pool_id;
    return votes;
}

/* The place that speaks for the pool, or NULL if there is none yet. */
static const struct place *elect(const struct assembly *assembly)
{
    const struct place *winner = NULL;
    vec_each(place, &assembly->places)
        if (is_formed(place) &&
            (winner == NULL || count_votes(assembly, place->found.label.pool_id) >
                                   count_votes(assembly, winner->found.label.pool_id)))
            winner = place;
    return winner;
}

static enum status add_founder(struct assembly *assembly, struct place *place, struct error *err)
{
    struct member_record record;
    if (place->found.disk == NULL)
        TRY(candidate_open(assembly->members, place->path, true, &place->found, err));
    TRY(candidate_describe(assembly->members, &place->found, TIER_HOT, &assembly->membership,
                           &record, err));
    membership_add(&assembly->membership, &record);
    place->found.label.disk_id = record.id;
    return OK;
}

/* A disk with data and no label was a pool by itself, and its PLogs lie on the first member. */
static enum status find_heir(struct assembly *assembly, struct place **out, struct error *err)
{
    vec_each(place, &assembly->places) {
        if (place->failure.code != OK && place->failure.code != ERR_NOT_FOUND)
            return (*err = place->failure).code;
        if (place->found.label.holds_data && (*out != NULL || place->tier != TIER_HOT))
            return error_set(err, ERR_EXISTS, "%s holds data of another pool", place->path);
        if (place->found.label.holds_data)
            *out = place;
    }
    if (*out == NULL && assembly->members->options.must_exist)
        return error_set(err, ERR_NOT_FOUND, "no disk of the pool was found");
    return OK;
}

static enum status found_pool(struct assembly *assembly, struct error *err)
{
    struct membership *membership = &assembly->membership;
    struct place *heir = NULL;
    TRY(find_heir(assembly, &heir, err));
    if (heir != NULL)
        TRY(add_founder(assembly, heir, err));
    vec_each(place, &assembly->places)
        if (place->tier == TIER_HOT && place != heir)
            TRY(add_founder(assembly, place, err));
    TRY(membership_settle_redundancy(membership, TIER_HOT,
                                     assembly->members->options.tiers[TIER_HOT].redundancy, err));
    TRY(membership_settle_redundancy(membership, TIER_COLD, NULL, err));
    membership->pool_id = random_u64();
    while (membership->epoch++ <= EPOCH_FORMING) {
        vec_each(place, &assembly->places) {
            struct label *label = &place->found.label;
            if (place->tier != TIER_HOT)
                continue;
            TRY(label_write(place->found.disk, label->disk_id, membership, err));
            label_prune(place->found.disk,
                        label_name(membership->pool_id, label->disk_id, membership->epoch));
            label->pool_id = membership->pool_id;
            label->epoch = membership->epoch;
            membership_merge(&label->membership, membership);
        }
    }
    return OK;
}

static struct place *place_of(const struct assembly *assembly, uint32_t disk_id)
{
    vec_each(place, &assembly->places)
        if (place->found.label.disk_id == disk_id &&
            place->found.label.pool_id == assembly->membership.pool_id)
            return place;
    return NULL;
}

/* Disks trade places, so one that is lacking may be where another was. */
static const char *next_lead(struct assembly *assembly)
{
    bool lacking = false;
    vec_each(record, &assembly->membership.members)
        lacking |= record->role != MEMBER_GONE && place_of(assembly, record->id) == NULL;
    vec_each(record, &assembly->membership.members)
        if (lacking && record->role != MEMBER_GONE && !was_looked_at(assembly, record->path))
            return arena_printf(&assembly->arena, "%s", record->path);
    return NULL;
}

/* Merges the labels, and follows them to disks that the settings do not list. */
static enum status gather(struct assembly *assembly, const struct place *elected, struct error *err)
{
    uint64_t pool_id = assembly->membership.pool_id = elected->found.label.pool_id;
    const char *elected_path = elected->path;
    for (size_t i = 0; i < assembly->places.count; i++) {
        struct place *place = &assembly->places.items[i];
        const struct label *label = &place->found.label;
        bool ours = label->disk_id != 0 && label->pool_id == pool_id;
        if (!ours && place->listed && is_formed(place))
            return error_set(err, ERR_EXISTS, "%s belongs to another pool than %s does",
                             place->path, elected_path);
        bool is_copy = ours && place_of(assembly, label->disk_id) != place;
        if (is_copy && place->listed)
            return error_set(err, ERR_EXISTS, "%s and %s are copies of one disk", place->path,
                             place_of(assembly, label->disk_id)->path);
        if (ours && !is_copy)
            membership_merge(&assembly->membership, &label->membership);
        const char *lead = i + 1 == assembly->places.count ? next_lead(assembly) : NULL;
        if (lead != NULL)
            TRY(look_at(assembly, (struct place){lead}, err));
    }
    if (assembly->membership.members.count == 0)
        return error_set(err, ERR_CORRUPT, "the label of %s is damaged, and there is no other",
                         elected_path);
    return OK;
}

/* Notes where the disks are now, and how large. */
static void update_records(struct assembly *assembly)
{
    vec_each(record, &assembly->membership.members) {
        struct place *place = place_of(assembly, record->id);
        struct member_record now;
        if (place == NULL)
            continue;
        assembly->membership.epoch = MAX(assembly->membership.epoch, place->found.label.epoch);
        record->vacated = false;
        snprintf(record->path, sizeof record->path, "%s", place->found.disk->name);
        if (candidate_describe(assembly->members, &place->found, record->tier,
                               &assembly->membership, &now, &(struct error){0}) == OK)
            record->capacity_bytes = now.capacity_bytes;
    }
}

/* Returns whether every label is current. */
static bool attach_all(struct assembly *assembly)
{
    struct members *members = assembly->members;
    bool current = true;
    struct member_roll roll = members_roll(members);
    vec_each(member, &roll) {
        struct place *place = place_of(assembly, (*member)->id);
        if (place == NULL || (*member)->role == MEMBER_GONE)
            continue;
        current &= is_formed(place) &&
                   membership_equal(&place->found.label.membership, &members->membership);
        members_attach(members, *member, &place->found);
        member_set_health(*member, MEMBER_UP, NULL);
    }
    return current;
}

static enum status check_missing(struct assembly *assembly, struct error *err)
{
    struct members *members = assembly->members;
    OWNED(buf_free) struct buf names = {0};
    size_t missing = 0;
    struct member_roll roll = members_roll(members);
    vec_each(member, &roll) {
        if ((*member)->role == MEMBER_GONE || (*member)->health != MEMBER_MISSING)
            continue;
        const char *why = "it is empty, or another disk";
        vec_each(place, &assembly->places)
            if (place->failure.code != OK && strcmp(place->path, (*member)->path) == 0)
                why = place->failure.message;
        log_warn("disk %s is missing: %s", (*member)->path, why);
        if ((*member)->tier == TIER_HOT && !(*member)->vacated)
            buf_printf(&names, "%s%s", missing++ ? ", " : "", (*member)->path);
    }
    struct redundancy redundancy = members_redundancy(members, TIER_HOT);
    members->salvaging = missing > redundancy.spare;
    if (!members->salvaging || members->options.salvage)
        return OK;
    return error_set(err, ERR_UNAVAILABLE,
                     "%s tolerates %d missing disks, but the hot pool lacks %zu: %s; bring them "
                     "back, or set pool.salvage=true to serve what is left",
                     redundancy_format(redundancy).text, redundancy.spare, missing,
                     buf_text(&names));
}

/* Applies the settings that may change a pool: its redundancy, and a cold pool that is new. */
static enum status apply_settings(struct assembly *assembly, bool labels_current, struct error *err)
{
    struct members *members = assembly->members;
    OWNED(membership_free) struct membership next = membership_copy(&members->membership);
    for (enum tier tier = 0; tier < TIERS; tier++)
        TRY(membership_settle_redundancy(&next, tier, members->options.tiers[tier].redundancy,
                                         err));
    bool never_had_cold = true;
    vec_each(record, &next.members)
        never_had_cold &= record->tier != TIER_COLD;
    OWNED(vec_free) VEC(const char *) cold = {0};
    vec_each(place, &assembly->places) {
        struct member *member = members_find(members, place->found.label.disk_id);
        bool is_member = member != NULL && member->health != MEMBER_MISSING;
        bool unreadable = place->failure.code != OK && place->failure.code != ERR_NOT_FOUND;
        const char *path = place->found.disk ? place->found.disk->name : place->path;
        if (place->tier == TIER_COLD && never_had_cold)
            vec_push(&cold, place->path);
        else if (place->listed && !is_member && !unreadable)
            json_array_append_new(members->strangers, json_lossy_string(view_text(path)));
        candidate_free(&place->found);
    }
    if (cold.count > 0)
        return members_enrol(members, &next, TIER_COLD, cold.items, cold.count, err);
    if (labels_current && membership_equal(&next, &members->membership))
        return OK;
    return members_publish(members, &next, err);
}

static enum status assemble(struct assembly *assembly, struct error *err)
{
    for (enum tier tier = 0; tier < TIERS; tier++)
        TRY(look_at_listed(assembly, tier, err));
    const struct place *elected = elect(assembly);
    TRY(elected ? gather(assembly, elected, err) : found_pool(assembly, err));
    update_records(assembly);
    OWNED(membership_free) struct membership adopted = membership_copy(&assembly->membership);
    members_adopt(assembly->members, &adopted);
    bool labels_current = attach_all(assembly);
    TRY(check_missing(assembly, err));
    return apply_settings(assembly, labels_current, err);
}

enum status members_open(const struct members_options *options, struct members **out,
                         struct error *err)
{
    OWNED(assembly_free) struct assembly assembly = {members_new(options)};
    struct members *members = assembly.members;
    if (assemble(&assembly, err) != OK) {
        members_close(members);
        return err->code;
    }
    if (options->threads > 0)
        members->threads = executor_start("disk", options->threads);
    *out = members;
    return OK;
}
