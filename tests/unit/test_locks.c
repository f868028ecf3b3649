/* Write-once locks as virtual time passes, and against commits that were prepared before them. */
#include "table_rig.h"

#include "convert/compaction.h"
#include "convert/locks.h"
#include "stream/erase.h"
#include "table/lifecycle.h"

#define EAGER                                                                          \
    "table.enable=true,table.buffer.ms=0,retention.ms=0,retention.bytes=0,"            \
    "table.retention.ms=0,table.snapshot.retention.ms=0,table.drop.retention.ms=1000," \
    "table.partition.by=none"

static const struct series series = {1};

static void change_lock(struct rig *rig, struct lock_change change)
{
    struct locking locking = {rig->lake.tables, rig->lake.streams, change};
    assert_ok(lock_topic(&locking, rig_topic(rig, "t"), &err));
}

static void keep_for(struct rig *rig, int64_t period_ms)
{
    change_lock(rig, (struct lock_change){.sets_period = true, .wanted.period_ms = period_ms});
}

static void set_hold(struct rig *rig, bool hold)
{
    change_lock(rig, (struct lock_change){.sets_hold = true, .wanted.hold = hold});
}

static void append_ten(struct rig *rig)
{
    assert_ok(append_samples(rig_stream(rig, "t", 0), series, 10, &err));
}

static struct table table_of(struct rig *rig)
{
    struct table_name name = table_name_for_topic("t");
    struct table table;
    assert_ok(table_find(rig->lake.meta, &name, &table, &err));
    return table;
}

static void pass(struct rig *rig, int64_t after_ms)
{
    assert_ok(rig_maintain(rig, after_ms, &err));
    assert_ok(tables_maintain(rig->lake.tables, &err));
}

static void expect_start(struct rig *rig, int64_t start)
{
    assert_int_equal(stream_bounds(rig_stream(rig, "t", 0)).start, start);
    assert_ok(check_samples(rig_stream(rig, "t", 0), series, &err));
}

static enum status delete_before(struct rig *rig, int64_t offset, struct error *err)
{
    struct deletion deletion = {rig_stream(rig, "t", 0), offset};
    return streams_delete_records(rig->lake.streams, &deletion, 1, err);
}

static void records_age_out_of_a_live_topic_and_its_table(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 1, EAGER, &err));
    keep_for(rig, 30 * DAY_MS); /* before it has its table */
    for (int i = 0; i < 3; i++) {
        append_ten(rig);
        assert_ok(rig_convert(rig, "t", &err));
        pass(rig, i < 2 ? 10 * DAY_MS : 10 * DAY_MS - 1);
    }
    rig_restart(rig);
    expect_start(rig, 0);
    assert_int_equal(table_of(rig).rows, 30);
    pass(rig, 1);
    expect_start(rig, 10);
    assert_int_equal(table_of(rig).rows, 20);

    /* A file is as young as its newest row, however late it was written. */
    struct compaction_report report;
    assert_ok(compact_table(rig->lake.compactor, table_of(rig).id, false, &report, &err));
    assert_int_equal(report.files_removed, 2);
    keep_for(rig, 0);
    pass(rig, 20 * DAY_MS - 1);
    expect_start(rig, 10);
    assert_int_equal(table_of(rig).rows, 20);
    assert_status(topic_delete(rig_topic(rig, "t"), &err), ERR_LOCKED);
    pass(rig, 1);
    expect_start(rig, 30);
    struct table table = table_of(rig);
    assert_int_equal(table.rows, 0);
    assert_ok(topic_delete(rig_topic(rig, "t"), &err));
    assert_ok(table_drop(rig->lake.tables, &table.name, true, &err));
    bool found;
    assert_ok(meta_has_prefix(rig->lake.meta, key_of(KEY_RECORD_LOCK), &found, &err));
    assert_false(found);
}

static void only_old_records_can_be_deleted(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 1, "retention.ms=-1", &err));
    append_ten(rig);
    keep_for(rig, DAY_MS);
    pass(rig, DAY_MS);
    append_ten(rig);
    assert_status(delete_before(rig, 11, &err), ERR_LOCKED);
    pass(rig, 1);
    assert_status(delete_before(rig, 11, &err), ERR_LOCKED);
    assert_ok(delete_before(rig, 10, &err));
    struct ranges offsets = {&(struct range){15, 16}, 1};
    assert_status(stream_erase(rig_stream(rig, "t", 0), &offsets, &(int64_t){0}, &err), ERR_LOCKED);
    assert_status(rig_alter_topic(rig, "t", "retention.ms=86399999", &err), ERR_LOCKED);
    assert_ok(rig_alter_topic(rig, "t", "retention.ms=86400000", &err));
    set_hold(rig, true);
    pass(rig, 1000 * DAY_MS);
    expect_start(rig, 10);
    set_hold(rig, false);
    pass(rig, 0);
    expect_start(rig, 20);
}

static void a_dropped_table_stays_while_its_topic_is_locked(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 1, "table.enable=true", &err));
    append_ten(rig);
    assert_ok(rig_convert(rig, "t", &err));
    struct table table = table_of(rig);
    assert_ok(table_drop(rig->lake.tables, &table.name, false, &err));
    set_hold(rig, true);
    pass(rig, 100 * DAY_MS);
    assert_status(table_purge_dropped(rig->lake.tables, &table.name, &err), ERR_LOCKED);
    assert_ok(table_undrop(rig->lake.tables, &table.name, &table.name, &table, &err));
    assert_int_equal(table.rows, 10);
}

static void a_lock_fails_the_commits_that_did_not_see_it(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 1, "table.enable=true", &err));
    append_ten(rig);
    assert_ok(rig_convert(rig, "t", &err));
    struct table table = table_of(rig);
    OWNED(batch_free) struct meta_batch drop = {.meta = rig->lake.meta};
    OWNED(batch_free) struct meta_batch cut = {.meta = rig->lake.meta};
    assert_ok(table_stage_drop(&drop, &table, rig->now_ms, &err));
    assert_ok(topic_lock_check_start(&cut, rig_stream(rig, "t", 0), 5, &err));
    batch_put(&cut, key_of(KEY_RECORD_LOCK), view_text(""));
    set_hold(rig, true);
    assert_status(batch_commit(&drop, &err), ERR_CONFLICT);
    assert_status(batch_commit(&cut, &err), ERR_CONFLICT);
}

static void no_topic_that_replaces_rows_gets_a_locked_table(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_topic(rig, "t", 1, "table.enable=true", &err));
    append_ten(rig);
    assert_ok(rig_convert(rig, "t", &err));
    assert_ok(topic_delete(rig_topic(rig, "t"), &err));
    struct locking locking = {
        rig->lake.tables, rig->lake.streams, {.sets_hold = true, .wanted.hold = true}};
    assert_ok(lock_table(&locking, table_of(rig).id, &err));
    assert_ok(rig_create_topic(rig, "t", 1, "table.enable=true,table.mode=upsert", &err));
    append_ten(rig);
    assert_status(rig_convert(rig, "t", &err), ERR_INVALID);
    assert_ok(rig_alter_topic(rig, "t", "table.mode=append", &err));
    assert_ok(rig_convert(rig, "t", &err));
    assert_int_equal(table_of(rig).rows, 20);
    assert_status(topic_delete(rig_topic(rig, "t"), &err), ERR_LOCKED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(records_age_out_of_a_live_topic_and_its_table),
        RIG_TEST(only_old_records_can_be_deleted),
        RIG_TEST(a_dropped_table_stays_while_its_topic_is_locked),
        RIG_TEST(a_lock_fails_the_commits_that_did_not_see_it),
        RIG_TEST(no_topic_that_replaces_rows_gets_a_locked_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
