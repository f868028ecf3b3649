#include "format/filter.h"

#include "base/cursor.h"
#include "format/filter_tree.h"
#include "format/timestamp.h"

struct binding {
    const struct schema *schema;
    bool ignore_case;
    struct arena *arena;
};

static bool bind_literal(const struct field *field, const json_t *json, struct arena *arena,
                         struct view *out)
{
    if (json_text_is(json, "type", "literal"))
        json = json_object_get(json, "value");
    OWNED(buf_free) struct buf value = {0};
    if (!value_from_json(field, json, &value))
        return false;
    *out = arena_copy(arena, buf_view(&value));
    return value_is_ordered(field->type, *out);
}

static const struct field *bind_term(const struct binding *binding, const json_t *term)
{
    if (json_text_is(term, "type", "reference"))
        term = json_object_get(term, "term");
    const struct field *field = schema_find(binding->schema, json_view(term));
    if (field == NULL && binding->ignore_case)
        field = schema_find_ignoring_case(binding->schema, json_view(term));
    return field;
}

static bool bind_other_column(const struct field *other, struct filter *filter)
{
    if (other == NULL || other->type != filter->type || !type_is_integer(filter->type) ||
        filter->operation > OP_EQ)
        return false;
    filter->other_id = other->id;
    return true;
}

static bool bind_predicate(const struct binding *binding, const json_t *json, struct filter *filter)
{
    const struct field *field = bind_term(binding, json_object_get(json, "term"));
    if (field == NULL || type_is_nested(field->type) ||
        (filter->operation >= OP_STARTS_WITH && field->type != TYPE_STRING))
        return false;
    filter->field_id = field->id;
    filter->type = field->type;
    if (filter->operation < OP_LT)
        return true;
    if (json_object_get(json, "other-term") != NULL)
        return bind_other_column(bind_term(binding, json_object_get(json, "other-term")), filter);
    const json_t *values = json_object_get(json, "values");
    bool is_set = filter->operation == OP_IN || filter->operation == OP_NOT_IN;
    arena_array(binding->arena, filter, is_set ? json_array_size(values) : 1);
    for (size_t i = 0; i < filter->count; i++)
        if (!bind_literal(field,
                          is_set ? json_array_get(values, i) : json_object_get(json, "value"),
                          binding->arena, &filter->items[i]))
            return false;
    return filter->count > 0;
}

static const struct filter *bind(const struct binding *binding, const json_t *json, bool negate)
{
    static const char *const names[] = {
        "and",    "or",      "true", "false",  "is-null",     "not-null",
        "is-nan", "not-nan", "lt",   "gt-eq",  "gt",          "lt-eq",
        "eq",     "not-eq",  "in",   "not-in", "starts-with", "not-starts-with"};
    if (json_text_is(json, "type", "not"))
        return bind(binding, json_object_get(json, "child"), !negate);
    if (json_text_is(json, "type", "literal"))
        json = json_object_get(json, "value");
    struct filter *filter = arena_alloc(binding->arena, sizeof *filter);
    while (filter->operation < OP_UNKNOWN && !json_text_is(json, "type", names[filter->operation]))
        filter->operation++;
    if (json_is_boolean(json))
        filter->operation = json_is_true(json) ? OP_TRUE : OP_FALSE;
    if (filter->operation == OP_UNKNOWN)
        return filter;
    filter->operation ^= negate;
    if (filter->operation <= OP_OR) {
        filter->left = bind(binding, json_object_get(json, "left"), negate);
        filter->right = bind(binding, json_object_get(json, "right"), negate);
    } else if (filter->operation >= OP_IS_NULL && !bind_predicate(binding, json, filter)) {
        filter->operation = OP_UNKNOWN;
    }
    return filter;
}

const struct filter *filter_bind(const json_t *json, const struct schema *schema, bool ignore_case,
                                 struct arena *arena)
{
    return bind(&(struct binding){schema, ignore_case, arena},
                json == NULL || json_is_null(json) ? json_true() : json, false);
}

void partition_facts_init(struct partition_facts *facts, const struct partition_spec *spec,
                          struct view partition, struct arena *arena)
{
    facts->spec = spec;
    struct cursor in = cursor_of(partition);
    for (size_t i = 0; i < spec->count; i++) {
        facts->values[i] = arena_copy(arena, cursor_sized(&in));
        facts->bounds[i] = partition_bounds(&spec->items[i], facts->values[i], arena);
    }
}

static enum verdict verdict_of(bool none, bool all)
{
    return none ? NO_ROWS : all ? ALL_ROWS : SOME_ROWS;
}

/* How a bound stands to a literal. An unknown one is as far out as `side` says. */
static int order_of(const struct filter *filter, struct view bound, struct view literal, int side)
{
    if (!value_is_ordered(filter->type, bound))
        return side;
    if (filter->operation >= OP_STARTS_WITH)
        bound.size = MIN(bound.size, literal.size);
    return value_compare(filter->type, bound, literal);
}

/* Judges the values that are neither NULL nor NaN, for the first operation of a pair. */
static enum verdict judge_bounds(const struct filter *filter, enum operation operation,
                                 const struct column_stats *stats)
{
    enum verdict verdict = NO_ROWS;
    vec_each(literal, filter) {
        int low = order_of(filter, stats->lower, *literal, -1);
        int high = order_of(filter, stats->upper, *literal, 1);
        enum verdict next = operation == OP_LT   ? verdict_of(low >= 0, high < 0)
                            : operation == OP_GT ? verdict_of(high <= 0, low > 0)
                                                 : verdict_of(low > 0 || high < 0, !low && !high);
        verdict = MAX(verdict, next);
    }
    return verdict;
}

static enum verdict judge_column(const struct filter *filter, const struct column_stats *stats)
{
    enum operation first = filter->operation & ~1U;
    int64_t nans = type_is_real(filter->type) ? stats->nans : 0;
    bool only_nulls = stats->values >= 0 && stats->nulls == stats->values;
    enum verdict verdict;
    if (first == OP_IS_NULL)
        verdict = verdict_of(stats->nulls == 0, only_nulls);
    else if (first == OP_IS_NAN)
        verdict = verdict_of(nans == 0 || only_nulls, nans > 0 && nans == stats->values);
    else
        verdict = judge_bounds(filter, first, stats);
    if (first != filter->operation)
        verdict = ALL_ROWS - verdict;
    if (first == OP_IS_NULL)
        return verdict;
    if (first == OP_IS_NAN)
        return verdict == ALL_ROWS && stats->nulls != 0 ? SOME_ROWS : verdict;
    /* In Iceberg a NULL differs from everything, and in SQL a NaN is above everything. */
    bool is_unlike = first >= OP_EQ && first != filter->operation;
    bool is_above = filter->operation == OP_GT || filter->operation == OP_GT_EQ;
    if (only_nulls)
        return is_unlike ? SOME_ROWS : NO_ROWS;
    bool others_match = (is_unlike && stats->nulls != 0) || ((is_unlike || is_above) && nans != 0);
    bool has_others = stats->nulls != 0 || nans != 0;
    return (verdict == NO_ROWS ? others_match : has_others) ? SOME_ROWS : verdict;
}

static bool rules_out_bucket(const struct filter *filter, const struct partition_field *field,
                             struct view bucket)
{
    if (field->transform != TRANSFORM_BUCKET ||
        (filter->operation != OP_EQ && filter->operation != OP_IN))
        return false;
    OWNED(buf_free) struct buf wanted = {0};
    vec_each(literal, filter) {
        wanted.size = 0;
        partition_apply(field, *literal, &wanted);
        if (view_equal(buf_view(&wanted), bucket))
            return false;
    }
    return true;
}

unsigned operation_orderings(enum operation operation)
{
    enum operation first = operation & ~1U;
    unsigned set = first == OP_LT ? ORDER_LESS : first == OP_GT ? ORDER_GREATER : ORDER_EQUAL;
    return first == operation ? set : ORDER_ANY & ~set;
}

/* Those that are left if no value of `low` is above any of `high`. */
static unsigned orderings_by_bounds(enum field_type type, const struct column_stats *low,
                                    const struct column_stats *high)
{
    if (low == NULL || high == NULL || !value_is_ordered(type, low->upper) ||
        !value_is_ordered(type, high->lower))
        return ORDER_ANY;
    int order = value_compare(type, low->upper, high->lower);
    return order < 0 ? ORDER_LESS : order == 0 ? ORDER_LESS | ORDER_EQUAL : ORDER_ANY;
}

static enum verdict judge_pair(const struct filter *filter, const struct data_file *file)
{
    const struct column_stats *left = data_file_stats(file, filter->field_id);
    const struct column_stats *right = data_file_stats(file, filter->other_id);
    unsigned possible = laid_out_orderings(file, filter->field_id, filter->other_id) &
                        orderings_by_bounds(filter->type, left, right) &
                        orderings_mirror(orderings_by_bounds(filter->type, right, left));
    return possible & operation_orderings(filter->operation) ? SOME_ROWS : NO_ROWS;
}

static enum verdict judge_predicate(const struct filter *filter,
                                    const struct partition_facts *facts,
                                    const struct data_file *file)
{
    if (filter->other_id != 0)
        return file ? judge_pair(filter, file) : SOME_ROWS;
    for (size_t i = 0; i < facts->spec->count; i++) {
        const struct partition_field *field = &facts->spec->items[i];
        if (field->source_id != filter->field_id)
            continue;
        enum verdict verdict = rules_out_bucket(filter, field, facts->values[i])
                                   ? NO_ROWS
                                   : judge_column(filter, &facts->bounds[i]);
        if (verdict != SOME_ROWS)
            return verdict;
    }
    const struct column_stats *stats = file ? data_file_stats(file, filter->field_id) : NULL;
    return stats ? judge_column(filter, stats) : SOME_ROWS;
}

enum verdict filter_judge(const struct filter *filter, const struct partition_facts *facts,
                          const struct data_file *file)
{
    if (filter->operation <= OP_OR) {
        enum verdict settles = filter->operation == OP_AND ? NO_ROWS : ALL_ROWS;
        enum verdict left = filter_judge(filter->left, facts, file);
        enum verdict right = left == settles ? left : filter_judge(filter->right, facts, file);
        return filter->operation == OP_AND ? MIN(left, right) : MAX(left, right);
    }
    if (filter->operation <= OP_FALSE || filter->operation == OP_UNKNOWN)
        return verdict_of(filter->operation == OP_FALSE, filter->operation == OP_TRUE);
    return judge_predicate(filter, facts, file);
}

/* Of two ends on one side, the one further that way. An open end is furthest out. */
static struct view pick_end(enum field_type type, struct view a, struct view b, int side, bool out)
{
    if (a.data == NULL || b.data == NULL)
        return (a.data == NULL) == out ? a : b;
    return (value_compare(type, a, b) * side > 0) == out ? a : b;
}

static struct value_range join(enum field_type type, struct value_range a, struct value_range b,
                               bool widen)
{
    return (struct value_range){pick_end(type, a.low, b.low, -1, widen),
                                pick_end(type, a.high, b.high, 1, widen)};
}

/* Truncation wraps around near the least numbers, and hours do far from today. */
static bool keeps_order(const struct partition_field *field, struct view literal)
{
    if (field->transform == TRANSFORM_HOUR)
        return llabs(value_integer(literal) / HOUR_MICROS) < INT32_MAX;
    return field->transform != TRANSFORM_BUCKET && !type_is_real(field->source.type) &&
           (field->transform != TRANSFORM_TRUNCATE || !type_is_integer(field->source.type));
}

static struct value_range project_literal(enum operation operation,
                                          const struct partition_field *field, struct view literal,
                                          struct arena *arena)
{
    bool ordered = keeps_order(field, literal);
    bool equal = (operation == OP_EQ || operation == OP_IN) && !type_is_real(field->source.type);
    OWNED(buf_free) struct buf room = {0};
    partition_apply(field, literal, &room);
    struct view value = arena_copy(arena, buf_view(&room));
    struct value_range range = {0};
    if (equal || (ordered && (operation == OP_GT || operation == OP_GT_EQ)))
        range.low = value;
    if (equal || (ordered && (operation == OP_LT || operation == OP_LT_EQ)))
        range.high = value;
    return range;
}

struct value_range filter_project(const struct filter *filter, const struct partition_field *field,
                                  struct arena *arena)
{
    enum field_type type = partition_type(field).type;
    if (filter->operation <= OP_OR)
        return join(type, filter_project(filter->left, field, arena),
                    filter_project(filter->right, field, arena), filter->operation == OP_OR);
    struct value_range range = {0};
    if (filter->operation == OP_UNKNOWN || filter->field_id != field->source_id ||
        field->transform == TRANSFORM_VOID)
        return range;
    vec_each(literal, filter) {
        struct value_range next = project_literal(filter->operation, field, *literal, arena);
        range = literal == filter->items ? next : join(type, range, next, true);
    }
    return range;
}
