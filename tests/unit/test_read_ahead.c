/* What is read ahead for a consumer must never show: it gets what a plain read would give. */
#include "rig.h"

static struct stream *filled_stream(struct rig *rig, const char *settings)
{
    assert_ok(rig_create_topic(rig, "t", 1, settings, &err));
    struct stream *stream = rig_stream(rig, "t", 0);
    for (int i = 0; i < 100; i++)
        assert_ok(append_samples(stream, (struct series){0}, 10, &err));
    return stream;
}

static void expect_fetches_to_equal_reads(struct stream *stream)
{
    uint64_t random = 1;
    OWNED(buf_free) struct buf memory = {0};
    struct fetched fetched;
    OWNED(buf_free) struct buf plain = {0};
    struct stream_read wanted = {.max_bytes = 8 * KIB};
    for (int i = 0; i < 2000; i++) {
        if (seeded_below(&random, 20) == 0 || wanted.offset == stream_bounds(stream).end) {
            wanted.offset = (int64_t)seeded_below(&random, 100) * 10;
            wanted.max_bytes = seeded_below(&random, 16 * KIB);
        }
        wanted.at_least_one = seeded_below(&random, 2) == 0;
        assert_ok(stream_fetch(stream, wanted, &memory, &fetched, &err));
        assert_true(fetched.batches.size > 0 || !wanted.at_least_one);
        assert_int_equal(fetched.batches.size > 0, fetched.next_offset > wanted.offset);

        /* It may have been read for a smaller limit, so it is the plain read or the start of it. */
        plain.size = 0;
        assert_ok(stream_read(stream, wanted, &plain, &err));
        assert_true(fetched.batches.size <= plain.size);
        struct batch_header first;
        if (batch_parse_header(fetched.batches, &first))
            assert_int_equal(first.first_offset, wanted.offset);
        if (fetched.batches.size == plain.size)
            assert_true(view_equal(fetched.batches, buf_view(&plain)));
        wanted.offset = fetched.next_offset;
    }
}

static void fetches_from_the_log_equal_reads(void **state)
{
    expect_fetches_to_equal_reads(filled_stream(*state, NULL));
}

static void fetches_from_parquet_equal_reads(void **state)
{
    struct stream *stream = filled_stream(*state, "table.enable=true,table.buffer.ms=0");
    assert_ok(rig_convert(*state, "t", &err));
    assert_ok(rig_maintain(*state, 0, &err));
    assert_int_equal(stream_bounds(stream).log_start, 1000);
    expect_fetches_to_equal_reads(stream);
}

static void large_batches_are_served_from_where_they_were_read(void **state)
{
    assert_ok(rig_create_topic(*state, "t", 1, NULL, &err));
    struct stream *stream = rig_stream(*state, "t", 0);
    for (int i = 0; i < 6; i++)
        assert_ok(append_samples(stream, (struct series){0}, i % 3 ? 10 : 4000, &err));
    OWNED(buf_free) struct buf memory = {0};
    OWNED(buf_free) struct buf plain = {0};
    struct stream_read wanted = {.max_bytes = 64 * MIB};
    struct fetched fetched;
    assert_ok(stream_fetch(stream, wanted, &memory, &fetched, &err));
    assert_ok(stream_read(stream, wanted, &plain, &err));
    assert_true(fetched.batches.data > memory.data);
    assert_true(view_equal(fetched.batches, buf_view(&plain)));
}

static void records_that_have_expired_since_are_not_served(void **state)
{
    struct stream *stream = filled_stream(*state, "retention.ms=1000");
    OWNED(buf_free) struct buf memory = {0};
    struct fetched fetched;
    struct stream_read wanted = {.max_bytes = 8 * KIB, .at_least_one = true};
    assert_ok(stream_fetch(stream, wanted, &memory, &fetched, &err));
    wanted.offset = fetched.next_offset;
    assert_ok(rig_maintain(*state, 1000, &err));
    assert_status(stream_fetch(stream, wanted, &memory, &fetched, &err), ERR_OUT_OF_RANGE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(fetches_from_the_log_equal_reads),
        RIG_TEST(fetches_from_parquet_equal_reads),
        RIG_TEST(large_batches_are_served_from_where_they_were_read),
        RIG_TEST(records_that_have_expired_since_are_not_served),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
