/* Compaction of a topic's table: the table keeps its rows, and the streams their bytes, in one
 * copy, whatever fails. */
#include "brain/agent.h"
#include "convert/compaction_turn.h"
#include "rig.h"
#include "stream/hold.h"
#include "table/commit.h"
#include "table/edit.h"
#include "table/query_log.h"
#include "table/scan.h"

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

static bool note_file(void *context, const struct scan_task *task)
{
    scan_note_file(context, task->file);
    return true;
}

static void scan_often(struct rig *rig)
{
    struct table table = table_of(rig);
    OWNED(scan_note_free) struct scan_note note = {0};
    assert_ok(table_scan_files(rig->lake.meta, &table, note_file, &note, &err));
    for (int i = 0; i < 8; i++)
        query_log_record(rig->lake.tables->queries, table.id, NULL, table.size_bytes, &note);
}

/* The agent acts in the round after these. */
static void let_the_agent_watch(struct rig *rig)
{
    for (int round = 0; round < AVERAGE_ROUNDS; round++) {
        scan_often(rig);
        assert_ok(brain_run(rig->lake.brain, &err));
    }
}

static json_t *explain(struct rig *rig)
{
    struct table table = table_of(rig);
    json_t *about = json_object();
    assert_ok(brain_explain(rig->lake.brain, &table, about, &err));
    return about;
}

static void expect_last_decision(struct rig *rig, const char *action, const char *by)
{
    json_auto_t *about = explain(rig);
    const json_t *decisions = json_object_get(about, "decisions");
    const json_t *last = json_array_get(decisions, json_array_size(decisions) - 1);
    assert_true(json_text_is(last, "action", action) && json_text_is(last, "by", by));
    assert_true(json_get_integer(last, "bytes_moved") > 0);
}

/* No round has passed, so the agent says nothing. */
static void the_guard_acts_without_the_agent(void **state)
{
    struct rig *rig = *state;
    fill(rig, AS_TABLE, GUARD_FILES - 1, 1);
    assert_ok(brain_run(rig->lake.brain, &err));
    assert_int_equal(table_of(rig).files, GUARD_FILES - 1);
    add_file(rig, 1);
    assert_ok(brain_run(rig->lake.brain, &err));
    expect_last_decision(rig, "compact", "guard");
    assert_ok(rig_maintain(rig, 0, &err));
    assert_int_equal(expect_whole(rig), 1);
}

static void what_is_overdrawn_is_paid_back_first(void **state)
{
    struct rig *rig = *state;
    enum {
        BYTES_PER_SECOND = 100
    };
    rig->options.brain.io_bytes_per_second = BYTES_PER_SECOND;
    rig_restart(rig);
    fill(rig, AS_TABLE, 5, 1);
    set_threshold(rig, "5");
    int64_t moved = table_of(rig).size_bytes;
    assert_ok(brain_run(rig->lake.brain, &err));
    assert_int_equal(table_of(rig).files, 1);
    moved += table_of(rig).size_bytes;
    for (int i = 0; i < 5; i++)
        add_file(rig, 1);
    rig->now_ms += moved * SECOND_MS / BYTES_PER_SECOND - MINUTE_MS - SECOND_MS;
    assert_ok(brain_run(rig->lake.brain, &err));
    assert_int_equal(table_of(rig).files, 6);
    json_auto_t *about = explain(rig);
    assert_string_equal(json_get_text(about, "background"), "resting: the budget is spent");
    rig->now_ms += 2 * SECOND_MS;
    assert_ok(brain_run(rig->lake.brain, &err));
    assert_int_equal(table_of(rig).files, 1);
}

struct first_file {
    struct arena arena;
    struct data_file file;
};

static bool copy_first(void *context, const struct scan_task *task)
{
    struct first_file *first = context;
    first->file = data_file_copy(task->file, &first->arena);
    return false;
}

/* A rewrite looks at the clock as it goes. At its first look, this deletes one of its files. */
static int64_t delete_during_a_rewrite(const struct clock *clock)
{
    struct rig *rig = CONTAINER_OF(clock, struct rig, clock);
    pthread_mutex_t *lock = compactor_lock(rig->lake.compactor);
    if (pthread_mutex_trylock(lock) == 0) {
        pthread_mutex_unlock(lock);
    } else if (table_of(rig).files == 3) {
        OWNED(batch_free) struct meta_batch batch = {.meta = rig->lake.meta};
        struct first_file first = {0};
        struct table table;
        assert_ok(table_get(&batch, table_of(rig).id, &table, &err));
        assert_ok(table_scan_files(rig->lake.meta, &table, copy_first, &first, &err));
        struct table_change change = {"delete", table.version, .removed = {&first.file, 1}};
        assert_ok(table_stage_change(&batch, &table, &change, rig->now_ms, &err));
        assert_ok(batch_commit(&batch, &err));
        arena_free(&first.arena);
    }
    return rig->now_ms;
}

static void a_conflict_is_noted_and_brings_no_row_back(void **state)
{
    struct rig *rig = *state;
    fill(rig, AS_TABLE, 3, 1);
    let_the_agent_watch(rig);
    rig->clock.now_ms = delete_during_a_rewrite;
    assert_ok(brain_run(rig->lake.brain, &err));
    expect_last_decision(rig, "conflict", "agent");
    assert_int_equal(table_of(rig).files, 2);
    assert_ok(brain_run(rig->lake.brain, &err));
    expect_last_decision(rig, "compact", "agent");
    assert_true(table_of(rig).files == 1 && table_of(rig).rows == 2 * (int64_t)PARTITIONS);
    for (int i = 0; i < PARTITIONS; i++)
        assert_ok(check_samples(stream_at(rig, i), (struct series){i}, &err));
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

typedef enum status compaction(struct rig *rig, struct error *err);

static enum status run_agent(struct rig *rig, struct error *err)
{
    return brain_run(rig->lake.brain, err);
}

/* Expires the older snapshots, and frees what only they had. */
static enum status compact_and_expire(struct rig *rig, compaction *compact, struct error *err)
{
    TRY(compact(rig, err));
    for (int i = 0; i < 3; i++) {
        rig->now_ms += MINUTE_MS;
        TRY(tables_maintain(rig->lake.tables, err));
    }
    return rig_maintain(rig, 0, err);
}

static bool survives(compaction *compact, enum sim_fault fault, unsigned nth)
{
    uint64_t seed = nth + 1000 * (uint64_t)fault;
    fprintf(stderr, "fault %d: seed %" PRIu64 ", nth %u\n", fault, seed, nth);
    OWNED(rig_free) struct rig *rig = rig_new(seed);
    assert_ok(rig_open(rig, &err));
    fill(rig, AS_TABLE, 2, 4);
    struct hold old = holdings_of(rig, &(size_t){0}).first;
    if (compact == run_agent)
        let_the_agent_watch(rig);
    sim_disk_fail(rig->disk, nth, fault);
    bool done = compact_and_expire(rig, compact, &(struct error){0}) == OK;
    if (!sim_disk_fault_fired(rig->disk)) {
        assert_true(done && table_of(rig).files == 1);
        return false;
    }
    if (fault == SIM_ERROR)
        expect_whole(rig);
    rig_restart(rig);
    int64_t files = expect_whole(rig);
    assert_true(files == 1 || (files == 2 && !done));
    assert_ok(compact_and_expire(rig, optimize, &err));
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
        while (survives(optimize, fault, nth))
            nth++;
        assert_true(nth > 8);
    }
}

static void so_does_a_power_cut_in_the_agents_round(void **state)
{
    (void)state;
    unsigned nth = 1;
    while (survives(run_agent, SIM_POWER_CUT, nth))
        nth++;
    assert_true(nth > 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(files_of_several_blocks_are_merged),
        RIG_TEST(days_stay_apart),
        RIG_TEST(the_background_waits_for_enough_small_files),
        RIG_TEST(the_background_waits_for_engines_but_not_for_ever),
        RIG_TEST(the_guard_acts_without_the_agent),
        RIG_TEST(what_is_overdrawn_is_paid_back_first),
        RIG_TEST(a_conflict_is_noted_and_brings_no_row_back),
        RIG_TEST(retention_still_goes_by_each_records_age),
        RIG_TEST(a_hold_that_has_moved_is_not_released_twice),
        RIG_TEST(a_topic_made_again_keeps_its_files_apart),
        cmocka_unit_test(a_fault_at_each_operation_leaves_all_or_nothing),
        cmocka_unit_test(so_does_a_power_cut_in_the_agents_round),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
