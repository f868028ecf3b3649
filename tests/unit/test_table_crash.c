/* Strikes each write and sync in the life of two tables. After each, a step has happened in whole
 * or not at all, the file index agrees with the manifests, and every file is there. */
#include "table_rig.h"

#include "object/names.h"
#include "table/lifecycle.h"

#include <stdio.h>

#define SEED 20240514
#define ABSENT (-1)
#define BY_N "[{'name': 'n', 'transform': 'identity', 'source-id': 1}]"

enum action {
    CREATE,
    CHANGE,  /* by the server */
    OUTSIDE, /* by an engine, to both tables at once */
    ROLL_BACK,
    EXPIRE,
    DROP,
    UNDROP,
    PURGE,
};

static const char *const names[] = {"a", "b"};

static const struct step {
    enum action action;
    int table;
    int files[2]; /* of each table afterwards, a bit for each */
} steps[] = {
    {CREATE, 0, {0, ABSENT}},     {CREATE, 1, {0, 0}},        {CHANGE, 0, {0x03, 0}},
    {CHANGE, 0, {0x06, 0}},       {OUTSIDE, 0, {0x1c, 0x01}}, {CHANGE, 0, {0x38, 0x01}},
    {ROLL_BACK, 0, {0x03, 0x01}}, {CHANGE, 0, {0x42, 0x01}},  {EXPIRE, 0, {0x42, 0x01}},
    {DROP, 0, {ABSENT, 0x01}},    {UNDROP, 0, {0x42, 0x01}},  {PURGE, 0, {ABSENT, 0x01}},
    {PURGE, 1, {ABSENT, ABSENT}},
};

struct work {
    struct rig *rig;
    struct object_batch objects;
    struct arena arena;
    struct table table;
    struct data_files files; /* that the table has */
    struct table_change change;
    int found;
};

static void work_free(struct work *work)
{
    object_batch_free(&work->objects);
    arena_free(&work->arena);
    vec_free(&work->files);
    vec_free(&work->change.added);
    vec_free(&work->change.removed);
}

static bool note_file(void *context, const struct scan_task *task)
{
    struct work *work = context;
    vec_push(&work->files, data_file_copy(task->file, &work->arena));
    work->found |= 1 << rig_file_number(task->file);
    return true;
}

static enum status work_start(struct work *work, struct rig *rig, int table, struct error *err)
{
    *work = (struct work){rig, {rig->lake.tables, {rig->lake.meta}}};
    struct table_name name = table_name_for_topic(names[table]);
    TRY(table_find(rig->lake.meta, &name, &work->table, err));
    return table_scan_files(rig->lake.meta, &work->table, note_file, work, err);
}

/* Writes the files that are wanted and missing, and finds those that are not wanted. */
static enum status prepare_change(struct work *work, int wanted, struct error *err)
{
    work->change = (struct table_change){"overwrite", work->table.version};
    vec_each(file, &work->files)
        if (!(wanted >> rig_file_number(file) & 1))
            vec_push(&work->change.removed, *file);
    for (int number = 0; wanted >> number != 0; number++) {
        if (!((wanted & ~work->found) >> number & 1))
            continue;
        OWNED(buf_free) struct buf partition = {0};
        partition_put_period(&partition, number % 2);
        struct data_file file = {rig_file_path(&work->table, number, &work->arena), .rows = 1,
                                 .partition = arena_copy(&work->arena, buf_view(&partition))};
        vec_push(&work->change.added, file);
        TRY(object_stage(&work->objects, file.path, view_text("rows"), err));
    }
    return OK;
}

static enum status change(struct rig *rig, const struct step *step, struct error *err)
{
    OWNED(work_free) struct work work = {0};
    TRY(work_start(&work, rig, step->table, err));
    TRY(prepare_change(&work, step->files[step->table], err));
    TRY(table_get(&work.objects.batch, work.table.id, &work.table, err));
    TRY(table_stage_change(&work.objects.batch, &work.table, &work.change, rig->now_ms, err));
    return batch_commit(&work.objects.batch, err);
}

static json_t *set_main(int64_t id)
{
    return json_pack("{ss ss ss sI}", "action", "set-snapshot-ref", "ref-name", "main", "type",
                     "branch", "snapshot-id", (json_int_t)id);
}

/* Writes a snapshot with one manifest of the wanted files, and gives the updates that commit it. */
static enum status write_snapshot(struct rig *rig, int table, int wanted, json_t **updates,
                                  struct error *err)
{
    OWNED(work_free) struct work work = {0};
    OWNED(plan_free) struct plan plan = {0};
    TRY(work_start(&work, rig, table, err));
    TRY(prepare_change(&work, wanted, err));
    TRY(plan_open(&plan, rig->lake.tables, &work.table, NULL, err));
    int64_t sequence = work.table.sequence + 1;
    OWNED(manifest_writer_free) struct manifest_writer writer = {
        plan.specs.items,
        &work.arena,
        {rig_file_path(&work.table, 100, &work.arena), .sequence = sequence, .snapshot_id = 7}};
    manifest_start(&writer, NULL);
    vec_each(file, &work.files)
        manifest_add(&writer, wanted >> rig_file_number(file) & 1 ? ENTRY_EXISTING : ENTRY_DELETED,
                     file);
    vec_each(file, &work.change.added) {
        file->sequence = file->file_sequence = sequence;
        manifest_add(&writer, ENTRY_ADDED, file);
    }
    TRY(object_stage(&work.objects, writer.manifest.path, manifest_finish(&writer), err));
    struct view path = rig_file_path(&work.table, 101, &work.arena);
    json_auto_t *snapshot =
        json_pack("{si sI sI ss}", "snapshot-id", 7, "sequence-number", (json_int_t)sequence,
                  "timestamp-ms", (json_int_t)rig->now_ms, "manifest-list", path.data);
    OWNED(buf_free) struct buf list = {0};
    manifest_list_write(&(struct manifests){&writer.manifest, 1}, snapshot, &list);
    TRY(object_stage(&work.objects, path, buf_view(&list), err));
    *updates =
        json_pack("[{ss sO} o]", "action", "add-snapshot", "snapshot", snapshot, set_main(7));
    return batch_commit(&work.objects.batch, err);
}

static enum status commit_outside(struct rig *rig, const struct step *step, struct error *err)
{
    json_auto_t *first = NULL;
    json_auto_t *second = NULL;
    TRY(write_snapshot(rig, 0, step->files[0], &first, err));
    TRY(write_snapshot(rig, 1, step->files[1], &second, err));
    struct table_request requests[] = {{table_name_for_topic("a"), .updates = first},
                                       {table_name_for_topic("b"), .updates = second}};
    return transaction_commit(rig->lake.tables, &(struct transaction){requests, 2}, err);
}

static bool note_first(void *id, const struct snapshot *snapshot)
{
    *(int64_t *)id = snapshot->state.snapshot_id;
    return false;
}

static enum status roll_back(struct rig *rig, struct table_name name, struct error *err)
{
    struct table table;
    int64_t id = NO_SNAPSHOT;
    TRY(table_find(rig->lake.meta, &name, &table, err));
    TRY(snapshots_scan(rig->lake.meta, &table, note_first, &id, err));
    json_auto_t *updates = json_pack("[o]", set_main(id));
    OWNED(metadata_file_free) struct metadata_file file = {0};
    struct table_request request = {name, .updates = updates};
    return transaction_commit(rig->lake.tables, &(struct transaction){&request, 1, .result = &file},
                              err);
}

static enum status take_step(struct rig *rig, const struct step *step, struct error *err)
{
    struct tables *tables = rig->lake.tables;
    struct table_name name = table_name_for_topic(names[step->table]);
    rig->now_ms += step->action == EXPIRE ? 2 * DAY_MS : SECOND_MS;
    switch (step->action) {
    case CREATE:
        return rig_create_table(rig, name.name, BY_N, err);
    case CHANGE:
        return change(rig, step, err);
    case OUTSIDE:
        return commit_outside(rig, step, err);
    case ROLL_BACK:
        return roll_back(rig, name, err);
    case EXPIRE:
        return tables_maintain(tables, err);
    case UNDROP:
        return table_undrop(tables, &name, &name, &(struct table){0}, err);
    default:
        return table_drop(tables, &name, step->action == PURGE, err);
    }
}

static enum status check_listed(void *context, const struct data_file *file, struct error *err)
{
    struct work *work = context;
    OWNED(buf_free) struct buf bytes = {0};
    work->found ^= 1 << rig_file_number(file);
    return object_load(work->rig->lake.tables, file->path, &bytes, err);
}

static int observe(struct rig *rig, int table)
{
    OWNED(work_free) struct work work = {0};
    enum status status = work_start(&work, rig, table, &(struct error){0});
    if (status == ERR_NOT_FOUND)
        return ABSENT;
    assert_int_equal(status, OK);
    int indexed = work.found;
    assert_int_equal(work.table.files, __builtin_popcount((unsigned)indexed));
    OWNED(plan_free) struct plan plan = {0};
    OWNED(listing_free) struct listing listing = {0};
    struct tables *tables = rig->lake.tables;
    assert_ok(metadata_publish(tables, work.table.id, NULL, &err));
    assert_ok(plan_open(&plan, tables, &work.table, NULL, &err));
    assert_ok(listing_of_snapshot(tables, &plan.reading, &work.table, work.table.snapshot_id,
                                  &listing, &err));
    vec_each(manifest, &listing.manifests)
        assert_ok(manifest_load(tables, &plan.specs, manifest, check_listed, &work, &err));
    assert_int_equal(work.found, 0);
    return indexed;
}

static bool shows(struct rig *rig, const int files[2])
{
    return observe(rig, 0) == files[0] && observe(rig, 1) == files[1];
}

static bool count_name(void *count, struct view name, const struct named_blob *target)
{
    (void)name, (void)target;
    ++*(int *)count;
    return true;
}

static int count_objects(struct rig *rig, const char *prefix)
{
    int count = 0;
    assert_ok(
        names_scan(rig->lake.meta, view_text(prefix), view_text(""), count_name, &count, &err));
    return count;
}

static void expect_only_current_files(struct rig *rig)
{
    OWNED(work_free) struct work work = {0};
    assert_ok(work_start(&work, rig, 0, &err));
    assert_int_equal(work.table.snapshots, 1);
    assert_int_equal(count_objects(rig, arena_printf(&work.arena, "%s/data/", work.table.prefix)),
                     work.table.files);
}

static void expect_nothing_left(struct rig *rig)
{
    assert_ok(tables_maintain(rig->lake.tables, &err));
    assert_int_equal(count_objects(rig, WAREHOUSE_BUCKET "/"), 0);
    for (const char *space = "ACDEGHIJLMPQSTUb"; *space != 0; space++) {
        bool found;
        assert_ok(meta_has_prefix(rig->lake.meta, key_of(*space), &found, &err));
        if (found)
            fail_msg("a key of %c is left", *space);
    }
}

/* Returns whether the fault struck. */
static bool survive(enum sim_fault fault, unsigned nth)
{
    /* Said first, since a sanitizer ends the process without a word from us. */
    fprintf(stderr, "fault %d at operation %u\n", fault, nth);
    OWNED(rig_free) struct rig *rig = rig_new(SEED + nth);
    assert_ok(rig_open(rig, &err));
    sim_disk_fail(rig->disk, nth, fault);
    bool struck = false;
    for (const struct step *step = steps; step < steps + COUNT_OF(steps); step++) {
        struct error failure;
        enum status status = take_step(rig, step, &failure);
        if (!struck && sim_disk_fault_fired(rig->disk)) {
            struck = true;
            rig_restart(rig);
            if (status != OK && (step->action == EXPIRE || !shows(rig, step->files))) {
                assert_true(shows(rig, step > steps ? step[-1].files : (int[]){ABSENT, ABSENT}));
                assert_ok(take_step(rig, step, &err));
            }
            assert_true(shows(rig, step->files));
        } else if (status != OK) {
            fail_msg("step %td: %s", step - steps, failure.message);
        }
        if (step->action == EXPIRE)
            expect_only_current_files(rig);
    }
    if (!struck)
        rig_restart(rig);
    expect_nothing_left(rig);
    return struck;
}

static void power_cut_at_each_operation(void **state)
{
    (void)state;
    unsigned nth = 1;
    while (survive(SIM_POWER_CUT, nth))
        nth++;
    print_message("%u operations struck\n", nth - 1);
    assert_true(nth > 100);
}

static void error_at_every_fifth_operation(void **state)
{
    (void)state;
    unsigned nth = 1;
    while (survive(SIM_ERROR, nth))
        nth += 5;
    assert_true(nth > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(power_cut_at_each_operation),
        cmocka_unit_test(error_at_every_fifth_operation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
