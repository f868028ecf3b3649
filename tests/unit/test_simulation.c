/* Seeded lives of a pool: work and upkeep, struck by power cuts, kills, failed writes and syncs,
 * rot, full disks, and disks that are wiped, unplugged or put back to an earlier state. Disks are
 * harmed only as far as the pool's own status says that it can bear.
 *
 * STREAMLAKE_TEST_SEEDS=COUNT and STREAMLAKE_TEST_FIRST_SEED=N choose the lives. */
#include "pool_rig.h"
#include "store/agenda.h"

#include <inttypes.h>
#include <stdio.h>

#define ROOMY_BYTES (KIB * KIB * MIB)

enum {
    STEPS = 70,
    QUICK_SEEDS = 48,
};

static const struct pool_shape shapes[] = {
    {6, "ec:4+2"},
    {7, "ec:4+2"},
    {3, "replica:3"},
    {4, "ec:2+1", 3, "ec:2+1"},
    {6, "ec:3+2", 3, "replica:3"},
    {2, "replica:2"},
    {4, "replica:2"},
    {1, "replica:1", 1, "replica:1"},
};

/* How often a fault struck with each job on the agenda, and last during reclaim. */
static unsigned struck[JOBS + 1];

struct life {
    struct pool_rig *rig;
    uint64_t random;
    bool armed;
    bool fatal; /* the fault that is armed ends the process */
    bool full;
    int hidden_harm; /* disks that are harmed in ways that the pool may not have noticed */
    bool harmed[RIG_DISKS_MAX];
    struct disk *old_copy;
    size_t old_copy_of;
};

static uint64_t pick(struct life *life, uint64_t bound)
{
    return seeded_below(&life->random, bound);
}

static struct lake *lake_of(struct life *life)
{
    return &life->rig->rig->lake;
}

static void arm(struct life *life, unsigned within)
{
    enum sim_fault fault = (enum sim_fault)pick(life, SIM_ERROR_RUN + 1);
    life->armed = true;
    life->fatal = fault == SIM_POWER_CUT || fault == SIM_KILL;
    sim_disk_fail(life->rig->disks[0], 1 + (unsigned)pick(life, within), fault);
}

static void disarm(struct life *life)
{
    life->armed = false;
    sim_disk_fail(life->rig->disks[0], 0, SIM_ERROR);
}

static bool has_fired(struct life *life)
{
    return life->armed && sim_disk_fault_fired(life->rig->disks[0]);
}

static void set_full(struct life *life, bool full)
{
    life->full = full;
    for (size_t i = 0; i < life->rig->disk_count; i++) {
        struct disk *disk = life->rig->disks[i];
        uint64_t room = pick(life, 4) == 0 ? pick(life, 8 * KIB) : pick(life, 600 * KIB);
        sim_disk_set_capacity(disk, full ? sim_disk_used_bytes(disk) + room : ROOMY_BYTES);
    }
}

/* Starts again after the process has ended, and may be struck in that too. */
static enum status recover(struct life *life, struct error *err)
{
    for (int attempt = 0;; attempt++) {
        lake_close(lake_of(life));
        sim_disk_restart(life->rig->disks[0]);
        disarm(life);
        if (attempt < 2 && pick(life, 3) == 0)
            arm(life, 40);
        enum status status = pool_rig_open(life->rig, err);
        if (status == OK && !has_fired(life))
            break;
        if (!has_fired(life) && !life->full)
            return error_prefix(err, "recover");
        if (!has_fired(life))
            set_full(life, false);
    }
    disarm(life);
    return check_holdings(life->rig, err);
}

static enum status cut_power(struct life *life, struct error *err)
{
    sim_disk_stop(life->rig->disks[0]);
    return recover(life, err);
}

static enum status tend(struct life *life, struct error *err)
{
    struct lake *lake = lake_of(life);
    int64_t now_ms = life->rig->rig->now_ms;
    OWNED(agenda_free) struct agenda agenda = {0};
    struct agenda_rules rules = {now_ms - MINUTE_MS, now_ms - DAY_MS, 80, true, &(struct map){0}};
    members_watch(lake->members);
    TRY(agenda_draw(&lake->pool, &rules, &agenda, err));
    if (agenda.items.count > 0 && !life->armed && pick(life, 2) == 0)
        arm(life, 30 * (unsigned)agenda.items.count);
    bool had_fired = has_fired(life);
    enum status status = keeper_tend(lake->keeper, &(bool){0}, err);
    for (size_t i = 0; i < agenda.items.count && has_fired(life) && !had_fired; i++)
        struck[agenda.items.items[i].job] +=
            i == 0 || agenda.items.items[i].job != agenda.items.items[i - 1].job;
    return status;
}

static enum status maintain(struct life *life, struct error *err)
{
    const int64_t waits_ms[] = {SECOND_MS, 11 * SECOND_MS, 2 * MINUTE_MS, 2 * HOUR_MS, 2 * DAY_MS};
    bool had_fired = has_fired(life);
    enum status status =
        rig_maintain(life->rig->rig, waits_ms[pick(life, COUNT_OF(waits_ms))], err);
    struck[JOBS] += has_fired(life) && !had_fired;
    return status;
}

static struct member *member_at(struct life *life, size_t disk)
{
    struct member_roll roll = members_roll(lake_of(life)->members);
    vec_each(member, &roll)
        if ((*member)->role == MEMBER_ACTIVE &&
            strcmp((*member)->path, life->rig->disks[disk]->name) == 0)
            return *member;
    return NULL;
}

static enum status harm(struct life *life, struct error *err)
{
    size_t victim = pick(life, life->rig->disk_count);
    if (life->old_copy != NULL && pick(life, 2) == 0)
        victim = life->old_copy_of;
    struct disk *disk = life->rig->disks[victim];
    if (life->armed || member_at(life, victim) == NULL || life->harmed[victim] ||
        pool_rig_tolerance(life->rig) <= life->hidden_harm)
        return OK;
    life->harmed[victim] = true;
    life->hidden_harm++;
    uint64_t way = pick(life, 4);
    if (way == 0)
        sim_disk_rot(disk, 1 + (unsigned)pick(life, 6));
    else if (way == 1)
        sim_disk_unplug(disk, true);
    else if (life->old_copy != NULL && victim == life->old_copy_of)
        sim_disk_copy(life->old_copy, disk);
    else
        sim_disk_wipe(disk);
    /* Until the pool notices, it writes to files that are gone. */
    if (!life->full)
        TRY(hold_records(life->rig, PLAIN_TOPIC, 1, err));
    TRY(check_holdings(life->rig, err));
    return cut_power(life, err);
}

static enum status heal(struct life *life, struct error *err)
{
    struct members *members = lake_of(life)->members;
    disarm(life);
    set_full(life, false);
    for (size_t i = 0; i < life->rig->disk_count; i++)
        sim_disk_unplug(life->rig->disks[i], false);
    members_watch(members);
    for (size_t i = 0; i < life->rig->disk_count; i++) {
        const struct member *member = member_at(life, i);
        if (member != NULL && member->health == MEMBER_MISSING) {
            sim_disk_wipe(life->rig->disks[i]);
            TRY(members_replace(members, member->path, NULL, err));
        }
    }
    TRY(pool_rig_settle(life->rig, true, err));
    json_auto_t *status = pool_rig_status(life->rig);
    const char *problem = json_string_value(json_array_get(json_object_get(status, "problems"), 0));
    if (problem != NULL)
        return error_set(err, ERR_CORRUPT, "after healing: %s", problem);
    memset(life->harmed, 0, sizeof life->harmed);
    life->hidden_harm = 0;
    return OK;
}

/* Lists it in the settings too, as the manual asks. */
static const char *new_disk(struct life *life, enum tier tier)
{
    const char *name = pool_rig_spare(life->rig)->name;
    buf_printf(&life->rig->lists[tier], "%s,", name);
    life->rig->rig->options.disks.tiers[tier].disks = buf_text(&life->rig->lists[tier]);
    return name;
}

/* Replaces what is missing, and leaves the rebuilding to later steps, where faults can reach it. */
static enum status change_disks(struct life *life, struct error *err)
{
    struct members *members = lake_of(life)->members;
    size_t disk = pick(life, life->rig->disk_count);
    for (size_t i = 0; i < life->rig->disk_count; i++)
        disk = life->harmed[i] && member_at(life, i) != NULL ? i : disk;
    const struct member *member = member_at(life, disk);
    if (member == NULL || life->rig->disk_count + 2 > RIG_DISKS_MAX)
        return OK;
    uint64_t way = life->harmed[disk] ? 0 : pick(life, 3);
    if (way == 0)
        return members_replace(members, member->path, new_disk(life, member->tier), err);
    if (way == 1)
        return members_add(members, member->tier, new_disk(life, member->tier), err);
    enum status status = members_remove(members, member->path, err);
    return status == ERR_INVALID ? OK : status;
}

static void keep_old_copy(struct life *life)
{
    if (life->old_copy != NULL || life->full)
        return;
    life->old_copy_of = pick(life, life->rig->disk_count);
    life->old_copy = pool_rig_spare(life->rig);
    sim_disk_copy(life->rig->disks[life->old_copy_of], life->old_copy);
}

/* Work that a fault, a full disk or a harmed one may make fail. */
static enum status work(struct life *life, struct error *err)
{
    struct pool_rig *rig = life->rig;
    uint64_t choice = pick(life, 20);
    if (choice < 4)
        return hold_records(rig, choice % 2 ? PLAIN_TOPIC : TABLE_TOPIC, 1 + (int)pick(life, 24),
                            err);
    if (choice < 5)
        return hold_offset(rig, err);
    if (choice < 6)
        return rig_convert(rig->rig, "events", err);
    if (choice < 9)
        return hold_object(
            rig, pick(life, 12) == 0 ? MIB + pick(life, 99999) : pick(life, 150 * KIB), err);
    if (choice < 11)
        return rig->object_count ? drop_object(rig, pick(life, rig->object_count), err) : OK;
    if (choice < 15)
        return maintain(life, err);
    return choice < 19 ? tend(life, err) : change_disks(life, err);
}

static enum status take_step(struct life *life, struct error *err)
{
    uint64_t choice = pick(life, 40);
    if (choice < 4 && !life->armed)
        arm(life, 60);
    if (choice == 4)
        set_full(life, !life->full && pick(life, 2) == 0);
    if (choice == 5)
        keep_old_copy(life);
    if (choice == 6)
        return cut_power(life, err);
    if (choice == 7)
        return heal(life, err);
    if (choice == 8 || choice == 9)
        return harm(life, err);
    enum status status = work(life, err);
    if (has_fired(life) && life->fatal)
        return recover(life, err);
    if (status == ERR_CORRUPT || (status != OK && !has_fired(life) && !life->full))
        return status;
    if (has_fired(life)) {
        disarm(life);
        members_watch(lake_of(life)->members);
    }
    return OK;
}

static enum status live(uint64_t seed, const char *ignored_syncs, struct error *err)
{
    OWNED(pool_rig_free) struct pool_rig *rig = pool_rig_new(seed, shapes[seed % COUNT_OF(shapes)]);
    struct life life = {rig, seed};
    rig->rig->options.disks.ballast_bytes = 16 * KIB;
    sim_disk_ignore_syncs(rig->disks[0], ignored_syncs);
    TRY(recover(&life, err));
    for (int step = 0; step < STEPS; step++)
        if (take_step(&life, err) != OK)
            return error_prefix(err, "step %d", step);
    TRY(cut_power(&life, err));
    TRY(heal(&life, err));
    return cut_power(&life, err);
}

static uint64_t number_from(const char *variable, uint64_t otherwise)
{
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

static void nothing_acknowledged_is_lost(void **state)
{
    (void)state;
    uint64_t first = number_from("STREAMLAKE_TEST_FIRST_SEED", 1);
    uint64_t count = number_from("STREAMLAKE_TEST_SEEDS", QUICK_SEEDS);
    for (uint64_t seed = first; seed < first + count; seed++) {
        /* Said first, since a sanitizer or an assertion ends the process without a word from us. */
        fprintf(stderr, "seed %" PRIu64 "\n", seed);
        struct error err;
        if (live(seed, NULL, &err) != OK)
            fail_msg("seed %" PRIu64 ": %s", seed, err.message);
    }
    for (enum pool_job job = 0; job <= JOBS; job++) {
        if (job == JOB_SCRUB)
            continue;
        print_message("faults during %s: %u\n", job < JOBS ? pool_job_name(job) : "reclaim",
                      struck[job]);
        assert_true(struck[job] > 0 || count < QUICK_SEEDS);
    }
}

static void each_missing_sync_is_noticed(void **state)
{
    (void)state;
    /* Open replicas, and then the pieces that encoding, repair and tiering write. */
    const char *const files[] = {"journal", "checkpoint", "label", "plog-", "plog."};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct error err;
        uint64_t seed = 1;
        while (live(seed, files[i], &err) == OK)
            assert_true(++seed <= QUICK_SEEDS);
        print_message("with no sync of %s, seed %" PRIu64 ": %s\n", files[i], seed, err.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_acknowledged_is_lost),
        cmocka_unit_test(each_missing_sync_is_noticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
