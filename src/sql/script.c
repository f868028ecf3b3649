#include "sql/script.h"

#include "base/memory.h"
#include "format/parser.h"
#include "format/text.h"
#include "sql/statement.h"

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

static size_t count_lines(const uint8_t *from, const uint8_t *to)
{
    size_t lines = 0;
    for (; (from = memchr(from, '\n', (size_t)(to - from))) != NULL; from++)
        lines++;
    return lines;
}

enum status script_each_query(struct view script, script_visit *visit, void *context,
                              struct error *err)
{
    if (!utf8_is_valid(script) || (script.size > 0 && memchr(script.data, 0, script.size) != NULL))
        return error_set(err, ERR_INVALID, "the file of queries is not UTF-8 text");
    OWNED(arena_free) struct arena arena = {0};
    OWNED(buf_free) struct buf normal = {0};
    OWNED(buf_free) struct buf statement = {0};
    normalize(view_skip_bom(script), &normal);
    struct script_query query = {.line = 1};
    for (struct view rest = buf_view(&normal);
         rest.size > 0 && statement_take(&rest, true, &statement);) {
        struct parser parser = {buf_view(&statement), &arena};
        const uint8_t *counted = parser.rest.data;
        struct path path;
        if (parser_accept(&parser, "USE") && parser_path(&parser, &path, err) == OK)
            query.space = path.items[path.count - 1]; /* after any catalog's name */
        for (; (query.text = take_query(&parser)).size > 0; counted = query.text.data) {
            query.line += count_lines(counted, query.text.data);
            TRY(visit(context, &query, err));
        }
        query.line += count_lines(counted, parser.rest.data + parser.rest.size);
    }
    return OK;
}

static bool names_table(struct script_table table, const struct path *path)
{
    return path->count == 3 && strcasecmp(path->items[2], table.name) == 0 &&
           strcasecmp(path->items[1], table.space) == 0;
}

void script_drop_catalog(struct script_table table, struct view query, struct arena *arena,
                         struct buf *out)
{
    const char *catalog = NULL;
    for (int pass = 0; pass < 2; pass++) {
        out->size = 0;
        for (struct parser parser = {query, arena}; parser_peek(&parser).size > 0;) {
            struct parser ahead = parser;
            struct path path = {0};
            if (!parser_sees_name(&ahead) || parser_path(&ahead, &path, &(struct error){0}) != OK) {
                path.count = 0;
                ahead = parser;
                parser_next(&ahead);
            } else if (names_table(table, &path)) {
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

const char *script_only_scan(struct view query, struct arena *arena)
{
    struct parser parser = {query, arena};
    if (!parser_accept(&parser, "SELECT") || parser_finds(&parser, "SELECT"))
        return "";
    parser_until(&parser, PHRASES("FROM"));
    return parser_until(&parser, PHRASES("GROUP BY", "HAVING", "WINDOW", "QUALIFY", "ORDER BY",
                                         "SORT BY", "CLUSTER BY", "DISTRIBUTE BY", "LIMIT"));
}
