#include "sql/rewrite.h"

#include "sql/sources.h"

#include <errno.h>
#include <sys/stat.h>

#define BEFORE_TABLE "FROM", "JOIN", "USING"

/* Appends the text from `*copied` up to `until`, and moves `*copied` to `resume`. */
static void copy_text(struct buf *out, const uint8_t **copied, const uint8_t *until,
                      const uint8_t *resume)
{
    buf_put(out, *copied, (size_t)(until - *copied));
    *copied = resume;
}

struct travel {
    bool by_time;
    const char *expression; /* NULL if there is no clause */
};

/* An alias may follow with no AS, so a literal ends the expression unless an operator comes next.
 */
static const char *as_of_expression(struct parser *parser)
{
    struct parser ahead = *parser;
    parser_accept_any(&ahead, PHRASES("TIMESTAMP", "TIMESTAMPTZ", "DATE"));
    bool is_literal = !parser_sees_name(&ahead) && !view_is(parser_next(&ahead), "(");
    if (is_literal && parser_sees_name(&ahead)) {
        struct view text =
            view_of(parser->rest.data, (size_t)(ahead.rest.data - parser->rest.data));
        *parser = ahead;
        return arena_text(parser->arena, text);
    }
    return parser_until(parser,
                        PHRASES(",", "AS", "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "OFFSET",
                                "WINDOW", "QUALIFY", "UNION", "EXCEPT", "INTERSECT", "SELECT",
                                "JOIN", "LEFT", "RIGHT", "FULL", "INNER", "CROSS", "NATURAL",
                                "SEMI", "ANTI", "ASOF", "ON", "USING"));
}

/* DuckDB's form, or the standard's and Spark's. */
static struct travel accept_travel(struct parser *parser)
{
    struct parser ahead = *parser;
    struct travel travel = {parser_accept(&ahead, "AT ( TIMESTAMP = >")};
    if (travel.by_time || parser_accept(&ahead, "AT ( VERSION = >")) {
        travel.expression = parser_until(&ahead, NULL);
        parser_accept(&ahead, ")");
    } else {
        parser_accept(&ahead, "FOR");
        travel.by_time = parser_accept_any(&ahead, PHRASES("TIMESTAMP AS OF", "SYSTEM_TIME AS OF"));
        if (travel.by_time ||
            parser_accept_any(&ahead, PHRASES("VERSION AS OF", "SYSTEM_VERSION AS OF")))
            travel.expression = as_of_expression(&ahead);
    }
    if (travel.expression != NULL)
        *parser = ahead;
    return travel;
}

/* A version is a snapshot's id, or the name of a branch or tag. */
static enum status evaluate(struct job *job, struct travel travel, json_t **when, struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    const char *query = arena_printf(&job->arena,
                                     travel.by_time ? "SELECT epoch_ms((%s)::TIMESTAMPTZ)::VARCHAR"
                                                    : "SELECT (%s)::VARCHAR",
                                     travel.expression);
    const json_t *tree;
    TRY(sources_parse(job, query, &tree, err));
    TRY(duckdb_get_text(job->session->db, query, &value, err));
    if (value.size == 0)
        return error_set(err, ERR_INVALID, "%s names no snapshot", travel.expression);
    int64_t number;
    const char *key = view_to_integer(buf_view(&value), &number) ? "snapshot-id" : "ref";
    *when = job_keep(job, json_pack("{so}", travel.by_time ? "timestamp-ms" : key,
                                    json_lossy_string(buf_view(&value))));
    return OK;
}

struct reference {
    struct path path;
    struct view alias; /* between the name and the clause */
    struct travel travel;
};

/* Takes a name, and a time travel clause if there is one. */
static bool accept_reference(struct parser *parser, struct reference *out)
{
    if (!parser_sees_name(parser) || parser_path(parser, &out->path, &(struct error){0}) != OK)
        return false;
    out->alias = view_of(parser->rest.data, 0);
    out->travel = accept_travel(parser);
    struct parser ahead = *parser;
    parser_accept(&ahead, "AS");
    if (out->travel.expression != NULL || !parser_sees_name(&ahead) ||
        parser_accept_any(&ahead, PHRASES(BEFORE_TABLE)))
        return true;
    parser_next(&ahead);
    struct view alias = view_of(parser->rest.data, (size_t)(ahead.rest.data - parser->rest.data));
    out->travel = accept_travel(&ahead);
    if (out->travel.expression != NULL) {
        out->alias = alias;
        *parser = ahead;
    }
    return true;
}

/* `*out` is NULL if the reference stays as it is. */
static enum status replacement(struct job *job, const struct reference *reference, const char **out,
                               struct error *err)
{
    *out = NULL;
    if (reference->travel.expression == NULL && reference->path.count < 3)
        return OK;
    struct table_ref table;
    TRY(lookup_path(job, &reference->path, true, &table, err));
    if (reference->travel.expression == NULL) {
        if (table.exists)
            *out = lookup_sql_name(job, table);
        return OK;
    }
    if (!table.exists)
        return lookup_missing(job, table, err);
    json_t *when = NULL;
    struct source *source = NULL;
    TRY(evaluate(job, reference->travel, &when, err));
    TRY(sources_add(job, table, when, false, &source, err));
    *out = arena_printf(&job->arena, "%s%.*s ", source->sql_name, VIEW_ARGS(reference->alias));
    return OK;
}

enum status rewrite_tables(struct job *job, struct error *err)
{
    OWNED(buf_free) struct buf out = {0};
    struct parser parser = job->parser;
    const uint8_t *copied = parser.rest.data;
    while (parser_peek(&parser).size > 0) {
        if (!parser_accept_any(&parser, PHRASES(BEFORE_TABLE, ",", "(", "DESCRIBE", "SUMMARIZE"))) {
            parser_next(&parser);
            continue;
        }
        struct parser ahead = parser;
        struct reference reference;
        const char *text = NULL;
        if (!parser_sees(&ahead, PHRASES("FROM")) && accept_reference(&ahead, &reference))
            TRY(replacement(job, &reference, &text, err));
        if (text == NULL)
            continue;
        copy_text(&out, &copied, parser_peek(&parser).data, ahead.rest.data);
        buf_put_text(&out, text);
        parser = ahead;
    }
    copy_text(&out, &copied, parser.rest.data + parser.rest.size, NULL);
    job->parser.rest = arena_copy(&job->arena, buf_view(&out));
    return OK;
}

static enum status spool(const char *path, spooled_files *files, struct error *err)
{
    FILE *copy = NULL;
    TRY(scratch_open(&copy, err));
    vec_push(files, copy);
    FILE *pipe = fopen(path, "r");
    if (pipe == NULL)
        return error_from_errno(err, errno, "cannot read %s", path);
    char block[64 * KIB];
    while (!feof(pipe) && !ferror(pipe) && !ferror(copy))
        fwrite(block, 1, fread(block, 1, sizeof block, pipe), copy);
    bool failed = ferror(pipe) || ferror(copy) || fflush(copy) != 0;
    enum status status =
        failed ? error_from_errno(err, errno, "cannot copy %s to %s", path, scratch_folder()) : OK;
    fclose(pipe);
    return status;
}

/* Passes over a token, and tells whether a string after it would be the name of a file. */
static bool accept_before_file(struct parser *parser)
{
    if (parser_accept_any(parser, PHRASES(BEFORE_TABLE)))
        return true;
    struct view token = parser_next(parser);
    return token.size > strlen("read_") &&
           strncasecmp((const char *)token.data, "read_", strlen("read_")) == 0 &&
           parser_accept(parser, "(");
}

enum status rewrite_pipes(struct view statement, struct buf *out, spooled_files *files,
                          struct error *err)
{
    OWNED(arena_free) struct arena arena = {0};
    struct parser parser = {statement, &arena};
    const uint8_t *copied = statement.data;
    while (parser_peek(&parser).size > 0) {
        if (parser_accept(&parser, "DISTINCT FROM") || !accept_before_file(&parser) ||
            !parser_sees_string(&parser))
            continue;
        const uint8_t *start = parser_peek(&parser).data;
        const char *path;
        struct stat about;
        TRY(parser_string(&parser, &path, err));
        if (stat(path, &about) != 0 || !S_ISFIFO(about.st_mode))
            continue;
        TRY(spool(path, files, err));
        copy_text(out, &copied, start, parser.rest.data);
        buf_printf(out, "'/dev/fd/%d'", fileno(*vec_last(files)));
    }
    copy_text(out, &copied, statement.data + statement.size, NULL);
    return OK;
}

void spooled_files_close(spooled_files *files)
{
    vec_each(file, files)
        fclose(*file);
    vec_free(files);
}
