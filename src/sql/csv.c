#include "sql/csv.h"

#include <fnmatch.h>

/* A use of the reader, as pieces of SQL. */
struct reader {
    const char *files;
    const char *options; /* each follows a comma */
    const char *columns; /* that option's value, which sniff_csv does not take, or NULL */
};

/* Before any ending of a compressed file. */
static bool has_ending(struct job *job, const char *path, const char *const *endings)
{
    for (; *endings != NULL; endings++)
        if (fnmatch(arena_printf(&job->arena, "*.%s?(.gz|.zst)", *endings), path,
                    FNM_EXTMATCH | FNM_CASEFOLD) == 0)
            return true;
    return false;
}

/* A string or a quoted name. */
static bool accept_path(struct parser *parser, const char **out)
{
    struct error ignored;
    return parser_string(parser, out, &ignored) == OK ||
           (view_starts_with(parser_peek(parser), view_text("\"")) &&
            parser_name(parser, out, &ignored) == OK);
}

static bool accept_call(struct job *job, struct parser *parser, struct reader *out)
{
    if (!parser_accept_any(parser, PHRASES("read_csv (", "read_csv_auto (")))
        return false;
    *out = (struct reader){parser_until(parser, PHRASES(",")), ""};
    while (parser_accept(parser, ",")) {
        bool is_columns = parser_sees(parser, PHRASES("columns"));
        const char *option = parser_until(parser, PHRASES(","));
        if (is_columns)
            out->columns = option;
        else if (*option)
            out->options = arena_printf(&job->arena, "%s, %s", out->options, option);
    }
    return parser_accept(parser, ")");
}

static bool accept_file(struct job *job, struct parser *parser, struct reader *out)
{
    const char *path;
    if (!accept_path(parser, &path) || !has_ending(job, path, PHRASES("csv", "tsv")))
        return false;
    *out = (struct reader){job_string(job, path), ""};
    return true;
}

enum csv_load csv_load_of(struct job *job, const char *query)
{
    struct parser parser = {view_text(query), &job->arena};
    struct reader reader;
    while (parser_accept(&parser, "("))
        ;
    if (!parser_accept_any(&parser, PHRASES("FROM", "SELECT * FROM")) ||
        !(accept_call(job, &parser, &reader) || accept_file(job, &parser, &reader)))
        return CSV_LOAD_NONE;
    const char *more =
        parser_until(&parser, PHRASES(",", "JOIN", "SELECT", "GROUP", "UNION", "ORDER BY"));
    if (parser_accept(&parser, "ORDER BY"))
        more = parser_until(&parser, NULL);
    while (parser_accept(&parser, ")"))
        ;
    if (parser_peek(&parser).size > 0)
        return CSV_LOAD_NONE;
    return *more ? CSV_LOAD_ARRANGED : CSV_LOAD_WHOLE;
}

const char *csv_query_of_copy(struct job *job, struct parser copy)
{
    const char *path;
    if (!accept_path(&copy, &path))
        return "";
    bool is_csv = !has_ending(job, path, PHRASES("parquet", "json", "jsonl", "ndjson"));
    const char *call = arena_printf(&job->arena, "FROM read_csv(%s", job_string(job, path));
    while (parser_peek(&copy).size > 0) {
        if (parser_accept(&copy, "FORMAT"))
            is_csv = parser_sees(&copy, PHRASES("csv", "'csv'"));
        bool is_shared = parser_sees(
            &copy, PHRASES("auto_detect", "comment", "compression", "dateformat", "date_format",
                           "delim", "delimiter", "encoding", "escape", "header", "ignore_errors",
                           "max_line_size", "new_line", "null", "null_padding", "nullstr", "quote",
                           "sep", "skip", "strict_mode", "timestampformat", "timestamp_format"));
        struct view name = parser_accept(&copy, "null")               ? view_text("nullstr")
                           : parser_accept(&copy, "delimiter")        ? view_text("delim")
                           : parser_accept(&copy, "date_format")      ? view_text("dateformat")
                           : parser_accept(&copy, "timestamp_format") ? view_text("timestampformat")
                                                                      : parser_next(&copy);
        if (!is_shared)
            continue;
        parser_accept(&copy, "AS");
        struct view value = parser_peek(&copy);
        bool has_value = value.size > 0 && !parser_sees(&copy, PHRASES(",", ")", "CSV"));
        if (has_value && view_is(parser_next(&copy), "("))
            continue;
        call = arena_printf(&job->arena, "%s, %.*s = %.*s", call, VIEW_ARGS(name),
                            VIEW_ARGS(has_value ? value : view_text("true")));
    }
    return is_csv ? arena_printf(&job->arena, "%s)", call) : "";
}

static bool mentions(const char *sql, const char *const *phrases)
{
    for (; *phrases != NULL; phrases++)
        if (parser_finds(&(struct parser){view_text(sql)}, *phrases))
            return true;
    return false;
}

static void note_projections(void *names, const json_t *node)
{
    const char *function = json_get_text(node, "Function");
    json_t *projections = json_object_get(node, "Projections");
    if (function == NULL || strncasecmp(function, "read_csv", strlen("read_csv")) != 0)
        return;
    if (json_array_extend(names, projections) != 0)
        json_array_append(names, projections);
}

static enum status take_plan(void *names, const struct view *cells, size_t count, struct error *err)
{
    (void)err;
    json_auto_t *plan = json_from_view(cells[count - 1]);
    json_each_object(plan, note_projections, names);
    return OK;
}

/* One file, as the sniffer sees it. */
struct sniffed {
    const char *query; /* that reads it */
    struct reader reader;
    const char *path;
    const char *arguments;
    json_t *about;
};

/* Gives the names of the columns of a type that `format` and `other` read differently, provided
 * that `other` reads them all: a file has one format for each type. */
static enum status find_differing(struct job *job, const struct sniffed *file, const char *type,
                                  const char *format, const char *other, json_t **out,
                                  struct error *err)
{
    OWNED(buf_free) struct buf names = {0};
    size_t i;
    json_t *column;
    json_array_foreach(json_object_get(file->about, "Columns"), i, column)
        if (json_text_is(column, "type", type))
            buf_printf(&names, "%s%s", names.size ? ", " : "",
                       job_name(job, json_get_text(column, "name")));
    *out = NULL;
    if (names.size == 0)
        return OK;
    return job_get_json(
        job,
        arena_printf(&job->arena,
                     "SELECT to_json(list(DISTINCT n) FILTER (v <> other))::VARCHAR FROM ("
                     "SELECT n, v, try_strptime(strftime(v, %s), %s) AS other FROM "
                     "(SELECT %s FROM read_csv(%s)) UNPIVOT (v FOR n IN (COLUMNS(*)))) "
                     "HAVING count(other) = count(*)",
                     job_string(job, format), job_string(job, other), buf_text(&names),
                     file->arguments),
        out, err);
}

/* `*out` is one of `names` that the query reads, or NULL. */
static enum status find_used(struct job *job, const struct sniffed *file, const json_t *names,
                             const char **out, struct error *err)
{
    *out = NULL;
    if (json_array_size(names) == 0)
        return OK;
    json_t *used = job_keep(job, json_array());
    TRY(duckdb_run(job->session->db,
                   arena_printf(&job->arena, "EXPLAIN (FORMAT json) %s", file->query),
                   &(struct result_sink){NULL, take_plan, used}, err));
    for (size_t i = 0; i < json_array_size(names); i++)
        for (size_t k = 0; k < json_array_size(used); k++)
            if (file->reader.columns != NULL || /* which renames them */
                json_equal(json_array_get(names, i), json_array_get(used, k)))
                *out = json_string_value(json_array_get(names, i));
    return OK;
}

/* The formats that DuckDB tries start like %d/%m/%Y, with any separator. */
static enum status check_order(struct job *job, const struct sniffed *file, const char *type,
                               const char *option, const char *format, struct error *err)
{
    if (format == NULL || fnmatch("%[dmy]?%[dm]?%[dyY]*", format, 0) != 0 ||
        mentions(file->reader.options, PHRASES(option)))
        return OK;
    for (const char *const *order = format[7] == 'Y' ? PHRASES("dmY", "mdY")
                                                     : PHRASES("dmy", "mdy", "ymd");
         *order != NULL; order++) {
        const char *other = arena_printf(&job->arena, "%%%c%c%%%c%c%%%c%s", (*order)[0], format[2],
                                         (*order)[1], format[5], (*order)[2], format + 8);
        json_t *names = NULL;
        const char *name = NULL;
        if (strcmp(other, format) != 0)
            TRY(find_differing(job, file, type, format, other, &names, err));
        TRY(find_used(job, file, names, &name, err));
        if (name != NULL)
            return error_set(
                err, ERR_INVALID,
                "the dates in the column %s of %s are ambiguous: give read_csv or COPY "
                "the %s '%s' or '%s'%s",
                name, file->path, option, format, other,
                format[8] ? " (dateformat is for dates with no time)" : "");
    }
    return OK;
}

/* Given lines of unequal length, DuckDB takes a separator that is not in the file, or passes over
 * the header and the first rows as if they were a title. */
static enum status check_split(const struct sniffed *file, struct error *err)
{
    const json_t *columns = json_object_get(file->about, "Columns");
    const char *name = json_get_text(json_array_get(columns, 0), "name");
    bool is_unsplit = json_array_size(columns) == 1 && strpbrk(name, ",;|\t") != NULL &&
                      strstr(name, json_get_text(file->about, "Delimiter")) == NULL &&
                      !mentions(file->reader.options, PHRASES("delim", "sep"));
    bool loses_rows = json_array_size(columns) > 1 &&
                      json_get_integer(file->about, "SkipRows") > 0 &&
                      json_is_false(json_object_get(file->about, "HasHeader")) &&
                      !mentions(file->reader.options, PHRASES("skip", "header", "names"));
    if (file->reader.columns != NULL || !(is_unsplit || loses_rows))
        return OK;
    return error_set(err, ERR_INVALID,
                     "the lines of %s differ in their number of fields: look for a line of spaces, "
                     "an extra column, a trailing separator or spaces before a quote. In read_csv, "
                     "null_padding = true fills short lines, ignore_errors = true drops odd ones, "
                     "skip passes over a title, and delim sets the separator",
                     file->path);
}

enum status csv_sniff(struct job *job, const char *arguments, json_t **out, struct error *err)
{
    return job_get_json(
        job,
        arena_printf(&job->arena, "SELECT to_json(s)::VARCHAR FROM sniff_csv(%s) s", arguments),
        out, err);
}

static enum status check_file(struct job *job, struct sniffed file, bool keeps_text,
                              struct error *err)
{
    file.arguments =
        arena_printf(&job->arena, "%s%s", job_string(job, file.path), file.reader.options);
    enum status status = csv_sniff(job, file.arguments, &file.about, err);
    /* Options that suit a set of files may not suit each. The statement reports wrong ones. */
    if (status != OK)
        return view_starts_with(view_text(err->message), view_text("Binder Error")) ? OK : status;
    TRY(check_split(&file, err));
    if (keeps_text)
        return OK;
    TRY(check_order(job, &file, "DATE", "dateformat", json_get_text(file.about, "DateFormat"),
                    err));
    return check_order(job, &file, "TIMESTAMP", "timestampformat",
                       json_get_text(file.about, "TimestampFormat"), err);
}

static bool guesses(const struct reader *reader)
{
    return !mentions(reader->options, PHRASES("auto_detect = false", "auto_detect : = false",
                                              "auto_detect = > false", "auto_detect = 0")) &&
           (reader->columns == NULL ||
            mentions(reader->columns, PHRASES("'date'", "'timestamp'", "'datetime'")));
}

/* Walks the uses of the reader in a statement. */
struct uses {
    struct parser parser;
    uint64_t in_from; /* a bit for each open bracket, the innermost lowest: a comma there joins */
    struct reader reader;
    struct view text;
};

/* A confined session has none: what looks like one there would be run without being checked. */
static bool next_use(struct job *job, struct uses *uses)
{
    if (job->session->is_confined)
        return false;
    struct parser *parser = &uses->parser;
    for (bool wants_table = false; parser_peek(parser).size > 0;) {
        const uint8_t *start = parser_peek(parser).data;
        struct parser ahead = *parser;
        if (accept_call(job, &ahead, &uses->reader) ||
            (wants_table && accept_file(job, &ahead, &uses->reader))) {
            *parser = ahead;
            uses->text = view_of(start, (size_t)(ahead.rest.data - start));
            return true;
        }
        wants_table = false;
        if (parser_accept(parser, "DISTINCT FROM"))
            continue;
        if (parser_accept_any(parser, PHRASES("FROM", "JOIN", "USING"))) {
            uses->in_from |= wants_table = true;
        } else if (parser_accept_any(parser, PHRASES("SELECT", "WHERE", "GROUP", "ORDER", "VALUES",
                                                     "HAVING", "QUALIFY", "WINDOW", "LIMIT"))) {
            uses->in_from &= ~(uint64_t)1;
        } else if (parser_accept_any(parser, PHRASES("(", "[", "{"))) {
            uses->in_from <<= 1;
        } else if (parser_accept_any(parser, PHRASES(")", "]", "}"))) {
            uses->in_from >>= 1;
        } else {
            wants_table = view_is(parser_next(parser), ",") && (uses->in_from & 1);
        }
    }
    return false;
}

/* An empty file has nothing to sniff. read_blob reads no content unless it is asked for. */
static enum status list_files(struct job *job, const struct reader *reader, json_t **out,
                              struct error *err)
{
    return job_get_json(job,
                        arena_printf(&job->arena,
                                     "SELECT to_json(list(filename))::VARCHAR "
                                     "FROM read_blob(%s) WHERE size > 0",
                                     reader->files),
                        out, err);
}

enum status csv_check(struct job *job, const char *query, bool keeps_text, struct error *err)
{
    for (struct uses uses = {{view_text(query), &job->arena}}; next_use(job, &uses);) {
        json_t *paths = NULL;
        if (guesses(&uses.reader))
            TRY(list_files(job, &uses.reader, &paths, err));
        size_t i;
        json_t *path;
        json_array_foreach(paths, i, path)
            TRY(check_file(job, (struct sniffed){query, uses.reader, json_string_value(path)},
                           keeps_text, err));
    }
    return OK;
}

#define HAS_VALUE "greatest(UNPACK(COLUMNS(lambda c: c <> 'filename') IS DISTINCT FROM NULL))"

/* As text, since a column that the statement leaves alone need not parse as its detected type. */
static enum status has_empty_row(struct job *job, const struct reader *reader, bool *out,
                                 struct error *err)
{
    bool adds_option = !reader->columns && !mentions(reader->options, PHRASES("all_varchar"));
    json_t *found = NULL;
    TRY(job_get_json(job,
                     arena_printf(&job->arena,
                                  "SELECT '1' FROM read_csv(%s%s%s%s) WHERE " HAS_VALUE
                                  " = false LIMIT 1",
                                  reader->files, reader->options, reader->columns ? ", " : "",
                                  adds_option       ? ", all_varchar = true"
                                  : reader->columns ? reader->columns
                                                    : ""),
                     &found, err));
    *out = found != NULL;
    return OK;
}

/* A subquery needs to be given the name that DuckDB gives a file, or a call, with no alias. */
static const char *implied_alias(struct job *job, const struct uses *uses)
{
    bool has_alias =
        parser_sees(&uses->parser, PHRASES("AS")) ||
        (parser_sees_name(&uses->parser) &&
         !parser_sees(&uses->parser,
                      PHRASES("WHERE", "GROUP", "ORDER", "HAVING", "QUALIFY", "WINDOW", "LIMIT",
                              "OFFSET", "SELECT", "UNION", "EXCEPT", "INTERSECT", "ON", "USING",
                              "JOIN", "INNER", "LEFT", "RIGHT", "FULL", "CROSS", "NATURAL", "SEMI",
                              "ANTI", "ASOF", "POSITIONAL", "PIVOT", "UNPIVOT", "TABLESAMPLE")));
    if (has_alias)
        return "";
    struct parser use = {uses->text, &job->arena};
    const char *path;
    struct view name = accept_path(&use, &path) ? view_text(basename(path)) : parser_next(&use);
    return arena_printf(&job->arena, " AS %s",
                        job_name(job, arena_text(&job->arena, view_split(&name, '.'))));
}

enum status csv_skip_empty_rows(struct job *job, const char **statement, struct error *err)
{
    OWNED(buf_free) struct buf out = {0};
    const char *copied = *statement;
    for (struct uses uses = {{view_text(*statement), &job->arena}}; next_use(job, &uses);) {
        bool skips;
        TRY(has_empty_row(job, &uses.reader, &skips, err));
        if (!skips)
            continue;
        /* A subquery would hide the column that DuckDB adds on demand. */
        bool adds_name = mentions(*statement, PHRASES("filename")) &&
                         !mentions(uses.reader.options, PHRASES("filename"));
        buf_put(&out, copied, (size_t)((const char *)uses.text.data - copied));
        buf_printf(&out, "(SELECT %s FROM %.*s WHERE " HAS_VALUE ")%s ",
                   adds_name ? "COLUMNS(lambda c: c <> 'filename'), filename" : "*",
                   VIEW_ARGS(uses.text), implied_alias(job, &uses));
        copied = (const char *)uses.text.data + uses.text.size;
    }
    *statement = arena_printf(&job->arena, "%s%s", buf_text(&out), copied);
    return OK;
}
