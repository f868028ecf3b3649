#include "brain/demand.h"

#include "convert/file_builder.h"
#include "format/filter_tree.h"

enum {
    LIST_ITEMS_MAX = 16, /* a longer IN counts as the range that it spans */
    DESCRIBED_UNITS = 40,
};

static const struct test always = {TEST_ALWAYS};
static const struct test never = {TEST_NEVER};

struct use {
    struct dimension dimension;
    double weight;
};

struct survey {
    const struct schema *schema;
    struct data_file bounded; /* has statistics for the columns that new files will */
    VEC(struct use) uses;
};

/* With the lesser id first. */
static struct dimension dimension_of(const struct schema *schema, const struct filter *filter)
{
    if (filter->other_id == 0)
        return (struct dimension){schema_field(schema, filter->field_id)};
    return (struct dimension){schema_field(schema, MIN(filter->field_id, filter->other_id)),
                              schema_field(schema, MAX(filter->field_id, filter->other_id))};
}

static bool is_predicate(const struct filter *filter)
{
    return filter->operation >= OP_IS_NULL && filter->operation < OP_UNKNOWN;
}

static void note_uses(struct survey *survey, const struct filter *filter, double weight)
{
    if (filter->operation <= OP_OR) {
        note_uses(survey, filter->left, weight);
        note_uses(survey, filter->right, weight);
    }
    if (!is_predicate(filter) ||
        (filter->other_id == 0 && data_file_stats(&survey->bounded, filter->field_id) == NULL))
        return;
    struct dimension used = dimension_of(survey->schema, filter);
    vec_each(use, &survey->uses) {
        if (use->dimension.field == used.field && use->dimension.other == used.other) {
            use->weight += weight;
            return;
        }
    }
    vec_push(&survey->uses, (struct use){used, weight});
}

static int by_falling_weight(const void *a, const void *b)
{
    double difference = ((const struct use *)b)->weight - ((const struct use *)a)->weight;
    return (difference > 0) - (difference < 0);
}

static void choose_space(struct demand *demand, const struct schema *schema)
{
    struct survey survey = {schema};
    arena_array(&demand->arena, &survey.bounded.stats, schema->leaves.count);
    for (size_t i = 0; i < schema->leaves.count; i++)
        survey.bounded.stats.items[i].field_id = schema->leaves.items[i]->id;
    stats_keep_useful(schema, &demand->arena, &survey.bounded.stats);
    vec_each(query, &demand->queries)
        note_uses(&survey, query->filter, query->weight);
    if (survey.uses.count > 0)
        qsort(survey.uses.items, survey.uses.count, sizeof(struct use), by_falling_weight);
    for (size_t i = 0; i < MIN(survey.uses.count, DIMENSIONS_MAX); i++)
        demand->space.items[demand->space.count++] = survey.uses.items[i].dimension;
    vec_free(&survey.uses);
}

static const struct test *keep(struct demand *demand, struct test test)
{
    return memcpy(arena_alloc(&demand->arena, sizeof test), &test, sizeof test);
}

static const struct test *range(struct demand *demand, size_t dimension, coordinate low,
                                coordinate high)
{
    return keep(demand, (struct test){TEST_RANGE, dimension, low, high});
}

static const struct test *either(struct demand *demand, const struct test *a, const struct test *b)
{
    return a == &never ? b : keep(demand, (struct test){TEST_EITHER, .left = a, .right = b});
}

/* Tests for values that stand in one of these orderings to one from `first` to `last`. */
static const struct test *around(struct demand *demand, struct cut place, coordinate last,
                                 unsigned orderings)
{
    coordinate first = place.at;
    bool less = orderings & ORDER_LESS;
    bool equal = orderings & ORDER_EQUAL;
    bool greater = orderings & ORDER_GREATER;
    if (less != equal && first > 0)
        vec_push(&demand->cuts, (struct cut){place.dimension, first, "<", place.literal});
    if (equal != greater && last < AT_NAN)
        vec_push(&demand->cuts, (struct cut){place.dimension, last + 1, "<=", place.literal});
    const struct test *test = &never;
    if (equal)
        return range(demand, place.dimension, less ? 0 : first, greater ? AT_NAN : last);
    if (less && first > 0)
        test = range(demand, place.dimension, 0, first - 1);
    if (greater && last < AT_NAN)
        test = either(demand, test, range(demand, place.dimension, last + 1, AT_NAN));
    return test;
}

static const struct test *compile_literal(struct demand *demand, size_t dimension,
                                          const struct filter *filter, struct view literal)
{
    struct cut place = {dimension, coordinate_of(filter->type, literal), .literal = literal};
    coordinate last = place.at;
    unsigned orderings = operation_orderings(filter->operation);
    if (type_is_bytes(filter->type) && literal.size >= sizeof last)
        orderings |= ORDER_EQUAL; /* other values have the same coordinate */
    else if (filter->operation == OP_STARTS_WITH)
        last |= AT_NULL >> literal.size * 8;
    return around(demand, place, MIN(last, AT_NAN), orderings);
}

static const struct test *compile_list(struct demand *demand, size_t dimension,
                                       const struct filter *filter)
{
    const struct test *test = &never;
    struct test span = {TEST_RANGE, dimension, AT_NAN, 0};
    vec_each(literal, filter) {
        const struct test *next = compile_literal(demand, dimension, filter, *literal);
        test = either(demand, test, next);
        span.low = MIN(span.low, next->low);
        span.high = MAX(span.high, next->high);
    }
    return filter->count > LIST_ITEMS_MAX ? keep(demand, span) : test;
}

static const struct test *compile_predicate(struct demand *demand, size_t dimension,
                                            const struct filter *filter)
{
    const struct test *is_null = range(demand, dimension, AT_NULL, AT_NULL);
    unsigned orderings = operation_orderings(filter->operation);
    if (filter->other_id != 0)
        return around(demand, (struct cut){dimension, 1}, 1,
                      filter->field_id < filter->other_id ? orderings
                                                          : orderings_mirror(orderings));
    switch (filter->operation) {
    case OP_IS_NULL:
        return is_null;
    case OP_NOT_NULL:
        return range(demand, dimension, 0, AT_NAN);
    case OP_NOT_EQ: /* in Iceberg a NULL differs from everything */
        return either(demand, compile_list(demand, dimension, filter), is_null);
    case OP_IS_NAN:
    case OP_NOT_NAN:
    case OP_NOT_IN:
    case OP_NOT_STARTS_WITH:
        return &always;
    default:
        return compile_list(demand, dimension, filter);
    }
}

static const struct test *compile(struct demand *demand, const struct schema *schema,
                                  const struct filter *filter)
{
    if (filter->operation <= OP_OR)
        return keep(demand, (struct test){filter->operation == OP_AND ? TEST_BOTH : TEST_EITHER,
                                          .left = compile(demand, schema, filter->left),
                                          .right = compile(demand, schema, filter->right)});
    if (!is_predicate(filter))
        return filter->operation == OP_FALSE ? &never : &always;
    struct dimension used = dimension_of(schema, filter);
    for (size_t i = 0; i < demand->space.count; i++)
        if (demand->space.items[i].field == used.field &&
            demand->space.items[i].other == used.other)
            return compile_predicate(demand, i, filter);
    return &always;
}

static int by_place(const void *left, const void *right)
{
    const struct cut *a = left;
    const struct cut *b = right;
    if (a->dimension != b->dimension)
        return a->dimension < b->dimension ? -1 : 1;
    return (a->at > b->at) - (a->at < b->at);
}

static void order_cuts(struct demand *demand)
{
    for (size_t i = 0; i < demand->space.count; i++)
        vec_push(&demand->cuts, (struct cut){i, AT_NULL, "IS NOT NULL"});
    if (demand->cuts.count == 0)
        return;
    qsort(demand->cuts.items, demand->cuts.count, sizeof(struct cut), by_place);
    size_t kept = 1;
    vec_each(cut, &demand->cuts)
        if (by_place(cut, &demand->cuts.items[kept - 1]) != 0)
            demand->cuts.items[kept++] = *cut;
    demand->cuts.count = kept;
}

static void leave_out_comparison(void *context, const json_t *node)
{
    (void)context;
    json_object_del((json_t *)node, "other-term");
}

static void bind_queries(struct demand *demand, const struct queries *queries, bool by_bounds_alone,
                         const struct schema *schema)
{
    vec_each(query, queries) {
        json_auto_t *json = json_from_view(view_text(query->filter));
        if (by_bounds_alone)
            json_each_object(json, leave_out_comparison, NULL);
        vec_push(&demand->queries,
                 (struct demand_query){filter_bind(json, schema, true, &demand->arena),
                                       .weight = query->weight});
        demand->weight += query->weight;
    }
}

void demand_init(struct demand *out, const struct workload *workload, const struct schema *schema)
{
    *out = (struct demand){0};
    bind_queries(out, &workload->recorded, false, schema);
    bind_queries(out, &workload->declared, true, schema);
    choose_space(out, schema);
    vec_each(query, &out->queries)
        query->test = compile(out, schema, query->filter);
    order_cuts(out);
}

void demand_free(struct demand *demand)
{
    vec_free(&demand->queries);
    vec_free(&demand->cuts);
    arena_free(&demand->arena);
}

bool test_may_pass(const struct test *test, const struct extents *extents)
{
    switch (test->kind) {
    case TEST_BOTH:
        return test_may_pass(test->left, extents) && test_may_pass(test->right, extents);
    case TEST_EITHER:
        return test_may_pass(test->left, extents) || test_may_pass(test->right, extents);
    case TEST_RANGE:
        if (test->low == AT_NULL)
            return extents->nulls >> test->dimension & 1;
        return extents->box.low[test->dimension] <= test->high &&
               extents->box.high[test->dimension] >= test->low;
    default:
        return test->kind == TEST_ALWAYS;
    }
}

double demand_on_extents(const struct demand *demand, const struct extents *extents)
{
    double weight = 0;
    vec_each(query, &demand->queries)
        weight += test_may_pass(query->test, extents) ? query->weight : 0;
    return weight;
}

double demand_on_file(const struct demand *demand, const struct partition_facts *facts,
                      const struct data_file *file)
{
    double weight = 0;
    vec_each(query, &demand->queries)
        weight += filter_judge(query->filter, facts, file) != NO_ROWS ? query->weight : 0;
    return weight;
}

static void put_literal(const struct field *field, struct view literal, struct buf *out)
{
    if (type_is_bytes(field->type))
        literal = bytes_prefix(literal, field->type, DESCRIBED_UNITS);
    json_auto_t *json = value_to_json(field, literal);
    if (field->type == TYPE_DECIMAL)
        buf_put_view(out, json_view(json));
    else if (json_is_string(json))
        buf_put_quoted(out, json_view(json), '\'');
    else if (json_is_real(json))
        buf_printf(out, "%.15g", json_real_value(json));
    else
        json_to_buf(json, out);
}

void cut_describe(const struct cut *cut, const struct space *space, struct buf *out)
{
    const struct dimension *dimension = &space->items[cut->dimension];
    field_path(dimension->field, out);
    if (cut->at == AT_NULL && dimension->other != NULL) {
        buf_put_text(out, " IS NOT NULL AND ");
        field_path(dimension->other, out);
    }
    buf_printf(out, " %s", cut->comparison);
    if (cut->at == AT_NULL)
        return;
    buf_put_u8(out, ' ');
    if (dimension->other != NULL)
        field_path(dimension->other, out);
    else
        put_literal(dimension->field, cut->literal, out);
}
