/* Layout of a topic's table, whatever fails, and the log of queries that it goes by. */
#include "brain/layout.h"
#include "brain/windows.h"
#include "convert/compaction_turn.h"
#include "ledger.h"
#include "stream/hold.h"
#include "table/edit.h"
#include "table/query_log.h"
#include "table_rig.h"

#include <math.h>

#define CHEAP "{'type':'lt','term':'price','value':30}"

enum {
    PARTITIONS = 2,
    GUARDED_FILES = 32, /* as many as make the guard act */
};

static struct table table_of(struct rig *rig)
{
    struct table table;
    struct table_name name = table_name_for_topic("t");
    assert_ok(table_find(rig->lake.meta, &name, &table, &err));
    return table;
}

static void add_file(struct rig *rig, int records)
{
    for (int i = 0; i < PARTITIONS; i++)
        assert_ok(append_samples(rig_stream(rig, "t", i), (struct series){i}, records, &err));
    assert_ok(rig_convert(rig, "t", &err));
    assert_ok(rig_maintain(rig, 0, &err));
}

static void fill(struct rig *rig, int files, int records)
{
    assert_ok(rig_create_topic(
        rig, "t", PARTITIONS,
        "table.enable=true,table.buffer.ms=0,table.snapshot.retention.ms=1000", &err));
    for (int i = 0; i < files; i++)
        add_file(rig, records);
    OWNED(batch_free) struct meta_batch batch = {.meta = rig->lake.meta};
    OWNED(edit_free) struct table_edit edit = {rig->lake.tables, &batch};
    assert_ok(edit_open(&edit, table_of(rig).id, &err));
    assert_ok(edit_apply_new(
        &edit,
        json_of("{'action':'set-properties','updates':{'layout.min-file-size-bytes':'100'}}"),
        &err));
    assert_ok(edit_finish(&edit, &err));
    assert_ok(batch_commit(&batch, &err));
}

static enum status lay_out(struct rig *rig, const char *filters, struct error *err)
{
    struct lake *lake = &rig->lake;
    struct layouts *layouts = layouts_new(&lake->conversion, lake->streams, lake->compactor);
    json_auto_t *workload = json_of(filters);
    json_auto_t *report = NULL;
    struct table table = table_of(rig);
    enum status status =
        layout_table(layouts, &table, &(struct layout_request){workload}, &report, err);
    layouts_free(layouts);
    return status;
}

static bool count_laid_out(void *count, const struct scan_task *task)
{
    *(size_t *)count += data_file_is_laid_out(task->file);
    return true;
}

/* The table has each record once, and the streams replay it. Returns how many files are leaves. */
static size_t expect_whole(struct rig *rig)
{
    struct table table;
    OWNED(vec_free) struct table_rows rows = {0};
    assert_ok(rig_read_table(rig, "t", &table, &rows, &err));
    int64_t each = stream_bounds(rig_stream(rig, "t", 0)).end;
    assert_int_equal(rows.count, PARTITIONS * each);
    vec_each(row, &rows)
        assert_int_equal(row->partition * each + row->offset, row - rows.items);
    for (int i = 0; i < PARTITIONS; i++)
        assert_ok(check_samples(rig_stream(rig, "t", i), (struct series){i}, &err));
    size_t leaves = 0;
    assert_ok(table_scan_files(rig->lake.meta, &table, count_laid_out, &leaves, &err));
    return leaves;
}

static bool keep_hold(void *out, const struct hold *hold)
{
    *(struct hold *)out = *hold;
    return false;
}

static struct hold first_hold(struct rig *rig)
{
    struct hold hold = {0};
    assert_ok(stream_scan_holds(rig_stream(rig, "t", 0), keep_hold, &hold, &err));
    return hold;
}

static void leaves_of_several_blocks_are_merged_with_no_cache(void **state)
{
    struct rig *rig = *state;
    rig->options.replay_cache_bytes = 0;
    fill(rig, 2, 2400);
    assert_ok(lay_out(rig, "[" CHEAP ",{'type':'gt','term':'price','value':90}]", &err));
    add_file(rig, 3);
    rig_restart(rig);
    assert_int_equal(expect_whole(rig), 3);
    assert_int_equal(first_hold(rig).file_count, 3);
}

static void many_files_make_several_windows(void **state)
{
    struct rig *rig = *state;
    fill(rig, 14, 100);
    assert_ok(lay_out(rig, "[" CHEAP "]", &err));
    assert_int_equal(expect_whole(rig), 4);
    assert_int_equal(first_hold(rig).file_count, 2);
}

static void declare_cheap(struct rig *rig)
{
    json_auto_t *filters = json_of("[" CHEAP "]");
    assert_ok(query_log_declare(rig->lake.tables->queries, table_of(rig).id, filters, &err));
}

/* As a clock, it makes each rewrite conflict: an engine's load holds it back, for 1 ms more. */
static int64_t load_during_a_rewrite(const struct clock *clock)
{
    struct rig *rig = CONTAINER_OF(clock, struct rig, clock);
    pthread_mutex_t *lock = compactor_lock(rig->lake.compactor);
    if (pthread_mutex_trylock(lock) == 0)
        pthread_mutex_unlock(lock);
    else
        engine_watch_note(compactor_engines(rig->lake.compactor), table_of(rig).id,
                          rig->now_ms - 5 * MINUTE_MS + 1);
    return rig->now_ms;
}

/* Returns how many decisions it made. */
static size_t round_after(struct rig *rig, int64_t ms)
{
    rig->now_ms += ms;
    json_auto_t *decisions = json_array();
    assert_ok(brain_run_table(rig->lake.brain, table_of(rig).id, decisions, &err));
    return json_array_size(decisions);
}

static void a_window_that_conflicts_waits_and_lets_others_pass(void **state)
{
    struct rig *rig = *state;
    fill(rig, 14, 100);
    declare_cheap(rig);
    struct clock plain = rig->clock;
    rig->clock.now_ms = load_during_a_rewrite;
    assert_int_equal(round_after(rig, 0) + round_after(rig, 2 * MINUTE_MS), 0);
    rig->clock = plain;
    assert_int_equal(round_after(rig, 3 * MINUTE_MS), 1);
    assert_int_equal(table_of(rig).files, 12 + 2);
    assert_int_equal(round_after(rig, MINUTE_MS), 1);
    assert_int_equal(expect_whole(rig), 4);
}

static void the_guard_backs_off_from_conflicts_too(void **state)
{
    struct rig *rig = *state;
    fill(rig, GUARDED_FILES, 1);
    struct clock plain = rig->clock;
    rig->clock.now_ms = load_during_a_rewrite;
    for (int round = 1; round < 16; round++)
        assert_int_equal(round_after(rig, BRAIN_ROUND_MS), (round & (round - 1)) == 0);
    rig->clock = plain;
    assert_int_equal(round_after(rig, BRAIN_ROUND_MS), 1);
    assert_int_equal(table_of(rig).files, 1);
}

static void a_table_that_engines_keep_loading_is_laid_out_with_its_compaction(void **state)
{
    struct rig *rig = *state;
    fill(rig, GUARDED_FILES, 5);
    rig->options.brain.io_bytes_per_second = table_of(rig).size_bytes / 60;
    rig_restart(rig);
    declare_cheap(rig);
    for (int minutes = 0; minutes <= 60; minutes += 4) {
        assert_int_equal(table_of(rig).files, GUARDED_FILES);
        compactor_note_engine(rig->lake.compactor, table_of(rig).id);
        assert_ok(brain_run(rig->lake.brain, &err));
        rig->now_ms += 4 * MINUTE_MS;
    }
    assert_int_equal(expect_whole(rig), 2);
}

static enum status count_window(void *count, const struct window *window, struct error *err)
{
    (void)err;
    assert_int_equal(window->inputs.count, 2);
    ++*(size_t *)count;
    return OK;
}

static void leaves_of_one_commit_that_are_too_large_make_several_windows(void **state)
{
    struct rig *rig = *state;
    struct lake *lake = &rig->lake;
    assert_ok(rig_create_table(rig, "t", "[]", &err));
    struct table table = table_of(rig);
    OWNED(arena_free) struct arena arena = {0};
    struct data_file leaves[6];
    for (int i = 0; i < (int)COUNT_OF(leaves); i++) {
        struct view folder = rig_file_path(&table, i, &arena);
        const char *path = arena_printf(&arena, "%.*s/laid-.parquet", VIEW_ARGS(folder));
        leaves[i] = (struct data_file){.path = view_text(path), .rows = 1, .size_bytes = 400 * MIB};
    }
    OWNED(batch_free) struct meta_batch batch = {.meta = lake->meta};
    struct table_change change = {"append", table.version, {leaves, COUNT_OF(leaves)}};
    assert_ok(table_get(&batch, table.id, &table, &err));
    assert_ok(table_stage_change(&batch, &table, &change, rig->now_ms, &err));
    assert_ok(batch_commit(&batch, &err));
    size_t windows = 0;
    struct demand demand = {0};
    struct window_walk walk = {lake->compactor, lake->meta,     lake->streams, &table,
                               &demand,         .min_bytes = 1, count_window,  &windows};
    assert_ok(windows_walk(&walk, &err));
    assert_int_equal(windows, 3);
}

/* Expires the older snapshots, and frees what only they had. */
static enum status lay_out_and_expire(struct rig *rig, struct error *err)
{
    TRY(lay_out(rig, "[" CHEAP "]", err));
    for (int i = 0; i < 3; i++) {
        rig->now_ms += MINUTE_MS;
        TRY(tables_maintain(rig->lake.tables, err));
    }
    return rig_maintain(rig, 0, err);
}

/* Returns whether the fault came about. */
static bool strike(enum sim_fault fault, unsigned nth)
{
    OWNED(rig_free) struct rig *rig = rig_new(nth + 100 * (uint64_t)fault);
    fprintf(stderr, "fault %d at operation %u\n", fault, nth);
    assert_ok(rig_open(rig, &err));
    fill(rig, 1, 100);
    struct uuid old = first_hold(rig).files[0];
    sim_disk_fail(rig->disk, nth, fault);
    enum status status = lay_out_and_expire(rig, &(struct error){0});
    bool fired = sim_disk_fault_fired(rig->disk);
    if (!fired)
        return false;
    rig_restart(rig);
    size_t leaves = expect_whole(rig);
    assert_true(leaves == 2 || (leaves == 0 && status != OK));
    assert_ok(lay_out_and_expire(rig, &err));
    assert_int_equal(expect_whole(rig), 2);
    OWNED(blob_close) struct blob_reader *reader = NULL;
    assert_status(blob_open(rig->lake.blobs, old, &reader, &err), ERR_NOT_FOUND);
    return true;
}

static void a_fault_at_each_operation_leaves_the_old_files_or_the_new(void **state)
{
    (void)state;
    unsigned strikes = 0;
    for (enum sim_fault fault = SIM_POWER_CUT; fault <= SIM_ERROR; fault++)
        for (unsigned nth = 1; strike(fault, nth); nth++)
            strikes++;
    assert_true(strikes > 16);
}

static void record(struct rig *rig, const char *column, int first, int count)
{
    struct uuid table = table_of(rig).id;
    for (int i = first; i < first + count; i++) {
        json_auto_t *filter = json_pack("{ss ss si}", "type", "eq", "term", column, "value", i);
        query_log_record(rig->lake.tables->queries, table, filter, 1, &(struct scan_note){0});
    }
}

static double weight_of(struct rig *rig, const char *word)
{
    OWNED(workload_free) struct workload workload = {0};
    assert_ok(query_log_save(rig->lake.tables->queries, table_of(rig).id, &workload, &err));
    assert_true(workload.recorded.count <= QUERIES_MAX);
    double weight = 0;
    vec_each(query, &workload.recorded)
        weight += strstr(query->filter, word) ? query->weight : 0;
    return weight;
}

static void the_log_stays_a_fair_sample_and_decays(void **state)
{
    struct rig *rig = *state;
    fill(rig, 1, 1);
    record(rig, "early", 0, 3000);
    assert_int_equal(count_keys(rig, KEY_QUERY_LOG), 0);
    assert_true(fabs(weight_of(rig, "early") - 3000) < 1e-6);
    rig->now_ms += DAY_MS;
    record(rig, "late", 0, 1500);
    assert_true(fabs(weight_of(rig, "eq") - 3000) < 1e-6);
    assert_int_in_range((int)weight_of(rig, "late"), 900, 2100); /* over six standard deviations */
    rig->now_ms += 30 * DAY_MS;
    assert_true(weight_of(rig, "eq") == 0);
}

static void queries_are_saved_while_the_background_is_off(void **state)
{
    struct rig *rig = *state;
    rig->options.brain.only_on_request = true;
    rig_restart(rig);
    fill(rig, 1, 1);
    for (int minute = 0; minute < 2; minute++) {
        record(rig, "price", minute, 1);
        rig->now_ms += MINUTE_MS;
        assert_ok(brain_run(rig->lake.brain, &err));
    }
    rig_restart(rig);
    assert_true(weight_of(rig, "price") > 1.9);
}

static void forgetting_leaves_no_literal(void **state)
{
    struct rig *rig = *state;
    fill(rig, 1, 100);
    assert_ok(lay_out(rig, "[" CHEAP "]", &err));
    record(rig, "price", 0, 1);
    struct uuid table = table_of(rig).id;
    for (int has_forgotten = 0; has_forgotten <= 1; has_forgotten++) {
        json_auto_t *tree = NULL;
        assert_ok(meta_get_json(rig->lake.meta, key_of_uuid(KEY_QUERY_TREE, table), &tree, &err));
        assert_int_equal(json_object_get(tree, "tree") == NULL, has_forgotten);
        assert_int_equal(count_keys(rig, KEY_QUERY_LOG), !has_forgotten);
        assert_ok(query_log_forget(rig->lake.tables->queries, table, &err));
    }
    assert_true(weight_of(rig, "price") == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(leaves_of_several_blocks_are_merged_with_no_cache),
        RIG_TEST(many_files_make_several_windows),
        RIG_TEST(a_window_that_conflicts_waits_and_lets_others_pass),
        RIG_TEST(the_guard_backs_off_from_conflicts_too),
        RIG_TEST(a_table_that_engines_keep_loading_is_laid_out_with_its_compaction),
        RIG_TEST(leaves_of_one_commit_that_are_too_large_make_several_windows),
        RIG_TEST(queries_are_saved_while_the_background_is_off),
        RIG_TEST(the_log_stays_a_fair_sample_and_decays),
        RIG_TEST(forgetting_leaves_no_literal),
        cmocka_unit_test(a_fault_at_each_operation_leaves_the_old_files_or_the_new),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
