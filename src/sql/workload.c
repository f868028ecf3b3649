/* The statements were mostly written for another engine, so only their queries are taken, and
 * names are respelt for DuckDB. */
#include "sql/workload.h"

#include "format/text.h"
#include "sql/sources.h"
#include "sql/statement.h"

enum {
    WARNINGS_MAX = 10,
};

struct gathering {
    struct session *session;
    struct table_ref table;
    json_t *filters;
    size_t failures;
};

static bool sees_query(const struct parser *parser)
{
    return parser_sees(parser, PHRASES("SELECT", "WITH"));
}

/* Backquoted names get double quotes. Lines of their own that a client would have taken, such as GO
 * and psql's backslash commands, become semicolons. Lines keep their numbers. */
static void normalize(struct view text, struct buf *out)
{
    for (bool starts_line = true; text.size > 0;) {
        struct view rest = text;
        struct view line = starts_line ? view_trim(view_split(&rest, '\n')) : (struct view){0};
        size_t size = token_size(text);
        const uint8_t *closing =
            text.data[0] == '`' ? memchr(text.data + 1, '`', text.size - 1) : NULL;
        if (line.size > 0 && (line.data[0] == '\\' || view_is(line, "GO") || view_is(line, "go"))) {
            buf_put_u8(out, ';');
            size = (size_t)(line.data + line.size - text.data);
        } else if (closing != NULL) {
            size = (size_t)(closing + 1 - text.data);
            buf_put_quoted(out, view_of(text.data + 1, size - 2), '"');
        } else {
            buf_put(out, text.data, size);
        }
        starts_line = text.data[size - 1] == '\n';
        text = view_from(text, size);
    }
}

/* Passes over a token, or a whole bracket. */
static void step_over(struct parser *parser)
{
    if (!view_is(parser_next(parser), "("))
        return;
    parser_until(parser, NULL);
    parser_next(parser);
}

/* Takes the next query off a statement, which in a log may be many with no semicolon between them.
 * Whatever comes before it goes too, such as INSERT INTO or CREATE VIEW. */
static struct view take_query(struct parser *parser)
{
    bool has_select = parser_accept(parser, "DELETE") || parser_sees(parser, PHRASES("FROM"));
    bool is_bracketed = parser_sees(parser, PHRASES("("));
    while (!has_select && !is_bracketed && parser_peek(parser).size > 0 && !sees_query(parser))
        parser_next(parser);
    const uint8_t *start = parser_peek(parser).data;
    while (parser_peek(parser).size > 0 && !parser_sees(parser, PHRASES(")"))) {
        if (parser_accept_any(parser, PHRASES("UNION", "EXCEPT", "INTERSECT"))) {
            has_select = false;
            continue;
        }
        bool starts_line =
            memchr(parser->rest.data, '\n', (size_t)(parser_peek(parser).data - parser->rest.data));
        if (has_select && starts_line && sees_query(parser) &&
            !parser_sees(parser, PHRASES("WITH ROLLUP", "WITH CUBE")))
            break;
        has_select |= parser_sees(parser, PHRASES("SELECT"));
        step_over(parser);
    }
    struct view query =
        view_of(start, parser->rest.data > start ? (size_t)(parser->rest.data - start) : 0);
    parser_accept(parser, ")");
    return query;
}

static bool names_table(const struct gathering *gathering, const struct path *path,
                        struct arena *arena)
{
    return path->count == 3 && strcasecmp(path->items[2], gathering->table.name) == 0 &&
           strcasecmp(path->items[1], lookup_dotted(arena, gathering->table.space)) == 0;
}

/* Other engines put a catalog's name before a table's, and use that one for all of a query's. */
static void drop_catalog(const struct gathering *gathering, struct view query, struct arena *arena,
                         struct buf *out)
{
    const char *catalog = NULL;
    for (int pass = 0; pass < 2; pass++) {
        out->size = 0;
        for (struct parser parser = {query, arena}; parser_peek(&parser).size > 0;) {
            struct parser ahead = parser;
            struct path path = {0};
            if (!parser_sees_name(&ahead) || parser_path(&ahead, &path, &(struct error){0}) != OK) {
                ahead = parser;
                parser_next(&ahead);
            } else if (names_table(gathering, &path, arena)) {
                catalog = path.items[0];
            }
            if (catalog != NULL && path.count == 3 && strcasecmp(path.items[0], catalog) == 0) {
                parser_next(&parser);
                parser_next(&parser);
                buf_put_u8(out, ' ');
            }
            buf_put(out, parser.rest.data, (size_t)(ahead.rest.data - parser.rest.data));
            parser = ahead;
        }
    }
}

static void note_filter(void *context, const struct source *source)
{
    struct gathering *gathering = context;
    if (strcmp(source->table.name, gathering->table.name) != 0 ||
        strcmp(source->table.space, gathering->table.space) != 0 || source->pushdown.is_unused)
        return;
    json_array_append(gathering->filters,
                      source->pushdown.filter ? source->pushdown.filter : json_true());
}

static size_t count_lines(const uint8_t *from, const uint8_t *to)
{
    size_t lines = 0;
    for (; from < to; from++)
        lines += *from == '\n';
    return lines;
}

static enum status gather_query(struct gathering *gathering, struct view query, size_t line,
                                struct error *err)
{
    OWNED(arena_free) struct arena arena = {0};
    OWNED(buf_free) struct buf text = {0};
    drop_catalog(gathering, query, &arena, &text);
    enum status status =
        session_inspect(gathering->session, buf_view(&text), note_filter, gathering, err);
    if (status == OK || status == ERR_UNAVAILABLE)
        return status;
    struct view message = view_text(err->message);
    message = view_split(&message, '\n');
    if (gathering->failures++ < WARNINGS_MAX)
        gathering->session->warn(gathering->table.name,
                                 arena_printf(&arena, "the query at line %zu is left out: %.*s",
                                              line, VIEW_ARGS(message)));
    return OK;
}

/* The last name is the namespace, after any catalog's. */
static enum status use_namespace(struct gathering *gathering, struct parser *parser,
                                 struct error *err)
{
    struct path path;
    if (parser_path(parser, &path, err) != OK)
        return OK;
    return session_use(gathering->session, path.items[path.count - 1], err);
}

static enum status gather_all(struct gathering *gathering, struct view text, struct error *err)
{
    OWNED(buf_free) struct buf statement = {0};
    size_t queries = 0;
    for (size_t line = 1; text.size > 0 && statement_take(&text, true, &statement);) {
        OWNED(arena_free) struct arena arena = {0};
        struct parser parser = {buf_view(&statement), &arena};
        const uint8_t *counted = parser.rest.data;
        if (parser_accept(&parser, "USE"))
            TRY(use_namespace(gathering, &parser, err));
        for (struct view query; (query = take_query(&parser)).size > 0; counted = query.data) {
            if (++queries > WORKLOAD_STATEMENTS_MAX)
                return error_set(err, ERR_TOO_LARGE, "a workload has at most %d queries",
                                 WORKLOAD_STATEMENTS_MAX);
            line += count_lines(counted, query.data);
            TRY(gather_query(gathering, query, line, err));
        }
        line += count_lines(counted, parser.rest.data + parser.rest.size);
    }
    return OK;
}

enum status workload_from_sql(struct session *session, struct table_ref table, struct view sql,
                              json_t **filters, struct error *err)
{
    if (!utf8_is_valid(sql) || (sql.size > 0 && memchr(sql.data, 0, sql.size) != NULL))
        return error_set(err, ERR_INVALID, "the workload is not UTF-8 text");
    OWNED(buf_free) struct buf text = {0};
    normalize(view_skip_bom(sql), &text);
    json_auto_t *found = json_array();
    struct gathering gathering = {session, table, found};
    TRY(session_use(session, table.space, err));
    TRY(gather_all(&gathering, buf_view(&text), err));
    if (gathering.failures > WARNINGS_MAX) {
        text.size = 0;
        buf_printf(&text, "%zu more queries are left out", gathering.failures - WARNINGS_MAX);
        session->warn(table.name, buf_text(&text));
    }
    if (json_array_size(found) == 0)
        return error_set(err, ERR_INVALID, "no query of the workload reads %s", table.name);
    *filters = json_incref(found);
    return OK;
}
