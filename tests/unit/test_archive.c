/* Archiving, with retention, deletion, a table that comes and goes, and power cuts. */
#include "base/random.h"
#include "convert/archiver.h"
#include "rig.h"

#define ARCHIVED "archive.after.ms=60000"
#define AS_TABLE "table.enable=true,table.buffer.ms=0"
#define OLD_ENOUGH_MS (2 * MINUTE_MS)

enum {
    PARTITIONS = 2,
    SEEDS = 8,
    STEPS = 40,
};

static struct stream_bounds bounds_of(struct rig *rig, int partition)
{
    return stream_bounds(rig_stream(rig, "t", partition));
}

static void append_to(struct rig *rig, int partition, int count)
{
    assert_ok(
        append_samples(rig_stream(rig, "t", partition), (struct series){partition}, count, &err));
}

static enum status archive(struct rig *rig, int64_t after_ms, struct error *err)
{
    TRY(rig_maintain(rig, after_ms, err));
    TRY(archiver_run(&rig->lake.conversion, rig->lake.streams, err));
    return rig_maintain(rig, 0, err);
}

static void expect_replay(struct rig *rig)
{
    for (int i = 0; i < topic_partitions(rig_topic(rig, "t")); i++)
        assert_ok(check_samples(rig_stream(rig, "t", i), (struct series){i}, &err));
}

static size_t held_files(struct rig *rig)
{
    OWNED(map_free) struct map files = {0};
    for (int i = 0; i < topic_partitions(rig_topic(rig, "t")); i++)
        assert_ok(stream_add_usage(rig_stream(rig, "t", i), &(uint64_t){0}, &files, &err));
    return files.count;
}

static struct table convert_and_read(struct rig *rig, struct table_rows *rows)
{
    struct table table;
    assert_ok(rig_alter_topic(rig, "t", AS_TABLE, &err));
    assert_ok(rig_convert(rig, "t", &err));
    assert_ok(rig_read_table(rig, "t", &table, rows, &err));
    return table;
}

static void only_old_records_leave_the_log_and_then_expire(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", PARTITIONS, ARCHIVED ",retention.ms=3600000", &err));
    append_to(rig, 0, 300);
    append_to(rig, 1, 300);
    assert_ok(archive(rig, MINUTE_MS, &err));
    assert_int_equal(held_files(rig), 0);
    append_to(rig, 0, 300);
    assert_ok(archive(rig, MINUTE_MS / 2, &err));
    rig_restart(rig);
    assert_int_equal(held_files(rig), 1);
    assert_int_equal(bounds_of(rig, 0).log_start, 300);
    assert_int_equal(bounds_of(rig, 0).start, 0);
    expect_replay(rig);

    assert_ok(archive(rig, HOUR_MS - MINUTE_MS, &err));
    assert_int_equal(bounds_of(rig, 0).start, 300);
    assert_int_equal(bounds_of(rig, 0).log_start, 600);
    assert_ok(archive(rig, MINUTE_MS, &err));
    assert_int_equal(bounds_of(rig, 0).start, 600);
    assert_int_equal(rig_count_plogs(rig, PLOG_BLOBS), 0);
}

static void a_backlog_does_not_outlive_its_retention(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 1, "retention.ms=36000000", &err));
    for (int hour = 0; hour < 3; hour++) {
        append_to(rig, 0, 300);
        assert_ok(rig_maintain(rig, 2 * HOUR_MS, &err));
    }
    assert_ok(rig_alter_topic(rig, "t", ARCHIVED, &err));
    for (int pass = 0; pass < 3; pass++)
        assert_ok(archive(rig, 0, &err));
    assert_int_equal(bounds_of(rig, 0).log_start, 900);
    assert_ok(rig_maintain(rig, 4 * HOUR_MS, &err));
    assert_int_equal(bounds_of(rig, 0).start, 300);
}

static void a_later_table_takes_the_archive_over_before_it_expires(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 1, ARCHIVED ",retention.ms=3600000", &err));
    append_to(rig, 0, 10000);
    assert_ok(archive(rig, OLD_ENOUGH_MS, &err));
    assert_ok(streams_delete_records(rig->lake.streams,
                                     &(struct deletion){rig_stream(rig, "t", 0), 7}, 1, &err));
    append_to(rig, 0, 5);
    assert_ok(rig_alter_topic(rig, "t", AS_TABLE, &err));
    assert_ok(rig_maintain(rig, DAY_MS, &err));
    assert_ok(rig_alter_topic(rig, "t", "retention.ms=-1", &err));
    OWNED(vec_free) struct table_rows rows = {0};
    struct table table = convert_and_read(rig, &rows);
    assert_int_equal(rows.count, 10005 - 7);
    vec_each(row, &rows) {
        assert_int_equal(row->offset, 7 + (row - rows.items));
        assert_int_equal(row->ingested_micros / 1000,
                         RIG_START_MS + (row->offset < 10000 ? 0 : OLD_ENOUGH_MS));
    }
    assert_ok(rig_maintain(rig, 0, &err));
    assert_int_equal(held_files(rig), table.files);
    expect_replay(rig);
}

static void a_compacted_topic_is_not_archived(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 1, ARCHIVED, &err));
    append_to(rig, 0, 10);
    assert_ok(
        rig_alter_topic(rig, "t", "cleanup.policy=compact,min.compaction.lag.ms=86400000", &err));
    assert_ok(archive(rig, OLD_ENOUGH_MS, &err));
    assert_int_equal(held_files(rig), 0);
}

/* What fails under the fault is left to fail. */
static void work_under_a_fault(struct rig *rig, uint64_t *random, bool has_table)
{
    struct error ignored;
    sim_disk_fail(rig->disk, 1 + (unsigned)seeded_below(random, 30), SIM_POWER_CUT);
    if (has_table)
        (void)!convert_step(&rig->lake.conversion, rig_topic(rig, "t"), &(bool){0}, &ignored);
    (void)!archive(rig, OLD_ENOUGH_MS, &ignored);
    rig_restart(rig);
}

static void live(struct rig *rig, uint64_t random)
{
    bool has_table = false;
    for (int step = 0; step < STEPS; step++) {
        uint64_t choice = seeded_below(&random, 8);
        if (choice < 3) {
            append_to(rig, (int)seeded_below(&random, PARTITIONS),
                      1 + (int)seeded_below(&random, 150));
        } else if (choice == 3) {
            has_table = !has_table;
            assert_ok(rig_alter_topic(rig, "t", has_table ? AS_TABLE : "table.enable=false", &err));
        } else if (choice == 4) {
            work_under_a_fault(rig, &random, has_table);
        } else if (has_table) {
            assert_ok(convert_step(&rig->lake.conversion, rig_topic(rig, "t"), &(bool){0}, &err));
        } else {
            assert_ok(archive(rig, OLD_ENOUGH_MS, &err));
        }
    }
}

static void seeded_lives_keep_each_record_once(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        print_message("seed %d\n", (int)seed);
        OWNED(rig_free) struct rig *rig = rig_new(seed);
        rig->options.file_input_bytes = 32 * KIB;
        assert_ok(rig_open(rig, &err));
        assert_ok(rig_create_topic(rig, "t", PARTITIONS, ARCHIVED ",retention.ms=-1", &err));
        live(rig, seed);
        expect_replay(rig);
        OWNED(vec_free) struct table_rows rows = {0};
        struct table table = convert_and_read(rig, &rows);
        assert_int_equal(rows.count, bounds_of(rig, 0).end + bounds_of(rig, 1).end);
        vec_each(row, &rows)
            assert_int_equal(row->offset + row->partition * bounds_of(rig, 0).end,
                             row - rows.items);
        assert_ok(rig_maintain(rig, 0, &err));
        assert_int_equal(bounds_of(rig, 0).start + bounds_of(rig, 1).start, 0);
        assert_int_equal(held_files(rig), table.files);
        expect_replay(rig);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(only_old_records_leave_the_log_and_then_expire),
        RIG_TEST(a_backlog_does_not_outlive_its_retention),
        RIG_TEST(a_later_table_takes_the_archive_over_before_it_expires),
        RIG_TEST(a_compacted_topic_is_not_archived),
        cmocka_unit_test(seeded_lives_keep_each_record_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
