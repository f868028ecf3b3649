#include "format/declared.h"

#include <ctype.h>

static const char *const own_times[] = {"_ingested", "_kafka_timestamp"};
static const char *const own_others[] = {"_kafka_partition", "_kafka_offset", "_kafka_key",
                                         "_kafka_headers",   "_text",         "_raw",
                                         "_error",           "_extra"};

static bool is_among(const char *name, const char *const *names, size_t count)
{
    while (count > 0 && strcasecmp(name, names[count - 1]) != 0)
        count--;
    return count > 0;
}

static bool is_own_time(const char *name)
{
    return is_among(name, own_times, COUNT_OF(own_times));
}

static bool is_own(const char *name)
{
    return is_own_time(name) || is_among(name, own_others, COUNT_OF(own_others));
}

static struct field *member_named(const struct field *parent, const char *name)
{
    vec_each(child, &parent->children)
        if (parent->type == TYPE_STRUCT && strcasecmp((*child)->name, name) == 0)
            return *child;
    return NULL;
}

static const struct field *schema_find_path(const struct schema *schema, const struct path *path)
{
    const struct field *field = schema->root;
    for (size_t i = 0; field != NULL && i < path->count; i++)
        field = member_named(field, path->items[i]);
    return field;
}

static enum status check_place(const struct field *parent, const char *name, struct error *err)
{
    int depth = 1;
    int lists = 0;
    for (const struct field *above = parent; above->parent != NULL; above = above->parent, depth++)
        lists += above->type != TYPE_STRUCT;
    if (depth > DECLARED_DEPTH_MAX || lists > DECLARED_LISTS_MAX ||
        strlen(name) > DECLARED_NAME_MAX_BYTES)
        return error_set(err, ERR_TOO_LARGE,
                         "a column is at most %d levels and %d lists deep, and its name has at "
                         "most %d bytes",
                         DECLARED_DEPTH_MAX, DECLARED_LISTS_MAX, DECLARED_NAME_MAX_BYTES);
    if (parent->parent == NULL && is_own(name))
        return error_set(err, ERR_INVALID, "%s is a column that every topic's table has", name);
    return OK;
}

static enum status add_parts(struct field *field, const json_t *type, struct error *err);

static enum status add_column(struct field *parent, const char *name, const json_t *type,
                              const json_t *required, struct error *err)
{
    if (json_is_true(required))
        return error_set(err, ERR_INVALID, "%s cannot be NOT NULL, as any record may lack it",
                         name);
    TRY(check_place(parent, name, err));
    struct field *field = member_named(parent, name);
    bool is_struct = json_text_is(type, "type", "struct");
    if (field != NULL && !(is_struct && field->type == TYPE_STRUCT))
        return error_set(err, ERR_INVALID, "the column %s is there twice", name);
    field = field ? field : schema_add(parent, parent->children.count, 0, name, TYPE_STRING);
    if (json_is_object(type)) {
        field->type = is_struct                           ? TYPE_STRUCT
                      : json_text_is(type, "type", "map") ? TYPE_MAP
                                                          : TYPE_LIST;
        return add_parts(field, type, err);
    }
    field->form = view_is(json_view(type), "json") ? FORM_JSON : FORM_USUAL;
    bool known = field->form == FORM_JSON || type_parse(json_string_value(type), field);
    ASSERT(known);
    return OK;
}

static enum status add_parts(struct field *field, const json_t *type, struct error *err)
{
    if (field->type == TYPE_LIST)
        return add_column(field, "element", json_object_get(type, "element"),
                          json_object_get(type, "element-required"), err);
    if (field->type == TYPE_MAP) {
        if (!json_text_is(type, "key", "string"))
            return error_set(err, ERR_INVALID, "the keys of %s must be strings, as JSON's are",
                             field->name);
        schema_add(field, 0, 0, "key", TYPE_STRING)->required = true;
        return add_column(field, "value", json_object_get(type, "value"),
                          json_object_get(type, "value-required"), err);
    }
    size_t i;
    const json_t *member;
    json_array_foreach(json_object_get(type, "fields"), i, member)
        TRY(add_column(field, json_get_text(member, "name"), json_object_get(member, "type"),
                       json_object_get(member, "required"), err));
    return OK;
}

static struct parser begin(struct declared *declared, const char *text)
{
    if (declared->columns.root == NULL)
        schema_init(&declared->columns);
    return (struct parser){view_skip_bom(view_text(text ? text : "")), &declared->arena};
}

enum status declared_read_columns(struct declared *declared, const char *text, struct error *err)
{
    struct parser parser = begin(declared, text);
    if (parser_peek(&parser).size == 0)
        return OK;
    const char *closer = parser_accept(&parser, "(")          ? ")"
                         : parser_accept(&parser, "struct <") ? ">"
                                                              : "";
    json_auto_t *columns = NULL;
    TRY(types_parse_declared(&parser, closer, &columns, err));
    parser_accept(&parser, ";");
    TRY(parser_expect_end(&parser, err));
    return add_parts(declared->columns.root, columns, err);
}

enum status declared_read_time(struct declared *declared, const char *text, enum json_form form,
                               struct error *err)
{
    struct parser parser = begin(declared, text);
    struct path *path = &declared->time_column;
    TRY(types_parse_loose_path(&parser, path, err));
    TRY(parser_expect_end(&parser, err));
    if (path->count == 1 && is_own_time(path->items[0]))
        return OK;
    struct field *field = declared->columns.root;
    vec_each(name, path) {
        struct field *parent = field;
        TRY(check_place(parent, *name, err));
        field = member_named(parent, *name);
        if (parent->type != TYPE_STRUCT)
            return error_set(err, ERR_INVALID, "the time column cannot be inside %s", parent->name);
        if (field == NULL)
            field = schema_add(parent, parent->children.count, 0, *name,
                               name == vec_last(path) ? TYPE_TIMESTAMPTZ : TYPE_STRUCT);
    }
    if (!transform_accepts(form == FORM_USUAL ? TRANSFORM_DAY : TRANSFORM_HOUR, field->type))
        return error_set(
            err, ERR_INVALID,
            "the time column %s is declared as %s; declare it as timestamptz, or not at all",
            field->name, type_name(field->type));
    field->form = form;
    return OK;
}

static void put_call(const struct transform_call *call, struct buf *out)
{
    buf_printf(out, "%s(", transform_name(call->transform));
    if (call->size > 0)
        buf_printf(out, "%d, ", (int)call->size);
    size_t start = out->size;
    vec_each(name, &call->column) {
        buf_put_quoted(out, view_text(*name), '"');
        buf_put_u8(out, name == vec_last(&call->column) ? ')' : '.');
    }
    for (; start < out->size; start++)
        out->data[start] = (uint8_t)tolower(out->data[start]);
}

void declared_put_partitioning(const struct declared *declared, struct buf *out)
{
    vec_each(call, &declared->partitioning) {
        put_call(call, out);
        buf_put_text(out, call == vec_last(&declared->partitioning) ? "" : ", ");
    }
}

/* Engines refuse a spec that has a field twice, or two units of one time. */
static bool is_redundant(const struct transform_call *a, const struct transform_call *b)
{
    bool same = a->column.count == b->column.count &&
                ((a->transform == b->transform && a->size == b->size) ||
                 (transform_is_time(a->transform) && transform_is_time(b->transform)));
    for (size_t i = 0; same && i < a->column.count; i++)
        same = strcasecmp(a->column.items[i], b->column.items[i]) == 0;
    return same;
}

enum status declared_read_partitioning(struct declared *declared, const char *text,
                                       struct error *err)
{
    struct parser parser = begin(declared, text);
    struct transform_call call = {TRANSFORM_DAY, .column = declared->time_column};
    if (text == NULL)
        vec_push(&declared->partitioning, call);
    bool bracketed = parser_accept(&parser, "(");
    parser_accept(&parser, "none ");
    while (!parser_sees(&parser, PHRASES("", ")"))) {
        TRY(transform_call_parse(&parser, types_parse_loose_path, &call, err));
        vec_each(earlier, &declared->partitioning)
            if (is_redundant(earlier, &call))
                return error_set(err, ERR_INVALID, "it partitions by %s twice",
                                 *vec_last(&call.column));
        if (declared->partitioning.count == PARTITION_FIELDS_MAX)
            return error_set(err, ERR_TOO_LARGE, "it has more than %d fields",
                             PARTITION_FIELDS_MAX);
        vec_push(&declared->partitioning, call);
        if (!parser_accept(&parser, ",") && !parser_sees(&parser, PHRASES("", ")")))
            return parser_fail(&parser, "a comma", err);
    }
    if (bracketed)
        TRY(parser_expect(&parser, ")", err));
    return parser_expect_end(&parser, err);
}

enum status declared_check(const struct declared *declared, struct error *err)
{
    vec_each(call, &declared->partitioning) {
        const char *name = call->column.items[0];
        const struct field *field = schema_find_path(&declared->columns, &call->column);
        enum field_type type = field ? field->type : TYPE_TIMESTAMPTZ;
        if ((field != NULL || is_own_time(name)) && !transform_accepts(call->transform, type))
            return error_set(
                err, ERR_INVALID, "table.partition.by: %s does not suit %s, which is a %s",
                transform_name(call->transform), *vec_last(&call->column), type_name(type));
    }
    return OK;
}

void declared_free(struct declared *declared)
{
    schema_free(&declared->columns);
    vec_free(&declared->partitioning);
    arena_free(&declared->arena);
}
