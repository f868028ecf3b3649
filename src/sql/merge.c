/* MERGE's changes come from up to three joins of the target with the source, which is read once. In
 * each, a CASE picks the first clause that applies to a row. */
#include "sql/change.h"
#include "sql/statements.h"
#include "sql/types.h"

#define SOURCE "_streamlake_source"

enum match {
    MATCHED,
    ONLY_IN_SOURCE,
    ONLY_IN_TARGET,
    MATCH_KINDS,
};

struct merge {
    struct change change;
    const char *source; /* as it was typed */
    const char *alias;  /* quoted */
    const char *join;   /* ON or USING, and what follows */
    struct buf cases[MATCH_KINDS];
};

static void merge_free(struct merge *merge)
{
    for (size_t i = 0; i < MATCH_KINDS; i++)
        buf_free(&merge->cases[i]);
}

static enum status parse_source(struct merge *merge, struct error *err)
{
    struct job *job = merge->change.job;
    TRY(parser_expect(&job->parser, "USING", err));
    TRY(parser_expression(&job->parser, PHRASES("ON", "USING", "JOIN", "WHEN"), &merge->source,
                          err));
    if (parser_accept(&job->parser, "JOIN"))
        return error_set(err, ERR_UNSUPPORTED, "put the join that MERGE reads in a subquery");
    if (!parser_sees(&job->parser, PHRASES("ON", "USING")))
        return parser_fail(&job->parser, "ON", err);
    merge->join = parser_until(&job->parser, PHRASES("WHEN"));

    const json_t *tree = NULL;
    TRY(sources_declare(job, arena_printf(&job->arena, "%s FROM %s", job->with, merge->source),
                        &tree, err));
    const json_t *from = json_object_get(tree, "from_table");
    const char *alias = json_get_text(from, "alias");
    alias = alias ? alias : json_get_text(from, "table_name");
    alias = alias ? alias : json_get_text(json_object_get(from, "function"), "function_name");
    merge->alias = job_name(job, alias ? alias : SOURCE);
    return OK;
}

/* Fills the row from the source's columns. DuckDB's star goes by position and Spark's by name, so
 * ours goes by name if the source has every column's name. */
static enum status take_source_row(struct merge *merge, struct row_values *row, struct error *err)
{
    struct job *job = merge->change.job;
    bool by_name = parser_accept(&job->parser, "BY NAME");
    bool by_position = !by_name && parser_accept(&job->parser, "BY POSITION");
    bool is_star = parser_accept_any(&job->parser, PHRASES("*", "SET *"));
    json_t *names = NULL;
    TRY(job_get_json(
        job,
        arena_printf(
            &job->arena,
            "SELECT to_json(list({name: column_name}))::VARCHAR FROM (DESCRIBE %s FROM (FROM %s))",
            job->with, merge->source),
        &names, err));
    const json_t *columns =
        json_object_get(json_object_get(merge->change.target->about, "schema"), "fields");
    size_t count = json_array_size(names);
    size_t known = 0;
    for (size_t i = 0; i < count; i++)
        known +=
            types_member(columns, json_get_text(json_array_get(names, i), "name")) < row->count;
    if (by_name && known < count)
        return error_set(err, ERR_INVALID, "BY NAME: the source has a column that %s lacks",
                         merge->change.target->table.name);
    by_name |= is_star && !by_position && known == row->count;
    if (!by_name && count != row->count)
        return error_set(err, ERR_INVALID, "%s has %zu columns, but the source has %zu",
                         merge->change.target->table.name, row->count, count);
    for (size_t i = 0; i < count; i++) {
        const char *name = json_get_text(json_array_get(names, i), "name");
        size_t at = by_name ? types_member(columns, name) : i;
        if (at < row->count)
            row->items[at] = arena_printf(&job->arena, "%s.%s", merge->alias, job_name(job, name));
    }
    return OK;
}

static enum status parse_insert(struct merge *merge, struct row_values *row, struct error *err)
{
    struct parser *parser = &merge->change.job->parser;
    if (parser_accept(parser, "DEFAULT VALUES"))
        return OK;
    if (!parser_sees(parser, PHRASES("(", "VALUES")))
        return take_source_row(merge, row, err);
    OWNED(vec_free) VEC(size_t) columns = {0};
    bool has_list = parser_accept(parser, "(");
    for (bool more = true; more;
         more = has_list ? parser_accept(parser, ",") : columns.count < row->count) {
        size_t column = columns.count;
        if (has_list)
            TRY(change_parse_column(&merge->change, &column, err));
        vec_push(&columns, column);
    }
    TRY(parser_expect(parser, has_list ? ") VALUES (" : "VALUES (", err));
    vec_each(column, &columns) {
        TRY(change_parse_value(&merge->change, &row->items[*column], err));
        if (!parser_accept(parser, column == vec_last(&columns) ? ")" : ","))
            return error_set(err, ERR_INVALID, "INSERT needs a value for each of its %zu columns",
                             columns.count);
    }
    return OK;
}

/* `*out` is the change, or NULL for none. */
static enum status parse_action(struct merge *merge, enum match match, const char **out,
                                struct error *err)
{
    const struct change *change = &merge->change;
    struct parser *parser = &change->job->parser;
    bool has_target = match != ONLY_IN_SOURCE;
    bool deletes = has_target && parser_accept(parser, "DELETE");
    struct row_values row = change_row(change, deletes || !has_target);
    *out = NULL;
    if (!deletes && parser_accept(parser, "DO NOTHING"))
        return OK;
    if (!deletes) {
        if (!parser_accept(parser, has_target ? "UPDATE" : "INSERT"))
            return parser_fail(
                parser, has_target ? "UPDATE, DELETE or DO NOTHING" : "INSERT or DO NOTHING", err);
        if (!has_target)
            TRY(parse_insert(merge, &row, err));
        else if (!parser_sees(parser, PHRASES("SET *")) && parser_accept(parser, "SET"))
            TRY(change_parse_assignments(change, &row, err));
        else
            TRY(take_source_row(merge, &row, err));
    }
    *out = change_pack(change, !deletes, row);
    return OK;
}

static enum status parse_clause(struct merge *merge, struct error *err)
{
    struct parser *parser = &merge->change.job->parser;
    enum match match = MATCHED;
    if (parser_accept(parser, "NOT MATCHED BY SOURCE"))
        match = ONLY_IN_TARGET;
    else if (parser_accept_any(parser, PHRASES("NOT MATCHED BY TARGET", "NOT MATCHED")))
        match = ONLY_IN_SOURCE;
    else
        TRY(parser_expect(parser, "MATCHED", err));
    const char *condition = "true";
    const char *action;
    if (parser_accept(parser, "AND"))
        TRY(parser_expression(parser, PHRASES("THEN"), &condition, err));
    TRY(parser_expect(parser, "THEN", err));
    TRY(parse_action(merge, match, &action, err));
    buf_printf(&merge->cases[match], " WHEN (%s) THEN %s", condition, action ? action : "NULL");
    return OK;
}

static void put_branch(struct merge *merge, enum match match, struct buf *out)
{
    const struct change *change = &merge->change;
    buf_printf(out, "SELECT %s, CASE%s END FROM ",
               match == ONLY_IN_SOURCE ? "NULL, NULL" : change->place,
               buf_text(&merge->cases[match]));
    if (match == ONLY_IN_SOURCE)
        buf_printf(out, SOURCE " AS %s ANTI JOIN %s", merge->alias, change->from);
    else
        buf_printf(out, "%s %s JOIN " SOURCE " AS %s", change->from, match == MATCHED ? "" : "ANTI",
                   merge->alias);
    buf_printf(out, " %s UNION ALL ", merge->join);
}

static void put_query(struct merge *merge, struct buf *out)
{
    const struct change *change = &merge->change;
    const char *with = change->job->with;
    buf_printf(out,
               "%s " SOURCE " AS MATERIALIZED (FROM %s) SELECT " PLACE_FILE ", " PLACE_ROW
               ", unnest(change) FROM (",
               *with ? arena_printf(&change->job->arena, "%s,", with) : "WITH", merge->source);
    for (enum match match = MATCHED; match < MATCH_KINDS; match++)
        if (merge->cases[match].size > 0)
            put_branch(merge, match, out);
    /* This gives the columns their types, even if every clause does nothing. */
    buf_printf(out,
               "SELECT 0, 0::BIGINT, %s WHERE false) changes(" PLACE_FILE ", " PLACE_ROW
               ", change) WHERE change IS NOT NULL",
               change_pack(change, false, change_row(change, true)));
}

enum status sql_merge(struct job *job, struct error *err)
{
    OWNED(merge_free) struct merge merge = {0};
    TRY(change_open(job, PHRASES("USING"), &merge.change, err));
    TRY(parse_source(&merge, err));
    TRY(parser_expect(&job->parser, "WHEN", err));
    do
        TRY(parse_clause(&merge, err));
    while (parser_accept(&job->parser, "WHEN"));
    OWNED(buf_free) struct buf query = {0};
    put_query(&merge, &query);
    return change_apply(&merge.change, buf_text(&query), true, err);
}
