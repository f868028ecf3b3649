#include "sql/change.h"

#include "sql/alter.h"
#include "sql/csv.h"
#include "sql/statements.h"
#include "sql/types.h"
#include "sql/write.h"

#define MERGE_ISOLATION "write.merge.isolation-level"

enum status change_open(struct job *job, const char *const *next, struct change *out,
                        struct error *err)
{
    struct table_ref table;
    *out = (struct change){job};
    TRY(lookup_existing(job, &table, err));
    out->alias = table.name;
    if (parser_accept(&job->parser, "AS") ||
        (parser_sees_name(&job->parser) && !parser_sees(&job->parser, next)))
        TRY(parser_name(&job->parser, &out->alias, err));
    TRY(sources_add(job, table, NULL, true, &out->target, err));
    const char *alias = job_name(job, out->alias);
    out->from = arena_printf(&job->arena, "%s AS %s", out->target->sql_name, alias);
    out->place = arena_printf(&job->arena, "%s." PLACE_FILE ", %s." PLACE_ROW, alias, alias);
    return OK;
}

struct row_values change_row(const struct change *change, bool is_new)
{
    struct job *job = change->job;
    const struct field *root = change->target->schema.root;
    struct row_values row = {.count = root->children.count};
    row.items = (const char **)arena_alloc(&job->arena, row.count * sizeof(const char *));
    for (size_t i = 0; i < row.count; i++)
        row.items[i] = is_new ? "NULL"
                              : arena_printf(&job->arena, "%s.%s", job_name(job, change->alias),
                                             job_name(job, root->children.items[i]->name));
    return row;
}

enum status change_parse_column(const struct change *change, size_t *out, struct error *err)
{
    struct path path;
    TRY(parser_path(&change->job->parser, &path, err));
    size_t first = path.count > 1 && strcasecmp(path.items[0], change->alias) == 0;
    const json_t *columns =
        json_object_get(json_object_get(change->target->about, "schema"), "fields");
    *out = types_member(columns, path.items[first]);
    if (*out == json_array_size(columns))
        return error_set(err, ERR_INVALID, "%s has no column %s", change->target->table.name,
                         path.items[first]);
    if (path.count > first + 1)
        return error_set(err, ERR_UNSUPPORTED,
                         "only whole columns are set; use %1$s = struct_update(%1$s, %2$s := ...)",
                         path.items[first], path.items[first + 1]);
    return OK;
}

enum status change_parse_value(const struct change *change, const char **out, struct error *err)
{
    TRY(parser_expression(&change->job->parser, PHRASES(",", "FROM", "WHERE", "WHEN", "RETURNING"),
                          out, err));
    *out = strcasecmp(*out, "DEFAULT") == 0 ? "NULL" : *out;
    return OK;
}

/* column = value, or (column, ...) = (value, ...) */
static enum status parse_assignment(const struct change *change, struct row_values *row,
                                    bool *is_set, struct error *err)
{
    struct parser *parser = &change->job->parser;
    OWNED(vec_free) VEC(size_t) columns = {0};
    bool is_list = parser_accept(parser, "(");
    do {
        size_t column;
        TRY(change_parse_column(change, &column, err));
        if (is_set[column])
            return error_set(err, ERR_INVALID, "the column %s is set twice",
                             change->target->schema.root->children.items[column]->name);
        is_set[column] = true;
        vec_push(&columns, column);
    } while (is_list && parser_accept(parser, ","));
    TRY(parser_expect(parser, is_list ? ") = (" : "=", err));
    vec_each(column, &columns) {
        TRY(change_parse_value(change, &row->items[*column], err));
        if (is_list)
            TRY(parser_expect(parser, column == vec_last(&columns) ? ")" : ",", err));
    }
    return OK;
}

enum status change_parse_assignments(const struct change *change, struct row_values *row,
                                     struct error *err)
{
    bool *is_set = arena_alloc(&change->job->arena, row->count);
    do
        TRY(parse_assignment(change, row, is_set, err));
    while (parser_accept(&change->job->parser, ","));
    return OK;
}

const char *change_pack(const struct change *change, bool is_written, struct row_values row)
{
    OWNED(buf_free) struct buf text = {0};
    buf_printf(&text, "{is_written: %s", is_written ? "true" : "false");
    for (size_t i = 0; i < row.count; i++) {
        buf_printf(&text, ", c%zu: CAST((%s) AS ", i, row.items[i]);
        types_put_duckdb(change->target->schema.root->children.items[i], &text);
        buf_put_text(&text, ")");
    }
    return arena_printf(&change->job->arena, "%s}", buf_text(&text));
}

struct outcome {
    const struct source *target;
    json_t *removed;
    file_indexes rewritten; /* those of the removed files that have rows left */
    int64_t changed_rows;
    bool inserts;
};

static void outcome_free(struct outcome *outcome)
{
    vec_free(&outcome->rewritten);
}

static void note_removed(struct outcome *outcome, size_t index, int64_t changed_rows)
{
    const json_t *file = json_array_get(json_object_get(outcome->target->plan, "files"), index);
    json_array_append(outcome->removed, json_object_get(file, "id"));
    changed_rows = changed_rows < 0 ? json_get_integer(file, "rows") : changed_rows;
    outcome->changed_rows += changed_rows;
    if (changed_rows < json_get_integer(file, "rows"))
        vec_push(&outcome->rewritten, index);
}

/* The cells are a file, how many of its rows change, and whether one changes in two ways. */
static enum status note_file(void *context, const struct view *cells, size_t count,
                             struct error *err)
{
    (void)count;
    struct outcome *outcome = context;
    int64_t index;
    int64_t rows;
    ASSERT(view_to_integer(cells[1], &rows));
    if (cells[0].data == NULL) {
        outcome->changed_rows += rows;
        outcome->inserts = true;
        return OK;
    }
    if (view_is(cells[2], "true"))
        return error_set(err, ERR_INVALID,
                         "a row of %s would be changed more than once, as several rows match it",
                         outcome->target->table.name);
    ASSERT(view_to_integer(cells[0], &index));
    note_removed(outcome, (size_t)index, rows);
    return OK;
}

static enum status count_changes(struct job *job, bool writes_rows, struct outcome *outcome,
                                 struct error *err)
{
    static const char of_places[] = "SELECT COLUMNS(*)::VARCHAR FROM (SELECT " PLACE_FILE
                                    ", count(*), false FROM " STAGED " GROUP BY 1 ORDER BY 1)";
    static const char of_rows[] =
        "SELECT COLUMNS(*)::VARCHAR FROM (SELECT " PLACE_FILE ", sum(if(" PLACE_FILE
        " IS NULL, n, 1)), bool_or(n > 1 AND written) FROM (SELECT " PLACE
        ", n: count(*), written: bool_or(is_written) FROM " STAGED
        " GROUP BY ALL) GROUP BY 1 ORDER BY 1)";
    vec_each(index, &outcome->target->covered)
        note_removed(outcome, *index, -1);
    return duckdb_run(job->session->db, writes_rows ? of_rows : of_places,
                      &(struct result_sink){NULL, note_file, outcome}, err);
}

static enum status put_new_rows(const struct outcome *outcome, bool writes_rows, struct buf *out,
                                struct error *err)
{
    if (outcome->rewritten.count > 0) {
        buf_put_text(out, "SELECT * EXCLUDE (" PLACE ") FROM (");
        TRY(sources_put_scan(outcome->target, &outcome->rewritten, out, err));
        buf_put_text(out, ") ANTI JOIN " STAGED " USING (" PLACE ")");
    }
    if (writes_rows)
        buf_printf(out,
                   "%sSELECT * EXCLUDE (" PLACE ", is_written) FROM " STAGED " WHERE is_written",
                   out->size ? " UNION ALL " : "");
    return OK;
}

static bool has_new_file(const json_t *before, const json_t *now)
{
    json_auto_t *known = json_object();
    size_t i;
    json_t *file;
    json_array_foreach(json_object_get(before, "files"), i, file)
        json_object_set(known, json_get_text(file, "path"), file);
    json_array_foreach(json_object_get(now, "files"), i, file)
        if (json_object_get(known, json_get_text(file, "path")) == NULL)
            return true;
    return false;
}

/* Two MERGEs that each find a key missing must not both insert it. So no file that might match may
 * have been added up to now, and none at all from now until the commit. */
static enum status check_still_unmatched(const void *context, json_t *commit, struct error *err)
{
    const struct change *change = context;
    const struct source *target = change->target;
    json_auto_t *request = json_pack("{sO*}", "filter", target->pushdown.filter);
    json_t *now = NULL;
    if (target->pushdown.is_unused)
        return OK;
    TRY(lookup_plan(change->job, target->table, request, &now, err));
    json_object_set_new(commit, "requirements", json_pack("[o]", alter_require_snapshot(now)));
    change->job->lost_race = has_new_file(target->plan, now);
    if (change->job->lost_race)
        return error_set(err, ERR_CONFLICT,
                         "rows were added that might match; the table property " MERGE_ISOLATION
                         " = snapshot allows that");
    return OK;
}

enum status change_apply(const struct change *change, const char *query, bool writes_rows,
                         struct error *err)
{
    struct job *job = change->job;
    const json_t *about = change->target->about;
    TRY(parser_expect_end(&job->parser, err));
    TRY(sources_bind(job, query, err));
    if (job->explains)
        return sources_explain(job, query, err);
    TRY(csv_check(job, query, false, err));
    TRY(csv_skip_empty_rows(job, &query, err));
    TRY(job_execute(job, arena_printf(&job->arena, "CREATE TABLE " STAGED " AS %s", query), err));

    OWNED(outcome_free) struct outcome outcome = {change->target, job_keep(job, json_array())};
    OWNED(buf_free) struct buf rows = {0};
    TRY(count_changes(job, writes_rows, &outcome, err));
    TRY(put_new_rows(&outcome, writes_rows, &rows, err));
    json_t *commit = job_keep(job, json_pack("{sO* sO* sO}", "uuid", json_object_get(about, "uuid"),
                                             "base-version", json_object_get(about, "version"),
                                             "remove", outcome.removed));
    bool is_checked = outcome.inserts && !json_text_is(json_object_get(about, "properties"),
                                                       MERGE_ISOLATION, "snapshot");
    struct write write = {change->target->table,
                          about,
                          rows.size ? buf_text(&rows) : NULL,
                          commit,
                          outcome.changed_rows,
                          is_checked ? check_still_unmatched : NULL,
                          change};
    return write_and_commit(job, &write, err);
}

/* The FROM and WHERE of the query for the changes. Other tables come after `joiner`. A row that
 * matches several of theirs is changed once. */
static enum status parse_selection(const struct change *change, const char *joiner,
                                   const char **out, struct error *err)
{
    struct parser *parser = &change->job->parser;
    const char *others = "";
    const char *condition = "true";
    if (parser_accept(parser, joiner))
        TRY(parser_expression(parser, PHRASES("WHERE", "RETURNING"), &others, err));
    if (parser_accept(parser, "WHERE"))
        TRY(parser_expression(parser, PHRASES("RETURNING"), &condition, err));
    *out =
        *others
            ? arena_printf(parser->arena,
                           "FROM %s, %s WHERE (%s) QUALIFY row_number() OVER (PARTITION BY %s) = 1",
                           change->from, others, condition, change->place)
            : arena_printf(parser->arena, "FROM %s WHERE (%s)", change->from, condition);
    return OK;
}

enum status sql_delete(struct job *job, struct error *err)
{
    struct change change;
    const char *selection;
    TRY(change_open(job, PHRASES("USING", "WHERE", "RETURNING"), &change, err));
    TRY(parse_selection(&change, "USING", &selection, err));
    change.target->drops_covered = true;
    return change_apply(
        &change, arena_printf(&job->arena, "%s SELECT %s %s", job->with, change.place, selection),
        false, err);
}

enum status sql_update(struct job *job, struct error *err)
{
    struct change change;
    const char *selection;
    TRY(change_open(job, PHRASES("SET"), &change, err));
    TRY(parser_expect(&job->parser, "SET", err));
    struct row_values row = change_row(&change, false);
    TRY(change_parse_assignments(&change, &row, err));
    TRY(parse_selection(&change, "FROM", &selection, err));
    return change_apply(
        &change,
        arena_printf(&job->arena,
                     "%s SELECT " PLACE
                     ", unnest(_streamlake_change) FROM (SELECT %s, %s AS _streamlake_change %s)",
                     job->with, change.place, change_pack(&change, true, row), selection),
        true, err);
}
