/* The statements that only read. */
#include "sql/sources.h"
#include "sql/statements.h"

static enum status print_rows(struct job *job, const char *query, struct error *err)
{
    TRY(sources_bind(job, query, err));
    if (job->explains)
        return sources_explain(job, query, err);
    const char *cells = job->output->as_json ? "to_json(struct_pack(*COLUMNS(*)))" : "COLUMNS(*)";
    return duckdb_run(job->session->db,
                      arena_printf(&job->arena, "SELECT %s::VARCHAR FROM query(%s)", cells,
                                   job_string(job, query)),
                      &job->output->rows, err);
}

enum status sql_query(struct job *job, struct error *err)
{
    return print_rows(job, arena_text(&job->arena, job->parser.rest), err);
}

enum status sql_describe(struct job *job, struct error *err)
{
    return print_rows(job, arena_printf(&job->arena, "DESCRIBE %.*s", VIEW_ARGS(job->parser.rest)),
                      err);
}

static enum status copy_to(struct job *job, const char *query, struct error *err)
{
    TRY(parser_expect(&job->parser, "TO", err));
    TRY(sources_bind(job, query, err));
    return job_execute(
        job, arena_printf(&job->arena, "COPY (%s) TO %.*s", query, VIEW_ARGS(job->parser.rest)),
        err);
}

enum status sql_copy(struct job *job, struct error *err)
{
    struct parser *parser = &job->parser;
    const char *query;
    if (parser_accept(parser, "(")) {
        TRY(parser_expression(parser, NULL, &query, err));
        TRY(parser_expect(parser, ")", err));
        return copy_to(job, query, err);
    }
    struct path name;
    struct table_ref table;
    TRY(parser_path(parser, &name, err));
    if (!parser_sees(parser, PHRASES("TO")))
        return sql_copy_from(job, &name, err);
    TRY(lookup_path(job, &name, true, &table, err));
    query = arena_printf(&job->arena, "FROM %s", lookup_sql_name(job, table));
    return table.exists ? copy_to(job, query, err) : lookup_missing(job, table, err);
}
