/* Conversion and replay as a whole: what goes into which file, and who may commit. */
#include "rig.h"
#include "stream/hold.h"

#define AS_TABLE "table.enable=true,table.buffer.ms=0"

static void append_to(struct rig *rig, int partition, int count)
{
    assert_ok(
        append_samples(rig_stream(rig, "t", partition), (struct series){partition}, count, &err));
}

/* Checks that the table has each record of the streams once, and replays them from it. */
static struct table expect_all_converted(struct rig *rig)
{
    assert_ok(rig_convert(rig, "t", &err));
    assert_ok(rig_maintain(rig, 0, &err));
    rig_restart(rig);
    struct table table;
    OWNED(vec_free) struct table_rows rows = {0};
    assert_ok(rig_read_table(rig, "t", &table, &rows, &err));
    size_t at = 0;
    for (int partition = 0; partition < topic_partitions(rig_topic(rig, "t")); partition++) {
        struct stream *stream = rig_stream(rig, "t", partition);
        struct stream_bounds bounds = stream_bounds(stream);
        assert_int_equal(bounds.log_start, bounds.end);
        assert_ok(check_samples(stream, (struct series){partition}, &err));
        for (int64_t offset = bounds.start; offset < bounds.end; offset++, at++) {
            ASSERT(at < rows.count);
            assert_int_equal(rows.items[at].partition, partition);
            assert_int_equal(rows.items[at].offset, offset);
            assert_int_equal(rows.items[at].file_partition,
                             rows.items[at].ingested_micros / 1000 / DAY_MS);
        }
    }
    assert_int_equal(at, rows.count);
    return table;
}

static void each_day_gets_one_file_for_all_partitions(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 4, AS_TABLE, &err));
    rig->now_ms += 12 * HOUR_MS - 1;
    append_to(rig, 1, 5);
    append_to(rig, 2, 5);
    rig->now_ms += 1;
    for (int partition = 0; partition < 3; partition++)
        append_to(rig, partition, 5);
    rig->now_ms += DAY_MS;
    append_to(rig, 2, 5);
    assert_int_equal(expect_all_converted(rig).files, 3);
}

static void a_clock_that_steps_back_stalls_nothing(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 2, AS_TABLE, &err));
    append_to(rig, 0, 5);
    rig->now_ms -= DAY_MS;
    append_to(rig, 0, 5);
    append_to(rig, 1, 5);
    assert_int_equal(expect_all_converted(rig).files, 2);
}

static void a_backlog_is_cut_into_files_within_batches(void **state)
{
    struct rig *rig = *state;
    rig->lake.conversion.file_input_bytes = 16 * KIB;
    assert_ok(rig_create_topic(rig, "t", 3, AS_TABLE, &err));
    append_to(rig, 0, 1000);
    append_to(rig, 1, 1);
    append_to(rig, 2, 300);
    for (bool more = true; more;) {
        assert_ok(convert_step(&rig->lake.conversion, rig_topic(rig, "t"), &more, &err));
        assert_ok(rig_maintain(rig, 0, &err));
        assert_ok(check_samples(rig_stream(rig, "t", 0), (struct series){0}, &err));
    }
    assert_true(expect_all_converted(rig).files > 5);
}

static void a_file_of_several_blocks_is_replayed(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 2, AS_TABLE, &err));
    append_to(rig, 0, 10000);
    append_to(rig, 1, 10000);
    assert_int_equal(expect_all_converted(rig).files, 1);
}

static void turning_the_table_on_converts_what_the_topic_holds(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 1, "retention.ms=1000", &err));
    append_to(rig, 0, 4);
    assert_ok(rig_maintain(rig, SECOND_MS, &err));
    append_to(rig, 0, 3);
    assert_ok(rig_alter_topic(rig, "t", AS_TABLE, &err));
    append_to(rig, 0, 2);
    assert_int_equal(expect_all_converted(rig).rows, 5);
}

static void offsets_beyond_32_bits_are_exact(void **state)
{
    struct rig *rig = *state;
    const int64_t ends[] = {INT32_MAX - 4, UINT32_MAX - 4, ((int64_t)1 << 53) - 4};
    assert_ok(rig_create_topic(rig, "t", COUNT_OF(ends), AS_TABLE, &err));
    /* The checkpoint of streams whose records have all expired. Their ids count from 1. */
    OWNED(batch_free) struct meta_batch batch = {.meta = rig->lake.meta};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        OWNED(buf_free) struct buf value = {0};
        buf_put_varint(&value, 0);
        buf_put_varint(&value, ends[i]);
        buf_put_varint(&value, 0);
        batch_put(&batch, key_of_u64(KEY_STREAM, i + 1), buf_view(&value));
    }
    assert_ok(batch_commit(&batch, &err));
    rig_restart(rig);
    for (int i = 0; i < (int)COUNT_OF(ends); i++) {
        append_to(rig, i, 10);
        assert_int_equal(stream_bounds(rig_stream(rig, "t", i)).end, ends[i] + 10);
    }
    assert_int_equal(expect_all_converted(rig).rows, 30);
}

static bool take_hold(void *out, const struct hold *hold)
{
    *(struct hold *)out = *hold;
    return false;
}

static void a_stale_converter_is_fenced(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 1, AS_TABLE, &err));
    struct stream *stream = rig_stream(rig, "t", 0);
    append_to(rig, 0, 10);
    assert_ok(rig_convert(rig, "t", &err));
    struct hold hold;
    assert_ok(holds_scan(rig->lake.meta, 1, 0, take_hold, &hold, &err));

    OWNED(batch_free) struct meta_batch stale = {.meta = rig->lake.meta};
    assert_status(hold_stage(stream, &stale, 0, &hold, &err), ERR_CONFLICT);
    assert_status(hold_stage(stream, &stale, 10, &hold, &err), ERR_CONFLICT);
    /* It is right when it stages its commit, and is overtaken before it makes it. */
    hold.first_offset = hold.last_offset = 10;
    assert_ok(hold_stage(stream, &stale, 10, &hold, &err));
    append_to(rig, 0, 10);
    assert_ok(rig_convert(rig, "t", &err));
    assert_status(batch_commit(&stale, &err), ERR_CONFLICT);
    assert_int_equal(expect_all_converted(rig).rows, 20);
}

static void a_deleted_topic_converts_nothing_and_its_successor_appends(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 1, AS_TABLE, &err));
    append_to(rig, 0, 3);
    assert_ok(rig_convert(rig, "t", &err));
    append_to(rig, 0, 100);
    OWNED(topic_release) struct topic *old = topic_retain(rig_topic(rig, "t"));
    assert_ok(topic_delete(old, &err));
    assert_ok(rig_create_topic(rig, "t", 1, AS_TABLE, &err));
    assert_status(convert_step(&rig->lake.conversion, old, &(bool){0}, &err), ERR_NOT_FOUND);
    append_to(rig, 0, 2);
    assert_ok(rig_convert(rig, "t", &err));
    assert_ok(rig_maintain(rig, 0, &err));
    struct table table;
    OWNED(vec_free) struct table_rows rows = {0};
    assert_ok(rig_read_table(rig, "t", &table, &rows, &err));
    assert_int_equal(rows.count, 5);
}

static void rot_in_a_file_is_an_error_for_its_readers(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 1, AS_TABLE, &err));
    append_to(rig, 0, 10);
    expect_all_converted(rig);
    OWNED(vec_free) struct plog_infos plogs = {0};
    assert_ok(pool_list(&rig->lake.pool, PLOG_BLOBS, &plogs, &err));
    ASSERT(plogs.count == 1);
    sim_disk_flip_bit(rig->disk, disk_name(PLOG_FILES, plogs.items[0].id).text,
                      PLOG_FIRST_POSITION + 50);
    rig_restart(rig);
    OWNED(buf_free) struct buf out = {0};
    assert_status(stream_read(rig_stream(rig, "t", 0), (struct stream_read){0, MIB}, &out, &err),
                  ERR_CORRUPT);
    assert_int_equal(out.size, 0);
}

static void a_log_that_lost_converted_records_is_refused(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 1, AS_TABLE, &err));
    append_to(rig, 0, 10);
    struct disk_name log = rig_newest_file(rig, PLOG_FILES);
    assert_ok(rig_convert(rig, "t", &err));
    rig_cut_power(rig);
    sim_disk_flip_bit(rig->disk, log.text, PLOG_FIRST_POSITION + 50);
    assert_status(rig_open(rig, &err), ERR_CORRUPT);
}

static void rot_in_the_log_stops_only_its_own_partition(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 2, AS_TABLE, &err));
    append_to(rig, 0, 3);
    append_to(rig, 1, 5);
    sim_disk_flip_bit(rig->disk, rig_newest_file(rig, PLOG_FILES).text, PLOG_FIRST_POSITION + 50);
    for (int attempt = 0; attempt < 2; attempt++) {
        assert_status(rig_convert(rig, "t", &err), ERR_CORRUPT);
        assert_int_equal(stream_bounds(rig_stream(rig, "t", 0)).converted, 0);
        assert_int_equal(stream_bounds(rig_stream(rig, "t", 1)).converted, 5);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(each_day_gets_one_file_for_all_partitions),
        RIG_TEST(a_clock_that_steps_back_stalls_nothing),
        RIG_TEST(a_backlog_is_cut_into_files_within_batches),
        RIG_TEST(a_file_of_several_blocks_is_replayed),
        RIG_TEST(turning_the_table_on_converts_what_the_topic_holds),
        RIG_TEST(offsets_beyond_32_bits_are_exact),
        RIG_TEST(a_stale_converter_is_fenced),
        RIG_TEST(a_deleted_topic_converts_nothing_and_its_successor_appends),
        RIG_TEST(rot_in_a_file_is_an_error_for_its_readers),
        RIG_TEST(rot_in_the_log_stops_only_its_own_partition),
        RIG_TEST(a_log_that_lost_converted_records_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
