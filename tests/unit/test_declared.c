/* Declared types and maps give any record back, and a step of several files survives any fault. */
#include "base/random.h"
#include "convert/retype.h"
#include "convert/shredder.h"
#include "format/declared.h"
#include "rig.h"

#include <inttypes.h>

#define PICK(seed, items) (items)[seeded_below(seed, COUNT_OF(items))]

enum {
    RECORDS = 150
};

static const char *const types[] = {
    "int",
    "float",
    "decimal(9,2)",
    "decimal(38,5)",
    "date",
    "time",
    "timestamp",
    "uuid",
    "binary",
    "fixed(2)",
    "json",
    "string",
    "double",
    "list<decimal(4,1)>",
    "list<json>",
    "map<string,string>",
    "map<string,json>",
    "map<string,date>",
    "map<string,timestamptz>",
    "map<string,double>",
    "map<string,list<int>>",
    "map<string,map<string,long>>",
    "list<map<string,string>>",
};
static const char *const keys[] = {"a", "b", "c", "labels", "\\u0061", "", "\\u003c\\/", "\\ud800"};
static const char *const scalars[] = {
    "null",
    "true",
    "0",
    "-0",
    "7",
    "-0.50",
    "12.5",
    "1e2",
    "1E-400",
    "2147483648",
    "1774927057.260000001",
    "123456789012345678901234567890.5",
    "\"\"",
    "\"12.50\"",
    "\"AAE=\"",
    "\"AAF=\"",
    "\"\\/w==\"",
    "\"\\u00e9\"",
    "\"2024-02-29\"",
    "\"08:30\"",
    "\"23:59:59.1234567891\"",
    "\"2026-03-31 03:17:37.5\"",
    "\"2026-03-31T03:17:37Z\"",
    "\"2026-03-31T03:17:37.10-00:00\"",
    "\"123e4567-E89B-12d3-a456-426614174000\"",
    "\"123E4567-E89B-12D3-A456-426614174000\"",
};

/* `usual` is the scalar that most of a run's values are, so that shapes are met again. */
static void put_json(struct buf *out, uint64_t *seed, const char *usual, int depth)
{
    uint64_t kind = depth == 0 ? 0 : seeded_below(seed, 1 + 2 * (uint64_t)(depth * depth));
    buf_put_text(out, seeded_below(seed, 20) ? "" : " ");
    if (kind >= 2) {
        buf_put_text(out, seeded_below(seed, 2) ? usual : PICK(seed, scalars));
        return;
    }
    buf_put_u8(out, kind ? '[' : '{');
    for (uint64_t left = depth == 0 ? 1 : seeded_below(seed, 4); left > 0; left--) {
        if (kind == 0)
            buf_printf(out, "\"%s\":", depth == 0 ? keys[seeded_below(seed, 4)] : PICK(seed, keys));
        put_json(out, seed, usual, depth + 1);
        buf_put_text(out, left > 1 ? "," : "");
    }
    buf_put_u8(out, kind ? ']' : '}');
}

static void declare(struct inference *inference, uint64_t *seed)
{
    OWNED(schema_free) struct schema own = {0};
    OWNED(declared_free) struct declared declared = {0};
    layout_new_schema(&own);
    json_auto_t *schema = schema_to_json(&own, 0);
    assert_ok(inference_init(inference, schema, NULL, own.last_id, 1000, &err));
    const char *first = PICK(seed, types);
    assert_ok(declared_read_columns(
        &declared, arena_printf(&declared.arena, "a %s, b %s", first, PICK(seed, types)), &err));
    assert_ok(declared_read_time(&declared, "c", seeded_below(seed, FORM_JSON), &err));
    vec_each(model, &declared.columns.root->children)
        inference_add(inference, inference->schema.root, (*model)->name, *model);
    inference->first_new_id = inference->schema.last_id + 1;
    layout_add_hidden(&inference->schema);
}

static void run_trial(uint64_t trial)
{
    uint64_t seed = trial;
    OWNED(inference_free) struct inference inference = {0};
    OWNED(shredder_free) struct shredder shredder = {&inference, TABLE_FORMAT_JSON};
    OWNED(buf_free) struct buf value = {0};
    declare(&inference, &seed);
    shredder_start_block(&shredder);
    const char *usual = PICK(&seed, scalars);
    for (int64_t offset = 0; offset < RECORDS; offset++) {
        value.size = 0;
        put_json(&value, &seed, usual, 0);
        struct record record = {offset, .value = buf_view(&value), .headers = view_of("", 1)};
        enum shred_outcome outcome;
        while ((outcome = shredder_add(&shredder, 0, &record, 0)) == SHRED_SCHEMA_CHANGED)
            continue;
        if (outcome != SHRED_DONE ||
            shredder.columns.items[shredder.own[COLUMN_ERROR]].values.count > 0)
            fail_msg("seed %" PRIu64 ": %s does not come back from columns", trial,
                     buf_text(&value));
        /* Every column in a list or a map has this row, and no more. */
        vec_each(column, &shredder.columns) {
            size_t rows = 0;
            vec_each(repetition, &column->repetitions)
                rows += *repetition == 0;
            assert_int_equal(rows, column->max_repetition > 0 ? shredder.rows : 0);
        }
    }
}

static void odd_records_come_back_from_declared_columns(void **state)
{
    (void)state;
    for (uint64_t trial = 0; trial < 80; trial++)
        run_trial(trial);
}

static enum status convert_and_retype(struct rig *rig, struct error *err)
{
    TRY(rig_convert(rig, "t", err));
    struct conversion_options options = rig->lake.conversion;
    options.streams = rig->lake.streams;
    _Atomic bool stopping = false;
    options.stopping = &stopping;
    struct table_name name = table_name_for_topic("t");
    struct table table;
    TRY(table_find(rig->lake.meta, &name, &table, err));
    json_auto_t *report = json_object();
    return retype_as_asked(&options, &table, rig_topic(rig, "t"), "tag", "string", report, err);
}

/* Returns whether the fault was met. */
static bool strike(unsigned nth, enum sim_fault fault)
{
    OWNED(rig_free) struct rig *rig = rig_new(nth);
    assert_ok(rig_open(rig, &err));
    assert_ok(rig_create_topic(
        rig, "t", 2, "table.enable=true,table.buffer.ms=0,table.partition.by=bucket[3](n)", &err));
    for (int partition = 0; partition < 2; partition++)
        assert_ok(
            append_samples(rig_stream(rig, "t", partition), (struct series){partition}, 20, &err));
    sim_disk_fail(rig->disk, nth, fault);
    (void)!convert_and_retype(rig, &(struct error){0});
    bool fired = sim_disk_fault_fired(rig->disk);
    rig_restart(rig);
    assert_ok(convert_and_retype(rig, &err));
    assert_ok(rig_maintain(rig, 0, &err));

    struct table table;
    OWNED(vec_free) struct table_rows rows = {0};
    assert_ok(rig_read_table(rig, "t", &table, &rows, &err));
    assert_int_equal(table.files, 3);
    assert_int_equal(rows.count, 40);
    for (size_t i = 0; i < rows.count; i++)
        assert_int_equal(rows.items[i].partition * 20 + rows.items[i].offset, i);
    for (int partition = 0; partition < 2; partition++) {
        struct stream *stream = rig_stream(rig, "t", partition);
        assert_int_equal(stream_bounds(stream).log_start, 20);
        assert_ok(check_samples(stream, (struct series){partition}, &err));
    }
    return fired;
}

static void each_offset_has_one_row_whichever_write_fails(void **state)
{
    (void)state;
    unsigned nth = 1;
    while (strike(nth, SIM_POWER_CUT) && strike(nth, SIM_ERROR_RUN))
        nth++;
    assert_true(nth > 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(odd_records_come_back_from_declared_columns),
        cmocka_unit_test(each_offset_has_one_row_whichever_write_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
