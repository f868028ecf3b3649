/* What streams keep and free as virtual time passes, and reading while records move. */
#include "base/thread.h"
#include "rig.h"

static const struct series series = {1};
static const struct series bulk = {2, 256 * KIB};

static struct stream *new_stream(struct rig *rig, const char *topic, const char *settings)
{
    assert_ok(rig_create_topic(rig, topic, 1, settings, &err));
    return rig_stream(rig, topic, 0);
}

static void expect_bounds(struct rig *rig, int64_t start, int64_t log_start, int64_t end)
{
    for (int restarts = 0; restarts < 2; restarts++) {
        struct stream *stream = rig_stream(rig, "t", 0);
        struct stream_bounds bounds = stream_bounds(stream);
        assert_int_equal(bounds.start, start);
        assert_int_equal(bounds.log_start, log_start);
        assert_int_equal(bounds.end, end);
        assert_ok(check_samples(stream, series, &err));
        struct buf out = {0};
        assert_status(stream_read(stream, (struct stream_read){start - 1, MIB}, &out, &err),
                      ERR_OUT_OF_RANGE);
        assert_status(stream_read(stream, (struct stream_read){end + 1, MIB}, &out, &err),
                      ERR_OUT_OF_RANGE);
        if (restarts == 0)
            rig_restart(rig);
    }
}

static void append_ten(struct rig *rig)
{
    assert_ok(append_samples(rig_stream(rig, "t", 0), series, 10, &err));
}

static void expect_time(struct rig *rig, int64_t timestamp, int64_t offset)
{
    struct timed_offset found;
    assert_ok(stream_find_time(rig_stream(rig, "t", 0), timestamp, &found, &err));
    assert_int_equal(found.offset, offset);
    assert_int_equal(found.timestamp, offset < 0 ? -1 : sample_timestamp(offset));
}

static void records_expire_by_arrival_and_offsets_go_on(void **state)
{
    struct rig *rig = *state;
    new_stream(rig, "t", "retention.ms=1000");
    append_ten(rig);
    assert_ok(rig_maintain(rig, 500, &err));
    append_ten(rig);
    assert_ok(rig_maintain(rig, 499, &err));
    expect_bounds(rig, 0, 0, 20);
    assert_ok(rig_maintain(rig, 1, &err));
    expect_bounds(rig, 10, 10, 20);
    expect_time(rig, 0, 10);

    assert_ok(rig_maintain(rig, 500, &err));
    assert_ok(rig_alter_topic(rig, "t", "retention.ms=-1", &err));
    expect_bounds(rig, 20, 20, 20);
    expect_time(rig, 0, -1);
    assert_int_equal(rig_count_files(rig, PLOG_FILES), 0);
    append_ten(rig);
    assert_ok(rig_maintain(rig, 10000 * DAY_MS, &err));
    expect_bounds(rig, 20, 20, 30);
}

static void unconverted_records_are_never_freed(void **state)
{
    struct rig *rig = *state;
    new_stream(rig, "t", "retention.ms=1000,table.enable=true");
    append_ten(rig);
    assert_ok(rig_maintain(rig, 100 * DAY_MS, &err));
    expect_bounds(rig, 0, 0, 10);
    assert_ok(rig_convert(rig, "t", &err));
    append_ten(rig);
    assert_ok(rig_maintain(rig, 100 * DAY_MS, &err));
    expect_bounds(rig, 10, 10, 20);

    struct table table;
    OWNED(vec_free) struct table_rows rows = {0};
    assert_ok(rig_read_table(rig, "t", &table, &rows, &err));
    assert_int_equal(rows.count, 10);
}

static void converted_records_leave_the_log_after_the_buffer(void **state)
{
    struct rig *rig = *state;
    new_stream(rig, "t", "table.enable=true,table.buffer.ms=1000");
    append_ten(rig);
    assert_ok(rig_convert(rig, "t", &err));
    assert_ok(rig_maintain(rig, 999, &err));
    expect_bounds(rig, 0, 0, 10);
    assert_ok(rig_maintain(rig, 1, &err));
    expect_bounds(rig, 0, 10, 10);
    assert_int_equal(rig_count_plogs(rig, PLOG_LOG), 0);
    assert_ok(rig_maintain(rig, 7 * DAY_MS, &err));
    expect_bounds(rig, 10, 10, 10);
    expect_time(rig, 0, -1);
}

static void times_are_found_in_files_slices_and_the_tail(void **state)
{
    struct rig *rig = *state;
    new_stream(rig, "t", "table.enable=true,table.buffer.ms=0");
    append_ten(rig);
    assert_ok(rig_convert(rig, "t", &err));
    assert_ok(rig_maintain(rig, 0, &err));
    append_ten(rig);
    assert_ok(rig_maintain(rig, 0, &err));
    append_ten(rig);
    for (int64_t offset = 0; offset < 30; offset++) {
        expect_time(rig, sample_timestamp(offset) - 1, offset);
        expect_time(rig, sample_timestamp(offset), offset);
    }
    expect_time(rig, sample_timestamp(29) + 1, -1);
    struct timed_offset latest;
    assert_ok(stream_find_latest_time(rig_stream(rig, "t", 0), &latest, &err));
    assert_int_equal(latest.offset, 29);
    expect_bounds(rig, 0, 10, 30);
}

static void long_lived_records_are_regrouped_out_of_a_dead_plog(void **state)
{
    struct rig *rig = *state;
    new_stream(rig, "t", "retention.ms=3600000");
    struct stream *brief = new_stream(rig, "brief", "retention.ms=1000");
    for (int i = 0; i < 8; i++) {
        append_ten(rig);
        assert_ok(append_samples(brief, bulk, 1, &err));
    }
    assert_ok(rig_maintain(rig, SECOND_MS, &err));
    assert_true(sim_disk_used_bytes(rig->disk) > 2 * MIB);
    assert_ok(rig_maintain(rig, 10 * SECOND_MS, &err));
    assert_true(sim_disk_used_bytes(rig->disk) < 32 * KIB);
    expect_bounds(rig, 0, 0, 80);
    assert_ok(rig_maintain(rig, HOUR_MS, &err));
    assert_int_equal(rig_count_files(rig, PLOG_FILES), 0);
}

static bool count_key(void *count, struct view key, struct view value)
{
    (void)key, (void)value;
    ++*(size_t *)count;
    return true;
}

static void a_deleted_topic_leaves_nothing_to_its_successor(void **state)
{
    struct rig *rig = *state;
    struct stream *stream = new_stream(rig, "t", "table.enable=true,table.buffer.ms=-1");
    struct pending pending;
    pending_start(&pending, stream, series, 0, 10, (struct producer_mark){1});
    assert_ok(pending_finish(&pending, NULL, &err));
    assert_ok(rig_commit_offset(rig, "group", "t", 5, &err));
    assert_ok(rig_convert(rig, "t", &err));
    assert_ok(rig_maintain(rig, 0, &err));
    append_ten(rig);
    assert_ok(topic_delete(rig_topic(rig, "t"), &err));
    new_stream(rig, "t", NULL);
    expect_bounds(rig, 0, 0, 0);
    assert_int_equal(rig_committed_offset(rig, "group", "t"), -1);

    assert_ok(rig_maintain(rig, 0, &err));
    const enum key_space spaces[] = {KEY_STREAM,         KEY_PRODUCER,    KEY_SLICE,
                                     KEY_STREAM_IN_PLOG, KEY_CONVERTED,   KEY_HOLD,
                                     KEY_DEAD_STREAM,    KEY_GROUP_OFFSET};
    size_t keys = 0;
    for (size_t i = 0; i < COUNT_OF(spaces); i++)
        assert_ok(meta_scan(rig->lake.meta, key_of(spaces[i]), count_key, &keys, &err));
    assert_int_equal(keys, 0);
    assert_int_equal(rig_count_plogs(rig, PLOG_LOG), 0);
}

static void a_group_offset_outlives_the_log_that_carried_it(void **state)
{
    struct rig *rig = *state;
    new_stream(rig, "t", NULL);
    assert_ok(rig_commit_offset(rig, "group", "t", 9, &err));
    assert_ok(rig_maintain(rig, 0, &err));
    assert_ok(rig_commit_offset(rig, "group", "t", 3, &err));
    rig_restart(rig);
    assert_ok(rig_maintain(rig, 0, &err));
    assert_int_equal(rig_count_files(rig, PLOG_FILES), 0);
    rig_restart(rig);
    assert_int_equal(rig_committed_offset(rig, "group", "t"), 3);
}

/* What a second thread does to a stream. */
struct side_job {
    struct stream *stream;
    _Atomic bool stopping;
    struct error failure;
};

static void *read_again_and_again(void *argument)
{
    struct side_job *side = argument;
    struct error err;
    do {
        if (check_samples(side->stream, series, &err) != OK)
            side->failure = err;
    } while (!side->stopping);
    return NULL;
}

static void a_reader_follows_records_as_they_move(void **state)
{
    struct rig *rig = *state;
    struct side_job follower = {new_stream(rig, "t", "table.enable=true,table.buffer.ms=30000")};
    struct stream *brief = new_stream(rig, "brief", "retention.ms=0");
    pthread_t thread = thread_start("follower", read_again_and_again, &follower);
    for (int round = 0; round < 25; round++) {
        append_ten(rig);
        assert_ok(append_samples(brief, bulk, 4, &err));
        assert_ok(rig_convert(rig, "t", &err));
        assert_ok(rig_maintain(rig, 10 * SECOND_MS, &err));
    }
    follower.stopping = true;
    pthread_join(thread, NULL);
    assert_ok((err = follower.failure).code);
    assert_true(rig_count_plogs(rig, PLOG_REGROUPED) > 0);
    expect_bounds(rig, 0, 230, 250);
}

static void *append_many(void *argument)
{
    struct side_job *side = argument;
    for (int i = 0; i < 500 && side->failure.code == OK; i++)
        side->failure.code = append_samples(side->stream, series, 1, &side->failure);
    side->stopping = true;
    return NULL;
}

/* A PLog that is written and sealed after a pass's checkpoint has no slices, but is not dead. */
static void maintenance_spares_what_no_checkpoint_covers_yet(void **state)
{
    struct rig *rig = *state;
    rig->lake.pool.plog_size_bytes = DISK_BLOCK_BYTES;
    struct side_job writer = {new_stream(rig, "t", NULL)};
    pthread_t thread = thread_start("writer", append_many, &writer);
    while (!writer.stopping)
        assert_ok(lake_maintain(&rig->lake, &err));
    pthread_join(thread, NULL);
    assert_ok((err = writer.failure).code);
    expect_bounds(rig, 0, 0, 500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(records_expire_by_arrival_and_offsets_go_on),
        RIG_TEST(unconverted_records_are_never_freed),
        RIG_TEST(converted_records_leave_the_log_after_the_buffer),
        RIG_TEST(times_are_found_in_files_slices_and_the_tail),
        RIG_TEST(long_lived_records_are_regrouped_out_of_a_dead_plog),
        RIG_TEST(a_deleted_topic_leaves_nothing_to_its_successor),
        RIG_TEST(a_group_offset_outlives_the_log_that_carried_it),
        RIG_TEST(a_reader_follows_records_as_they_move),
        RIG_TEST(maintenance_spares_what_no_checkpoint_covers_yet),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
