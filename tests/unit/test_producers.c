/* Idempotent producers: sequences, epochs, and their state across restarts and failed writes. */
#include "rig.h"

static const struct series series = {1};

static struct stream *stream_of(struct rig *rig)
{
    if (rig_topic(rig, "t") == NULL)
        assert_ok(rig_create_topic(rig, "t", 1, NULL, &err));
    return rig_stream(rig, "t", 0);
}

/* The batch's offset, or its status made negative. */
static int64_t send_as(struct rig *rig, struct producer_mark mark, int count)
{
    struct pending pending;
    int64_t offset;
    pending_start(&pending, stream_of(rig), series, 0, count, mark);
    enum status status = pending_finish(&pending, &offset, &(struct error){0});
    return status == OK ? offset : -(int64_t)status;
}

static int64_t send_batch(struct rig *rig, int16_t epoch, int32_t sequence, int count)
{
    return send_as(rig, (struct producer_mark){1, epoch, sequence}, count);
}

static void expect_last_five_remembered(struct rig *rig)
{
    for (int32_t sequence = 2; sequence < 12; sequence += 2)
        assert_int_equal(send_batch(rig, 0, sequence, 2), sequence);
    assert_int_equal(send_batch(rig, 0, 0, 2), -ERR_SEQUENCE);
    assert_int_equal(send_batch(rig, 0, 10, 3), -ERR_SEQUENCE);
    assert_int_equal(send_batch(rig, 0, 13, 1), -ERR_SEQUENCE);
    assert_int_equal(stream_bounds(stream_of(rig)).end, 12);
}

static void repeats_get_their_offset_and_gaps_are_refused(void **state)
{
    struct rig *rig = *state;
    for (int32_t sequence = 0; sequence < 12; sequence += 2)
        assert_int_equal(send_batch(rig, 0, sequence, 2), sequence);
    expect_last_five_remembered(rig);
    rig_restart(rig); /* from the log */
    expect_last_five_remembered(rig);
    assert_ok(rig_maintain(rig, 0, &err));
    rig_restart(rig); /* from a checkpoint */
    expect_last_five_remembered(rig);
    assert_int_equal(send_batch(rig, 0, 12, 1), 12);
}

static void a_new_epoch_starts_at_zero_and_fences_the_old(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(send_batch(rig, 0, 0, 1), 0);
    assert_int_equal(send_batch(rig, 1, 1, 1), -ERR_SEQUENCE);
    assert_int_equal(send_batch(rig, 1, 0, 1), 1);
    assert_int_equal(send_batch(rig, 0, 1, 1), -ERR_FENCED);
    assert_ok(rig_maintain(rig, 0, &err));
    rig_restart(rig);
    assert_int_equal(send_batch(rig, 0, 0, 1), -ERR_FENCED);
    assert_int_equal(send_batch(rig, 1, 0, 1), 1);
}

static void sequences_wrap(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(send_batch(rig, 0, INT32_MAX - 1, 3), 0);
    rig_restart(rig);
    assert_int_equal(send_batch(rig, 0, INT32_MAX - 1, 3), 0);
    assert_int_equal(send_batch(rig, 0, 0, 1), -ERR_SEQUENCE);
    assert_int_equal(send_batch(rig, 0, 1, 1), 3);
}

static void a_failed_first_batch_is_not_overtaken(void **state)
{
    struct rig *rig = *state;
    stream_of(rig);
    sim_disk_fail(rig->disk, 1, SIM_ERROR);
    assert_int_equal(send_batch(rig, 0, 0, 2), -ERR_UNAVAILABLE);
    assert_status(streams_health(rig->lake.streams, &err), ERR_IO);
    assert_int_equal(send_batch(rig, 0, 2, 2), -ERR_SEQUENCE);
    assert_int_equal(send_batch(rig, 0, 0, 2), 0);
    assert_ok(streams_health(rig->lake.streams, &err));
}

static void an_idle_producer_is_forgotten_after_a_day(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(send_batch(rig, 0, 0, 1), 0);
    assert_ok(rig_maintain(rig, 0, &err));
    assert_int_equal(send_as(rig, UNMARKED, 1), 1);
    assert_ok(rig_maintain(rig, DAY_MS, &err));
    assert_int_equal(send_batch(rig, 0, 50, 1), -ERR_SEQUENCE);
    assert_ok(rig_maintain(rig, 1, &err)); /* though nothing has been appended since */
    rig_restart(rig);
    assert_int_equal(send_batch(rig, 0, 50, 1), 2);
}

/* They count towards a partition's limit on producers. */
static void a_producer_that_never_wrote_is_forgotten_too(void **state)
{
    struct rig *rig = *state;
    stream_of(rig);
    sim_disk_fail(rig->disk, 1, SIM_ERROR);
    assert_int_equal(send_batch(rig, 0, 0, 1), -ERR_UNAVAILABLE);
    assert_int_equal(send_as(rig, UNMARKED, 1), 0);
    assert_ok(rig_maintain(rig, HOUR_MS, &err));
    assert_int_equal(send_batch(rig, 0, 50, 1), -ERR_SEQUENCE);
    assert_int_equal(send_as(rig, UNMARKED, 1), 1);
    assert_ok(rig_maintain(rig, DAY_MS + 1, &err));
    assert_int_equal(send_batch(rig, 0, 50, 1), 2);
}

static void producer_ids_are_never_given_twice(void **state)
{
    struct rig *rig = *state;
    int64_t last = 0;
    for (int i = 1; i <= 3000; i++) {
        int64_t id;
        assert_ok(streams_new_producer_id(rig->lake.streams, &id, &err));
        assert_true(id > last);
        last = id;
        if (i % 1100 == 0)
            rig_restart(rig);
    }
}

/* Sends five batches without waiting, and returns the end of those that succeeded in order. */
static int32_t send_window(struct rig *rig, int32_t from)
{
    struct pending window[5];
    for (int32_t i = 0; i < 5; i++)
        pending_start(&window[i], stream_of(rig), series, from + i, 1,
                      (struct producer_mark){1, 0, from + i});
    int32_t end = from;
    for (int32_t i = 0; i < 5; i++) {
        int64_t offset;
        if (pending_finish(&window[i], &offset, &(struct error){0}) == OK) {
            assert_int_equal(offset, from + i);
            end += end == offset;
        }
    }
    return end;
}

static void batches_in_flight_keep_their_order_through_errors(void **state)
{
    struct rig *rig = *state;
    rig->lake.pool.plog_size_bytes = 32 * KIB;
    stream_of(rig);
    uint64_t seed = 1;
    int32_t acknowledged = 0;
    for (int round = 0; round < 300; round++) {
        if (round % 3 == 0)
            sim_disk_fail(rig->disk, 1 + (unsigned)seeded_below(&seed, 6), SIM_ERROR);
        acknowledged = send_window(rig, acknowledged);
        if (round % 50 == 49)
            rig_restart(rig);
    }
    assert_true(acknowledged > 500);
    assert_true(stream_bounds(stream_of(rig)).end >= acknowledged);
    assert_ok(check_samples(stream_of(rig), series, &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(repeats_get_their_offset_and_gaps_are_refused),
        RIG_TEST(a_new_epoch_starts_at_zero_and_fences_the_old),
        RIG_TEST(sequences_wrap),
        RIG_TEST(a_failed_first_batch_is_not_overtaken),
        RIG_TEST(an_idle_producer_is_forgotten_after_a_day),
        RIG_TEST(a_producer_that_never_wrote_is_forgotten_too),
        RIG_TEST(producer_ids_are_never_given_twice),
        RIG_TEST(batches_in_flight_keep_their_order_through_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
