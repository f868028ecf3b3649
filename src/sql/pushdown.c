/* Throughout, NULL is the filter that passes everything, and each function returns a new reference.
 */
#include "sql/pushdown.h"

#include "base/memory.h"
#include "base/random.h"
#include "sql/cell.h"

enum {
    TERMS_MAX = 500 /* which keeps a filter shallow enough for the server to parse */
};

static json_t *both(json_t *left, json_t *right)
{
    if (left == NULL || right == NULL)
        return left ? left : right;
    return json_pack("{ss so so}", "type", "and", "left", left, "right", right);
}

static json_t *either(json_t *left, json_t *right)
{
    if (left != NULL && right != NULL)
        return json_pack("{ss so so}", "type", "or", "left", left, "right", right);
    json_decref(left);
    json_decref(right);
    return NULL;
}

/* A long, or DuckDB's two halves of 128 bits. Numbers beyond jansson's range are in quotes. */
static bool read_wide(const json_t *value, unsigned __int128 *out)
{
    const json_t *lower = json_object_get(value, "lower");
    const json_t *upper = json_object_get(value, "upper");
    if (json_is_integer(value))
        *out = (unsigned __int128)json_integer_value(value);
    else
        *out = (unsigned __int128)json_integer_value(upper) << 64 |
               (json_is_string(lower) ? strtoull(json_string_value(lower), NULL, 10)
                                      : (uint64_t)json_integer_value(lower));
    return json_is_integer(value) || json_is_integer(upper);
}

static json_t *decimal_text(unsigned __int128 bits, int64_t scale)
{
    OWNED(buf_free) struct buf text = {0};
    put_unscaled((__int128)bits, scale, &text);
    return json_string(buf_text(&text));
}

/* DuckDB flips the first bit, so that signed order is that of the bytes. */
static json_t *uuid_text(unsigned __int128 bits)
{
    struct uuid uuid;
    store_u64(uuid.bytes, (uint64_t)(bits >> 64) ^ (1ULL << 63));
    store_u64(uuid.bytes + sizeof(uint64_t), (uint64_t)bits);
    return json_string(uuid_format(uuid).text);
}

/* NULL unless the planner can be given the very same value. */
static json_t *constant(const json_t *json)
{
    static const char *const plain[] = {"BOOLEAN", "INTEGER",   "BIGINT",
                                        "FLOAT",   "DOUBLE",    "DATE",
                                        "TIME",    "TIMESTAMP", "TIMESTAMP WITH TIME ZONE"};
    const json_t *type = json_object_get(json, "type");
    json_t *value = json_object_get(json, "value");
    unsigned __int128 bits;
    if (json_text_is(type, "id", "VARCHAR"))
        return json_incref(value);
    if (json_text_is(type, "id", "DECIMAL") && read_wide(value, &bits))
        return decimal_text(bits, json_get_integer(json_object_get(type, "type_info"), "scale"));
    if (json_text_is(type, "id", "UUID") && read_wide(value, &bits))
        return uuid_text(bits);
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        if (json_text_is(type, "id", plain[i]) && !json_is_string(value))
            return json_incref(value);
    return NULL;
}

static const char *comparison_name(const json_t *node, const char *key)
{
    static const char *const names[][2] = {
        {"COMPARE_EQUAL", "eq"},
        {"COMPARE_NOTEQUAL", "not-eq"},
        {"COMPARE_LESSTHAN", "lt"},
        {"COMPARE_GREATERTHAN", "gt"},
        {"COMPARE_LESSTHANOREQUALTO", "lt-eq"},
        {"COMPARE_GREATERTHANOREQUALTO", "gt-eq"},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (json_text_is(node, key, names[i][0]))
            return names[i][1];
    return NULL;
}

static json_t *comparison(const json_t *filter, const char *term)
{
    json_auto_t *value = constant(json_object_get(filter, "constant"));
    const char *name = comparison_name(filter, "comparison_type");
    return value && name ? json_pack("{ss ss sO}", "type", name, "term", term, "value", value)
                         : NULL;
}

static json_t *membership(const json_t *filter, const char *term)
{
    json_auto_t *values = json_array();
    size_t i;
    json_t *item;
    json_array_foreach(json_object_get(filter, "values"), i, item)
        if (json_array_append_new(values, constant(item)) != 0)
            return NULL;
    return json_pack("{ss ss sO}", "type", "in", "term", term, "values", values);
}

/* A boolean column on its own, or a test for null. */
static json_t *simple_test(const json_t *expression, const char *term)
{
    if (json_text_is(expression, "type", "BOUND_REF"))
        return json_pack("{ss ss sb}", "type", "eq", "term", term, "value", true);
    bool wants_null = json_text_is(expression, "type", "OPERATOR_IS_NULL");
    if ((!wants_null && !json_text_is(expression, "type", "OPERATOR_IS_NOT_NULL")) ||
        !json_text_is(json_array_get(json_object_get(expression, "children"), 0), "type",
                      "BOUND_REF"))
        return NULL;
    return json_pack("{ss ss}", "type", wants_null ? "is-null" : "not-null", "term", term);
}

static json_t *translate(const json_t *filter, const char *term, bool *is_exact);

static json_t *conjunction(const json_t *filter, const char *term, bool *is_exact)
{
    bool is_or = json_text_is(filter, "filter_type", "CONJUNCTION_OR");
    const json_t *children = json_object_get(filter, "child_filters");
    if ((!is_or && !json_text_is(filter, "filter_type", "CONJUNCTION_AND")) ||
        json_array_size(children) > TERMS_MAX)
        return NULL;
    json_t *result = NULL;
    size_t i;
    json_t *child;
    json_array_foreach(children, i, child) {
        json_t *next = translate(child, term, is_exact);
        result = is_or && i > 0 ? either(result, next) : both(result, next);
    }
    return result;
}

static json_t *translate_kind(const json_t *filter, const char *term, bool *is_exact)
{
    const json_t *child = json_object_get(filter, "child_filter");
    if (json_text_is(filter, "filter_type", "CONSTANT_COMPARISON"))
        return comparison(filter, term);
    if (json_text_is(filter, "filter_type", "IN_FILTER"))
        return membership(filter, term);
    if (json_text_is(filter, "filter_type", "EXPRESSION_FILTER"))
        return simple_test(json_object_get(filter, "expr"), term);
    if (json_text_is(filter, "filter_type", "OPTIONAL_FILTER")) {
        *is_exact = false;
        return translate(child, term, is_exact);
    }
    if (json_text_is(filter, "filter_type", "STRUCT_EXTRACT") &&
        json_get_text(filter, "child_name")) {
        json_auto_t *path = json_sprintf("%s.%s", term, json_get_text(filter, "child_name"));
        return translate(child, json_string_value(path), is_exact);
    }
    return conjunction(filter, term, is_exact);
}

/* Clears `*is_exact` if anything is left out. */
static json_t *translate(const json_t *filter, const char *term, bool *is_exact)
{
    json_t *result = term ? translate_kind(filter, term, is_exact) : NULL;
    *is_exact &= result != NULL;
    return result;
}

static json_t *scan_filter(const json_t *scan, bool *is_exact)
{
    json_t *result = NULL;
    size_t i;
    json_t *item;
    json_array_foreach(json_object_get(json_object_get(scan, "table_filters"), "filters"), i,
                       item) {
        const json_t *key = json_object_get(item, "key");
        const char *column = json_string_value(
            json_array_get(json_object_get(scan, "names"), (size_t)json_integer_value(key)));
        column = json_is_integer(key) && i < TERMS_MAX ? column : NULL;
        result = both(result, translate(json_object_get(item, "value"), column, is_exact));
    }
    return result;
}

/* The name of the whole column that an expression just above a scan refers to, or NULL. */
static const char *column_above(const json_t *scan, const json_t *expression)
{
    const json_t *projected = json_object_get(scan, "projection_ids");
    const json_t *at = json_object_get(expression, "index");
    if (json_is_integer(at) && json_array_size(projected) > 0)
        at = json_array_get(projected, (size_t)json_integer_value(at));
    if (!json_text_is(expression, "type", "BOUND_REF") || !json_is_integer(at))
        return NULL;
    const json_t *column =
        json_array_get(json_object_get(scan, "column_indexes"), (size_t)json_integer_value(at));
    at = json_object_get(column, "index");
    if (!json_is_integer(at) || json_array_size(json_object_get(column, "child_indexes")) > 0)
        return NULL;
    return json_string_value(
        json_array_get(json_object_get(scan, "names"), (size_t)json_integer_value(at)));
}

/* DuckDB leaves comparisons of two columns in a filter above the scan. */
static json_t *column_comparisons(const json_t *above, const json_t *scan)
{
    json_t *result = NULL;
    if (above == NULL || json_array_get(json_object_get(above, "children"), 0) != scan)
        return NULL;
    size_t i;
    json_t *test;
    json_array_foreach(json_object_get(above, "expressions"), i, test) {
        const char *name = comparison_name(test, "type");
        const char *left = column_above(scan, json_object_get(test, "left"));
        const char *right = column_above(scan, json_object_get(test, "right"));
        if (name != NULL && left != NULL && right != NULL && i < TERMS_MAX)
            result = both(result,
                          json_pack("{ss ss ss}", "type", name, "term", left, "other-term", right));
    }
    return result;
}

struct search {
    const char *space;
    const char *table;
    const json_t *top; /* the node that gives the query's rows */
    size_t scans;
    const json_t *last_filter; /* a node is visited before its children */
    struct pushdown found;
};

/* For `a IS DISTINCT FROM 1 OR ...`, DuckDB 1.5.1 skips a row group in which `a` is always null. */
static void find_misread(void *is_misread, const json_t *filter)
{
    *(bool *)is_misread |= json_text_is(filter, "comparison_type", "COMPARE_DISTINCT_FROM");
}

static void visit_node(void *context, const json_t *node)
{
    struct search *search = context;
    const json_t *source = json_object_get(node, "function_data");
    const char *space = json_get_text(source, "schema");
    const char *table = json_get_text(source, "table");
    if (json_text_is(node, "type", "LOGICAL_FILTER"))
        search->last_filter = node;
    if (!json_text_is(node, "type", "LOGICAL_GET") || space == NULL || table == NULL ||
        strcasecmp(space, search->space) != 0 || strcasecmp(table, search->table) != 0)
        return;
    struct pushdown *found = &search->found;
    json_each_object(json_object_get(node, "table_filters"), find_misread, &found->is_misread);
    found->is_exact = node == search->top;
    json_t *filter = search->scans < TERMS_MAX ? scan_filter(node, &found->is_exact) : NULL;
    filter = both(filter, column_comparisons(search->last_filter, node));
    found->filter = search->scans++ == 0 ? filter : either(found->filter, filter);
}

struct pushdown pushdown_find(const json_t *plan, const char *space, const char *table)
{
    struct search search = {space, table, json_array_get(json_object_get(plan, "plans"), 0)};
    bool is_planned = search.top != NULL;
    while (json_text_is(search.top, "type", "LOGICAL_PROJECTION"))
        search.top = json_array_get(json_object_get(search.top, "children"), 0);
    json_each_object(plan, visit_node, &search);
    search.found.is_unused = is_planned && search.scans == 0;
    return search.found;
}
