/* Throughout, NULL is the filter that passes everything, and each function returns a new reference.
 */
#include "sql/pushdown.h"

#include "base/memory.h"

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

/* Only these types hold their value as the planner expects it. */
static json_t *constant(const json_t *json)
{
    static const char *const types[] = {"BOOLEAN", "INTEGER", "BIGINT",
                                        "DOUBLE",  "VARCHAR", "TIMESTAMP WITH TIME ZONE"};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (json_text_is(json_object_get(json, "type"), "id", types[i]))
            return json_incref(json_object_get(json, "value"));
    return NULL;
}

static json_t *comparison(const json_t *filter, const char *term)
{
    static const char *const names[][2] = {
        {"COMPARE_EQUAL", "eq"},
        {"COMPARE_LESSTHAN", "lt"},
        {"COMPARE_GREATERTHAN", "gt"},
        {"COMPARE_LESSTHANOREQUALTO", "lt-eq"},
        {"COMPARE_GREATERTHANOREQUALTO", "gt-eq"},
    };
    json_auto_t *value = constant(json_object_get(filter, "constant"));
    for (size_t i = 0; value != NULL && i < COUNT_OF(names); i++)
        if (json_text_is(filter, "comparison_type", names[i][0]))
            return json_pack("{ss ss sO}", "type", names[i][1], "term", term, "value", value);
    return NULL;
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

static json_t *translate(const json_t *filter, const char *term)
{
    const json_t *child = json_object_get(filter, "child_filter");
    if (json_text_is(filter, "filter_type", "CONSTANT_COMPARISON"))
        return comparison(filter, term);
    if (json_text_is(filter, "filter_type", "IN_FILTER"))
        return membership(filter, term);
    if (json_text_is(filter, "filter_type", "EXPRESSION_FILTER"))
        return simple_test(json_object_get(filter, "expr"), term);
    if (json_text_is(filter, "filter_type", "OPTIONAL_FILTER"))
        return translate(child, term);
    if (json_text_is(filter, "filter_type", "STRUCT_EXTRACT") &&
        json_get_text(filter, "child_name")) {
        json_auto_t *path = json_sprintf("%s.%s", term, json_get_text(filter, "child_name"));
        return translate(child, json_string_value(path));
    }
    bool is_or = json_text_is(filter, "filter_type", "CONJUNCTION_OR");
    const json_t *children = json_object_get(filter, "child_filters");
    if ((!is_or && !json_text_is(filter, "filter_type", "CONJUNCTION_AND")) ||
        json_array_size(children) > TERMS_MAX)
        return NULL;
    json_t *result = NULL;
    size_t i;
    json_array_foreach(children, i, child) {
        json_t *next = translate(child, term);
        result = is_or && i > 0 ? either(result, next) : both(result, next);
    }
    return result;
}

static json_t *scan_filter(const json_t *scan)
{
    json_t *result = NULL;
    size_t i;
    json_t *item;
    json_array_foreach(json_object_get(json_object_get(scan, "table_filters"), "filters"), i,
                       item) {
        const json_t *key = json_object_get(item, "key");
        const char *column = json_string_value(
            json_array_get(json_object_get(scan, "names"), (size_t)json_integer_value(key)));
        if (json_is_integer(key) && column != NULL && i < TERMS_MAX)
            result = both(result, translate(json_object_get(item, "value"), column));
    }
    return result;
}

struct search {
    const char *space;
    const char *table;
    size_t scans;
    json_t *filter;
};

static void visit_node(void *context, const json_t *node)
{
    struct search *search = context;
    const json_t *source = json_object_get(node, "function_data");
    const char *space = json_get_text(source, "schema");
    const char *table = json_get_text(source, "table");
    if (!json_text_is(node, "type", "LOGICAL_GET") || space == NULL || table == NULL ||
        strcasecmp(space, search->space) != 0 || strcasecmp(table, search->table) != 0)
        return;
    json_t *filter = search->scans < TERMS_MAX ? scan_filter(node) : NULL;
    search->filter = search->scans++ == 0 ? filter : either(search->filter, filter);
}

json_t *pushdown_filter(const json_t *plan, const char *space, const char *table)
{
    struct search search = {space, table};
    json_each_object(plan, visit_node, &search);
    return search.filter;
}
