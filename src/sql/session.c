/* A statement is planned over empty tables of the right schemas, which yields each scan's filters.
 * The server turns those into files, and views over the files then take the tables' places. It is
 * all one transaction, rolled back at the end, so now() is the same in the plan and in the run. */
#include "sql/session.h"

#include "base/memory.h"
#include "base/random.h"
#include "format/table_name.h"
#include "format/text.h"
#include "sql/pushdown.h"
#include "sql/scan.h"

#include <unistd.h>

struct used_table {
    const char *space; /* as the statement spells them */
    const char *name;
    const json_t *listed;
};

struct run {
    struct session *session;
    struct view statement;
    json_t *tree;
    json_t *catalog;
    VEC(struct used_table) tables;
    bool lists_tables;
    const json_t *confused[2]; /* different tables whose names DuckDB would take for one */
    struct buf sql;
};

enum status session_open(struct session *session, struct error *err)
{
    TRY(duckdb_start(&session->db, err));
    const json_t *s3 = json_object_get(session->api->status, "s3_config");
    struct view endpoint = view_text(json_get_text(s3, "s3.endpoint"));
    bool secure = view_starts_with(endpoint, view_text("https:"));
    view_split(&endpoint, '/');
    view_split(&endpoint, '/');
    OWNED(buf_free) struct buf sql = {0};
    buf_printf(&sql, "CREATE SECRET (TYPE s3, URL_STYLE 'path', USE_SSL %s, ENDPOINT ",
               secure ? "true" : "false");
    sql_put_string(&sql, endpoint);
    const char *const options[][2] = {{"REGION", "s3.region"},
                                      {"KEY_ID", "s3.access-key-id"},
                                      {"SECRET", "s3.secret-access-key"}};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        buf_printf(&sql, ", %s ", options[i][0]);
        sql_put_string(&sql, view_text(json_get_text(s3, options[i][1])));
    }
    buf_put_text(&sql, "); SET TimeZone = 'UTC'; SET http_proxy = ''; "
                       "CREATE SCHEMA \"" DEFAULT_NAMESPACE "\"; "
                       "SET search_path = '\"" DEFAULT_NAMESPACE "\"'; SET temp_directory = ");
    OWNED(buf_free) struct buf spill = {0};
    buf_printf(&spill, "%s/streamlake-sql-%s", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp",
               uuid_format(uuid_random()).text);
    sql_put_string(&sql, buf_view(&spill));
    return duckdb_run(session->db, buf_text(&sql), NULL, err);
}

void session_close(struct session *session)
{
    duckdb_stop(session->db);
}

static void run_free(struct run *run)
{
    json_decref(run->tree);
    json_decref(run->catalog);
    vec_free(&run->tables);
    buf_free(&run->sql);
}

static enum status execute(struct run *run, const struct result_sink *sink, struct error *err)
{
    enum status status = duckdb_run(run->session->db, buf_text(&run->sql), sink, err);
    run->sql.size = 0;
    return status;
}

/* Numbers that jansson cannot read become null. Gives NULL if the JSON is too deep for it. */
static enum status serialize(struct run *run, const char *function, const char *options,
                             json_t **out, struct error *err)
{
    OWNED(buf_free) struct buf sql = {0};
    OWNED(buf_free) struct buf text = {0};
    buf_printf(&sql, "SELECT regexp_replace(%s(", function);
    sql_put_string(&sql, run->statement);
    /* DuckDB writes unsigned 64-bit numbers, and infinity as JSON does not. */
    buf_printf(&sql,
               "%s)::VARCHAR, '([a-z_]\"):(9[0-9]{18}|[0-9]{20,}|-?Infinity|NaN)([,}])', "
               "'\\1:null\\3', 'g')",
               options);
    TRY(duckdb_get_text(run->session->db, buf_text(&sql), &text, err));
    *out = json_loadb((const char *)text.data, text.size, JSON_ALLOW_NUL, NULL);
    return OK;
}

/* An exact match comes first, then one but for letter case, then the table of a topic so named. */
static const json_t *look_up(const json_t *catalog, const char *space, const char *name)
{
    struct table_name of_topic = table_name_for_topic(name);
    const json_t *best = NULL;
    int best_rank = 0;
    size_t i;
    json_t *listed;
    json_array_foreach(json_object_get(catalog, "tables"), i, listed) {
        const char *listed_space = json_get_text(listed, "namespace");
        const char *listed_name = json_get_text(listed, "name");
        if (listed_space == NULL || listed_name == NULL || strcasecmp(listed_space, space) != 0)
            continue;
        int rank = strcmp(listed_name, of_topic.name) == 0;
        if (strcasecmp(listed_name, name) == 0)
            rank = 2 + (strcmp(listed_name, name) == 0) + (strcmp(listed_space, space) == 0);
        best = rank > best_rank ? listed : best;
        best_rank = MAX(rank, best_rank);
    }
    return best;
}

static void note_table(void *context, const json_t *node)
{
    struct run *run = context;
    run->lists_tables |= json_text_is(node, "type", "SHOW_REF") && !json_object_get(node, "query");
    struct used_table used = {json_get_text(node, "schema_name"),
                              json_get_text(node, "table_name")};
    if (!json_text_is(node, "type", "BASE_TABLE") || used.name == NULL)
        return;
    used.space = used.space ? used.space : DEFAULT_NAMESPACE;
    used.listed = look_up(run->catalog, used.space, used.name);
    if (used.listed == NULL)
        return;
    vec_each(other, &run->tables) {
        if (strcasecmp(other->space, used.space) != 0 || strcasecmp(other->name, used.name) != 0)
            continue;
        if (other->listed != used.listed) {
            run->confused[0] = other->listed;
            run->confused[1] = used.listed;
        }
        return;
    }
    vec_push(&run->tables, used);
}

static enum status find_tables(struct run *run, struct error *err)
{
    TRY(serialize(run, "json_serialize_sql", ", skip_null := true, skip_empty := true", &run->tree,
                  err));
    if (run->tree == NULL)
        return error_set(err, ERR_TOO_LARGE, "the statement is nested too deeply");
    if (json_text_is(run->tree, "error_type", "parser"))
        return error_set(err, ERR_INVALID, "%s", json_get_text(run->tree, "error_message"));
    if (json_is_true(json_object_get(run->tree, "error")))
        return error_set(err, ERR_UNSUPPORTED, "only SELECT is supported in this version");
    TRY(api_call(run->session->api, "GET", API_PATH("tables"), NULL, &run->catalog, err));
    json_each_object(run->tree, note_table, run);
    if (run->lists_tables)
        return error_set(err, ERR_UNSUPPORTED,
                         "SHOW is not supported in this version; use 'streamlake table list'");
    if (run->confused[0] != NULL)
        return error_set(
            err, ERR_UNSUPPORTED,
            "one statement cannot use both %s.%s and %s.%s, as it names them alike but for letter "
            "case",
            json_get_text(run->confused[0], "namespace"), json_get_text(run->confused[0], "name"),
            json_get_text(run->confused[1], "namespace"), json_get_text(run->confused[1], "name"));
    return OK;
}

static void put_table_name(struct run *run, const char *before, const struct used_table *table)
{
    buf_put_text(&run->sql, before);
    sql_put_name(&run->sql, table->space);
    buf_put_u8(&run->sql, '.');
    sql_put_name(&run->sql, table->name);
}

static enum status create_empty(struct run *run, const struct used_table *table, struct error *err)
{
    json_auto_t *loaded = NULL;
    const char *name = json_get_text(table->listed, "name");
    TRY(api_call(run->session->api, "GET",
                 API_PATH("tables", json_get_text(table->listed, "namespace"), name), NULL, &loaded,
                 err));
    size_t i;
    json_t *warning;
    json_array_foreach(json_object_get(loaded, "warnings"), i, warning)
        run->session->warn(name, json_string_value(warning));
    buf_put_text(&run->sql, "CREATE SCHEMA IF NOT EXISTS ");
    sql_put_name(&run->sql, table->space);
    put_table_name(run, "; CREATE TABLE ", table);
    buf_put_text(&run->sql, " AS ");
    TRY(scan_put_empty(json_object_get(loaded, "schema"), &run->sql, err));
    return execute(run, NULL, err);
}

static enum status replace_with_view(struct run *run, const struct used_table *table,
                                     const json_t *query_plan, struct error *err)
{
    json_auto_t *body =
        json_pack("{so*}", "filter", pushdown_filter(query_plan, table->space, table->name));
    json_auto_t *plan = NULL;
    TRY(api_call(run->session->api, "POST",
                 API_PATH("tables", json_get_text(table->listed, "namespace"),
                          json_get_text(table->listed, "name"), "plan"),
                 body, &plan, err));
    put_table_name(run, "DROP TABLE ", table);
    put_table_name(run, "; CREATE VIEW ", table);
    buf_put_text(&run->sql, " AS ");
    TRY(scan_put_files(plan, &run->sql, err));
    return execute(run, NULL, err);
}

static enum status plan_and_run(struct run *run, bool as_json, const struct result_sink *sink,
                                struct error *err)
{
    struct duckdb *db = run->session->db;
    vec_each(table, &run->tables)
        TRY(create_empty(run, table, err));
    /* These would conclude from the empty tables that a scan is not needed. */
    json_auto_t *query_plan = NULL;
    TRY(duckdb_run(db, "SET disabled_optimizers = 'statistics_propagation,common_subplan'", NULL,
                   err));
    TRY(serialize(run, "json_serialize_plan", ", optimize := true, skip_null := true", &query_plan,
                  err));
    TRY(duckdb_run(db, "RESET disabled_optimizers", NULL, err));
    vec_each(table, &run->tables)
        TRY(replace_with_view(run, table, query_plan, err));

    buf_printf(&run->sql, "SELECT %s::VARCHAR FROM query(",
               as_json ? "to_json(struct_pack(*COLUMNS(*)))" : "COLUMNS(*)");
    sql_put_string(&run->sql, run->statement);
    buf_put_text(&run->sql, ")");
    return execute(run, sink, err);
}

enum status session_run(struct session *session, struct view statement, bool as_json,
                        const struct result_sink *sink, struct error *err)
{
    OWNED(run_free) struct run run = {session, statement};
    if (statement.size == 0)
        return OK;
    if (!utf8_is_valid(statement) || memchr(statement.data, 0, statement.size) != NULL)
        return error_set(err, ERR_INVALID, "the statement is not UTF-8 text");
    TRY(find_tables(&run, err));
    if (json_array_size(json_object_get(run.tree, "statements")) == 0)
        return OK;
    TRY(duckdb_run(session->db, "BEGIN", NULL, err));
    enum status status = plan_and_run(&run, as_json, sink, err);
    enum status rolled_back =
        duckdb_run(session->db, "ROLLBACK", NULL, status ? &(struct error){0} : err);
    return status != OK ? status : rolled_back;
}
