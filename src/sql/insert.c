/* DuckDB itself inserts into STAGED, which has the table's columns, so column lists, BY NAME and
 * casts mean what they mean there. */
#include "sql/csv.h"
#include "sql/sources.h"
#include "sql/statements.h"
#include "sql/write.h"

static enum status stage_and_append(struct job *job, struct table_ref table, const char *statement,
                                    const char *query, struct error *err)
{
    json_t *about = NULL;
    TRY(lookup_load(job, table, NULL, &about, err));
    const char *rows = NULL;
    TRY(write_stage(job, table, json_object_get(about, "schema"), statement, query, &rows, err));
    json_t *commit = job_keep(job, json_pack("{sO*}", "uuid", json_object_get(about, "uuid")));
    return write_and_commit(job, &(struct write){table, about, rows, commit, -1}, err);
}

/* What says how the query's columns map to the table's. */
static enum status parse_mapping(struct parser *parser, const char **out, struct error *err)
{
    const uint8_t *start = parser->rest.data;
    parser_accept_any(parser, PHRASES("BY NAME", "BY POSITION"));
    if (!parser_sees(parser, PHRASES("( SELECT", "( FROM", "( WITH", "( VALUES (", "( (")) &&
        parser_accept(parser, "(")) {
        parser_until(parser, NULL);
        TRY(parser_expect(parser, ")", err));
    }
    *out = arena_text(parser->arena, view_of(start, (size_t)(parser->rest.data - start)));
    return OK;
}

enum status sql_insert(struct job *job, struct error *err)
{
    struct parser *parser = &job->parser;
    struct table_ref table;
    const char *mapping;
    const char *query;
    parser_accept(parser, "TABLE");
    TRY(lookup_existing(job, &table, err));
    TRY(parse_mapping(parser, &mapping, err));
    bool is_default = parser_sees(parser, PHRASES("DEFAULT VALUES"));
    /* A long list of values is not worth searching for tables. */
    bool is_literal = (is_default || parser_sees(parser, PHRASES("VALUES"))) &&
                      !parser_finds(parser, "FROM") && job->sources.count == 0 && !*job->with;
    TRY(parser_expression(parser, PHRASES("ON CONFLICT", "RETURNING"), &query, err));
    if (parser_accept(parser, "ON CONFLICT"))
        return error_set(err, ERR_UNSUPPORTED, "tables have no keys for ON CONFLICT; use MERGE");
    TRY(parser_expect_end(parser, err));
    const char *whole = arena_printf(&job->arena, "%s FROM (%s)", job->with, query);
    if (!is_literal)
        TRY(sources_bind(job, whole, err));
    else if (job->session->is_confined && !is_default)
        TRY(sources_parse(job, whole, &(const json_t *){NULL}, err));
    if (job->explains)
        return sources_explain(job, whole, err);
    return stage_and_append(
        job, table,
        arena_printf(&job->arena, "%s INSERT INTO " STAGED " %s %s", job->with, mapping, query),
        *job->with ? whole : query, err);
}

enum status sql_copy_from(struct job *job, const struct path *name, struct error *err)
{
    struct table_ref table;
    const char *columns;
    TRY(lookup_path(job, name, false, &table, err));
    if (!table.exists)
        return lookup_missing(job, table, err);
    TRY(parse_mapping(&job->parser, &columns, err));
    TRY(parser_expect(&job->parser, "FROM", err));
    return stage_and_append(job, table,
                            arena_printf(&job->arena, "COPY " STAGED " %s FROM %.*s", columns,
                                         VIEW_ARGS(job->parser.rest)),
                            csv_query_of_copy(job, job->parser), err);
}
