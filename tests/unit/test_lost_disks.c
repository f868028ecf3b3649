/* Disks that are wiped, rot, come back stale, or are not the pool's. */
#include "meta/journal_file.h"
#include "pool_rig.h"

static const struct pool_shape six = {6, "ec:4+2"};

static struct pool_rig *stocked(uint64_t seed, struct pool_shape shape)
{
    struct pool_rig *rig = pool_rig_new(seed, shape);
    assert_ok(pool_rig_open(rig, &err));
    hold_some_of_each(rig);
    return rig;
}

static void restart_and_check(struct pool_rig *rig)
{
    assert_ok(pool_rig_restart(rig, &err));
    assert_ok(check_holdings(rig, &err));
}

static void expect_refusal(struct pool_rig *rig, enum status expected, const char *words)
{
    struct error err;
    assert_int_equal(pool_rig_restart(rig, &err), expected);
    if (strstr(err.message, words) == NULL)
        fail_msg("'%s' does not say '%s'", err.message, words);
}

static void lose_each_pair(bool wipes)
{
    for (size_t first = 0; first < 6; first++) {
        for (size_t second = first + 1; second < 6; second++) {
            OWNED(pool_rig_free) struct pool_rig *rig = stocked(first * 6 + second, six);
            struct disk *const lost[] = {rig->disks[first], rig->disks[second]};
            for (size_t i = 0; i < 2; i++)
                wipes ? sim_disk_wipe(lost[i]) : sim_disk_rot(lost[i], 40);
            assert_ok(check_holdings(rig, &err));
            restart_and_check(rig);
            assert_ok(hold_records(rig, PLAIN_TOPIC, 20, &err));
            assert_ok(hold_object(rig, MIB + 1, &err));

            for (size_t i = 0; wipes && i < 2; i++)
                assert_ok(members_replace(rig->rig->lake.members, lost[i]->name, NULL, &err));
            assert_ok(pool_rig_settle(rig, !wipes, &err));
            assert_int_equal(pool_rig_tolerance(rig), 2);
            for (size_t next = second + 1, wiped = 0; wiped < 2; next++)
                if (next % 6 != first && ++wiped)
                    sim_disk_wipe(rig->disks[next % 6]);
            restart_and_check(rig);
            assert_int_equal(pool_rig_tolerance(rig), 0);
        }
    }
}

static void any_two_of_six_may_be_wiped(void **state)
{
    (void)state;
    lose_each_pair(true);
}

static void any_two_of_six_may_rot(void **state)
{
    (void)state;
    lose_each_pair(false);
}

static void a_stale_disk_rolls_nothing_back(void **state)
{
    (void)state;
    for (size_t stale = 0; stale < 6; stale++) {
        OWNED(pool_rig_free) struct pool_rig *rig = stocked(stale, six);
        struct disk *copy = pool_rig_spare(rig);
        sim_disk_copy(rig->disks[stale], copy);
        assert_ok(drop_object(rig, 2, &err));
        hold_some_of_each(rig);
        rig_cut_power(rig->rig);
        sim_disk_copy(copy, rig->disks[stale]);
        sim_disk_unplug(rig->disks[(stale + 1) % 6], true);
        restart_and_check(rig);

        sim_disk_unplug(rig->disks[(stale + 1) % 6], false);
        assert_ok(pool_rig_settle(rig, false, &err));
        sim_disk_wipe(rig->disks[(stale + 2) % 6]);
        sim_disk_wipe(rig->disks[(stale + 3) % 6]);
        restart_and_check(rig);
    }
}

/* Whatever the disk that was away got of a start that failed, it must not outrank what came after.
 */
static void a_disk_that_missed_a_life_does_not_outrank_it(void **state)
{
    (void)state;
    for (unsigned nth = 1; nth < 30; nth++) {
        OWNED(pool_rig_free) struct pool_rig *rig = pool_rig_new(nth, (struct pool_shape){3});
        assert_ok(pool_rig_open(rig, &err));
        assert_ok(hold_offset(rig, &err));
        for (int twice = 0; twice < 2; twice++) {
            rig_cut_power(rig->rig);
            sim_disk_fail(rig->disks[0], nth, SIM_POWER_CUT);
            (void)!pool_rig_open(rig, &(struct error){0});
        }
        rig_cut_power(rig->rig);
        sim_disk_unplug(rig->disks[0], true);
        assert_ok(pool_rig_open(rig, &err));
        assert_ok(hold_object(rig, 10, &err));
        sim_disk_unplug(rig->disks[0], false);
        restart_and_check(rig);
    }
}

static void one_side_of_a_mirror_cannot_pass_for_the_newest(void **state)
{
    (void)state;
    OWNED(pool_rig_free) struct pool_rig *rig = pool_rig_new(1, (struct pool_shape){2});
    struct scratch marks;
    scratch_create(&marks);
    rig->rig->options.journal_mark_path = scratch_path(&marks, "mark");
    assert_ok(pool_rig_open(rig, &err));
    sim_disk_unplug(rig->disks[1], true);
    assert_ok(hold_object(rig, 10, &err));
    sim_disk_unplug(rig->disks[1], false);
    sim_disk_unplug(rig->disks[0], true);
    expect_refusal(rig, ERR_CORRUPT, "out of date");
    sim_disk_unplug(rig->disks[0], false);
    restart_and_check(rig);
    scratch_remove(&marks);
}

static void too_many_losses_are_named(void **state)
{
    (void)state;
    OWNED(pool_rig_free) struct pool_rig *rig = stocked(1, six);
    for (size_t i = 0; i < 6; i += 2)
        sim_disk_unplug(rig->disks[i], true);
    members_watch(rig->rig->lake.members);
    struct error failure;
    assert_int_equal(check_holdings(rig, &failure), ERR_UNAVAILABLE);
    for (size_t i = 0; i < 6; i += 2)
        assert_non_null(strstr(failure.message, rig->disks[i]->name));
    expect_refusal(rig, ERR_UNAVAILABLE, "tolerates 2 missing disks, but the hot pool lacks 3");
    sim_disk_unplug(rig->disks[2], false);
    restart_and_check(rig);
}

static void a_salvage_serves_what_is_left(void **state)
{
    (void)state;
    OWNED(pool_rig_free) struct pool_rig *rig = stocked(1, six);
    lake_close(&rig->rig->lake);
    /* Those with none of the metadata, so that there is something to start from. */
    size_t unplugged = 0;
    for (size_t i = 0; i < 6 && unplugged < 3; i++) {
        OWNED(vec_free) struct disk_numbers files = {0};
        assert_ok(disk_list(rig->disks[i], JOURNAL_FILES, &files, &err));
        if (files.count == 0 && ++unplugged)
            sim_disk_unplug(rig->disks[i], true);
    }
    assert_int_equal(unplugged, 3);
    rig->rig->options.disks.salvage = true;
    assert_ok(rig_open(rig->rig, &err));
    assert_non_null(rig_stream(rig->rig, "plain", 0));
    assert_status(check_holdings(rig, &err), ERR_UNAVAILABLE);
    for (size_t i = 0; i < 6; i++)
        sim_disk_unplug(rig->disks[i], false);
    restart_and_check(rig);
}

static void the_settings_only_say_where_to_look(void **state)
{
    (void)state;
    OWNED(pool_rig_free) struct pool_rig *rig = stocked(1, six);
    const char *const lists[] = {"sim5, sim3,sim4,sim0,sim2,sim1", "sim4", "nowhere,sim2"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        rig->rig->options.disks.tiers[TIER_HOT] = (struct tier_options){lists[i]};
        restart_and_check(rig);
        assert_int_equal(pool_rig_tolerance(rig), 2);
    }
    /* Two disks trade places. */
    struct disk *between = pool_rig_spare(rig);
    rig_cut_power(rig->rig);
    sim_disk_copy(rig->disks[0], between);
    sim_disk_copy(rig->disks[2], rig->disks[0]);
    sim_disk_copy(between, rig->disks[2]);
    restart_and_check(rig);
    assert_int_equal(pool_rig_tolerance(rig), 2);

    rig->rig->options.disks.tiers[TIER_HOT].disks = "sim2,sim6";
    expect_refusal(rig, ERR_EXISTS, "sim6 and sim2 are copies of one disk");
    rig->rig->options.disks.tiers[TIER_HOT].disks = "sim2,sim2";
    expect_refusal(rig, ERR_INVALID, "sim2 is listed twice");
}

static void another_pools_disk_is_refused(void **state)
{
    (void)state;
    OWNED(pool_rig_free) struct pool_rig *rig = stocked(1, (struct pool_shape){3});
    struct members_options other = {sim_disk_opener(rig->disks[0]), &rig->rig->clock,
                                    .default_disk = pool_rig_spare(rig)->name};
    struct members *members = NULL;
    assert_ok(members_open(&other, &members, &err));
    members_close(members);
    assert_status(members_add(rig->rig->lake.members, TIER_HOT, "sim3", &err), ERR_EXISTS);
    assert_status(members_add(rig->rig->lake.members, TIER_HOT, "sim1", &err), ERR_EXISTS);
    rig->rig->options.disks.tiers[TIER_HOT].disks = "sim3,sim0,sim1,sim2";
    expect_refusal(rig, ERR_EXISTS, "sim3 belongs to another pool");
}

static void a_pool_is_made_whole_or_made_again(void **state)
{
    (void)state;
    for (unsigned nth = 1; nth < 60; nth++) {
        OWNED(pool_rig_free) struct pool_rig *rig = pool_rig_new(nth, six);
        sim_disk_fail(rig->disks[0], nth, SIM_POWER_CUT);
        assert_int_not_equal(pool_rig_open(rig, &(struct error){0}), OK);
        assert_ok(pool_rig_restart(rig, &err));
        assert_ok(keeper_tend(rig->rig->lake.keeper, &(bool){0}, &err));
        assert_int_equal(pool_rig_tolerance(rig), 2);
    }
}

static void a_lost_disk_is_rebuilt_on_the_others_by_itself(void **state)
{
    (void)state;
    OWNED(pool_rig_free) struct pool_rig *rig = stocked(1, (struct pool_shape){7, "ec:4+2"});
    struct lake *lake = &rig->rig->lake;
    sim_disk_wipe(rig->disks[3]);
    for (int64_t waited_ms = 0; waited_ms < 2 * MINUTE_MS; waited_ms += 20 * SECOND_MS) {
        members_watch(lake->members);
        assert_ok(keeper_tend(lake->keeper, &(bool){0}, &err));
        assert_true(waited_ms >= MINUTE_MS || pool_rig_tolerance(rig) == 1);
        assert_ok(rig_maintain(rig->rig, 20 * SECOND_MS, &err));
    }
    assert_int_equal(pool_rig_tolerance(rig), 2);
    sim_disk_wipe(rig->disks[0]);
    sim_disk_wipe(rig->disks[6]);
    restart_and_check(rig);
}

static void a_failed_read_is_never_taken_for_lost_bytes(void **state)
{
    (void)state;
    OWNED(pool_rig_free) struct pool_rig *rig = stocked(1, (struct pool_shape){1});
    sim_disk_fail_reads(rig->disks[0], PLOG_FILES, 2 * DISK_BLOCK_BYTES);
    assert_status(check_holdings(rig, &err), ERR_CORRUPT);
    assert_ok(pool_rig_settle(rig, true, &err));
    sim_disk_fail_reads(rig->disks[0], NULL, 0);
    assert_ok(pool_rig_settle(rig, true, &err));
    assert_ok(check_holdings(rig, &err));

    assert_ok(hold_offset(rig, &err));
    assert_ok(hold_records(rig, PLAIN_TOPIC, 5, &err));
    sim_disk_fail_reads(rig->disks[0], PLOG_FILES, 2 * DISK_BLOCK_BYTES);
    expect_refusal(rig, ERR_CORRUPT, "unreadable");
    sim_disk_fail_reads(rig->disks[0], JOURNAL_FILES, RECORD_HEADER_BYTES);
    expect_refusal(rig, ERR_IO, "read the metadata journal");
    sim_disk_fail_reads(rig->disks[0], NULL, 0);
    restart_and_check(rig);
}

static void a_repair_restores_metadata_that_a_disk_lost_unseen(void **state)
{
    (void)state;
    OWNED(pool_rig_free) struct pool_rig *rig = stocked(1, (struct pool_shape){3});
    assert_ok(disk_remove(rig->disks[0], rig_newest_file(rig->rig, CHECKPOINT_FILES).text, &err));
    assert_ok(pool_rig_settle(rig, false, &err));
    sim_disk_wipe(rig->disks[1]);
    sim_disk_wipe(rig->disks[2]);
    restart_and_check(rig);
}

static void tiering_goes_on_with_a_cold_disk_down(void **state)
{
    (void)state;
    OWNED(pool_rig_free) struct pool_rig *rig = stocked(1, (struct pool_shape){1, NULL, 6});
    sim_disk_unplug(rig->disks[3], true);
    assert_ok(rig_maintain(rig->rig, 2 * DAY_MS, &err));
    assert_ok(pool_rig_settle(rig, false, &err));
    assert_true(sim_disk_used_bytes(rig->disks[0]) < 150 * KIB);
    restart_and_check(rig);
}

static void a_disk_replaced_while_away_leads_to_the_others_once_back(void **state)
{
    (void)state;
    OWNED(pool_rig_free) struct pool_rig *rig = stocked(1, (struct pool_shape){2});
    sim_disk_unplug(rig->disks[0], true);
    assert_ok(members_replace(rig->rig->lake.members, "sim0", pool_rig_spare(rig)->name, &err));
    hold_some_of_each(rig);
    sim_disk_unplug(rig->disks[0], false);
    members_watch(rig->rig->lake.members);
    sim_disk_wipe(rig->disks[1]);
    restart_and_check(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_two_of_six_may_be_wiped),
        cmocka_unit_test(any_two_of_six_may_rot),
        cmocka_unit_test(a_stale_disk_rolls_nothing_back),
        cmocka_unit_test(a_disk_that_missed_a_life_does_not_outrank_it),
        cmocka_unit_test(one_side_of_a_mirror_cannot_pass_for_the_newest),
        cmocka_unit_test(too_many_losses_are_named),
        cmocka_unit_test(a_salvage_serves_what_is_left),
        cmocka_unit_test(the_settings_only_say_where_to_look),
        cmocka_unit_test(another_pools_disk_is_refused),
        cmocka_unit_test(a_pool_is_made_whole_or_made_again),
        cmocka_unit_test(a_lost_disk_is_rebuilt_on_the_others_by_itself),
        cmocka_unit_test(a_failed_read_is_never_taken_for_lost_bytes),
        cmocka_unit_test(a_repair_restores_metadata_that_a_disk_lost_unseen),
        cmocka_unit_test(tiering_goes_on_with_a_cold_disk_down),
        cmocka_unit_test(a_disk_replaced_while_away_leads_to_the_others_once_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
