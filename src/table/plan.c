#include "table/plan.h"

#include <stdio.h>

enum operation {
    OP_AND,
    OP_OR,
    OP_FALSE,
    OP_IS_NULL,
    OP_NOT_NULL,
    OP_LT,
    OP_LT_EQ,
    OP_GT,
    OP_GT_EQ,
    OP_EQ,
    OP_IN,
    OP_UNKNOWN,
};

/* A filter with its columns looked up. Its depth is bounded by jansson's. */
struct filter {
    enum operation operation;
    const struct filter *left;
    const struct filter *right;
    const struct field *field;
    const json_t *value;
};

static const struct filter *bind(const json_t *json, const struct schema *schema,
                                 struct arena *arena)
{
    static const char *const names[] = {"and",   "or", "false", "is-null", "not-null", "lt",
                                        "lt-eq", "gt", "gt-eq", "eq",      "in"};
    struct filter *filter = arena_alloc(arena, sizeof *filter);
    while (filter->operation < OP_UNKNOWN && !json_text_is(json, "type", names[filter->operation]))
        filter->operation++;
    if (filter->operation <= OP_OR) {
        filter->left = bind(json_object_get(json, "left"), schema, arena);
        filter->right = bind(json_object_get(json, "right"), schema, arena);
    } else if (filter->operation != OP_FALSE) {
        filter->field = schema_find(schema, view_text(json_get_text(json, "term")));
        filter->value = json_object_get(json, filter->operation == OP_IN ? "values" : "value");
        if (filter->field == NULL)
            filter->operation = OP_UNKNOWN;
    }
    return filter;
}

/* Orders a bound against a value. False if they cannot be compared. */
static bool compare(enum field_type type, struct view bound, const json_t *value, int *order)
{
    if (bound.data == NULL)
        return false;
    if (type == TYPE_STRING) {
        *order = view_compare(bound, json_view(value));
        return json_is_string(value);
    }
    uint64_t bits = 0;
    memcpy(&bits, bound.data, MIN(bound.size, sizeof bits));
    bits = le64toh(bits);
    if (type == TYPE_DOUBLE) {
        double real;
        memcpy(&real, &bits, sizeof real);
        *order = (real > json_number_value(value)) - (real < json_number_value(value));
        return json_is_number(value);
    }
    int64_t integer = bound.size == sizeof(int32_t) ? (int32_t)bits : (int64_t)bits;
    int64_t wanted = type == TYPE_BOOLEAN ? json_is_true(value) : json_integer_value(value);
    *order = (integer > wanted) - (integer < wanted);
    return type == TYPE_BOOLEAN ? json_is_boolean(value)
                                : type != TYPE_BINARY && json_is_integer(value);
}

static bool in_range(const struct filter *filter, const struct column_stats *stats,
                     const json_t *value)
{
    enum operation operation = filter->operation;
    int order;
    if (operation != OP_GT && operation != OP_GT_EQ &&
        compare(filter->field->type, stats->lower, value, &order) &&
        (order > 0 || (order == 0 && operation == OP_LT)))
        return false;
    /* A NaN is in no bound, and SQL sorts it above everything. */
    return operation == OP_LT || operation == OP_LT_EQ || stats->nans > 0 ||
           !compare(filter->field->type, stats->upper, value, &order) || order > 0 ||
           (order == 0 && operation != OP_GT);
}

static bool column_may_match(const struct filter *filter, const struct column_stats *stats)
{
    if (filter->operation == OP_IS_NULL)
        return stats->nulls != 0;
    if (stats->nulls == stats->values)
        return false;
    if (filter->operation != OP_IN)
        return filter->operation == OP_NOT_NULL || in_range(filter, stats, filter->value);
    size_t i;
    const json_t *value;
    json_array_foreach(filter->value, i, value)
        if (in_range(filter, stats, value))
            return true;
    return !json_is_array(filter->value);
}

static bool may_match(const struct filter *filter, const struct data_file *file)
{
    if (filter->operation == OP_AND)
        return may_match(filter->left, file) && may_match(filter->right, file);
    if (filter->operation == OP_OR)
        return may_match(filter->left, file) || may_match(filter->right, file);
    if (filter->operation == OP_FALSE || filter->operation == OP_UNKNOWN)
        return filter->operation == OP_UNKNOWN;
    vec_each(stats, &file->stats)
        if (stats->field_id == filter->field->id)
            return column_may_match(filter, stats);
    return true;
}

struct planning {
    const struct filter *filter;
    json_t *files;
    int64_t skipped_files;
    int64_t skipped_bytes;
};

static void consider(void *context, const struct data_file *file)
{
    struct planning *planning = context;
    if (!may_match(planning->filter, file)) {
        planning->skipped_files++;
        planning->skipped_bytes += file->size_bytes;
        return;
    }
    json_array_append_new(planning->files,
                          json_pack("{so si sI sI}", "path",
                                    json_sprintf("s3://%.*s", VIEW_ARGS(file->name)), "schema-id",
                                    file->schema_id, "rows", (json_int_t)file->rows, "bytes",
                                    (json_int_t)file->size_bytes));
}

static enum status include_schema(struct meta *meta, const struct table *table, int64_t id,
                                  json_t *schemas, struct error *err)
{
    char key[16];
    snprintf(key, sizeof key, "%d", (int)id);
    if (json_object_get(schemas, key) != NULL)
        return OK;
    json_auto_t *schema = NULL;
    TRY(table_get_schema(meta, table, (int32_t)id, &schema, err));
    json_object_set(schemas, key, schema);
    return OK;
}

enum status table_plan(struct meta *meta, const struct table *table, const json_t *filter,
                       json_t **plan, struct error *err)
{
    json_auto_t *schemas = json_object();
    TRY(include_schema(meta, table, table->schema_id, schemas, err));
    OWNED(schema_free) struct schema schema = {0};
    TRY(schema_from_json(json_object_iter_value(json_object_iter(schemas)), &schema, err));

    OWNED(arena_free) struct arena arena = {0};
    json_auto_t *files = json_array();
    struct planning planning = {.filter = bind(filter, &schema, &arena), .files = files};
    TRY(table_scan_files(meta, table, consider, &planning, err));
    size_t i;
    json_t *file;
    json_array_foreach(files, i, file)
        TRY(include_schema(meta, table, json_get_integer(file, "schema-id"), schemas, err));
    *plan = json_pack("{si sO sO sI sI}", "schema-id", table->schema_id, "schemas", schemas,
                      "files", files, "skipped-files", (json_int_t)planning.skipped_files,
                      "skipped-bytes", (json_int_t)planning.skipped_bytes);
    return OK;
}
