#include "sql/session.h"

#include "base/clock.h"
#include "base/random.h"
#include "format/table_name.h"
#include "format/text.h"
#include "sql/confine.h"
#include "sql/rewrite.h"
#include "sql/sources.h"
#include "sql/statements.h"

#include <unistd.h>

#define CHANGE_MIB_PER_THREAD 256

enum {
    ATTEMPTS_MAX = 50,
    FIRST_PAUSE_MS = 20,
    PAUSE_MAX_MS = 1000,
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
    buf_printf(&sql,
               "SET allow_persistent_secrets = %s; "
               "CREATE SECRET (TYPE s3, URL_STYLE 'path', URL_COMPATIBILITY_MODE true, USE_SSL %s, "
               "ENDPOINT ",
               session->api->login.is_own_server ? "false" : "true", secure ? "true" : "false");
    sql_put_string(&sql, endpoint);
    const char *const options[][2] = {{"REGION", "s3.region"},
                                      {"KEY_ID", "s3.access-key-id"},
                                      {"SECRET", "s3.secret-access-key"},
                                      {"SESSION_TOKEN", "s3.session-token"}};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        buf_printf(&sql, ", %s ", options[i][0]);
        sql_put_string(&sql, view_text(json_get_text(s3, options[i][1])));
    }
    buf_put_text(&sql,
                 "); SET TimeZone = 'UTC'; SET http_proxy = ''; SET parquet_metadata_cache = true; "
                 "SET temp_directory = ");
    OWNED(buf_free) struct buf spill = {0};
    buf_printf(&spill, "%s/streamlake-sql-%s", scratch_folder(), uuid_format(uuid_random()).text);
    sql_put_string(&sql, buf_view(&spill));
    /* httpfs would otherwise take any certificate. */
    const char *verifies = session->api->login.is_own_server ? "false" : "true";
    buf_printf(&sql,
               "; SET enable_server_cert_verification = %s; "
               "SET enable_curl_server_cert_verification = %s",
               verifies, verifies);
    if (session->api->login.ca_file != NULL) {
        buf_put_text(&sql, "; SET ca_cert_file = ");
        sql_put_string(&sql, view_text(session->api->login.ca_file));
    }
    TRY(duckdb_run(session->db, buf_text(&sql), NULL, err));
    return session_use(session, DEFAULT_NAMESPACE, err);
}

void session_close(struct session *session)
{
    duckdb_stop(session->db);
    free(session->space);
}

enum status session_use(struct session *session, const char *space, struct error *err)
{
    OWNED(arena_free) struct arena arena = {0};
    OWNED(buf_free) struct buf name = {0};
    OWNED(buf_free) struct buf sql = {0};
    sql_put_name(&name, lookup_dotted(&arena, space));
    buf_printf(&sql, "CREATE SCHEMA IF NOT EXISTS %s; USE memory.%s", buf_text(&name),
               buf_text(&name));
    TRY(duckdb_run(session->db, buf_text(&sql), NULL, err));
    free(session->space);
    session->space = mem_text(space);
    return OK;
}

/* DuckDB's other settings could change what is read or written. */
static enum status configure(struct job *job, const char *verb, struct error *err)
{
    const char *const *names = PHRASES("memory_limit", "threads", "temp_directory",
                                       "max_temp_directory_size", "TimeZone", "TIME ZONE");
    if (!parser_sees(&job->parser, names))
        return error_set(err, ERR_UNSUPPORTED,
                         "the settings are memory_limit, threads, temp_directory, "
                         "max_temp_directory_size and TimeZone");
    TRY(job_execute(job, arena_printf(&job->arena, "%s %.*s", verb, VIEW_ARGS(job->parser.rest)),
                    err));
    if (parser_accept(&job->parser, "memory_limit"))
        job->session->has_memory_limit = strcmp(verb, "SET") == 0;
    return OK;
}

static enum status sql_set(struct job *job, struct error *err)
{
    return configure(job, "SET", err);
}

static enum status sql_reset(struct job *job, struct error *err)
{
    return configure(job, "RESET", err);
}

static enum status refuse_transaction(struct job *job, struct error *err)
{
    (void)job;
    return error_set(err, ERR_UNSUPPORTED,
                     "there are no transactions: each statement commits by itself");
}

enum kind {
    KIND_PLAIN, /* it runs no query */
    KIND_READS,
    KIND_WRITES, /* in bounded memory */
};

/* Longer phrases come first. The last row takes whatever is left. */
static const struct statement {
    const char *const *phrases;
    enum status (*run)(struct job *job, struct error *err);
    enum kind kind;
    bool takes_with;
} statements[] = {
    {PHRASES("INSERT INTO"), sql_insert, KIND_WRITES, true},
    {PHRASES("UPDATE"), sql_update, KIND_WRITES, true},
    {PHRASES("DELETE FROM", "TRUNCATE TABLE", "TRUNCATE"), sql_delete, KIND_WRITES, true},
    {PHRASES("MERGE INTO"), sql_merge, KIND_WRITES, true},
    {PHRASES("COPY"), sql_copy, KIND_WRITES},
    {PHRASES("CREATE TABLE"), sql_create_table, KIND_WRITES},
    {PHRASES("CREATE OR REPLACE TABLE"), sql_replace_table, KIND_WRITES},
    {PHRASES("ALTER TABLE"), sql_alter_table},
    {PHRASES("DROP TABLE"), sql_drop_table},
    {PHRASES("CREATE NAMESPACE", "CREATE SCHEMA", "CREATE DATABASE"), sql_create_namespace},
    {PHRASES("DROP NAMESPACE", "DROP SCHEMA", "DROP DATABASE"), sql_drop_namespace},
    {PHRASES("USE"), sql_use},
    {PHRASES("SET"), sql_set},
    {PHRASES("RESET"), sql_reset},
    {PHRASES("BEGIN", "START", "COMMIT", "ROLLBACK"), refuse_transaction},
    {PHRASES("SHOW TABLES"), sql_show_tables},
    {PHRASES("SHOW ALL TABLES"), sql_show_all_tables},
    {PHRASES("SHOW NAMESPACES", "SHOW SCHEMAS", "SHOW DATABASES"), sql_show_namespaces},
    {PHRASES("SHOW TBLPROPERTIES"), sql_show_properties},
    {PHRASES("SHOW CREATE TABLE"), sql_show_create},
    {PHRASES("SHOW COLUMNS FROM", "SHOW COLUMNS IN", "DESCRIBE TABLE", "DESC TABLE"), sql_describe,
     KIND_READS},
    {NULL, sql_query, KIND_READS},
};

/* Takes the words that tell the kind of statement, and the WITH clause before a change. */
static const struct statement *classify(struct job *job, struct parser *parser)
{
    job->explains = parser_accept(parser, "EXPLAIN");
    job->analyzes = job->explains && parser_accept(parser, "ANALYZE");
    struct parser ahead = *parser;
    job->with = "";
    if (parser_sees(&ahead, PHRASES("WITH")))
        job->with = parser_until(&ahead, PHRASES("INSERT INTO", "UPDATE", "DELETE FROM",
                                                 "MERGE INTO", "SELECT", "FROM"));
    const struct statement *statement = statements;
    while (statement->phrases != NULL && ((*job->with && !statement->takes_with) ||
                                          !parser_accept_any(&ahead, statement->phrases)))
        statement++;
    if (statement->phrases != NULL)
        *parser = ahead;
    return statement;
}

/* DuckDB would take most of the machine's memory before it spills to disk. */
static enum status limit_memory(struct job *job, struct error *err)
{
    json_t *threads = NULL;
    TRY(job_get_json(job, "SELECT current_setting('threads')::VARCHAR", &threads, err));
    int64_t half_mib = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE) / (int64_t)(2 * MIB);
    int64_t mib = MIN(MAX(json_integer_value(threads), 2) * CHANGE_MIB_PER_THREAD, half_mib);
    return job_execute(job, arena_printf(&job->arena, "SET memory_limit = '%dMiB'", (int)mib), err);
}

static enum status run_bound(struct job *job, bool is_limited, struct error *err)
{
    TRY(job_execute(job, "BEGIN", err));
    if (is_limited)
        TRY(limit_memory(job, err));
    TRY(rewrite_tables(job, err));
    return classify(job, &job->parser)->run(job, err);
}

/* Whatever became of the job, the session is as it was. A late cancellation is kept for the caller.
 */
static void restore(struct session *session, bool is_limited)
{
    struct error ignored;
    bool was_cancelled = duckdb_resume(session->db);
    while (duckdb_run(session->db, "ROLLBACK", NULL, &ignored) != OK && duckdb_resume(session->db))
        was_cancelled = true;
    const char *reset =
        is_limited ? "RESET disabled_optimizers; RESET memory_limit" : "RESET disabled_optimizers";
    while (duckdb_run(session->db, reset, NULL, &ignored) != OK && duckdb_resume(session->db))
        was_cancelled = true;
    if (was_cancelled)
        duckdb_cancel(session->db);
}

static enum status run_job(struct job *job, struct error *err)
{
    struct parser parser = job->parser;
    const struct statement *statement = classify(job, &parser);
    if (job->explains && (statement->kind == KIND_PLAIN || statement->run == sql_copy))
        return error_set(err, ERR_INVALID, "EXPLAIN takes a query, or a change of rows");
    if (job->analyzes && statement->kind == KIND_WRITES)
        return error_set(err, ERR_INVALID, "EXPLAIN ANALYZE takes only a query");
    if (statement->kind == KIND_PLAIN) {
        job->parser = parser;
        return statement->run(job, err);
    }
    bool is_limited = statement->kind == KIND_WRITES && !job->session->has_memory_limit;
    enum status status = run_bound(job, is_limited, err);
    restore(job->session, is_limited);
    return status;
}

static void job_free(struct job *job)
{
    sources_free(job);
    json_decref(job->kept);
    arena_free(&job->arena);
}

static enum status run_until_committed(struct session *session, struct view statement,
                                       const struct session_output *output, struct error *err)
{
    for (int64_t attempt = 1, pause_ms = FIRST_PAUSE_MS;; attempt++) {
        OWNED(job_free) struct job job = {session, output, .kept = json_array()};
        job.parser = (struct parser){statement, &job.arena};
        enum status status = run_job(&job, err);
        if (!job.lost_race)
            return status;
        if (attempt == ATTEMPTS_MAX)
            return error_prefix(err, "nothing was changed, as other writers came first %d times",
                                ATTEMPTS_MAX);
        usleep((useconds_t)(random_u64() % (uint64_t)(pause_ms * 1000)));
        pause_ms = MIN(pause_ms * 2, PAUSE_MAX_MS);
    }
}

enum status session_inspect(struct session *session, struct view query, session_inspector *inspect,
                            void *context, struct error *err)
{
    OWNED(job_free) struct job job = {session, .kept = json_array()};
    job.parser = (struct parser){query, &job.arena};
    enum status status = job_execute(&job, "BEGIN", err);
    if (status == OK)
        status = rewrite_tables(&job, err);
    if (status == OK)
        status = sources_find_filters(&job, arena_text(&job.arena, job.parser.rest), err);
    if (status == OK) /* a query that does not bind seems to have no filter */
        status = job_execute(
            &job, arena_printf(&job.arena, "DESCRIBE %.*s", VIEW_ARGS(job.parser.rest)), err);
    for (size_t i = 0; status == OK && i < job.sources.count; i++)
        inspect(context, job.sources.items[i]);
    restore(session, false);
    return status;
}

enum status session_run(struct session *session, struct view statement,
                        const struct session_output *output, struct error *err)
{
    if (!utf8_is_valid(statement) || memchr(statement.data, 0, statement.size) != NULL)
        return error_set(err, ERR_INVALID, "the statement is not UTF-8 text");
    if (parser_peek(&(struct parser){statement}).size == 0)
        return OK;
    OWNED(spooled_files_close) spooled_files files = {0};
    OWNED(buf_free) struct buf text = {0};
    TRY(session->is_confined ? confine_check_text(statement, err)
                             : rewrite_pipes(statement, &text, &files, err));
    enum status status = run_until_committed(
        session, session->is_confined ? statement : buf_view(&text), output, err);
    if (status != OK && status != ERR_UNKNOWN_OUTCOME)
        TRY(duckdb_check_cancelled(session->db, err));
    return status;
}
