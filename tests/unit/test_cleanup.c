/* Compaction, DeleteRecords, retention by size, and imported gaps. */
#include "ledger.h"
#include "stream/internal.h"

#define EAGER "cleanup.policy=compact,min.cleanable.dirty.ratio=0,delete.retention.ms=3600000"

enum {
    MANY_KEYS = 100000
};

static struct stream *the_stream(struct rig *rig)
{
    return rig_stream(rig, "t", 0);
}

static struct entry put(struct rig *rig, int64_t key, int64_t value)
{
    struct entry entry = {key, value};
    assert_ok(entries_append(the_stream(rig), &entry, 1, CODEC_NONE, &err));
    return entry;
}

/* A checkpoint, a whole round after the given time, and the freeing of what that left. */
static void compact_after(struct rig *rig, int64_t after_ms)
{
    assert_ok(rig_maintain(rig, 0, &err));
    rig->now_ms += after_ms;
    assert_ok(streams_compact(rig->lake.streams, MANY_KEYS, &err));
    assert_ok(rig_maintain(rig, 0, &err));
}

static void a_tombstone_outlives_its_key_by_the_retention(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 1, EAGER ",retention.ms=1", &err));
    struct entry old = put(rig, 1, 10);
    struct entry doomed = put(rig, 2, 20);
    struct entry kept = put(rig, 1, 11);
    struct entry tombstone = put(rig, 2, TOMBSTONE);
    compact_after(rig, 29 * SECOND_MS);
    assert_reads(the_stream(rig), old, doomed, kept, tombstone);
    compact_after(rig, DAY_MS);
    assert_reads(the_stream(rig), kept, tombstone);
    rig_restart(rig);
    compact_after(rig, HOUR_MS - SECOND_MS);
    assert_reads(the_stream(rig), kept, tombstone);
    compact_after(rig, 2 * SECOND_MS);
    assert_reads(the_stream(rig), kept);

    put(rig, 1, TOMBSTONE);
    compact_after(rig, MINUTE_MS);
    compact_after(rig, HOUR_MS);
    rig_restart(rig);
    assert_entries(the_stream(rig), NULL, 0);
    assert_int_equal(stream_bounds(the_stream(rig)).start, 0);
    assert_int_equal(put(rig, 1, 12).offset, 5);
}

static void the_lags_and_the_ratio_decide_when(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 1,
                               "cleanup.policy=compact,min.compaction.lag.ms=3600000,"
                               "max.compaction.lag.ms=86400000",
                               &err));
    OWNED(vec_free) struct entries seen = {0};
    for (int i = 0; i < 100; i++)
        put(rig, i % 50, i);
    const struct {
        int64_t after_ms;
        size_t records;
    } steps[] = {{HOUR_MS - MINUTE_MS, 100}, {MINUTE_MS, 50}, {2 * HOUR_MS, 51}, {DAY_MS, 50}};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        if (i == 2)
            put(rig, 0, 100);
        compact_after(rig, steps[i].after_ms);
        entries_read(the_stream(rig), MIB, &seen);
        assert_int_equal(seen.count, steps[i].records);
    }
}

static void compaction_drops_the_aborted_and_stops_at_the_open(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 1, EAGER ",segment.ms=1", &err));
    struct sender sender = {rig, {view_text("id")}};
    assert_ok(sender_init(&sender, &err));
    struct entry sent[] = {{1, 10}, {1, 11}, {1, 12}, {1, 13}};
    for (int i = 0; i < 3; i++) {
        assert_ok(sender_send(&sender, "t", 0, &sent[i], &err));
        assert_ok(sender_end(&sender, i < 2, &err));
    }
    assert_ok(rig_maintain(rig, 0, &err));
    assert_ok(sender_send(&sender, "t", 0, &sent[3], &err));
    compact_after(rig, SECOND_MS);
    assert_reads(the_stream(rig), sent[1]);
    assert_int_equal(count_keys(rig, KEY_ABORTED), 0);
    assert_ok(sender_end(&sender, false, &err));
    assert_reads(the_stream(rig), sent[1]);
    compact_after(rig, SECOND_MS);
    assert_reads(the_stream(rig), sent[1]);
}

static void a_table_gets_every_record_of_a_compacted_topic(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 1, EAGER ",table.enable=true,table.buffer.ms=0", &err));
    struct entry old = put(rig, 1, 10);
    struct entry kept = put(rig, 1, 11);
    compact_after(rig, MINUTE_MS);
    assert_reads(the_stream(rig), old, kept);
    assert_ok(rig_convert(rig, "t", &err));
    compact_after(rig, MINUTE_MS);
    assert_reads(the_stream(rig), kept);

    /* Later files cannot stand in for a log that they do not cover. */
    assert_ok(rig_alter_topic(rig, "t", "cleanup.policy=delete", &err));
    struct entry later = put(rig, 1, 12);
    assert_ok(rig_convert(rig, "t", &err));
    assert_ok(rig_maintain(rig, MINUTE_MS, &err));
    assert_reads(the_stream(rig), kept, later);
    struct table table;
    OWNED(vec_free) struct table_rows rows = {0};
    assert_ok(rig_read_table(rig, "t", &table, &rows, &err));
    assert_int_equal(rows.count, 3);
}

static void a_held_file_brings_no_deleted_key_back(void **state)
{
    struct rig *rig = *state;
    for (int freed = 0; freed < 2; freed++) {
        assert_ok(rig_create_topic(rig, "t", 1, "table.enable=true", &err));
        struct entry old = put(rig, 1, 10);
        assert_ok(rig_convert(rig, "t", &err));
        assert_ok(rig_maintain(rig, freed ? HOUR_MS : 0, &err));
        assert_ok(rig_alter_topic(rig, "t", EAGER, &err));
        assert_ok(rig_maintain(rig, 0, &err));
        struct entry tombstone = put(rig, 1, TOMBSTONE);
        assert_ok(rig_convert(rig, "t", &err));
        compact_after(rig, MINUTE_MS);
        compact_after(rig, 2 * HOUR_MS);
        assert_ok(rig_alter_topic(rig, "t", "cleanup.policy=delete", &err));
        assert_ok(rig_maintain(rig, 0, &err));
        assert_entries(the_stream(rig), (struct entry[]){old, tombstone}, freed ? 2 : 0);
        assert_ok(topic_delete(rig_topic(rig, "t"), &err));
    }
}

static void with_both_policies_old_keys_expire(void **state)
{
    struct rig *rig = *state;
    json_auto_t *given =
        json_pack("{ss ss}", "cleanup.policy", "compact, delete", "min.cleanable.dirty.ratio", "0");
    OWNED(topic_release) struct topic *topic = NULL;
    assert_ok(topic_create(rig->lake.streams, &(struct topic_plan){view_text("t"), 1, given},
                           &topic, &err));
    struct entry old = put(rig, 1, 10);
    put(rig, 2, 20);
    compact_after(rig, 4 * DAY_MS);
    struct entry young = put(rig, 2, 21);
    compact_after(rig, DAY_MS);
    assert_reads(the_stream(rig), old, young);
    compact_after(rig, 3 * DAY_MS);
    assert_reads(the_stream(rig), young);
}

enum {
    KEYS = 12
};

/* Appends seeded batches in every codec, and notes each key's last entry. */
static void churn(struct rig *rig, int batches, size_t size, struct entry *last)
{
    OWNED(vec_free) struct entries batch = {0};
    for (int b = 0; b < batches; b++) {
        batch.count = 0;
        for (uint64_t n = b * size; batch.count < size; n++) {
            uint64_t mixed = (n + 1) * 0x9e3779b97f4a7c15 >> 20;
            vec_push(&batch, (struct entry){(int64_t)(mixed % KEYS),
                                            mixed % 5 ? (int64_t)mixed : TOMBSTONE});
        }
        assert_ok(entries_append(the_stream(rig), batch.items, size, b % 5, &err));
        vec_each(entry, &batch)
            last[entry->key] = *entry;
    }
    assert_ok(rig_maintain(rig, 0, &err));
}

/* Returns how many records it took to get the same state. */
static size_t check_state(struct rig *rig, const struct entry *last)
{
    OWNED(vec_free) struct entries seen = {0};
    entries_read(the_stream(rig), 500, &seen);
    for (int key = 0; key < KEYS; key++) {
        struct entry found = {key, TOMBSTONE, last[key].offset};
        vec_each(entry, &seen)
            if (entry->key == key)
                found = *entry;
        assert_memory_equal(&found, &last[key], sizeof found);
    }
    return seen.count;
}

static size_t live_keys(const struct entry *last)
{
    size_t count = 0;
    for (int key = 0; key < KEYS; key++)
        count += last[key].value != TOMBSTONE;
    return count;
}

static void a_small_table_of_keys_takes_several_passes(void **state)
{
    struct rig *rig = *state;
    struct entry last[KEYS];
    assert_ok(rig_create_topic(rig, "t", 1, NULL, &err));
    churn(rig, 10, 7, last);
    assert_ok(rig_alter_topic(rig, "t", EAGER ",delete.retention.ms=0", &err));
    int passes = 0;
    for (; check_state(rig, last) > live_keys(last); passes++) {
        assert_true(passes < 50);
        rig->now_ms += MINUTE_MS;
        assert_ok(streams_compact(rig->lake.streams, 5, &err));
    }
    assert_true(passes > 5);
}

static void compaction_gives_the_space_back(void **state)
{
    struct rig *rig = *state;
    struct entry last[KEYS];
    assert_ok(rig_create_topic(rig, "t", 1, EAGER, &err));
    churn(rig, 10, 5000, last);
    uint64_t before = sim_disk_used_bytes(rig->disk);
    compact_after(rig, MINUTE_MS);
    assert_int_equal(check_state(rig, last), KEYS);
    assert_int_equal(rig_count_plogs(rig, PLOG_LOG), 0);
    assert_int_equal(rig_count_plogs(rig, PLOG_REGROUPED), 1);
    assert_true(sim_disk_used_bytes(rig->disk) < before / 5);
}

/* Of these samples a third have no key, a third the empty key, and a third a key of their own. */
static void a_long_log_is_swapped_in_several_runs_and_commits(void **state)
{
    struct rig *rig = *state;
    const struct series series = {1, 30000};
    const int64_t records = 600;
    assert_ok(rig_create_topic(rig, "t", 1, NULL, &err));
    for (int64_t n = 0; n < records; n += 20) {
        assert_ok(append_samples(the_stream(rig), series, 20, &err));
        assert_ok(streams_maintain(rig->lake.streams, &err));
    }
    assert_ok(rig_alter_topic(rig, "t", EAGER, &err));
    compact_after(rig, MINUTE_MS);
    assert_true(rig_count_plogs(rig, PLOG_REGROUPED) > 1);
    rig_restart(rig);

    OWNED(buf_free) struct buf batches = {0};
    OWNED(buf_free) struct buf storage = {0};
    OWNED(batch_reader_free) struct batch_reader reader = {0};
    assert_ok(stream_read(the_stream(rig), (struct stream_read){0, SIZE_MAX}, &batches, &err));
    int64_t next = 0;
    for (size_t at = 0; at < batches.size; at += reader.header.size) {
        assert_ok(batch_reader_open(&reader, view_from(buf_view(&batches), at), &err));
        for (struct record got; batch_reader_next(&reader, &got); next++) {
            next += next % 3 == 1 && next + 3 < records;
            struct record expected = sample_record(series, next, &storage);
            assert_true(records_identical(&got, &expected));
        }
    }
    assert_int_equal(next, records);
}

static bool compaction_survives_fault(unsigned nth, enum sim_fault fault)
{
    OWNED(rig_free) struct rig *rig = rig_new(nth);
    struct entry last[KEYS];
    struct error failure;
    assert_ok(rig_open(rig, &err));
    assert_ok(rig_create_topic(rig, "t", 1, NULL, &err));
    churn(rig, 5, 20, last);
    assert_ok(rig_alter_topic(rig, "t", EAGER ",delete.retention.ms=0", &err));
    sim_disk_fail(rig->disk, nth, fault);
    for (int round = 0; round < 2; round++) {
        rig->now_ms += MINUTE_MS;
        (void)!streams_compact(rig->lake.streams, MANY_KEYS, &failure);
    }
    (void)!rig_maintain(rig, 0, &failure);
    bool fired = sim_disk_fault_fired(rig->disk);
    rig_restart(rig);
    check_state(rig, last);
    compact_after(rig, MINUTE_MS);
    compact_after(rig, MINUTE_MS);
    assert_int_equal(check_state(rig, last), live_keys(last));
    return fired;
}

static void no_fault_loses_a_key_or_brings_one_back(void **state)
{
    (void)state;
    unsigned nth = 1;
    while (compaction_survives_fault(nth, SIM_POWER_CUT) &&
           compaction_survives_fault(nth, SIM_ERROR))
        nth++;
    assert_true(nth > 20);
}

static void delete_before(struct rig *rig, int64_t offset)
{
    assert_ok(streams_delete_records(rig->lake.streams, &(struct deletion){the_stream(rig), offset},
                                     1, &err));
}

static void deleted_records_stay_deleted_but_still_reach_their_table(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 1, NULL, &err));
    struct entry sent[] = {{0, 99}, {1, 11}, {2, 13}, {3, 12}};
    assert_ok(entries_append(the_stream(rig), sent, 4, CODEC_NONE, &err));
    delete_before(rig, 1);
    assert_ok(rig_alter_topic(rig, "t", "table.enable=true", &err));
    delete_before(rig, 2);
    delete_before(rig, 0);
    rig_restart(rig);
    assert_reads(the_stream(rig), sent[2], sent[3]);
    struct timed_offset latest;
    assert_ok(stream_find_latest_time(the_stream(rig), &latest, &err));
    assert_int_equal(latest.offset, 2);

    delete_before(rig, 4);
    assert_ok(rig_maintain(rig, 0, &err));
    assert_ok(rig_convert(rig, "t", &err));
    struct table table;
    OWNED(vec_free) struct table_rows rows = {0};
    assert_ok(rig_read_table(rig, "t", &table, &rows, &err));
    assert_int_equal(rows.count, 3);
    assert_ok(rig_maintain(rig, 0, &err));
    assert_int_equal(count_keys(rig, KEY_SLICE) + count_keys(rig, KEY_HOLD), 0);
    assert_int_equal(stream_bounds(the_stream(rig)).start, 4);
}

static void retention_by_size_counts_the_log_and_held_files_alike(void **state)
{
    struct rig *rig = *state;
    const char *const settings[] = {"retention.bytes=35000",
                                    "retention.bytes=35000,table.enable=true,table.buffer.ms=0"};
    struct series series = {1, 1000};
    for (int table = 0; table < 2; table++) {
        assert_ok(rig_create_topic(rig, "t", 1, settings[table], &err));
        for (int n = 1; n <= 8; n++) {
            assert_ok(append_samples(the_stream(rig), series, 10, &err));
            if (table)
                assert_ok(rig_convert(rig, "t", &err));
            assert_ok(rig_maintain(rig, 0, &err));
            assert_int_equal(stream_bounds(the_stream(rig)).start, 10 * MAX(n - 4, 0));
        }
        assert_ok(check_samples(the_stream(rig), series, &err));
        assert_ok(rig_alter_topic(rig, "t", "retention.bytes=1", &err));
        assert_ok(rig_maintain(rig, 0, &err));
        assert_int_equal(stream_bounds(the_stream(rig)).start, 70);
        assert_ok(topic_delete(rig_topic(rig, "t"), &err));
    }
}

static enum status import(struct rig *rig, int64_t from, const struct entry *entries, size_t count,
                          int64_t end, struct error *err)
{
    OWNED(buf_free) struct buf batches = {0};
    struct batch_writer writer = {&batches, .codec = CODEC_ZSTD};
    for (size_t i = 0; i < count; i++)
        batch_writer_add(&writer, &(struct record){entries[i].offset, sample_timestamp(7),
                                                   view_text("1"), view_text("7"), view_of("", 1)});
    batch_writer_flush(&writer);
    return stream_import(the_stream(rig), from, &batches, end, err);
}

static void imported_gaps_survive_restarts_conversion_and_compaction(void **state)
{
    struct rig *rig = *state;
    const int64_t far = (int64_t)1 << 40;
    const struct entry sent[] = {{1, 7, 500}, {1, 7, 503}, {1, 7, far}};
    const char *const settings[] = {"table.enable=true,table.buffer.ms=0", EAGER};
    for (int compacted = 0; compacted < 2; compacted++) {
        assert_ok(rig_create_topic(rig, "t", 1, settings[compacted], &err));
        assert_ok(import(rig, 0, sent, 3, 2 * far, &err));
        assert_status(import(rig, 0, sent, 3, 0, &err), ERR_CONFLICT);
        assert_status(import(rig, 2 * far, sent, 3, 0, &err), ERR_INVALID);
        for (int round = 0; round < 2; round++) {
            rig_restart(rig);
            assert_entries(the_stream(rig), sent, 3);
            assert_ok(rig_maintain(rig, 0, &err));
        }
        if (!compacted)
            assert_ok(rig_convert(rig, "t", &err));
        compact_after(rig, MINUTE_MS);
        assert_int_equal(stream_bounds(the_stream(rig)).log_start, compacted ? 0 : 2 * far);
        assert_entries(the_stream(rig), compacted ? sent + 2 : sent, compacted ? 1 : 3);
        assert_int_equal(put(rig, 2, 2).offset, 2 * far);
        assert_ok(topic_delete(rig_topic(rig, "t"), &err));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_tombstone_outlives_its_key_by_the_retention),
        RIG_TEST(the_lags_and_the_ratio_decide_when),
        RIG_TEST(compaction_drops_the_aborted_and_stops_at_the_open),
        RIG_TEST(a_table_gets_every_record_of_a_compacted_topic),
        RIG_TEST(a_held_file_brings_no_deleted_key_back),
        RIG_TEST(with_both_policies_old_keys_expire),
        RIG_TEST(a_small_table_of_keys_takes_several_passes),
        RIG_TEST(compaction_gives_the_space_back),
        RIG_TEST(a_long_log_is_swapped_in_several_runs_and_commits),
        cmocka_unit_test(no_fault_loses_a_key_or_brings_one_back),
        RIG_TEST(deleted_records_stay_deleted_but_still_reach_their_table),
        RIG_TEST(retention_by_size_counts_the_log_and_held_files_alike),
        RIG_TEST(imported_gaps_survive_restarts_conversion_and_compaction),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
