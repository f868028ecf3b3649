/* Clones a table in many commits, and strikes each write and sync of that. Afterwards the clone is
 * whole or absent, and dropping the tables leaves nothing. */
#include "table_rig.h"

#include "convert/clone.h"
#include "object/names.h"
#include "table/lifecycle.h"

#include <stdio.h>

#define SEED 20240601
#define BY_N "[{'name': 'n', 'transform': 'identity', 'source-id': 1}]"

enum {
    FEW_FILES = 7,
    MANY_FILES = 5000
};

static const struct table_name source_name = {DEFAULT_NAMESPACE, "source"};
static const struct table_name clone_name = {"other", "clone"};

/* Each file's bytes are its number, and many share a blob. */
static struct table make_source(struct rig *rig, int files)
{
    struct table table;
    OWNED(object_batch_free) struct object_batch objects = {rig->lake.tables, {rig->lake.meta}};
    OWNED(arena_free) struct arena arena = {0};
    OWNED(vec_free) struct data_files added = {0};
    assert_ok(rig_create_table(rig, source_name.name, BY_N, &err));
    assert_ok(table_find(rig->lake.meta, &source_name, &table, &err));
    for (int number = 0; number < files; number++) {
        OWNED(buf_free) struct buf partition = {0};
        partition_put_period(&partition, number % 3);
        struct view path = rig_file_path(&table, number, &arena);
        vec_push(&added, (struct data_file){path, .rows = number,
                                            .partition = arena_copy(&arena, buf_view(&partition))});
        struct named_blob same;
        if (number < FEW_FILES) {
            assert_ok(object_stage(&objects, path, MAP_KEY(number), &err));
            continue;
        }
        struct view first = location_object(added.items[number % FEW_FILES].path);
        assert_ok(name_read(&objects.batch, &arena, first, &same, &err));
        assert_ok(name_put(&objects.batch, (const char *)location_object(path).data, same, &err));
    }
    assert_ok(table_get(&objects.batch, table.id, &table, &err));
    assert_ok(table_stage_change(&objects.batch, &table,
                                 &(struct table_change){"append", .added = added}, rig->now_ms,
                                 &err));
    assert_ok(batch_commit(&objects.batch, &err));
    return table;
}

struct census {
    struct tables *tables;
    int64_t files;
    int64_t rows;
};

static enum status check_file(void *context, const struct data_file *file, struct error *err)
{
    struct census *census = context;
    OWNED(buf_free) struct buf bytes = {0};
    int number = rig_file_number(file) % FEW_FILES;
    TRY(object_load(census->tables, file->path, &bytes, err));
    assert_views_equal(buf_view(&bytes), MAP_KEY(number));
    census->files++;
    census->rows += file->rows;
    return OK;
}

static void expect_whole(struct rig *rig, const struct table *clone, int files)
{
    struct tables *tables = rig->lake.tables;
    struct census census = {tables};
    OWNED(plan_free) struct plan plan = {0};
    OWNED(listing_free) struct listing listing = {0};
    assert_ok(plan_open(&plan, tables, clone, NULL, &err));
    assert_ok(
        listing_of_snapshot(tables, &plan.reading, clone, clone->snapshot_id, &listing, &err));
    vec_each(manifest, &listing.manifests)
        assert_ok(manifest_load(tables, &plan.specs, manifest, check_file, &census, &err));
    assert_int_equal(census.files, files);
    assert_int_equal(census.rows, (int64_t)files * (files - 1) / 2);
    assert_int_equal(clone->files, files);
    assert_int_equal(clone->rows, census.rows);
}

static void expect_nothing_left(struct rig *rig)
{
    rig->now_ms += HOUR_MS;
    assert_ok(tables_maintain(rig->lake.tables, &err));
    for (const char *space = "ACDEGHIJLMPQSTUbo"; *space != 0; space++) {
        bool found;
        assert_ok(meta_has_prefix(rig->lake.meta, key_of(*space), &found, &err));
        if (found)
            fail_msg("a key of %c is left", *space);
    }
}

static void many_files_take_several_commits(void **state)
{
    struct rig *rig = *state;
    struct table source = make_source(rig, MANY_FILES);
    struct table clone;
    assert_ok(clone_table(rig->lake.tables, &(struct clone_request){&source, NULL, clone_name},
                          &clone, &err));
    assert_ok(table_drop(rig->lake.tables, &source_name, true, &err));
    expect_whole(rig, &clone, MANY_FILES);
    assert_ok(table_drop(rig->lake.tables, &clone_name, true, &err));
    expect_nothing_left(rig);
}

/* Returns whether the fault struck. */
static bool survive(enum sim_fault fault, unsigned nth)
{
    fprintf(stderr, "fault %d at operation %u\n", fault, nth);
    OWNED(rig_free) struct rig *rig = rig_new(SEED + nth);
    assert_ok(rig_open(rig, &err));
    struct table source = make_source(rig, FEW_FILES);
    struct table clone;
    sim_disk_fail(rig->disk, nth, fault);
    enum status status =
        clone_table(rig->lake.tables, &(struct clone_request){&source, NULL, clone_name, 3}, &clone,
                    &(struct error){0});
    bool struck = sim_disk_fault_fired(rig->disk);
    assert_true(struck || status == OK);
    rig_restart(rig);
    assert_ok(table_drop(rig->lake.tables, &source_name, true, &err));
    enum status found = table_find(rig->lake.meta, &clone_name, &clone, &(struct error){0});
    assert_true(found == OK || (found == ERR_NOT_FOUND && status != OK));
    if (found == OK) {
        expect_whole(rig, &clone, FEW_FILES);
        assert_ok(table_drop(rig->lake.tables, &clone_name, true, &err));
    }
    expect_nothing_left(rig);
    return struck;
}

static void faults_at_each_operation(void **state)
{
    (void)state;
    const enum sim_fault faults[] = {SIM_POWER_CUT, SIM_ERROR};
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        unsigned nth = 1;
        while (survive(faults[i], nth))
            nth++;
        assert_true(nth > 10);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(many_files_take_several_commits),
        cmocka_unit_test(faults_at_each_operation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
