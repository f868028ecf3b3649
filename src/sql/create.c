/* CREATE TABLE and DROP TABLE. With a query, the table and its rows appear in one commit. */
#include "sql/alter.h"
#include "sql/partition.h"
#include "sql/sources.h"
#include "sql/statements.h"
#include "sql/write.h"

struct definition {
    struct table_ref table;
    json_t *old; /* the description of the table that it replaces, or NULL */
    int64_t last_id;
    json_t *schema;
    struct parser partitioning; /* at the fields, which are read once the schema is known */
    json_t *partition_fields;
    json_t *properties;
    const char *query; /* NULL if there is none */
    const char *rows;  /* what to write, once the query is staged */
};

static enum status parse_clauses(struct job *job, struct definition *table, struct error *err)
{
    struct parser *parser = &job->parser;
    for (;;) {
        if (parser_accept_any(parser, PHRASES("PARTITIONED BY", "PARTITION BY"))) {
            table->partitioning = *parser;
            TRY(parser_expect(parser, "(", err));
            parser_until(parser, NULL);
            TRY(parser_expect(parser, ")", err));
        } else if (parser_accept_any(parser, PHRASES("TBLPROPERTIES", "WITH"))) {
            TRY(properties_parse(parser, false, table->properties, err));
        } else if (parser_accept(parser, "COMMENT")) {
            const char *comment;
            TRY(parser_string(parser, &comment, err));
            json_set_text(table->properties, "comment", comment);
        } else if (!parser_accept(parser, "USING ICEBERG")) {
            return OK;
        }
    }
}

static enum status parse_definition(struct job *job, struct definition *table, struct error *err)
{
    struct parser *parser = &job->parser;
    if (parser_accept(parser, "(")) {
        TRY(types_parse_struct(parser, ")", &table->last_id, &table->schema, err));
        job_keep(job, table->schema);
    }
    TRY(parse_clauses(job, table, err));
    if (parser_accept(parser, "AS"))
        TRY(parser_expression(parser, NULL, &table->query, err));
    if (table->schema == NULL && table->query == NULL)
        return parser_fail(parser, "columns in brackets, or AS and a query", err);
    return parser_expect_end(parser, err);
}

static enum status infer_schema(struct job *job, struct definition *table, struct error *err)
{
    json_t *columns = NULL;
    TRY(job_get_json(job,
                     "SELECT to_json(list({name: column_name, type: column_type}))::VARCHAR "
                     "FROM (DESCRIBE " STAGED ")",
                     &columns, err));
    table->schema = job_keep(job, json_pack("{ss s[]}", "type", "struct", "fields"));
    size_t i;
    json_t *column;
    json_array_foreach(columns, i, column) {
        struct parser type = {json_view(json_object_get(column, "type")), &job->arena};
        const char *name = json_get_text(column, "name");
        json_t *field = NULL;
        if (types_parse_field(&type, name, &table->last_id, &field, err) != OK)
            return error_prefix(err, "cast the column %s", name);
        json_array_append_new(json_object_get(table->schema, "fields"), field);
    }
    return OK;
}

static enum status stage_rows(struct job *job, struct definition *table, struct error *err)
{
    const char *verb = table->schema ? "INSERT INTO " STAGED : "CREATE TABLE " STAGED " AS";
    TRY(write_stage(job, table->table, table->schema,
                    arena_printf(&job->arena, "%s %s", verb, table->query), table->query,
                    &table->rows, err));
    return table->schema ? OK : infer_schema(job, table, err);
}

/* `about` is as the admin API would describe the new table. */
static enum status commit_definition(struct job *job, const struct definition *table,
                                     const json_t *about, json_t *commit, struct error *err)
{
    json_t *updates = json_object_get(commit, "updates");
    alter_add_schema(updates, json_object_get(about, "schema"), table->last_id);
    alter_add_spec(updates, json_object_get(json_object_get(about, "spec"), "fields"));
    alter_add_properties(updates, json_object_get(about, "properties"));
    return write_and_commit(job, &(struct write){table->table, about, table->rows, commit, -1},
                            err);
}

/* `staged` is the metadata of a table that the catalog has checked and numbered, but not stored. */
static enum status create_staged(struct job *job, const struct definition *table, json_t *staged,
                                 struct error *err)
{
    json_t *about = job_keep(job, json_copy(staged));
    json_object_set(about, "schema", json_array_get(json_object_get(staged, "schemas"), 0));
    json_object_set(about, "spec", json_array_get(json_object_get(staged, "partition-specs"), 0));
    json_t *commit = job_keep(
        job, json_pack("{s[{ss}] s[{ss sO?} {ss sO?} {ss s{si s[]}} {ss si}]}", "requirements",
                       "type", "assert-create", "updates", "action", "assign-uuid", "uuid",
                       json_object_get(staged, "table-uuid"), "action", "set-location", "location",
                       json_object_get(staged, "location"), "action", "add-sort-order",
                       "sort-order", "order-id", 0, "fields", "action", "set-default-sort-order",
                       "sort-order-id", -1));
    return commit_definition(job, table, about, commit, err);
}

static enum status create(struct job *job, const struct definition *table, struct error *err)
{
    json_t *body = job_keep(
        job, json_pack("{ss sO s{si sO} sO sb}", "name", table->table.name, "schema", table->schema,
                       "partition-spec", "spec-id", 0, "fields", table->partition_fields,
                       "properties", table->properties, "stage-create", table->query != NULL));
    struct api_request request = {"POST", API_PATH("namespaces", table->table.space, "tables"),
                                  .body = body, .to_catalog = true};
    json_t *reply = NULL;
    if (table->query == NULL)
        return job_commit(job, &request, NULL, err);
    TRY(job_send(job, &request, &reply, err));
    return create_staged(job, table, json_object_get(reply, "metadata"), err);
}

/* The table keeps its identity, history and properties. Its columns get new ids. */
static enum status replace(struct job *job, const struct definition *table, struct error *err)
{
    json_t *about = job_keep(job, json_deep_copy(table->old));
    json_object_set(about, "schema", table->schema);
    json_object_set_new(about, "spec", json_pack("{sO}", "fields", table->partition_fields));
    json_object_update(json_object_get(about, "properties"), table->properties);
    json_t *requirements = alter_requirements(table->old);
    json_array_append_new(requirements, alter_require_snapshot(table->old));
    json_t *commit =
        job_keep(job, json_pack("{so sO? s[] s[]}", "requirements", requirements, "base-version",
                                json_object_get(table->old, "version"), "updates", "remove"));
    json_t *plan = NULL;
    TRY(lookup_plan(job, table->table, job_keep(job, json_pack("{sb}", "ids", true)), &plan, err));
    size_t i;
    json_t *file;
    json_array_foreach(json_object_get(plan, "files"), i, file)
        json_array_append(json_object_get(commit, "remove"), json_object_get(file, "id"));
    return commit_definition(job, table, about, commit, err);
}

static enum status define(struct job *job, struct table_ref name, struct error *err)
{
    struct definition table = {name, .partition_fields = job_keep(job, json_array()),
                               .properties = job_keep(job, json_object())};
    if (name.exists)
        TRY(lookup_load(job, name, NULL, &table.old, err));
    if (json_get_text(table.old, "topic") != NULL)
        return error_set(err, ERR_INVALID,
                         "%s is the table of the topic %s, and cannot be replaced",
                         lookup_full_name(&job->arena, name), json_get_text(table.old, "topic"));
    table.last_id = json_get_integer(table.old, "last-column-id");
    TRY(parse_definition(job, &table, err));
    if (table.query != NULL)
        TRY(sources_bind(job, table.query, err));
    if (job->explains)
        return table.query ? sources_explain(job, table.query, err)
                           : error_set(err, ERR_INVALID, "there is no query to explain");
    TRY(namespace_prepare(job, &table.table.space, err));
    if (table.query != NULL)
        TRY(stage_rows(job, &table, err));
    if (table.partitioning.rest.data != NULL)
        TRY(partition_parse(job, &table.partitioning, table.schema, &table.partition_fields, err));
    return name.exists ? replace(job, &table, err) : create(job, &table, err);
}

enum status sql_create_table(struct job *job, struct error *err)
{
    bool may_exist = parser_accept(&job->parser, "IF NOT EXISTS");
    struct table_ref table;
    TRY(lookup_table(job, &table, err));
    if (!table.exists)
        return define(job, table, err);
    return may_exist ? OK
                     : error_set(err, ERR_EXISTS, "the table %s already exists",
                                 lookup_full_name(&job->arena, table));
}

enum status sql_replace_table(struct job *job, struct error *err)
{
    struct table_ref table;
    TRY(lookup_table(job, &table, err));
    return define(job, table, err);
}

enum status sql_drop_table(struct job *job, struct error *err)
{
    bool may_be_missing = parser_accept(&job->parser, "IF EXISTS");
    struct table_ref table;
    TRY(lookup_table(job, &table, err));
    bool purges = parser_accept(&job->parser, "PURGE");
    TRY(parser_expect_end(&job->parser, err));
    bool was_dropped = purges && !table.exists;
    if (was_dropped) {
        json_t *dropped = NULL;
        json_t *query = job_keep(job, json_pack("{ss}", "dropped", "true"));
        TRY(job_send(job, &(struct api_request){"GET", API_PATH("tables"), query}, &dropped, err));
        table = lookup_listed(dropped, table.space, table.name, false);
    }
    if (!table.exists)
        return may_be_missing ? OK : lookup_missing(job, table, err);
    struct api_request purge = {"POST", API_PATH("tables", table.space, table.name, "purge"),
                                .body = job_keep(job, json_pack("{sb}", "dropped", was_dropped)),
                                .is_slow = true};
    struct api_request drop = {"DELETE", API_PATH("namespaces", table.space, "tables", table.name),
                               .to_catalog = true};
    enum status status = job_commit(job, purges ? &purge : &drop, NULL, err);
    return status == ERR_NOT_FOUND && may_be_missing ? OK : status;
}
