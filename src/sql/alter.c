/* ALTER TABLE edits a copy of the table's schema or spec, and the catalog judges the result. */
#include "sql/alter.h"

#include "sql/lookup.h"
#include "sql/partition.h"
#include "sql/statements.h"

json_t *alter_requirements(const json_t *about)
{
    return json_pack("[{ss sO?} {ss sO?} {ss sO?} {ss sO?}]", "type", "assert-table-uuid", "uuid",
                     json_object_get(about, "uuid"), "type", "assert-current-schema-id",
                     "current-schema-id", json_object_get(about, "schema-id"), "type",
                     "assert-last-assigned-field-id", "last-assigned-field-id",
                     json_object_get(about, "last-column-id"), "type", "assert-default-spec-id",
                     "default-spec-id", json_object_get(json_object_get(about, "spec"), "spec-id"));
}

json_t *alter_require_snapshot(const json_t *about)
{
    return json_pack("{ss ss sO?}", "type", "assert-ref-snapshot-id", "ref", "main", "snapshot-id",
                     json_object_get(about, "snapshot-id"));
}

void alter_add_schema(json_t *updates, json_t *schema, int64_t last_id)
{
    json_array_append_new(updates, json_pack("{ss sO sI}", "action", "add-schema", "schema", schema,
                                             "last-column-id", (json_int_t)last_id));
    json_array_append_new(updates,
                          json_pack("{ss si}", "action", "set-current-schema", "schema-id", -1));
}

void alter_add_spec(json_t *updates, json_t *fields)
{
    json_array_append_new(updates,
                          json_pack("{ss s{sO}}", "action", "add-spec", "spec", "fields", fields));
    json_array_append_new(updates,
                          json_pack("{ss si}", "action", "set-default-spec", "spec-id", -1));
}

void alter_add_properties(json_t *updates, json_t *properties)
{
    json_array_append_new(updates,
                          json_pack("{ss sO}", "action", "set-properties", "updates", properties));
}

struct edit {
    struct job *job;
    struct parser *parser;
    json_t *schema;
    int64_t last_id;
    json_t *partition_fields;
    json_t *updates; /* other than of those */
};

static enum status parse_column(struct edit *edit, struct column_place *out, struct error *err)
{
    struct path path;
    TRY(parser_path(edit->parser, &path, err));
    return types_find(edit->schema, &path, path.count, out, err);
}

static enum status need_member(const struct column_place *column, struct error *err)
{
    if (column->siblings != NULL)
        return OK;
    return error_set(err, ERR_INVALID, "only the type of a list's or a map's %s can change",
                     column->type_key);
}

/* Inserts the field where FIRST or AFTER says, or else last. */
static enum status place_field(struct edit *edit, json_t *siblings, json_t *field,
                               struct error *err)
{
    size_t at = parser_accept(edit->parser, "FIRST") ? 0 : json_array_size(siblings);
    if (parser_accept(edit->parser, "AFTER")) {
        struct path other;
        TRY(parser_path(edit->parser, &other, err));
        at = types_member(siblings, *vec_last(&other)) + 1;
        if (at > json_array_size(siblings))
            return error_set(err, ERR_NOT_FOUND, "there is no column %s to come after",
                             *vec_last(&other));
    }
    json_array_insert(siblings, at, field);
    return OK;
}

/* The fields of the struct that a new column's path leads into. */
static enum status find_siblings(struct edit *edit, const struct path *path, json_t **out,
                                 struct error *err)
{
    json_t *type = edit->schema;
    const char *name = "the table";
    if (path->count > 1) {
        struct column_place parent;
        name = path->items[path->count - 2];
        TRY(types_find(edit->schema, path, path->count - 1, &parent, err));
        type = json_object_get(parent.holder, parent.type_key);
    }
    while (json_text_is(type, "type", "list"))
        type = json_object_get(type, "element");
    *out = json_object_get(type, "fields");
    return *out ? OK : error_set(err, ERR_INVALID, "%s is not a struct", name);
}

static enum status add_column(struct edit *edit, struct error *err)
{
    bool may_exist = parser_accept(edit->parser, "IF NOT EXISTS");
    struct path path;
    json_t *siblings = NULL;
    json_auto_t *field = NULL;
    TRY(parser_path(edit->parser, &path, err));
    TRY(find_siblings(edit, &path, &siblings, err));
    TRY(types_parse_field(edit->parser, *vec_last(&path), &edit->last_id, &field, err));
    if (types_member(siblings, *vec_last(&path)) == json_array_size(siblings))
        return place_field(edit, siblings, field, err);
    parser_until(edit->parser, PHRASES(","));
    return may_exist ? OK
                     : error_set(err, ERR_EXISTS, "the column %s already exists", *vec_last(&path));
}

static enum status drop_column(struct edit *edit, struct error *err)
{
    bool may_be_missing = parser_accept(edit->parser, "IF EXISTS");
    struct column_place column;
    enum status status = parse_column(edit, &column, err);
    if (status != OK)
        return status == ERR_NOT_FOUND && may_be_missing ? OK : status;
    TRY(need_member(&column, err));
    if (json_array_size(column.siblings) == 1)
        return error_set(err, ERR_INVALID, "%s is the last column there, and cannot be dropped",
                         json_get_text(column.holder, "name"));
    json_array_remove(column.siblings, column.position);
    return OK;
}

/* One or more, in brackets or not. */
static enum status each_column(struct edit *edit,
                               enum status (*apply)(struct edit *, struct error *),
                               struct error *err)
{
    bool is_bracketed = parser_accept(edit->parser, "(");
    do
        TRY(apply(edit, err));
    while (!parser_sees(edit->parser, PHRASES(", ADD", ", DROP", ", ALTER", ", RENAME", ", SET")) &&
           parser_accept(edit->parser, ","));
    return is_bracketed ? parser_expect(edit->parser, ")", err) : OK;
}

static enum status add_columns(struct edit *edit, struct error *err)
{
    return each_column(edit, add_column, err);
}

static enum status drop_columns(struct edit *edit, struct error *err)
{
    return each_column(edit, drop_column, err);
}

static enum status rename_column(struct edit *edit, struct error *err)
{
    struct column_place column;
    const char *name;
    TRY(parse_column(edit, &column, err));
    TRY(need_member(&column, err));
    TRY(parser_expect(edit->parser, "TO", err));
    TRY(parser_name(edit->parser, &name, err));
    size_t other = types_member(column.siblings, name);
    if (other != column.position && other < json_array_size(column.siblings))
        return error_set(err, ERR_EXISTS, "the column %s already exists", name);
    json_set_text(column.holder, "name", name);
    return OK;
}

static enum status retype_column(struct edit *edit, const struct column_place *column,
                                 struct error *err)
{
    json_auto_t *type = NULL;
    TRY(types_parse(edit->parser, &edit->last_id, &type, err));
    if (!json_is_string(type) || !json_is_string(json_object_get(column->holder, column->type_key)))
        return error_set(err, ERR_INVALID,
                         "a struct, list or map changes by its fields, as in a.b or a.element");
    json_object_set(column->holder, column->type_key, type);
    return OK;
}

static enum status alter_column(struct edit *edit, struct error *err)
{
    struct parser *parser = edit->parser;
    struct column_place column;
    TRY(parse_column(edit, &column, err));
    if (parser_accept_any(parser, PHRASES("TYPE", "SET DATA TYPE", "SET TYPE")))
        return retype_column(edit, &column, err);
    bool requires = parser_sees(parser, PHRASES("SET"));
    if (column.required_key &&
        parser_accept_any(parser, PHRASES("SET NOT NULL", "DROP NOT NULL"))) {
        json_object_set_new(column.holder, column.required_key, json_boolean(requires));
        return OK;
    }
    TRY(need_member(&column, err));
    if (parser_accept(parser, "COMMENT")) {
        const char *doc;
        TRY(parser_string(parser, &doc, err));
        json_set_text(column.holder, "doc", doc);
        return OK;
    }
    if (!parser_sees(parser, PHRASES("FIRST", "AFTER")))
        return parser_fail(parser, "TYPE, DROP NOT NULL, COMMENT, FIRST or AFTER", err);
    json_auto_t *field = json_incref(column.holder);
    json_array_remove(column.siblings, column.position);
    return place_field(edit, column.siblings, field, err);
}

/* The position of the field with the same source and transform, or the count. */
static size_t find_partition_field(const json_t *fields, const json_t *wanted)
{
    size_t i;
    json_t *field;
    json_array_foreach(fields, i, field)
        if (json_get_integer(field, "source-id") == json_get_integer(wanted, "source-id") &&
            json_text_is(field, "transform", json_get_text(wanted, "transform")))
            break;
    return i;
}

static enum status add_partition_field(struct edit *edit, struct error *err)
{
    json_t *field = NULL;
    TRY(partition_parse_field(edit->job, edit->parser, edit->schema, &field, err));
    if (find_partition_field(edit->partition_fields, field) <
        json_array_size(edit->partition_fields))
        return error_set(err, ERR_EXISTS, "the table is already partitioned by %s",
                         json_get_text(field, "name"));
    json_array_append(edit->partition_fields, field);
    return OK;
}

/* By its name, or as it was defined. */
static enum status drop_partition_field(struct edit *edit, struct error *err)
{
    struct parser ahead = *edit->parser;
    const char *name;
    TRY(parser_name(&ahead, &name, err));
    size_t at = types_member(edit->partition_fields, name);
    if (at < json_array_size(edit->partition_fields) && !parser_sees(&ahead, PHRASES("(", "."))) {
        *edit->parser = ahead;
    } else {
        json_t *field = NULL;
        TRY(partition_parse_field(edit->job, edit->parser, edit->schema, &field, err));
        at = find_partition_field(edit->partition_fields, field);
        name = json_get_text(field, "name");
    }
    if (json_array_remove(edit->partition_fields, at) != 0)
        return error_set(err, ERR_NOT_FOUND, "the table is not partitioned by %s", name);
    return OK;
}

static enum status replace_partition_field(struct edit *edit, struct error *err)
{
    TRY(drop_partition_field(edit, err));
    TRY(parser_expect(edit->parser, "WITH", err));
    return add_partition_field(edit, err);
}

/* A field that stays keeps its name and id. */
static enum status set_partitioning(struct edit *edit, struct error *err)
{
    json_t *old = edit->partition_fields;
    TRY(partition_parse(edit->job, edit->parser, edit->schema, &edit->partition_fields, err));
    size_t i;
    json_t *field;
    json_array_foreach(edit->partition_fields, i, field)
        json_object_update(field, json_array_get(old, find_partition_field(old, field)));
    return OK;
}

static enum status reset_partitioning(struct edit *edit, struct error *err)
{
    (void)err;
    json_array_clear(edit->partition_fields);
    return OK;
}

static enum status set_properties(struct edit *edit, struct error *err)
{
    json_auto_t *properties = json_object();
    TRY(properties_parse(edit->parser, false, properties, err));
    alter_add_properties(edit->updates, properties);
    return OK;
}

static enum status unset_properties(struct edit *edit, struct error *err)
{
    json_auto_t *properties = json_object();
    parser_accept(edit->parser, "IF EXISTS");
    TRY(properties_parse(edit->parser, true, properties, err));
    const char *key;
    json_t *value;
    json_object_foreach(properties, key, value)
        json_array_append_new(
            edit->updates, json_pack("{ss s[s]}", "action", "remove-properties", "removals", key));
    return OK;
}

/* Longer phrases come first. */
static const struct {
    const char *const *phrases;
    enum status (*apply)(struct edit *edit, struct error *err);
} actions[] = {
    {PHRASES("ADD PARTITION FIELD"), add_partition_field},
    {PHRASES("DROP PARTITION FIELD"), drop_partition_field},
    {PHRASES("REPLACE PARTITION FIELD"), replace_partition_field},
    {PHRASES("SET PARTITIONED BY"), set_partitioning},
    {PHRASES("RESET PARTITIONED BY"), reset_partitioning},
    {PHRASES("SET TBLPROPERTIES"), set_properties},
    {PHRASES("UNSET TBLPROPERTIES"), unset_properties},
    {PHRASES("ADD COLUMNS", "ADD COLUMN", "ADD"), add_columns},
    {PHRASES("DROP COLUMNS", "DROP COLUMN", "DROP"), drop_columns},
    {PHRASES("RENAME COLUMN", "RENAME"), rename_column},
    {PHRASES("ALTER COLUMN", "ALTER"), alter_column},
};

static enum status apply_action(struct edit *edit, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(actions); i++)
        if (parser_accept_any(edit->parser, actions[i].phrases))
            return actions[i].apply(edit, err);
    return parser_fail(edit->parser, "ADD, DROP, RENAME, ALTER, REPLACE, SET or UNSET", err);
}

static enum status edit_table(struct job *job, struct table_ref table, struct error *err)
{
    json_t *about = NULL;
    TRY(lookup_load(job, table, NULL, &about, err));
    const json_t *schema = json_object_get(about, "schema");
    const json_t *fields = json_object_get(json_object_get(about, "spec"), "fields");
    struct edit edit = {job,
                        &job->parser,
                        job_keep(job, json_deep_copy(schema)),
                        json_get_integer(about, "last-column-id"),
                        job_keep(job, json_deep_copy(fields)),
                        job_keep(job, json_array())};
    do
        TRY(apply_action(&edit, err));
    while (parser_accept(&job->parser, ","));
    TRY(parser_expect_end(&job->parser, err));
    if (!json_equal(schema, edit.schema))
        alter_add_schema(edit.updates, edit.schema, edit.last_id);
    if (!json_equal(fields, edit.partition_fields))
        alter_add_spec(edit.updates, edit.partition_fields);
    json_t *body = job_keep(job, json_pack("{so sO}", "requirements", alter_requirements(about),
                                           "updates", edit.updates));
    return job_commit(
        job,
        &(struct api_request){"POST", API_PATH("namespaces", table.space, "tables", table.name),
                              .body = body, .to_catalog = true},
        NULL, err);
}

/* A name with no namespace stays in the table's. */
static enum status rename_table(struct job *job, struct table_ref from, struct error *err)
{
    struct path path;
    struct table_ref to;
    TRY(parser_path(&job->parser, &path, err));
    TRY(parser_expect_end(&job->parser, err));
    TRY(lookup_path(job, &path, false, &to, err));
    if (path.count == 1)
        to = lookup_listed(job->listing, from.space, path.items[0], false);
    if (to.exists && (to.name != from.name || strcmp(to.name, *vec_last(&path)) == 0))
        return error_set(err, ERR_EXISTS, "the table %s already exists",
                         lookup_full_name(&job->arena, to));
    TRY(namespace_prepare(job, &to.space, err));
    json_t *body =
        job_keep(job, json_pack("{s{so ss} s{so ss}}", "source", "namespace",
                                lookup_levels(from.space), "name", from.name, "destination",
                                "namespace", lookup_levels(to.space), "name", *vec_last(&path)));
    return job_commit(job,
                      &(struct api_request){"POST", API_PATH("tables", "rename"), .body = body,
                                            .to_catalog = true},
                      NULL, err);
}

enum status sql_alter_table(struct job *job, struct error *err)
{
    bool may_be_missing = parser_accept(&job->parser, "IF EXISTS");
    struct table_ref table;
    TRY(lookup_table(job, &table, err));
    if (!table.exists)
        return may_be_missing ? OK : lookup_missing(job, table, err);
    if (parser_accept(&job->parser, "RENAME TO"))
        return rename_table(job, table, err);
    return edit_table(job, table, err);
}
