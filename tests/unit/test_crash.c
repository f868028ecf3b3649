/* Strikes each write and sync of one workload in turn, and checks that what was acknowledged, or
 * was once seen, is there exactly once afterwards. */
#include "pool_rig.h"

#include "table/metadata_file.h"

#include <inttypes.h>
#include <stdio.h>

#define SEED 20240513
#define GROUP "readers"
#define AS_TABLE "table.enable=true,table.buffer.ms=0"

enum {
    RETRIES_MAX = 16 /* more than a run of errors is long */
};

enum lane_id {
    EVENTS_0,
    EVENTS_1,
    EVENTS_LARGE, /* makes a file that has PLogs of its own */
    PLAIN,
    BULK, /* leaves a PLog mostly dead once it is deleted */
    LANES
};

/* A partition, with one producer whose sequence numbers are the offsets. */
static const struct lane {
    const char *topic;
    int partition;
    struct series series;
} lanes[LANES] = {
    {"events", 0, {1}}, {"events", 1, {2}},    {"events", 2, {3, 65 * KIB}},
    {"plain", 0, {4}},  {"bulk", 0, {5, MIB}},
};

static const struct step {
    enum {
        CREATE,
        APPEND,
        COMMIT_OFFSET,
        CONVERT,
        WRITE_OUT,
        MAINTAIN,
        DELETE,
        REOPEN,
    } action;
    enum lane_id lane;
    int amount; /* partitions, records, an offset or seconds */
} workload[] = {
    {REOPEN},
    {CREATE, EVENTS_0, 3},
    {CREATE, PLAIN, 1},
    {CREATE, BULK, 1},
    {APPEND, EVENTS_0, 30},
    {APPEND, EVENTS_1, 2},
    {COMMIT_OFFSET, EVENTS_0, 1},
    {APPEND, PLAIN, 3},
    {APPEND, BULK, 1},
    {CONVERT, EVENTS_0},
    {APPEND, EVENTS_0, 4},
    {MAINTAIN, .amount = 1},
    {WRITE_OUT},
    {DELETE, BULK},
    {APPEND, EVENTS_LARGE, 1},
    {MAINTAIN, .amount = 1},
    {APPEND, EVENTS_1, 5},
    {CONVERT, EVENTS_0},
    {COMMIT_OFFSET, EVENTS_0, 34},
    {MAINTAIN, .amount = 11},
    {APPEND, PLAIN, 2},
};

struct scenario {
    const char *name;
    enum sim_fault fault;
    bool reopens; /* after an error the server is restarted, with the power still on */
    bool ignores_syncs;
    uint64_t seed;
    unsigned nth;
    unsigned recovery_nth; /* strikes the recovery from the first fault too; 0 for never */
};

struct run {
    struct scenario scenario;
    struct rig *rig;
    bool struck;
    bool recovery_struck;
    struct {
        bool must_exist;
        bool must_be_gone;
        struct promise end;
        int64_t acknowledged;
        int64_t last_batch; /* where the last acknowledged batch starts */
        int64_t converted;
    } lanes[LANES];
    struct promise committed;
};

static struct stream *stream_of(struct run *run, enum lane_id id)
{
    return rig_stream(run->rig, lanes[id].topic, lanes[id].partition);
}

static enum status send_batch(struct run *run, enum lane_id id, int64_t first, int64_t end,
                              struct error *err)
{
    struct pending pending;
    int64_t offset;
    pending_start(&pending, stream_of(run, id), lanes[id].series, first, (int)(end - first),
                  (struct producer_mark){7, 0, (int32_t)first});
    TRY(pending_finish(&pending, &offset, err));
    REQUIRE(offset == first);
    return OK;
}

static enum status append(struct run *run, enum lane_id id, int count, struct error *err)
{
    int64_t first = run->lanes[id].acknowledged;
    run->lanes[id].end.at_most = first + count;
    TRY(send_batch(run, id, first, first + count, err));
    run->lanes[id].last_batch = first;
    run->lanes[id].acknowledged = run->lanes[id].end.at_least = first + count;
    return OK;
}

static enum status write_out(struct rig *rig, struct metadata_file *file, struct error *err)
{
    OWNED(vec_free) struct table_list all = {0};
    TRY(catalog_all_tables(rig->lake.meta, &all, err));
    vec_each(table, &all)
        TRY(metadata_publish(rig->lake.tables, table->id, file, err));
    return OK;
}

static enum status take_step(struct run *run, const struct step *step, struct error *err)
{
    struct rig *rig = run->rig;
    const char *topic = lanes[step->lane].topic;
    switch (step->action) {
    case CREATE:
        if (rig_topic(rig, topic) == NULL)
            TRY(rig_create_topic(rig, topic, step->amount, step->lane < PLAIN ? AS_TABLE : NULL,
                                 err));
        for (int i = 0; i < step->amount; i++)
            run->lanes[step->lane + i].must_exist = true;
        return OK;
    case APPEND:
        return append(run, step->lane, step->amount, err);
    case COMMIT_OFFSET:
        run->committed.at_most = step->amount;
        TRY(rig_commit_offset(rig, GROUP, topic, step->amount, err));
        run->committed.at_least = step->amount;
        return OK;
    case CONVERT:
        TRY(rig_convert(rig, topic, err));
        for (enum lane_id id = 0; id < PLAIN; id++)
            run->lanes[id].converted = run->lanes[id].acknowledged;
        return OK;
    case WRITE_OUT:
        return write_out(rig, NULL, err);
    case MAINTAIN:
        return rig_maintain(rig, step->amount * SECOND_MS, err);
    case DELETE:
        run->lanes[step->lane].must_exist = false;
        if (rig_topic(rig, topic) != NULL)
            TRY(topic_delete(rig_topic(rig, topic), err));
        run->lanes[step->lane].must_be_gone = true;
        return OK;
    case REOPEN:
        return rig_open(rig, err);
    }
    return OK;
}

static enum status check_lane(struct run *run, enum lane_id id, struct error *err)
{
    struct stream *stream = stream_of(run, id);
    REQUIRE(stream ? !run->lanes[id].must_be_gone : !run->lanes[id].must_exist);
    if (stream == NULL)
        return OK;
    struct stream_bounds bounds = stream_bounds(stream);
    REQUIRE(bounds.start == 0);
    REQUIRE(promise_kept(&run->lanes[id].end, bounds.end));
    REQUIRE(bounds.converted >= run->lanes[id].converted);
    run->lanes[id].converted = bounds.converted;
    TRY(check_samples(stream, lanes[id].series, err));
    /* As if the last reply had been lost. */
    if (run->lanes[id].acknowledged > 0)
        TRY(send_batch(run, id, run->lanes[id].last_batch, run->lanes[id].acknowledged, err));
    REQUIRE(stream_bounds(stream).end == bounds.end);
    return OK;
}

/* The table's files hold each converted offset once, and no other. */
static enum status check_table(struct run *run, struct error *err)
{
    struct table table = {0};
    OWNED(vec_free) struct table_rows rows = {0};
    if (run->lanes[EVENTS_0].converted > 0)
        TRY(rig_read_table(run->rig, "events", &table, &rows, err));
    size_t at = 0;
    for (enum lane_id id = 0; id < PLAIN; id++)
        for (int64_t offset = 0; offset < run->lanes[id].converted; offset++, at++)
            REQUIRE(at < rows.count && rows.items[at].partition == lanes[id].partition &&
                    rows.items[at].offset == offset);
    REQUIRE(at == rows.count && table.rows == (int64_t)at);
    return OK;
}

static enum status check_promises(struct run *run, struct error *err)
{
    for (enum lane_id id = 0; id < LANES; id++)
        if (check_lane(run, id, err) != OK)
            return error_prefix(err, "%s-%d", lanes[id].topic, lanes[id].partition);
    REQUIRE(promise_kept(&run->committed, rig_committed_offset(run->rig, GROUP, "events")));
    return check_table(run, err);
}

static enum status restart_and_check(struct run *run, struct error *err)
{
    rig_cut_power(run->rig);
    TRY(rig_open(run->rig, err));
    return check_promises(run, err);
}

static enum status recover(struct run *run, struct error *err)
{
    struct rig *rig = run->rig;
    lake_close(&rig->lake);
    sim_disk_restart(rig->disk);
    sim_disk_fail(rig->disk, run->scenario.recovery_nth, run->scenario.fault);
    enum status status = rig_open(rig, err);
    run->recovery_struck = sim_disk_fault_fired(rig->disk);
    if (run->recovery_struck) {
        lake_close(&rig->lake);
        sim_disk_restart(rig->disk);
        status = rig_open(rig, err);
    }
    sim_disk_fail(rig->disk, 0, SIM_ERROR);
    TRY(status);
    TRY(check_promises(run, err));
    /* What a killed server had not synced has now been seen, so it must outlive the power too. */
    return run->scenario.fault == SIM_KILL ? restart_and_check(run, err) : OK;
}

/* Tries a step until it succeeds, as a client would. */
static enum status insist(struct run *run, const struct step *step, struct error *err)
{
    const struct scenario *scenario = &run->scenario;
    bool fatal = scenario->fault == SIM_POWER_CUT || scenario->fault == SIM_KILL;
    bool reopen = false;
    for (int attempt = 0; attempt < RETRIES_MAX; attempt++) {
        if (reopen && rig_open(run->rig, err) != OK)
            continue;
        if (reopen)
            TRY(check_promises(run, err));
        enum status status = take_step(run, step, err);
        bool fired = sim_disk_fault_fired(run->rig->disk);
        run->struck |= fired;
        if (status == ERR_CORRUPT || (status != OK && !fired))
            return status;
        if (fired && fatal)
            TRY(recover(run, err));
        if (status == OK)
            return reopen ? restart_and_check(run, err) : OK;
        reopen = scenario->reopens;
    }
    return err->code;
}

/* With the plain topic gone, only the table and the journal may take space. */
static enum status check_space_returns(struct run *run, struct error *err)
{
    struct rig *rig = run->rig;
    TRY(topic_delete(rig_topic(rig, "plain"), err));
    TRY(rig_maintain(rig, SECOND_MS, err));
    REQUIRE(rig_count_plogs(rig, PLOG_LOG) + rig_count_plogs(rig, PLOG_REGROUPED) == 0);
    struct table table;
    struct table_name name = table_name_for_topic("events");
    TRY(table_find(rig->lake.meta, &name, &table, err));
    REQUIRE(sim_disk_used_bytes(rig->disk) < (uint64_t)table.size_bytes + 96 * KIB);

    OWNED(metadata_file_free) struct metadata_file file = {0};
    TRY(write_out(rig, &file, err));
    json_auto_t *metadata = json_from_view(buf_view(&file.text));
    REQUIRE(json_get_integer(metadata, "current-snapshot-id") == table.snapshot_id);
    return OK;
}

static enum status run_workload(struct run *run, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(workload); i++)
        if (insist(run, &workload[i], err) != OK)
            return error_prefix(err, "step %zu", i);
    TRY(restart_and_check(run, err));
    return check_space_returns(run, err);
}

static struct run run_new(struct scenario scenario)
{
    struct run run = {scenario, rig_new(scenario.seed), .committed = {-1, -1}};
    run.rig->options.plog_size_bytes = 32 * KIB;
    sim_disk_fail(run.rig->disk, scenario.nth, scenario.fault);
    if (scenario.ignores_syncs)
        sim_disk_ignore_syncs(run.rig->disk, "");
    return run;
}

/* The rig of the result is gone. */
static struct run survive(struct scenario scenario)
{
    /* Said first, since a sanitizer or an assertion ends the process without a word from us. */
    fprintf(stderr, "%s: seed %" PRIu64 ", nth %u, then nth %u of recovery\n", scenario.name,
            scenario.seed, scenario.nth, scenario.recovery_nth);
    struct run run = run_new(scenario);
    struct error err;
    enum status status = run_workload(&run, &err);
    rig_free(&run.rig);
    if (status != OK)
        fail_msg("%s, seed %" PRIu64 ", nth %u: %s", scenario.name, scenario.seed, scenario.nth,
                 err.message);
    return run;
}

static void strike_each_operation(struct scenario scenario)
{
    do {
        scenario.seed = SEED + ++scenario.nth + 1000 * (uint64_t)scenario.fault;
        scenario.recovery_nth = (unsigned)seeded_below(&(uint64_t){scenario.seed}, 16);
    } while (survive(scenario).struck);
    print_message("%s: %u operations struck\n", scenario.name, scenario.nth - 1);
    assert_true(scenario.nth > 100);
}

static void power_cut_at_each_operation(void **state)
{
    (void)state;
    strike_each_operation((struct scenario){"power cut", SIM_POWER_CUT});
}

static void kill_at_each_operation_then_power_cut(void **state)
{
    (void)state;
    strike_each_operation((struct scenario){"kill", SIM_KILL});
}

static void error_at_each_operation(void **state)
{
    (void)state;
    strike_each_operation((struct scenario){"error", SIM_ERROR});
}

static void run_of_errors_from_each_operation(void **state)
{
    (void)state;
    strike_each_operation((struct scenario){"run of errors", SIM_ERROR_RUN});
}

/* The bytes of a failed sync can still be read, but no later sync saves them. */
static void restart_after_errors_from_each_operation(void **state)
{
    (void)state;
    strike_each_operation((struct scenario){"errors and restart", SIM_ERROR_RUN, .reopens = true});
}

static void crash_at_each_operation_of_recovery(void **state)
{
    (void)state;
    unsigned struck = 0;
    for (unsigned nth = 40; nth <= 120; nth += 40) {
        for (enum sim_fault fault = SIM_POWER_CUT; fault <= SIM_KILL; fault++) {
            struct scenario scenario = {"recovery", fault, .seed = SEED + nth, .nth = nth};
            for (scenario.recovery_nth = 1; survive(scenario).recovery_struck; struck++)
                scenario.recovery_nth++;
            assert_true(scenario.recovery_nth > 5);
        }
    }
    print_message("recovery: %u operations struck\n", struck);
}

static void workload_reaches_every_mechanism(void **state)
{
    (void)state;
    struct run run = run_new((struct scenario){.seed = SEED});
    for (size_t i = 0; i < COUNT_OF(workload); i++)
        assert_ok(take_step(&run, &workload[i], &err));
    assert_int_equal(rig_count_plogs(run.rig, PLOG_REGROUPED), 1);
    assert_int_equal(rig_count_plogs(run.rig, PLOG_BLOBS), 2);
    for (enum lane_id id = 0; id < PLAIN; id++)
        assert_int_equal(stream_bounds(stream_of(&run, id)).log_start, run.lanes[id].acknowledged);
    assert_int_equal(rig_count_files(run.rig, "checkpoint"), 1);
    rig_free(&run.rig);
}

static void missing_syncs_are_noticed(void **state)
{
    (void)state;
    for (uint64_t seed = SEED; seed < SEED + 5; seed++) {
        struct run run = run_new((struct scenario){.ignores_syncs = true, .seed = seed});
        assert_status(run_workload(&run, &err), ERR_CORRUPT);
        rig_free(&run.rig);
    }
}

/* An argument picks tests by a pattern, such as "kill*". */
int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(workload_reaches_every_mechanism),
        cmocka_unit_test(missing_syncs_are_noticed),
        cmocka_unit_test(power_cut_at_each_operation),
        cmocka_unit_test(kill_at_each_operation_then_power_cut),
        cmocka_unit_test(error_at_each_operation),
        cmocka_unit_test(run_of_errors_from_each_operation),
        cmocka_unit_test(restart_after_errors_from_each_operation),
        cmocka_unit_test(crash_at_each_operation_of_recovery),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
