/* The embedded metadata store, and what it makes of a damaged journal. */
#include "base/checksum.h"
#include "meta_tools.h"
#include "rig.h"

#include <stdio.h>

static void fill(struct rig *rig)
{
    for (int i = 0; i < 2000; i++) {
        char name[16];
        char value[16];
        snprintf(name, sizeof name, "%d", i % 10);
        snprintf(value, sizeof value, "%d", i);
        put_value(rig->lake.meta, name, value);
    }
}

static void checkpoints_bound_the_journal(void **state)
{
    struct rig *rig = *state;
    fill(rig);
    assert_true(sim_disk_used_bytes(rig->disk) < 2 * rig->options.journal_checkpoint_bytes);
    rig_restart(rig);
    expect_stored(rig->lake.meta, "0", "1990");
    expect_stored(rig->lake.meta, "9", "1999");
}

static void a_torn_last_record_is_dropped_whole(void **state)
{
    struct rig *rig = *state;
    OWNED(buf_free) struct buf bytes = {0};
    struct disk_name journal = rig_newest_file(rig, "journal");
    put_value(rig->lake.meta, "key", "whole");
    load_file(rig->disk, journal.text, &bytes);
    size_t whole_size = bytes.size;
    put_value(rig->lake.meta, "key", "torn");
    load_file(rig->disk, journal.text, &bytes);
    for (size_t size = whole_size; size < bytes.size; size++) {
        replace_file(rig->disk, journal, view_of(bytes.data, size));
        rig_restart(rig);
        expect_stored(rig->lake.meta, "key", "whole");
    }
    put_value(rig->lake.meta, "after", "it");
    rig_restart(rig);
    expect_stored(rig->lake.meta, "key", "whole");
    expect_stored(rig->lake.meta, "after", "it");
}

static void expect_refusal_of_rot(struct rig *rig, struct disk_name file, struct view sound,
                                  size_t before)
{
    for (size_t at = 0; at < before; at++) {
        sim_disk_flip_bit(rig->disk, file.text, at);
        assert_status(rig_open(rig, &err), ERR_CORRUPT);
        replace_file(rig->disk, file, sound);
    }
    assert_ok(rig_open(rig, &err));
}

static void rot_before_the_last_record_is_refused(void **state)
{
    struct rig *rig = *state;
    OWNED(buf_free) struct buf bytes = {0};
    struct disk_name journal = rig_newest_file(rig, "journal");
    load_file(rig->disk, journal.text, &bytes);
    size_t last_record = bytes.size;
    put_value(rig->lake.meta, "key", "last");
    load_file(rig->disk, journal.text, &bytes);
    expect_refusal_of_rot(rig, journal, buf_view(&bytes), last_record);
}

static void rot_in_a_checkpoint_is_refused(void **state)
{
    struct rig *rig = *state;
    fill(rig);
    OWNED(buf_free) struct buf bytes = {0};
    struct disk_name checkpoint = rig_newest_file(rig, "checkpoint");
    load_file(rig->disk, checkpoint.text, &bytes);
    expect_refusal_of_rot(rig, checkpoint, buf_view(&bytes), bytes.size);
}

static void a_missing_journal_file_is_refused(void **state)
{
    struct rig *rig = *state;
    rig_restart(rig);
    put_value(rig->lake.meta, "only in", "the second file");
    put_value(rig->lake.meta, "in", "the second file, and repeated in the third");
    struct disk_name second = rig_newest_file(rig, "journal");
    rig_restart(rig);
    put_value(rig->lake.meta, "in", "the third file");
    assert_ok(disk_remove(rig->disk, second.text, &err));
    assert_status(rig_open(rig, &err), ERR_CORRUPT);
}

static void a_lost_journal_is_refused_and_no_plog_is_swept(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 1, NULL, &err));
    assert_ok(append_samples(rig_stream(rig, "t", 0), (struct series){1}, 1, &err));
    lake_close(&rig->lake);
    assert_ok(disk_remove(rig->disk, rig_newest_file(rig, "journal").text, &err));
    assert_status(rig_open(rig, &err), ERR_CORRUPT);
    assert_int_equal(rig_count_files(rig, PLOG_FILES), 1);
    assert_int_equal(rig_count_files(rig, "journal"), 0);
}

static void a_newer_journal_is_refused(void **state)
{
    enum {
        CRC_AT = 4,
        VERSION_AT = 8,
        FIRST_RECORD_BYTES = 30
    };
    struct rig *rig = *state;
    OWNED(buf_free) struct buf bytes = {0};
    struct disk_name journal = rig_newest_file(rig, "journal");
    load_file(rig->disk, journal.text, &bytes);
    bytes.data[VERSION_AT]++;
    store_u32(bytes.data + CRC_AT,
              crc32c(0, view_of(bytes.data + VERSION_AT, FIRST_RECORD_BYTES - VERSION_AT)));
    replace_file(rig->disk, journal, buf_view(&bytes));
    assert_status(rig_open(rig, &err), ERR_UNSUPPORTED);
}

static void a_failed_commit_is_void_once_another_succeeds(void **state)
{
    (void)state;
    int unknown = 0;
    for (uint64_t seed = 0; seed < 60; seed++) {
        OWNED(rig_free) struct rig *rig = rig_new(seed);
        assert_ok(rig_open(rig, &err));
        sim_disk_fail(rig->disk, 1 + seed % 2, seed % 3 ? SIM_ERROR_RUN : SIM_ERROR);
        struct error failure;
        assert_int_not_equal(try_put_value(rig->lake.meta, "failed", "x", &failure), OK);
        bool is_unknown = failure.code == ERR_UNKNOWN_OUTCOME;
        unknown += is_unknown;
        expect_stored(rig->lake.meta, "failed", NULL);
        for (int tries = 0;
             is_unknown && try_put_value(rig->lake.meta, "later", "y", &failure) != OK; tries++)
            assert_true(tries < 10);
        rig_restart(rig);
        expect_stored(rig->lake.meta, "failed", NULL);
        expect_stored(rig->lake.meta, "later", is_unknown ? "y" : NULL);
    }
    assert_int_equal(unknown, 40);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(checkpoints_bound_the_journal),
        RIG_TEST(a_torn_last_record_is_dropped_whole),
        RIG_TEST(rot_before_the_last_record_is_refused),
        RIG_TEST(rot_in_a_checkpoint_is_refused),
        RIG_TEST(a_missing_journal_file_is_refused),
        RIG_TEST(a_lost_journal_is_refused_and_no_plog_is_swept),
        RIG_TEST(a_newer_journal_is_refused),
        cmocka_unit_test(a_failed_commit_is_void_once_another_succeeds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
