/* The embedded metadata store, and what it makes of a damaged journal. */
#include "base/checksum.h"
#include "rig.h"

#include <stdio.h>

/* No part of the lake uses this space. */
static struct key named(const char *name)
{
    return key_of_bytes('~', view_text(name));
}

static enum status try_put(struct rig *rig, const char *name, const char *value, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = rig->lake.meta};
    batch_put(&batch, named(name), view_text(value));
    return batch_commit(&batch, err);
}

static void put(struct rig *rig, const char *name, const char *value)
{
    assert_ok(try_put(rig, name, value, &err));
    assert_ok(meta_maintain(rig->lake.meta, &err));
}

/* NULL expects the key to be absent. */
static void expect(struct rig *rig, const char *name, const char *expected)
{
    OWNED(buf_free) struct buf value = {0};
    assert_status(meta_get(rig->lake.meta, named(name), &value, &err),
                  expected ? OK : ERR_NOT_FOUND);
    if (expected != NULL)
        assert_view_is(buf_view(&value), expected);
}

static void a_batch_applies_all_at_once_and_sees_itself(void **state)
{
    struct rig *rig = *state;
    put(rig, "gone", "soon");
    OWNED(batch_free) struct meta_batch batch = {.meta = rig->lake.meta};
    OWNED(buf_free) struct buf value = {0};
    batch_put(&batch, named("empty"), view_text(""));
    batch_put(&batch, named("new"), view_text("1"));
    batch_delete(&batch, named("gone"));
    batch_delete(&batch, named("never there"));
    assert_ok(batch_get(&batch, named("new"), &value, &err));
    assert_view_is(buf_view(&value), "1");
    assert_status(batch_get(&batch, named("gone"), &value, &err), ERR_NOT_FOUND);
    expect(rig, "new", NULL);
    assert_ok(batch_commit(&batch, &err));
    rig_restart(rig);
    expect(rig, "empty", "");
    expect(rig, "new", "1");
    expect(rig, "gone", NULL);
}

static void a_commit_needs_what_it_read_to_be_unchanged(void **state)
{
    struct rig *rig = *state;
    const char *const values[] = {"", "1", "2"}; /* the first replaces an absent key */
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        OWNED(batch_free) struct meta_batch batch = {.meta = rig->lake.meta};
        OWNED(buf_free) struct buf value = {0};
        assert_status(batch_get(&batch, named("read"), &value, &err), i ? OK : ERR_NOT_FOUND);
        batch_put(&batch, named("written"), view_text("x"));
        put(rig, "read", values[i]);
        assert_status(batch_commit(&batch, &err), ERR_CONFLICT);
    }
    rig_restart(rig);
    expect(rig, "written", NULL);
}

static void an_id_is_given_once(void **state)
{
    struct rig *rig = *state;
    OWNED(batch_free) struct meta_batch winner = {.meta = rig->lake.meta};
    OWNED(batch_free) struct meta_batch loser = {.meta = rig->lake.meta};
    uint64_t id;
    assert_ok(batch_take_ids(&loser, "test", 1, &id, &err));
    assert_ok(batch_take_ids(&winner, "test", 10, &id, &err));
    assert_int_equal(id, 1);
    assert_ok(batch_commit(&winner, &err));
    assert_status(batch_commit(&loser, &err), ERR_CONFLICT);
    rig_restart(rig);
    OWNED(batch_free) struct meta_batch later = {.meta = rig->lake.meta};
    assert_ok(batch_take_ids(&later, "test", 1, &id, &err));
    assert_int_equal(id, 11);
}

static bool list_until_stop(void *out, struct view key, struct view value)
{
    buf_printf(out, "%.*s ", VIEW_ARGS(view_from(key, 1)));
    return !view_is(value, "stop");
}

static void a_scan_is_ordered_and_bounded(void **state)
{
    struct rig *rig = *state;
    const char *const names[] = {"b\xff", "c", "b", "a", "ba", "bb"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        put(rig, names[i], "");
    OWNED(buf_free) struct buf seen = {0};
    assert_ok(meta_scan(rig->lake.meta, named("b"), list_until_stop, &seen, &err));
    assert_string_equal(buf_text(&seen), "b ba bb b\xff ");
    put(rig, "bb", "stop");
    seen.size = 0;
    assert_ok(
        meta_scan_from(rig->lake.meta, named("b"), named("b0"), list_until_stop, &seen, &err));
    assert_string_equal(buf_text(&seen), "ba bb ");
    bool found;
    assert_ok(meta_has_prefix(rig->lake.meta, named("bc"), &found, &err));
    assert_false(found);
}

static void fill(struct rig *rig)
{
    for (int i = 0; i < 2000; i++) {
        char name[16];
        char value[16];
        snprintf(name, sizeof name, "%d", i % 10);
        snprintf(value, sizeof value, "%d", i);
        put(rig, name, value);
    }
}

static void checkpoints_bound_the_journal(void **state)
{
    struct rig *rig = *state;
    fill(rig);
    assert_true(sim_disk_used_bytes(rig->disk) < 2 * rig->options.journal_checkpoint_bytes);
    rig_restart(rig);
    expect(rig, "0", "1990");
    expect(rig, "9", "1999");
}

static void a_torn_last_record_is_dropped_whole(void **state)
{
    struct rig *rig = *state;
    OWNED(buf_free) struct buf bytes = {0};
    struct disk_name journal = rig_newest_file(rig, "journal");
    put(rig, "key", "whole");
    load_file(rig->disk, journal.text, &bytes);
    size_t whole_size = bytes.size;
    put(rig, "key", "torn");
    load_file(rig->disk, journal.text, &bytes);
    for (size_t size = whole_size; size < bytes.size; size++) {
        replace_file(rig->disk, journal, view_of(bytes.data, size));
        rig_restart(rig);
        expect(rig, "key", "whole");
    }
    put(rig, "after", "it");
    rig_restart(rig);
    expect(rig, "key", "whole");
    expect(rig, "after", "it");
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
    put(rig, "key", "last");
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
    put(rig, "only in", "the second file");
    put(rig, "in", "the second file, and repeated in the third");
    struct disk_name second = rig_newest_file(rig, "journal");
    rig_restart(rig);
    put(rig, "in", "the third file");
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

static void a_newer_value_is_refused(void **state)
{
    struct rig *rig = *state;
    struct key key = named("key");
    OWNED(batch_free) struct meta_batch batch = {.meta = rig->lake.meta};
    batch_put(&batch, key, view_text("value"));
    struct meta_change *change = map_get(&batch.writes, key_view(&key));
    *(uint8_t *)change->value.data = VALUE_VERSION + 1;
    assert_ok(batch_commit(&batch, &err));
    OWNED(buf_free) struct buf value = {0};
    assert_status(meta_get(rig->lake.meta, key, &value, &err), ERR_UNSUPPORTED);
    assert_status(meta_scan(rig->lake.meta, key, list_until_stop, &value, &err), ERR_UNSUPPORTED);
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
        assert_int_not_equal(try_put(rig, "failed", "x", &failure), OK);
        bool is_unknown = failure.code == ERR_UNKNOWN_OUTCOME;
        unknown += is_unknown;
        expect(rig, "failed", NULL);
        for (int tries = 0; is_unknown && try_put(rig, "later", "y", &failure) != OK; tries++)
            assert_true(tries < 10);
        rig_restart(rig);
        expect(rig, "failed", NULL);
        expect(rig, "later", is_unknown ? "y" : NULL);
    }
    assert_int_equal(unknown, 40);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_batch_applies_all_at_once_and_sees_itself),
        RIG_TEST(a_commit_needs_what_it_read_to_be_unchanged),
        RIG_TEST(an_id_is_given_once),
        RIG_TEST(a_scan_is_ordered_and_bounded),
        RIG_TEST(checkpoints_bound_the_journal),
        RIG_TEST(a_torn_last_record_is_dropped_whole),
        RIG_TEST(rot_before_the_last_record_is_refused),
        RIG_TEST(rot_in_a_checkpoint_is_refused),
        RIG_TEST(a_missing_journal_file_is_refused),
        RIG_TEST(a_lost_journal_is_refused_and_no_plog_is_swept),
        RIG_TEST(a_newer_journal_is_refused),
        RIG_TEST(a_newer_value_is_refused),
        cmocka_unit_test(a_failed_commit_is_void_once_another_succeeds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
