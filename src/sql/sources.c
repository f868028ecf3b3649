#include "sql/sources.h"

#include "sql/confine.h"
#include "sql/types.h"

void sources_free(struct job *job)
{
    vec_each(source, &job->sources) {
        schema_free(&(*source)->schema);
        vec_free(&(*source)->scanned);
        vec_free(&(*source)->covered);
    }
    vec_free(&job->sources);
}

void sources_put_columns(const struct schema *schema, struct buf *out)
{
    vec_each(column, &schema->root->children) {
        buf_put_text(out, column == schema->root->children.items ? "" : ", ");
        sql_put_name(out, (*column)->name);
        buf_put_u8(out, ' ');
        types_put_duckdb(*column, out);
        buf_put_text(out, (*column)->required ? " NOT NULL" : "");
    }
}

static enum status declare(struct job *job, const struct source *source, struct error *err)
{
    size_t i;
    json_t *warning;
    json_array_foreach(json_object_get(source->about, "warnings"), i, warning)
        job->session->warn(source->table.name, json_string_value(warning));
    OWNED(buf_free) struct buf sql = {0};
    buf_printf(&sql, "CREATE SCHEMA IF NOT EXISTS %s; CREATE TABLE %s (",
               job_name(job, source->space), source->sql_name);
    sources_put_columns(&source->schema, &sql);
    buf_put_text(&sql, source->is_target ? ", " PLACE_FILE " INTEGER, " PLACE_ROW " BIGINT)" : ")");
    return job_execute(job, buf_text(&sql), err);
}

/* Every use of a table's present state sees the same one. */
static enum status load(struct job *job, struct source *source, struct error *err)
{
    vec_each(other, &job->sources)
        if (source->when == NULL && (*other)->table.name == source->table.name &&
            json_object_get((*other)->when, "version") != NULL)
            source->about = (*other)->about;
    if (source->about == NULL)
        TRY(lookup_load(job, source->table, source->when, &source->about, err));
    const char *pin = source->when ? "snapshot-id" : "version";
    source->when = job_keep(job, json_pack("{sO*}", pin, json_object_get(source->about, pin)));
    return schema_from_json(json_object_get(source->about, "schema"), &source->schema, err);
}

static enum status add(struct job *job, struct source given, struct error *err)
{
    struct source *source = arena_alloc(&job->arena, sizeof *source);
    *source = given;
    source->sql_name =
        arena_printf(&job->arena, "%s.%s", job_name(job, given.space), job_name(job, given.name));
    vec_push(&job->sources, source);
    TRY(load(job, source, err));
    return declare(job, source, err);
}

enum status sources_add(struct job *job, struct table_ref table, json_t *when, bool is_target,
                        struct source **out, struct error *err)
{
    const char *space = arena_printf(&job->arena, "_streamlake_%zu", job->sources.count);
    TRY(add(job, (struct source){table, space, table.name, .when = when, .is_target = is_target},
            err));
    *out = *vec_last(&job->sources);
    return OK;
}

/* Numbers that jansson cannot read become strings. */
static enum status serialize(struct job *job, const char *function, const char *query,
                             const char *options, json_t **out, struct error *err)
{
    /* DuckDB writes unsigned 64-bit numbers, and infinity as JSON does not. */
    return job_get_json(
        job,
        arena_printf(&job->arena,
                     "SELECT regexp_replace(%s(%s, skip_null := true, %s)::VARCHAR, "
                     "'([a-z_]\"):(9[0-9]{18}|[0-9]{20,}|-?Infinity|NaN)([,}])', "
                     "'\\1:\"\\2\"\\3', 'g')",
                     function, job_string(job, query), options),
        out, err);
}

static void note_table(void *tables, const json_t *node)
{
    if (json_text_is(node, "type", "BASE_TABLE") && json_get_text(node, "table_name") != NULL)
        json_array_append(tables, (json_t *)node);
}

static enum status declare_named(struct job *job, const json_t *node, struct error *err)
{
    const char *name = json_get_text(node, "table_name");
    const char *space = json_get_text(node, "schema_name");
    space = space ? space : job->session->space;
    TRY(lookup_list(job, err));
    struct table_ref table = lookup_listed(job->listing, space, name, true);
    if (!table.exists)
        return OK;
    space = lookup_dotted(&job->arena, space);
    vec_each(other, &job->sources) {
        if (strcasecmp((*other)->space, space) != 0 || strcasecmp((*other)->name, name) != 0)
            continue;
        if ((*other)->table.name == table.name)
            return OK;
        return error_set(err, ERR_UNSUPPORTED,
                         "one statement cannot use both %s and %s, as it names them alike but for "
                         "letter case",
                         lookup_full_name(&job->arena, (*other)->table),
                         lookup_full_name(&job->arena, table));
    }
    return add(job, (struct source){table, space, name}, err);
}

enum status sources_parse(struct job *job, const char *query, const json_t **out, struct error *err)
{
    json_t *parsed = NULL;
    TRY(serialize(job, "json_serialize_sql", query, "skip_empty := true", &parsed, err));
    if (parsed == NULL)
        return error_set(err, ERR_TOO_LARGE, "the statement is nested too deeply");
    if (json_text_is(parsed, "error_type", "parser"))
        return error_set(err, ERR_INVALID, "%s", json_get_text(parsed, "error_message"));
    if (json_is_true(json_object_get(parsed, "error")))
        return error_set(err, ERR_UNSUPPORTED, "this kind of %.*s statement is not supported",
                         VIEW_ARGS(parser_peek(&(struct parser){view_text(query)})));
    *out = parsed;
    return job->session->is_confined ? confine_check_tree(parsed, err) : OK;
}

enum status sources_declare(struct job *job, const char *query, const json_t **tree,
                            struct error *err)
{
    const json_t *parsed = NULL;
    TRY(sources_parse(job, query, &parsed, err));
    json_auto_t *tables = json_array();
    json_each_object(parsed, note_table, tables);
    size_t i;
    json_t *node;
    json_array_foreach(tables, i, node)
        TRY(declare_named(job, node, err));
    if (tree != NULL)
        *tree = json_object_get(json_array_get(json_object_get(parsed, "statements"), 0), "node");
    return OK;
}

enum status sources_put_scan(const struct source *source, const file_indexes *files,
                             struct buf *out, struct error *err)
{
    struct scan scan = {source->plan, &source->schema, source->is_target,
                        scan_has_name_mapping(source->about)};
    return scan_put(scan, files, out, err);
}

/* A file with delete files is read even so, to count the rows that go. */
static void sort_files(struct source *source)
{
    size_t i;
    json_t *file;
    json_array_foreach(json_object_get(source->plan, "files"), i, file) {
        bool is_covered =
            source->drops_covered && source->pushdown.is_exact &&
            (source->pushdown.filter == NULL || json_is_true(json_object_get(file, "covered"))) &&
            json_array_size(json_object_get(file, "deletes")) == 0;
        file_indexes *kind = is_covered ? &source->covered : &source->scanned;
        vec_push(kind, i);
    }
}

static enum status replace_with_view(struct job *job, struct source *source, struct error *err)
{
    json_t *body =
        job_keep(job, json_pack("{sO* sb}", "filter", source->pushdown.filter, "ids",
                                source->is_target || scan_has_name_mapping(source->about)));
    json_object_update(body, source->when);
    TRY(lookup_plan(job, source->table, body, &source->plan, err));
    sort_files(source);
    OWNED(buf_free) struct buf sql = {0};
    buf_printf(&sql, "DROP TABLE %s; CREATE VIEW %s AS ", source->sql_name, source->sql_name);
    TRY(sources_put_scan(source, &source->scanned, &sql, err));
    if (source->pushdown.is_misread)
        buf_put_text(&sql, " OFFSET 0"); /* no filter is pushed past it */
    return job_execute(job, buf_text(&sql), err);
}

enum status sources_find_filters(struct job *job, const char *query, struct error *err)
{
    TRY(sources_declare(job, query, NULL, err));
    if (job->sources.count == 0)
        return OK;
    /* These would conclude from the empty tables that a scan is not needed. */
    json_t *query_plan = NULL;
    TRY(job_execute(job, "SET disabled_optimizers = 'statistics_propagation,common_subplan'", err));
    TRY(serialize(job, "json_serialize_plan", query, "optimize := true", &query_plan, err));
    TRY(job_execute(job, "RESET disabled_optimizers", err));
    vec_each(item, &job->sources) {
        struct source *source = *item;
        source->pushdown = pushdown_find(query_plan, source->space, source->name);
        job_keep(job, source->pushdown.filter);
    }
    return OK;
}

enum status sources_bind(struct job *job, const char *query, struct error *err)
{
    TRY(sources_find_filters(job, query, err));
    vec_each(source, &job->sources)
        if (!(*source)->pushdown.is_unused)
            TRY(replace_with_view(job, *source, err));
    return OK;
}

static int64_t bytes_of(const struct source *source, const file_indexes *files)
{
    int64_t bytes = 0;
    vec_each(index, files)
        bytes += json_get_integer(json_array_get(json_object_get(source->plan, "files"), *index),
                                  "bytes");
    return bytes;
}

static json_t *describe_scan(struct job *job, const struct source *source)
{
    const json_t *plan = source->plan;
    json_t *row = json_pack("{ss}", "table", lookup_full_name(&job->arena, source->table));
    json_set_integer(row, "files_read", (int64_t)source->scanned.count);
    json_set_integer(row, "bytes_read", bytes_of(source, &source->scanned));
    json_set_integer(row, "files_skipped",
                     plan ? json_get_integer(plan, "skipped-files") + (int64_t)source->covered.count
                          : json_get_integer(source->about, "files"));
    json_set_integer(row, "bytes_skipped",
                     plan ? json_get_integer(plan, "skipped-bytes") +
                                bytes_of(source, &source->covered)
                          : json_get_integer(source->about, "bytes"));
    json_set_integer(row, "delete_files",
                     (int64_t)json_array_size(json_object_get(plan, "delete-files")));
    json_object_set(row, "filter", source->pushdown.filter ? source->pushdown.filter : json_null());
    return row;
}

static enum status draw(void *context, const struct view *cells, size_t count, struct error *err)
{
    (void)err;
    const struct session_output *output = ((struct job *)context)->output;
    output->drawing(output->rows.context, cells[count - 1]);
    return OK;
}

enum status sources_explain(struct job *job, const char *query, struct error *err)
{
    const char *sql =
        arena_printf(&job->arena, "EXPLAIN %s%s", job->analyzes ? "ANALYZE " : "", query);
    /* A query that is wrong fails before anything is printed. */
    TRY(job_execute(job, arena_printf(&job->arena, "EXPLAIN %s", query), err));
    json_t *rows = job_keep(job, json_array());
    vec_each(source, &job->sources)
        json_array_append_new(rows, describe_scan(job, *source));
    job_print(job, rows,
              COLUMNS("table", "files_read", "bytes_read", "files_skipped", "bytes_skipped",
                      "delete_files"));
    if (job->output->drawing == NULL)
        return OK;
    return duckdb_run(job->session->db, sql, &(struct result_sink){NULL, draw, job}, err);
}
