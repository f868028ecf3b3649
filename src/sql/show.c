/* The SHOW statements. */
#include "sql/lookup.h"
#include "sql/partition.h"
#include "sql/statements.h"

/* The namespace after FROM or IN, if there is one. */
static enum status parse_scope(struct job *job, const char **space, struct error *err)
{
    bool exists = true;
    if (parser_accept_any(&job->parser, PHRASES("FROM", "IN")))
        TRY(lookup_namespace(job, space, &exists, err));
    if (!exists)
        return lookup_missing_namespace(job, *space, err);
    return parser_expect_end(&job->parser, err);
}

static enum status show_tables(struct job *job, const char *space, struct error *err)
{
    TRY(parse_scope(job, &space, err));
    TRY(lookup_list(job, err));
    json_t *rows = job_keep(job, json_array());
    size_t i;
    json_t *table;
    json_array_foreach(json_object_get(job->listing, "tables"), i, table)
        if (space == NULL || json_text_is(table, "namespace", space))
            json_array_append_new(
                rows, json_pack("{ss sO}", "namespace",
                                lookup_dotted(&job->arena, json_get_text(table, "namespace")),
                                "name", json_object_get(table, "name")));
    job_print(job, rows, COLUMNS("namespace", "name"));
    return OK;
}

enum status sql_show_tables(struct job *job, struct error *err)
{
    return show_tables(job, job->session->space, err);
}

enum status sql_show_all_tables(struct job *job, struct error *err)
{
    return show_tables(job, NULL, err);
}

enum status sql_show_namespaces(struct job *job, struct error *err)
{
    const char *parent = NULL;
    json_t *children = NULL;
    TRY(parse_scope(job, &parent, err));
    TRY(lookup_children(job, parent, &children, err));
    const char *prefix =
        parent ? arena_printf(&job->arena, "%s.", lookup_dotted(&job->arena, parent)) : "";
    json_t *rows = job_keep(job, json_array());
    size_t i;
    json_t *levels;
    json_array_foreach(children, i, levels) {
        struct view last = json_view(json_array_get(levels, json_array_size(levels) - 1));
        json_array_append_new(
            rows, json_pack("{so}", "namespace", json_sprintf("%s%.*s", prefix, VIEW_ARGS(last))));
    }
    job_print(job, rows, COLUMNS("namespace"));
    return OK;
}

static enum status load(struct job *job, struct table_ref *table, json_t **about, struct error *err)
{
    TRY(lookup_existing(job, table, err));
    TRY(parser_expect_end(&job->parser, err));
    return lookup_load(job, *table, NULL, about, err);
}

enum status sql_show_properties(struct job *job, struct error *err)
{
    struct table_ref table;
    json_t *about = NULL;
    TRY(load(job, &table, &about, err));
    json_t *rows = job_keep(job, json_array());
    const char *key;
    json_t *value;
    json_object_foreach(json_object_get(about, "properties"), key, value)
        json_array_append_new(rows, json_pack("{ss sO}", "key", key, "value", value));
    job_print(job, rows, COLUMNS("key", "value"));
    return OK;
}

static void put_name_and_columns(struct table_ref table, const json_t *schema, struct buf *out)
{
    json_auto_t *levels = lookup_levels(table.space);
    size_t i;
    json_t *item;
    json_array_foreach(levels, i, item) {
        types_put_name(json_string_value(item), out);
        buf_put_u8(out, '.');
    }
    types_put_name(table.name, out);
    json_array_foreach(json_object_get(schema, "fields"), i, item) {
        buf_put_text(out, i > 0 ? ", " : " (");
        types_put_field(item, out);
    }
    buf_put_u8(out, ')');
}

static void put_properties(json_t *properties, struct buf *out)
{
    const char *separator = " TBLPROPERTIES (";
    const char *key;
    json_t *value;
    json_object_foreach(properties, key, value) {
        buf_put_text(out, separator);
        sql_put_string(out, view_text(key));
        buf_put_text(out, " = ");
        sql_put_string(out, json_view(value));
        separator = ", ";
    }
    buf_put_text(out, json_object_size(properties) ? ")" : "");
}

enum status sql_show_create(struct job *job, struct error *err)
{
    struct table_ref table;
    json_t *about = NULL;
    OWNED(schema_free) struct schema schema = {0};
    OWNED(buf_free) struct buf text = {0};
    TRY(load(job, &table, &about, err));
    TRY(schema_from_json(json_object_get(about, "schema"), &schema, err));
    buf_put_text(&text, "CREATE TABLE ");
    put_name_and_columns(table, json_object_get(about, "schema"), &text);
    const json_t *fields = json_object_get(json_object_get(about, "spec"), "fields");
    if (json_array_size(fields) > 0) {
        buf_put_text(&text, " PARTITIONED BY (");
        partition_put(fields, &schema, &text);
        buf_put_u8(&text, ')');
    }
    put_properties(json_object_get(about, "properties"), &text);
    job_print(job,
              job_keep(job, json_pack("[{so}]", "statement", json_lossy_string(buf_view(&text)))),
              COLUMNS("statement"));
    return OK;
}
