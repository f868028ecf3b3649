/* The sum-product network and the query tree, on rows whose distribution is known. */
#include "brain/query_tree.h"
#include "format/laid_out.h"
#include "table_rig.h"

#include <math.h>

#define SCHEMA                                               \
    "{'type':'struct','fields':["                            \
    "{'id':1,'name':'sent','required':false,'type':'long'}," \
    "{'id':2,'name':'seen','required':false,'type':'long'}," \
    "{'id':3,'name':'kind','required':false,'type':'long'}]}"

enum {
    ROWS = 8000,
    DAYS = 1000,
};

struct world {
    struct schema schema;
    struct workload workload;
    struct demand demand;
    struct sampler rows;
};

static void world_free(struct world *world)
{
    sampler_free(&world->rows);
    demand_free(&world->demand);
    workload_free(&world->workload);
    schema_free(&world->schema);
}

static coordinate at(int64_t number)
{
    OWNED(buf_free) struct buf value = {0};
    value_put_integer(&value, number);
    return coordinate_of(TYPE_LONG, buf_view(&value));
}

static void load_schema(struct schema *out)
{
    json_auto_t *json = json_of(SCHEMA);
    assert_ok(schema_from_json(json, out, &err));
}

static void ask(struct world *world, const char *column, int low, int high, double weight)
{
    json_auto_t *filter =
        json_pack("{ss s{ss ss si} s{ss ss si}}", "type", "and", "left", "type", "gt-eq", "term",
                  column, "value", low, "right", "type", "lt", "term", column, "value", high);
    vec_push(&world->workload.recorded, (struct query){json_dumps(filter, 0), weight});
}

/* `seen` follows `sent` within 20 days. `kind` is independent, and NULL in a fifth of the rows. The
 * queries must use the columns less and less in that order, which is then that of the dimensions.
 */
static void populate(struct world *world)
{
    load_schema(&world->schema);
    demand_init(&world->demand, &world->workload, &world->schema);
    struct points *sample = &world->rows.sample;
    for (uint64_t seed = 1; sample->count < ROWS; sample->count++) {
        int64_t sent = (int64_t)seeded_below(&seed, DAYS);
        int64_t kind = (int64_t)seeded_below(&seed, 5);
        vec_push(&sample->along[0], at(sent));
        vec_push(&sample->along[1], at(sent + (int64_t)seeded_below(&seed, 20)));
        vec_push(&sample->along[2], kind == 4 ? AT_NULL : at(kind));
    }
}

static void coordinates_sort_as_values_do(void **state)
{
    (void)state;
    const double numbers[] = {-INFINITY, -1e300, -1, -5e-324, 0, 5e-324, 2.5, INFINITY, NAN};
    coordinate last = 0;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        coordinate next = coordinate_of(TYPE_DOUBLE, view_of(&numbers[i], sizeof(double)));
        assert_true(next > last && next < AT_NULL);
        last = next;
    }
    assert_true(coordinate_of(TYPE_DOUBLE, view_of(&(double){-0.0}, sizeof(double))) == at(0));
    assert_true(at(INT64_MIN) < at(-1) && at(-1) < at(0) && at(0) < at(INT64_MAX));
    assert_true(coordinate_of(TYPE_STRING, view_text("z")) <
                coordinate_of(TYPE_STRING, view_text("é")));
}

static void the_network_sees_what_independence_misses(void **state)
{
    (void)state;
    OWNED(world_free) struct world world = {0};
    populate(&world);
    OWNED(spn_free) struct spn *network = spn_learn(&world.rows.sample, 3, false);
    OWNED(spn_free) struct spn *histograms = spn_learn(&world.rows.sample, 3, true);
    struct box box = box_everything();
    assert_true(fabs(spn_estimate(network, &box) - 1) < 1e-4);
    box.low[2] = AT_NULL;
    assert_true(fabs(spn_estimate(network, &box) - 0.2) < 0.02);
    for (int day = 0; day < DAYS - 200; day += 90) {
        box.low[0] = box.low[1] = at(day);
        box.high[0] = at(day + 49);
        box.high[1] = at(day + 69);
        double truth = 0.2 * 50 / DAYS;
        assert_true(fabs(log(spn_estimate(network, &box) / truth)) < log(1.3));
        assert_true(spn_estimate(histograms, &box) < truth / 10);
        box.low[1] = at(day + 150);
        box.high[1] = AT_NULL;
        assert_true(spn_estimate(network, &box) == 0);
    }
}

static void leaves_keep_their_minimum_and_skip_by_correlation(void **state)
{
    (void)state;
    OWNED(world_free) struct world world = {0};
    for (int day = 0; day < DAYS; day += 10)
        ask(&world, "sent", day, day + 30, 1);
    ask(&world, "seen", 500, 520, 0.1);
    ask(&world, "kind", 1, 2, 0.01);
    populate(&world);
    const struct points *sample = &world.rows.sample;
    OWNED(spn_free) struct spn *network = spn_learn(sample, 3, false);
    for (int run = 0; run < 3; run++) {
        size_t leaves_max = run == 2 ? 4 : 100;
        OWNED(query_tree_free) struct query_tree tree = {0};
        query_tree_build(&(struct tree_options){&world.demand, sample, run ? network : NULL, ROWS,
                                                400, leaves_max},
                         &tree);
        assert_int_in_range(tree.leaves, MIN(leaves_max, 11), MIN(leaves_max, 20));
        size_t rows_read = 0;
        for (size_t leaf = 0; leaf < tree.leaves; leaf++) {
            struct extents extents = extents_empty();
            size_t rows = 0;
            for (size_t row = 0; row < ROWS; row++) {
                if (query_tree_route(&tree, sample, row) != leaf)
                    continue;
                extents_add(&extents, sample, row, 3);
                rows++;
            }
            assert_true(rows >= (run ? 360 : 400));
            rows_read += test_may_pass(world.demand.queries.items[100].test, &extents) * rows;
        }
        assert_int_in_range(rows_read, 1, 5 * (size_t)ROWS / (2 * tree.leaves));
    }
}

static enum verdict judge(const char *name, const char *filter)
{
    OWNED(schema_free) struct schema schema = {0};
    OWNED(arena_free) struct arena arena = {0};
    json_auto_t *json = json_of(filter);
    load_schema(&schema);
    struct data_file file = {view_text(arena_printf(&arena, "s3://b/%s.parquet", name))};
    struct partition_facts facts = {&(struct partition_spec){0}};
    return filter_judge(filter_bind(json, &schema, false, &arena), &facts, &file);
}

static void only_a_leafs_own_name_decides_a_comparison_of_columns(void **state)
{
    (void)state;
#define LEAF LAID_OUT_PREFIX "01234567-89ab-cdef-0123-456789abcdef"
    const char *less = "{'type':'lt','term':'sent','other-term':'seen'}";
    const char *greater = "{'type':'gt','term':'seen','other-term':'sent'}";
    const char *not_less = "{'type':'not','child':{'type':'lt','term':'sent','other-term':'seen'}}";
    assert_int_equal(judge(LEAF ".2lt3.1ge2", less), NO_ROWS);
    assert_int_equal(judge(LEAF ".1ge2", greater), NO_ROWS);
    assert_int_equal(judge(LEAF ".1null2", not_less), NO_ROWS);
    assert_int_equal(judge(LEAF ".1lt2", not_less), NO_ROWS);
    assert_int_equal(judge(LEAF ".1le2", not_less), SOME_ROWS);
    assert_int_equal(judge(LEAF ".1lt2", less), SOME_ROWS);
    assert_int_equal(judge(LEAF ".11ge2.1ge22", less), SOME_ROWS);
    assert_int_equal(judge(LEAF ".1ge2./other", less), SOME_ROWS);
    assert_int_equal(judge("laid-by-a-user.1ge2", less), SOME_ROWS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(coordinates_sort_as_values_do),
        cmocka_unit_test(the_network_sees_what_independence_misses),
        cmocka_unit_test(leaves_keep_their_minimum_and_skip_by_correlation),
        cmocka_unit_test(only_a_leafs_own_name_decides_a_comparison_of_columns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
