#include "sql/erase_search.h"

#include "sql/deletes.h"
#include "sql/scan_former.h"

#define HIDDEN "_streamlake_hidden"
#define FORMS "_streamlake_forms"
#define IN_FORMER "_streamlake_in_former"
#define NEW_TABLE "CREATE OR REPLACE TEMP TABLE "

/* The listing's files, sorted. */
struct sweep {
    const struct search *search;
    bool has_records;
    file_indexes all;
    file_indexes current;
    file_indexes with_deletes;
    file_indexes originals; /* current, and held: their rows are as the records were */

    /* Of those that are not searched yet. */
    file_indexes usual;
    file_indexes former;
    file_indexes in_doubt; /* but the current ones */
};

static void sweep_free(struct sweep *sweep)
{
    vec_free(&sweep->all);
    vec_free(&sweep->current);
    vec_free(&sweep->with_deletes);
    vec_free(&sweep->originals);
    vec_free(&sweep->usual);
    vec_free(&sweep->former);
    vec_free(&sweep->in_doubt);
}

static struct scan scan_of(const struct search *search, bool with_former)
{
    return (struct scan){search->plan, search->schema, true,
                         json_is_true(json_object_get(search->plan, "by-name")), with_former};
}

enum status search_put_from(const struct search *search, const file_indexes *files,
                            bool with_former, struct buf *sql, struct error *err)
{
    buf_put_text(sql, " FROM (");
    TRY(scan_put_stored(scan_of(search, with_former), "files", files, sql, err));
    buf_put_text(sql, ") ");
    sql_put_name(sql, search->table);
    return OK;
}

static void note_unreached(const struct search *search, const char *why, size_t index)
{
    const json_t *file = json_array_get(json_object_get(search->plan, "files"), index);
    json_append_text(search->unreached, why, json_get_text(file, "path"));
}

#define WHY_IN_DOUBT "a file that has a column of the condition in a type that cannot be compared"
#define WHY_FORMER "a file whose rows match only in a column that was dropped or replaced"

/* `known` has the answer for each schema that was met. */
static enum status reading_of(const struct search *search, const json_t *file, struct map *known,
                              enum reading *out, struct error *err)
{
    static enum reading readings[] = {READ_AS_USUAL, READ_FORMER, READ_IN_DOUBT};
    int64_t id = json_get_integer(file, "schema-id");
    enum reading *reading = map_get(known, MAP_KEY(id));
    if (reading == NULL) {
        OWNED(schema_free) struct schema stored = {0};
        TRY(scan_stored_schema(search->plan, id, &stored, err));
        reading = &readings[former_reading(search->plan, search->schema, &stored, search->table,
                                           search->condition)];
        map_put(known, MAP_KEY(id), reading);
    }
    *out = *reading;
    return OK;
}

static enum status sort_files(struct sweep *sweep, const struct map *searched, struct error *err)
{
    OWNED(map_free) struct map known = {0};
    size_t i;
    const json_t *file;
    json_array_foreach(json_object_get(sweep->search->plan, "files"), i, file) {
        bool is_current = json_text_is(file, "place", "table");
        vec_push(&sweep->all, i);
        if (is_current)
            vec_push(&sweep->current, i);
        if (is_current && json_is_true(json_object_get(file, "held")))
            vec_push(&sweep->originals, i);
        if (json_array_size(json_object_get(file, "deletes")) > 0)
            vec_push(&sweep->with_deletes, i);
        if (map_get(searched, json_view(json_object_get(file, "path"))) != NULL)
            continue;
        enum reading reading;
        TRY(reading_of(sweep->search, file, &known, &reading, err));
        if (is_current || reading == READ_AS_USUAL)
            vec_push(&sweep->usual, i);
        if (reading == READ_FORMER)
            vec_push(&sweep->former, i);
        else if (reading == READ_IN_DOUBT && (is_current || !sweep->has_records))
            note_unreached(sweep->search, WHY_IN_DOUBT, i);
        else if (reading == READ_IN_DOUBT)
            vec_push(&sweep->in_doubt, i);
    }
    return OK;
}

/* For a query that calls its rows `stored`: whether the table shows the row. Needs HIDDEN. */
static void put_is_live(const struct sweep *sweep, struct buf *sql)
{
    if (sweep->current.count == 0) {
        buf_put_text(sql, "false");
        return;
    }
    buf_put_text(sql, "(stored." PLACE_FILE " IN (SELECT unnest(");
    scan_put_indexes(&sweep->current, sql);
    buf_put_text(sql, ")) AND NOT EXISTS (FROM " HIDDEN " hidden WHERE hidden." PLACE_FILE
                      " = stored." PLACE_FILE " AND hidden." PLACE_ROW " = stored." PLACE_ROW "))");
}

static enum status find_hidden(const struct sweep *sweep, struct error *err)
{
    OWNED(buf_free) struct buf sql = {0};
    buf_put_text(&sql, NEW_TABLE HIDDEN " AS ");
    if (sweep->with_deletes.count > 0)
        TRY(deletes_put(scan_of(sweep->search, false), &sweep->with_deletes, &sql, err));
    else
        buf_put_text(&sql, "FROM " FOUND " LIMIT 0");
    return duckdb_run(sweep->search->db, buf_text(&sql), NULL, err);
}

static enum status find_matches(const struct sweep *sweep, const char *into,
                                const file_indexes *files, bool with_former, struct error *err)
{
    OWNED(buf_free) struct buf sql = {0};
    buf_printf(&sql, NEW_TABLE "%s AS SELECT " PLACE "%s", into,
               sweep->has_records ? ", " IDENTITY : "");
    TRY(search_put_from(sweep->search, files, with_former, &sql, err));
    buf_printf(&sql, " WHERE (%s\n)", sweep->search->condition);
    return duckdb_run(sweep->search->db, buf_text(&sql), NULL, err);
}

struct listing {
    const struct search *search;
    const char *why;
};

static enum status take_unreached(void *context, const struct view *cells, size_t count,
                                  struct error *err)
{
    (void)count;
    const struct listing *listing = context;
    int64_t index;
    if (!view_to_integer(cells[0], &index))
        return error_set(err, ERR_CORRUPT, "a row has no file");
    note_unreached(listing->search, listing->why, (size_t)index);
    return OK;
}

/* Lists the files that have any of these rows, but for the rows that go. */
static enum status list_unreached(const struct search *search, const char *why, const char *rows,
                                  struct error *err)
{
    OWNED(buf_free) struct buf sql = {0};
    buf_printf(&sql,
               "SELECT DISTINCT " PLACE_FILE "::VARCHAR FROM (%s) ANTI JOIN " FOUND " USING (" PLACE
               ") ANTI JOIN " EARLIER " USING (" PLACE ")",
               rows);
    return duckdb_run(search->db, buf_text(&sql),
                      &(struct result_sink){NULL, take_unreached, &(struct listing){search, why}},
                      err);
}

static enum status search_former(const struct sweep *sweep, struct error *err)
{
    TRY(find_matches(sweep, IN_FORMER, &sweep->former, true, err));
    OWNED(buf_free) struct buf sql = {0};
    buf_put_text(&sql, "INSERT INTO " FOUND " FROM " IN_FORMER " stored WHERE NOT ");
    put_is_live(sweep, &sql);
    TRY(duckdb_run(sweep->search->db, buf_text(&sql), NULL, err));
    return list_unreached(sweep->search, WHY_FORMER, "FROM " IN_FORMER, err);
}

/* An UPDATE may have made a row match, while its record and its earlier forms do not. It does not
 * go the other way: while the table shows the record as a row that does not match, only the forms
 * that match go. */
static enum status find_earlier(const struct sweep *sweep, struct error *err)
{
    OWNED(buf_free) struct buf sql = {0};
    buf_put_text(&sql, NEW_TABLE FORMS " AS SELECT *, (" PLACE ") IN (SELECT (" PLACE
                                       ") FROM " FOUND ") AS matches, ");
    put_is_live(sweep, &sql);
    buf_put_text(&sql, " AS is_live FROM (SELECT " PLACE ", " IDENTITY);
    TRY(search_put_from(sweep->search, &sweep->all, false, &sql, err));
    buf_put_text(&sql, " SEMI JOIN (SELECT " IDENTITY " FROM " FOUND " UNION ALL FROM " RECORDS
                       ") USING (" IDENTITY ")) stored; "
                       "INSERT INTO " RECORDS " SELECT " IDENTITY " FROM " FORMS " GROUP BY ALL "
                       "HAVING bool_or(is_live AND matches) OR NOT bool_or(is_live); "
                       "INSERT INTO " EARLIER " SELECT " PLACE " FROM " FORMS " SEMI JOIN " RECORDS
                       " USING (" IDENTITY ") WHERE NOT is_live AND NOT matches");
    return duckdb_run(sweep->search->db, buf_text(&sql), NULL, err);
}

/* A row that cannot be judged needs no judging if the table has its record unchanged. */
static enum status list_in_doubt(const struct sweep *sweep, struct error *err)
{
    OWNED(buf_free) struct buf sql = {0};
    buf_put_text(&sql, "SELECT " PLACE);
    TRY(search_put_from(sweep->search, &sweep->in_doubt, false, &sql, err));
    buf_put_text(&sql, " ANTI JOIN (SELECT " IDENTITY);
    TRY(search_put_from(sweep->search, &sweep->originals, false, &sql, err));
    buf_put_text(&sql, ") USING (" IDENTITY ")");
    return list_unreached(sweep->search, WHY_IN_DOUBT, buf_text(&sql), err);
}

static bool has_column(const struct schema *schema, int32_t id, const char *name)
{
    const struct field *field = schema_find(schema, view_text(name));
    return field != NULL && field->id == id;
}

/* Whether a topic has filled the table, even one that is deleted. */
static bool has_records(const struct schema *schema)
{
    return has_column(schema, 1, "_kafka_partition") && has_column(schema, 2, "_kafka_offset") &&
           has_column(schema, 4, "_ingested");
}

enum status search_files(const struct search *search, const struct map *searched, struct error *err)
{
    OWNED(sweep_free) struct sweep sweep = {search, has_records(search->schema)};
    OWNED(buf_free) struct buf some = {0};
    TRY(sort_files(&sweep, searched, err));
    TRY(find_matches(&sweep, FOUND, &sweep.usual, false, err));
    TRY(duckdb_run(search->db, NEW_TABLE EARLIER " AS SELECT " PLACE " FROM " FOUND " LIMIT 0",
                   NULL, err));
    if (sweep.former.count > 0) {
        TRY(find_hidden(&sweep, err));
        TRY(search_former(&sweep, err));
    }
    TRY(duckdb_get_text(search->db, "SELECT 'some' FROM " FOUND " LIMIT 1", &some, err));
    if (sweep.has_records && some.size > 0) {
        TRY(sweep.former.count > 0 ? OK : find_hidden(&sweep, err));
        TRY(find_earlier(&sweep, err));
    }
    return sweep.in_doubt.count > 0 ? list_in_doubt(&sweep, err) : OK;
}
