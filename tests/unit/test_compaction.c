/* Compaction of a topic's table: the table keeps its rows, and the streams their bytes, in one
 * copy, whatever fails. */
#include "rig.h"
#include "stream/hold.h"
#include "table/edit.h"

#include <inttypes.h>

#define AS_TABLE "table.enable=true,table.buffer.ms=0,table.snapshot.retention.ms=1000"

enum {
    PARTITIONS = 3
};

static struct stream *stream_at(struct rig *rig, int partition)
{
    return rig_stream(rig, "t", partition);
}

static void add_file(struct rig *rig, int records)
{
    for (int i = 0; i < PARTITIONS; i++)
        assert_ok(append_samples(stream_at(rig, i), (struct series){i}, records, &err));
    assert_ok(rig_convert(rig, "t", &err));
}

static void fill(struct rig *rig, const char *settings, int files, int records)
{
    assert_ok(rig_create_topic(rig, "t", PARTITIONS, settings, &err));
    for (int i = 0; i < files; i++)
        add_file(rig, records);
    assert_ok(rig_maintain(rig, 0, &err));
}

static struct table table_of(struct rig *rig)
{
    struct table table;
    struct table_name name = table_name_for_topic("t");
    assert_ok(table_find(rig->lake.meta, &name, &table, &err));
    return table;
}

static void set_threshold(struct rig *rig, const char *files)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = rig->lake.meta};
    OWNED(edit_free) struct table_edit edit = {rig->lake.tables, &batch};
    assert_ok(edit_open(&edit, table_of(rig).id, &err));
    assert_ok(edit_apply_new(&edit,
                             json_pack("{ss s{ss}}", "action", "set-properties", "updates",
                                       "compaction.min-input-files", files),
                             &err));
    assert_ok(edit_finish(&edit, &err));
    assert_ok(batch_commit(&batch, &err));
}

static enum status optimize(struct rig *rig, struct error *err)
{
    return compact_table(rig->lake.compactor, table_of(rig).id, false,
                         &(struct compaction_report){0}, err);
}

struct holdings {
    size_t holds;
    struct map blobs;
    struct hold first;
};

static bool count_hold(void *context, const struct hold *hold)
{
    struct holdings *found = context;
    if (found->holds++ == 0)
        found->first = *hold;
    for (size_t i = 0; i < hold->file_count; i++)
        map_put(&found->blobs, MAP_KEY(hold->files[i]), found);
    return true;
}

static struct holdings holdings_of(struct rig *rig, size_t *blobs)
{
    struct holdings found = {0};
    for (int i = 0; i < PARTITIONS; i++)
        assert_ok(stream_scan_holds(stream_at(rig, i), count_hold, &found, &err));
    *blobs = found.blobs.count;
    map_free(&found.blobs);
    return found;
}

/* Returns how many files the table has, which the streams hold, and no others. */
static int64_t expect_whole(struct rig *rig)
{
    struct table table;
    OWNED(vec_free) struct table_rows rows = {0};
    assert_ok(rig_read_table(rig, "t", &table, &rows, &err));
    size_t at = 0;
    for (int i = 0; i < PARTITIONS; i++) {
        assert_ok(check_samples(stream_at(rig, i), (struct series){i}, &err));
        for (int64_t offset = 0; offset < stream_bounds(stream_at(rig, i)).end; offset++, at++) {
            ASSERT(at < rows.count);
            assert_true(rows.items[at].partition == i && rows.items[at].offset == offset);
        }
    }
    assert_int_equal(at, rows.count);
    size_t blobs;
    holdings_of(rig, &blobs);
    assert_int_equal(blobs, table.files);
    return table.files;
}

static void files_of_several_blocks_are_merged(void **state)
{
    struct rig *rig = *state;
    fill(rig, AS_TABLE, 2, 3000);
    assert_ok(optimize(rig, &err));
    assert_int_equal(holdings_of(rig, &(size_t){0}).holds, PARTITIONS);
    add_file(rig, 1);
    assert_ok(optimize(rig, &err));
    assert_ok(rig_maintain(rig, 0, &err));
    rig_restart(rig);
    assert_int_equal(expect_whole(rig), 1);
}

static void days_stay_apart(void **state)
{
    struct rig *rig = *state;
    fill(rig, AS_TABLE, 2, 5);
    rig->now_ms += DAY_MS;
    add_file(rig, 5);
    add_file(rig, 5);
    assert_ok(optimize(rig, &err));
    assert_int_equal(expect_whole(rig), 2);
}

/* The large file is left out, so the new one has a gap in every partition. */
static void the_background_waits_for_enough_small_files(void **state)
{
    struct rig *rig = *state;
    fill(rig, AS_TABLE, 3, 1);
    set_threshold(rig, "6");
    assert_ok(append_samples(stream_at(rig, 0), (struct series){0}, 9000, &err));
    add_file(rig, 1);
    for (int files = 4; files < 7; files++) {
        assert_ok(brain_run(rig->lake.brain, &err));
        assert_int_equal(table_of(rig).files, files);
        add_file(rig, 1);
    }
    assert_ok(brain_run(rig->lake.brain, &err));
    assert_ok(rig_maintain(rig, 0, &err));
    assert_int_equal(expect_whole(rig), 2);
}

static void the_background_waits_for_engines_but_not_for_ever(void **state)
{
    struct rig *rig = *state;
    fill(rig, AS_TABLE, 5, 1);
    set_threshold(rig, "5");
    for (int minutes = 0; minutes <= 60; minutes += 4) {
        assert_int_equal(table_of(rig).files, 5);
        compactor_note_engine(rig->lake.compactor, table_of(rig).id);
        assert_ok(brain_run(rig->lake.brain, &err));
        rig->now_ms += 4 * MINUTE_MS;
    }
    for (int i = 0; i < 5; i++)
        add_file(rig, 1);
    assert_ok(brain_run(rig->lake.brain, &err));
    assert_int_equal(table_of(rig).files, 6);
    rig->now_ms += MINUTE_MS;
    assert_ok(brain_run(rig->lake.brain, &err));
    assert_int_equal(expect_whole(rig), 1);
}

static void retention_still_goes_by_each_records_age(void **state)
{
    struct rig *rig = *state;
    fill(rig, AS_TABLE ",retention.ms=60000", 2, 5);
    rig->now_ms += 30 * SECOND_MS;
    add_file(rig, 5);
    assert_ok(rig_maintain(rig, 0, &err));
    assert_ok(optimize(rig, &err));
    assert_ok(rig_maintain(rig, 31 * SECOND_MS, &err));
    assert_int_equal(stream_bounds(stream_at(rig, 1)).start, 10);
    assert_int_equal(expect_whole(rig), 1);
}

static void a_hold_that_has_moved_is_not_released_twice(void **state)
{
    struct rig *rig = *state;
    fill(rig, AS_TABLE, 2, 5);
    struct hold seen = holdings_of(rig, &(size_t){0}).first;
    OWNED(batch_free) struct meta_batch early = {.meta = rig->lake.meta};
    OWNED(batch_free) struct meta_batch late = {.meta = rig->lake.meta};
    assert_ok(hold_release(&early, 1, &seen, &err));
    assert_ok(optimize(rig, &err));
    assert_status(batch_commit(&early, &err), ERR_CONFLICT);
    assert_status(hold_release(&late, 1, &seen, &err), ERR_CONFLICT);
}

/* It has offsets from 0 again, so the table has each of them twice. */
static void a_topic_made_again_keeps_its_files_apart(void **state)
{
    struct rig *rig = *state;
    fill(rig, AS_TABLE, 2, 7);
    assert_ok(topic_delete(rig_topic(rig, "t"), &err));
    fill(rig, AS_TABLE, 2, 5);
    assert_ok(optimize(rig, &err));
    assert_int_equal(table_of(rig).files, 2);
    assert_int_equal(table_of(rig).rows, PARTITIONS * (14 + 10));
    for (int i = 0; i < PARTITIONS; i++)
        assert_ok(check_samples(stream_at(rig, i), (struct series){i}, &err));
}

/* Expires the older snapshots, and frees what only they had. */
static enum status optimize_and_expire(struct rig *rig, struct error *err)
{
    TRY(optimize(rig, err));
    for (int i = 0; i < 3; i++) {
        rig->now_ms += MINUTE_MS;
        TRY(tables_maintain(rig->lake.tables, err));
    }
    return rig_maintain(rig, 0, err);
}

static bool survives(enum sim_fault fault, unsigned nth)
{
    uint64_t seed = nth + 1000 * (uint64_t)fault;
    fprintf(stderr, "fault %d: seed %" PRIu64 ", nth %u\n", fault, seed, nth);
    OWNED(rig_free) struct rig *rig = rig_new(seed);
    assert_ok(rig_open(rig, &err));
    fill(rig, AS_TABLE, 2, 4);
    struct hold old = holdings_of(rig, &(size_t){0}).first;
    sim_disk_fail(rig->disk, nth, fault);
    bool done = optimize_and_expire(rig, &(struct error){0}) == OK;
    if (!sim_disk_fault_fired(rig->disk)) {
        assert_true(done);
        return false;
    }
    if (fault == SIM_ERROR)
        expect_whole(rig);
    rig_restart(rig);
    int64_t files = expect_whole(rig);
    assert_true(files == 1 || (files == 2 && !done));
    assert_ok(optimize_and_expire(rig, &err));
    rig_restart(rig);
    assert_int_equal(expect_whole(rig), 1);
    OWNED(blob_close) struct blob_reader *reader = NULL;
    assert_status(blob_open(rig->lake.blobs, old.files[0], &reader, &err), ERR_NOT_FOUND);
    return true;
}

static void a_fault_at_each_operation_leaves_all_or_nothing(void **state)
{
    (void)state;
    for (enum sim_fault fault = SIM_POWER_CUT; fault <= SIM_ERROR; fault++) {
        unsigned nth = 1;
        while (survives(fault, nth))
            nth++;
        assert_true(nth > 8);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(files_of_several_blocks_are_merged),
        RIG_TEST(days_stay_apart),
        RIG_TEST(the_background_waits_for_enough_small_files),
        RIG_TEST(the_background_waits_for_engines_but_not_for_ever),
        RIG_TEST(retention_still_goes_by_each_records_age),
        RIG_TEST(a_hold_that_has_moved_is_not_released_twice),
        RIG_TEST(a_topic_made_again_keeps_its_files_apart),
        cmocka_unit_test(a_fault_at_each_operation_leaves_all_or_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
