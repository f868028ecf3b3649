/* The file index: that plans are right, and that neither they nor commits cost more as a table
 * grows. Cost is counted in keys. */
#include "table_rig.h"

#include "convert/layout.h"
#include "format/timestamp.h"

#define BY_HOUR "[{'name': 'h', 'transform': 'hour', 'source-id': 3}]"

enum {
    COLUMNS = 3,
    FILES = 300,
    NULL_VALUE = 99,
};

/* A store that counts the keys that are read from the real one. */
struct counter {
    struct meta meta;
    struct meta *real;
    size_t keys;
    meta_visit *visit;
    void *context;
};

static bool count_key(void *context, struct view key, struct view value)
{
    struct counter *counter = context;
    counter->keys++;
    return counter->visit(counter->context, key, value);
}

static enum status counted_scan(struct meta *meta, struct view prefix, struct view from,
                                meta_visit *visit, void *context, struct error *err)
{
    struct counter *counter = CONTAINER_OF(meta, struct counter, meta);
    counter->visit = visit;
    counter->context = context;
    return counter->real->ops->scan(counter->real, prefix, from, count_key, counter, err);
}

static enum status counted_get(struct meta *meta, struct view key, struct buf *value,
                               struct error *err)
{
    struct counter *counter = CONTAINER_OF(meta, struct counter, meta);
    counter->keys++;
    return counter->real->ops->get(counter->real, key, value, err);
}

static const struct meta_ops counted_ops = {.scan = counted_scan, .get = counted_get};

static struct table find(struct rig *rig, const char *name)
{
    struct table table;
    struct table_name whole = table_name_for_topic(name);
    assert_ok(table_find(rig->lake.meta, &whole, &table, &err));
    return table;
}

/* Returns how many keys it read and wrote. */
static size_t commit(struct rig *rig, const char *name, struct table_change change)
{
    struct counter counter = {{&counted_ops}, rig->lake.meta};
    OWNED(batch_free) struct meta_batch batch = {.meta = &counter.meta};
    struct table table;
    assert_ok(table_get(&batch, find(rig, name).id, &table, &err));
    change.base_version = table.version;
    assert_ok(table_stage_change(&batch, &table, &change, rig->now_ms, &err));
    batch.meta = rig->lake.meta;
    assert_ok(batch_commit(&batch, &err));
    return counter.keys + batch.writes.count;
}

static bool note_number(void *found, const struct scan_task *task)
{
    ((enum verdict *)found)[rig_file_number(task->file) % FILES] =
        task->covered ? ALL_ROWS : SOME_ROWS;
    return true;
}

/* Returns how many keys it read. */
static size_t run_plan(struct rig *rig, const char *name, const json_t *filter, enum verdict *found)
{
    struct counter counter = {{&counted_ops}, rig->lake.meta};
    struct table table = find(rig, name);
    OWNED(plan_free) struct plan plan = {0};
    struct tables tables = {&counter.meta, .queries = rig->lake.tables->queries};
    assert_ok(plan_open(&plan, &tables, &table, NULL, &err));
    assert_ok(plan_run(&plan, filter, false, note_number, found, &err));
    return counter.keys;
}

static void costs_do_not_grow_with_the_table(void **state)
{
    struct rig *rig = *state;
    assert_ok(rig_create_table(rig, "t",
                               "[{'name': 'n', 'transform': 'identity', 'source-id': 1},"
                               "{'name': 'h', 'transform': 'hour', 'source-id': 3}]",
                               &err));
    struct table table = find(rig, "t");
    json_auto_t *filter = json_of("{'type': 'eq', 'term': 'at', 'value': '1970-01-01T05:30:00Z'}");
    OWNED(arena_free) struct arena arena = {0};
    size_t costs[3] = {0};
    for (int hour = 0; hour < 200; hour++) {
        struct data_file files[3];
        for (int n = 0; n < 3; n++) {
            OWNED(buf_free) struct buf partition = {0};
            partition_put_period(&partition, n);
            partition_put_period(&partition, hour);
            files[n] = (struct data_file){rig_file_path(&table, 3 * hour + n, &arena),
                                          .partition = arena_copy(&arena, buf_view(&partition)),
                                          .sequence = 2 * hour + 1};
        }
        enum verdict found[FILES] = {0};
        size_t now[] = {commit(rig, "t", (struct table_change){"append", .added = {files, 3}}),
                        commit(rig, "t", (struct table_change){"delete", .removed = {files, 1}}),
                        run_plan(rig, "t", filter, found)};
        if (hour == 10)
            memcpy(costs, now, sizeof costs);
        if (hour >= 10) {
            assert_memory_equal(now, costs, sizeof costs);
            assert_true(found[15] == NO_ROWS && found[16] && found[17] && found[19] == NO_ROWS);
        }
    }
}

/* A value is a small number, spelled to suit its column. */
static json_t *value_json(int column, int value)
{
    if (column == 1)
        return json_sprintf("%c%c", 'm' + (int)floor_divide(value, 3), 'a' + (value + 30) % 3);
    return json_integer(column == 0 ? value : value * (HOUR_MICROS / 2));
}

static struct view value_bytes(int column, int value, struct arena *arena)
{
    static const enum field_type types[] = {TYPE_LONG, TYPE_STRING, TYPE_TIMESTAMPTZ};
    if (value == NULL_VALUE)
        return (struct view){0};
    OWNED(buf_free) struct buf bytes = {0};
    json_auto_t *json = value_json(column, value);
    assert_true(value_from_json(&(struct field){.type = types[column]}, json, &bytes));
    return arena_copy(arena, buf_view(&bytes));
}

static int random_value(uint64_t *seed)
{
    return (int)seeded_below(seed, 17) - 8;
}

enum truth {
    IS_FALSE,
    IS_UNKNOWN,
    IS_TRUE,
};

/* Makes a filter, and says how SQL judges each of the rows. */
static json_t *random_filter(uint64_t *seed, int depth, int (*rows)[COLUMNS], enum truth *truths)
{
    static const char *const names[] = {"lt", "lt-eq",   "gt",  "gt-eq", "eq", "not-eq",
                                        "in", "is-null", "not", "and",   "or"};
    size_t kind =
        depth > 0 && seeded_below(seed, 2) ? 8 + seeded_below(seed, 3) : seeded_below(seed, 8);
    if (kind >= 8) {
        enum truth others[2 * FILES];
        json_t *left = random_filter(seed, depth - 1, rows, truths);
        json_t *right = random_filter(seed, depth - 1, rows, others);
        for (int i = 0; i < 2 * FILES; i++)
            truths[i] = kind == 8   ? IS_TRUE - truths[i]
                        : kind == 9 ? MIN(truths[i], others[i])
                                    : MAX(truths[i], others[i]);
        return json_pack("{ss so so}", "type", names[kind], kind == 8 ? "child" : "left", left,
                         "right", right);
    }
    int column = (int)seeded_below(seed, COLUMNS);
    int a = random_value(seed);
    int b = random_value(seed);
    for (int i = 0; i < 2 * FILES; i++) {
        int x = rows[i][column];
        const bool results[] = {(x < a), x <= a, (x > a),          x >= a,
                                x == a,  x != a, x == a || x == b, x == NULL_VALUE};
        truths[i] = x == NULL_VALUE && kind != 7 ? IS_UNKNOWN : results[kind] ? IS_TRUE : IS_FALSE;
    }
    return json_pack("{ss ss so s[oo]}", "type", names[kind], "term",
                     (const char *[]){"n", "s", "at"}[column], "value", value_json(column, a),
                     "values", value_json(column, a), value_json(column, b));
}

static struct view partition_of(const struct partition_spec *spec, const int *row,
                                struct arena *arena)
{
    OWNED(buf_free) struct buf partition = {0};
    vec_each(field, spec) {
        OWNED(buf_free) struct buf value = {0};
        struct view source = value_bytes(field->source_id - 1, row[field->source_id - 1], arena);
        if (source.data != NULL)
            partition_apply(field, source, &value);
        buf_put_sized(&partition, source.data ? buf_view(&value) : source);
    }
    return arena_copy(arena, buf_view(&partition));
}

/* Two rows of one partition. A third of the files have no statistics. */
static struct data_file random_file(uint64_t *seed, struct plan *plan, int number,
                                    int (*rows)[COLUMNS])
{
    struct arena *arena = &plan->arena;
    struct data_file file = {rig_file_path(&plan->table, number, arena), .rows = 2};
    for (int c = 0; c < COLUMNS; c++) {
        rows[0][c] = seeded_below(seed, 10) ? random_value(seed) : NULL_VALUE;
        rows[1][c] = rows[0][c] + (rows[0][c] != NULL_VALUE && seeded_below(seed, 2));
    }
    file.partition = partition_of(plan->specs.items, rows[0], arena);
    if (!view_equal(file.partition, partition_of(plan->specs.items, rows[1], arena)))
        memcpy(rows[1], rows[0], sizeof rows[0]);
    arena_array(arena, &file.stats, number % 3 ? COLUMNS : 0);
    for (int c = 0; c < (int)file.stats.count; c++)
        file.stats.items[c] = (struct column_stats){c + 1,
                                                    2,
                                                    rows[0][c] == NULL_VALUE ? 2 : 0,
                                                    -1,
                                                    value_bytes(c, rows[0][c], arena),
                                                    value_bytes(c, rows[1][c], arena)};
    return file;
}

static void check_random_filters(struct rig *rig, const char *name, const char *spec, uint64_t seed)
{
    assert_ok(rig_create_table(rig, name, spec, &err));
    struct table table = find(rig, name);
    OWNED(plan_free) struct plan plan = {0};
    assert_ok(plan_open(&plan, rig->lake.tables, &table, NULL, &err));
    int rows[2 * FILES][COLUMNS];
    struct data_file files[FILES];
    for (size_t i = 0; i < FILES; i++)
        files[i] = random_file(&seed, &plan, (int)i, &rows[2 * i]);
    commit(rig, name, (struct table_change){"append", .added = {files, FILES}});
    int counts[3] = {0};
    for (int round = 0; round < 150; round++) {
        enum truth truths[2 * FILES];
        enum verdict found[FILES] = {0};
        json_auto_t *filter = random_filter(&seed, 2, rows, truths);
        run_plan(rig, name, filter, found);
        for (size_t i = 0; i < FILES; i++) {
            int matching = (truths[2 * i] == IS_TRUE) + (truths[2 * i + 1] == IS_TRUE);
            if (found[i] == NO_ROWS ? matching > 0 : found[i] == ALL_ROWS && matching < 2)
                fail_msg("file %zu, %s, %s", i, spec, json_dumps(filter, 0));
            counts[found[i]]++;
        }
    }
    assert_true(counts[NO_ROWS] > counts[SOME_ROWS] / 2 &&
                counts[ALL_ROWS] > counts[SOME_ROWS] / 2);
}

static void no_matching_row_is_skipped_and_no_other_is_covered(void **state)
{
    check_random_filters(*state, "a", BY_HOUR, 1);
    check_random_filters(*state, "b",
                         "[{'name': 'p', 'transform': 'truncate[1]', 'source-id': 2},"
                         "{'name': 'q', 'transform': 'truncate[3]', 'source-id': 1},"
                         "{'name': 'r', 'transform': 'day', 'source-id': 3}]",
                         2);
    check_random_filters(*state, "c",
                         "[{'name': 'p', 'transform': 'bucket[4]', 'source-id': 2},"
                         "{'name': 'n', 'transform': 'identity', 'source-id': 1},"
                         "{'name': 'r', 'transform': 'month', 'source-id': 3}]",
                         3);
}

/* The hashes are those of Iceberg's specification. */
static void buckets_are_icebergs(void **state)
{
    (void)state;
    static const struct {
        const char *type;
        const char *value;
        int32_t hash;
    } cases[] = {
        {"int", "34", 2017239379},
        {"decimal(9,2)", "'14.20'", -500754589},
        {"date", "'2017-11-16'", -653330422},
        {"time", "'22:31:08'", -662762989},
        {"timestamptz", "'2017-11-16T14:31:08-08:00'", -2047944441},
        {"string", "'iceberg'", 1210000089},
        {"uuid", "'f79c3e09-677c-4bbd-a479-3f349cb785e7'", 1488055340},
        {"binary", "'00010203'", -188683207},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct partition_field field = {TRANSFORM_BUCKET, INT32_MAX};
        json_auto_t *json = json_of(cases[i].value);
        OWNED(buf_free) struct buf value = {0};
        OWNED(buf_free) struct buf bucket = {0};
        assert_true(type_parse(cases[i].type, &field.source));
        assert_true(value_from_json(&field.source, json, &value));
        partition_apply(&field, buf_view(&value), &bucket);
        assert_int_equal(value_integer(buf_view(&bucket)), cases[i].hash & INT32_MAX);
    }
}

static void put_json(struct meta_batch *batch, struct key key, const char *text)
{
    json_auto_t *json = json_of(text);
    batch_put_json(batch, key, json);
}

static void a_table_of_the_first_format_is_upgraded(void **state)
{
    struct rig *rig = *state;
    struct uuid id = uuid_random();
    struct table_name name = table_name_for_topic("old");
    OWNED(batch_free) struct meta_batch batch = {.meta = rig->lake.meta};
    OWNED(schema_free) struct schema schema = {0};
    layout_new_schema(&schema);
    json_auto_t *schema_json = schema_to_json(&schema, 0);
    batch_put_json(&batch, table_key(KEY_SCHEMA, id, 0), schema_json);
    batch_put(&batch, name_key(KEY_TABLE_NAME, &name), MAP_KEY(id));
    batch_put(&batch, key_of_uuid(KEY_PUBLISHED, id), view_of("\0\0\0", 3));
    put_json(&batch, key_of_uuid(KEY_TABLE, id),
             "{'namespace': 'default', 'name': 'old', 'prefix': 'warehouse/default/old-1', 'spec':"
             "[{'name': '_ingested_day', 'transform': 'day', 'source-id': 4, 'field-id': 1000}],"
             "'schema-id': 0, 'last-column-id': 13, 'sequence': 1, 'snapshot-id': 77,"
             "'updated-ms': 1000, 'files': 1, 'rows': 5, 'bytes': 900}");
    put_json(&batch, table_key(KEY_SNAPSHOT, id, 1),
             "{'snapshot': {'snapshot-id': 77, 'sequence-number': 1, 'timestamp-ms': 1000,"
             "'schema-id': 0, 'summary': {}}, 'partitions': [3]}");
    OWNED(buf_free) struct buf path = {0};
    buf_put_sized(&path, view_text("warehouse/default/old-1/data/000002"));
    batch_put_numbers(&batch, table_key(KEY_FILE, id, 0), (int64_t[]){0, 1, 0, 77, 3, 0, 900, 5}, 8,
                      buf_view(&path));
    assert_ok(batch_commit(&batch, &err));
    rig_restart(rig);
    rig_restart(rig);

    struct table table = find(rig, "old");
    assert_true(table.snapshot_id == 77 && table.rows == 5 && table.size_bytes == 900);
    enum verdict found[FILES] = {0};
    json_auto_t *filter =
        json_of("{'type': 'gt', 'term': '_ingested', 'value': '1970-01-03T12:00:00Z'}");
    run_plan(rig, "old", filter, found);
    assert_int_equal(found[2], ALL_ROWS);
    OWNED(metadata_file_free) struct metadata_file file = {0};
    assert_ok(metadata_publish(rig->lake.tables, id, &file, &err));
    assert_non_null(strstr(buf_text(&file.text), uuid_format(id).text));
    assert_non_null(strstr(buf_text(&file.text), "[{\"snapshot-id\":77,\"timestamp-ms\":1000}]"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(costs_do_not_grow_with_the_table),
        RIG_TEST(no_matching_row_is_skipped_and_no_other_is_covered),
        cmocka_unit_test(buckets_are_icebergs),
        RIG_TEST(a_table_of_the_first_format_is_upgraded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
