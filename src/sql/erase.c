#include "sql/erase.h"

#include "base/map.h"
#include "format/parser.h"
#include "format/text.h"
#include "sql/erase_search.h"

#include <errno.h>
#include <sys/mman.h>

enum {
    ROUNDS_MAX = 12,
    REQUEST_FILES = 256,
    REQUEST_NUMBERS = 500000, /* two for each run of rows */
};

struct erasure {
    struct session *session;
    struct table_ref table;
    const char *condition;
    bool dry_run;
    bool has_begun; /* to change things */
    json_t *receipt;
    struct map searched; /* the paths of files with no match left */
    json_t *log_offsets; /* where each stream's search goes on */
    struct arena arena;

    /* Of the round under way. */
    json_t *plan;
    struct schema schema;
    json_t *doubts;  /* sentences on the files that it could not judge */
    bool defers;     /* it takes only earlier forms, and leaves the matching rows to the next */
    json_t *request; /* files with their rows, or the offsets in one stream */
    json_t *ranges;  /* within the request, of the file in hand */
    int64_t file;
    size_t numbers;
    bool is_cut_short;
};

static void erasure_free(struct erasure *erasure)
{
    json_decref(erasure->receipt);
    map_free(&erasure->searched);
    json_decref(erasure->log_offsets);
    arena_free(&erasure->arena);
    json_decref(erasure->plan);
    schema_free(&erasure->schema);
    json_decref(erasure->request);
    json_decref(erasure->doubts);
}

static enum status post(struct erasure *erasure, const char *action, const json_t *body,
                        FILE *download, json_t **reply, struct error *err)
{
    json_auto_t *empty = json_object();
    struct table_ref table = erasure->table;
    struct api_request request = {
        "POST", API_PATH("tables", table.space, table.name, "erase", action),
        .body = body ? body : empty, .is_slow = true, .download = download};
    return api_send(erasure->session->api, &request, reply, err);
}

static void count(struct erasure *erasure, const char *what, int64_t more)
{
    json_set_integer(erasure->receipt, what, json_get_integer(erasure->receipt, what) + more);
}

static void add_once(json_t *list, json_t *item)
{
    size_t i;
    const json_t *known;
    json_array_foreach(list, i, known)
        if (json_equal(known, item))
            return;
    json_array_append(list, item);
}

static void note_unreached(struct erasure *erasure, const json_t *sentences)
{
    size_t i;
    json_t *sentence;
    json_array_foreach(sentences, i, sentence)
        add_once(json_object_get(erasure->receipt, "unreached"), sentence);
}

static struct search search_in(const struct erasure *erasure, const json_t *plan)
{
    return (struct search){erasure->session->db, plan,
                           &erasure->schema,     erasure->table.name,
                           erasure->condition,   erasure->doubts};
}

static int64_t number_of(struct view cell)
{
    int64_t number;
    return view_to_integer(cell, &number) ? number : -1;
}

/* Numbers come in order. */
static void add_to_ranges(json_t *ranges, int64_t number)
{
    json_t *end = json_array_get(ranges, json_array_size(ranges) - 1);
    if (end != NULL && json_integer_value(end) == number) {
        json_integer_set(end, number + 1);
        return;
    }
    json_array_append_new(ranges, json_integer(number));
    json_array_append_new(ranges, json_integer(number + 1));
}

static void start_request(struct erasure *erasure, json_t *request)
{
    json_decref(erasure->request);
    erasure->request = request;
    erasure->numbers = 0;
    erasure->file = -1;
    erasure->is_cut_short = false;
}

/* Whether the next round can pass over this one's files. The receipt has the last one's doubts. */
static bool settles_files(const struct erasure *erasure)
{
    return !erasure->defers && json_array_size(erasure->doubts) == 0;
}

static enum status send_rows(struct erasure *erasure, struct error *err)
{
    json_auto_t *reply = NULL;
    if (!erasure->dry_run && erasure->file >= 0)
        TRY(post(erasure, "rows", erasure->request, NULL, &reply, err));
    size_t i;
    const json_t *path;
    json_array_foreach(json_object_get(reply, "written"), i, path)
        if (!erasure->is_cut_short && settles_files(erasure))
            map_put(&erasure->searched, json_view(path), erasure);
    json_array_foreach(json_object_get(reply, "shared"), i, path)
        json_append_text(json_object_get(erasure->receipt, "unreached"),
                         "a file that another table has too, or that gc.enabled=false keeps",
                         json_string_value(path));
    start_request(erasure, json_pack("{s[]}", "files"));
    return OK;
}

static enum status take_row(void *context, const struct view *cells, size_t cell_count,
                            struct error *err)
{
    (void)cell_count;
    struct erasure *erasure = context;
    int64_t index = number_of(cells[0]);
    const json_t *file = json_array_get(json_object_get(erasure->plan, "files"), (size_t)index);
    if (index != erasure->file) {
        erasure->numbers += erasure->file >= 0 ? json_array_size(erasure->ranges) : 0;
        if (json_array_size(json_object_get(erasure->request, "files")) == REQUEST_FILES ||
            erasure->numbers >= REQUEST_NUMBERS)
            TRY(send_rows(erasure, err));
        erasure->file = index;
        erasure->ranges = json_array();
        json_array_append_new(
            json_object_get(erasure->request, "files"),
            json_pack("{sO so}", "path", json_object_get(file, "path"), "rows", erasure->ranges));
        map_remove(&erasure->searched, json_view(json_object_get(file, "path")));
        count(erasure, "files", 1);
    }
    /* The next round takes the rest. */
    erasure->is_cut_short |= json_array_size(erasure->ranges) >= (size_t)4 * REQUEST_NUMBERS;
    if (erasure->is_cut_short && !erasure->dry_run)
        return OK;
    if (!erasure->is_cut_short)
        add_to_ranges(erasure->ranges, number_of(cells[1]));
    count(erasure,
          json_text_is(file, "place", "table")       ? "table_rows"
          : json_text_is(file, "place", "snapshots") ? "snapshot_rows"
                                                     : "stream_rows",
          1);
    return OK;
}

static enum status list_files(struct erasure *erasure, struct error *err)
{
    json_decref(erasure->plan);
    erasure->plan = NULL;
    schema_free(&erasure->schema);
    erasure->schema = (struct schema){0};
    json_auto_t *body = json_pack("{sb}", "erases", !erasure->dry_run);
    TRY(post(erasure, "list", body, NULL, &erasure->plan, err));
    note_unreached(erasure, json_object_get(erasure->plan, "unreached"));
    return schema_from_json(json_object_get(erasure->plan, "schema"), &erasure->schema, err);
}

static enum status find_rows(struct erasure *erasure, bool *has_any, struct error *err)
{
    for (int attempt = 1;; attempt++) {
        TRY(list_files(erasure, err));
        json_array_clear(erasure->doubts);
        struct search search = search_in(erasure, erasure->plan);
        if (search_files(&search, &erasure->searched, err) == OK)
            break;
        /* A snapshot may expire, and its files go, at any moment. */
        if (attempt == ROUNDS_MAX || strstr(err->message, "HTTP") == NULL)
            return err->code;
    }
    struct duckdb *db = erasure->session->db;
    OWNED(buf_free) struct buf some = {0};
    TRY(duckdb_get_text(db, "SELECT 'some' FROM " EARLIER " LIMIT 1", &some, err));
    erasure->defers = some.size > 0 && !erasure->dry_run;
    TRY(duckdb_get_text(db, "SELECT 'some' FROM " FOUND " LIMIT 1", &some, err));
    *has_any = some.size > 0;
    return OK;
}

static enum status erase_from_files(struct erasure *erasure, struct error *err)
{
    size_t i;
    const json_t *file;
    json_array_foreach(json_object_get(erasure->plan, "files"), i, file)
        if (settles_files(erasure))
            map_put(&erasure->searched, json_view(json_object_get(file, "path")), erasure);
    start_request(erasure, json_pack("{s[]}", "files"));
    OWNED(buf_free) struct buf sql = {0};
    buf_printf(&sql,
               "SELECT file::VARCHAR, place::VARCHAR FROM (FROM " EARLIER
               " UNION SELECT " PLACE_FILE ", " PLACE_ROW " FROM " FOUND
               " WHERE %s) found(file, place) ORDER BY file, place",
               erasure->defers ? "false" : "true");
    TRY(duckdb_run(erasure->session->db, buf_text(&sql),
                   &(struct result_sink){NULL, take_row, erasure}, err));
    return send_rows(erasure, err);
}

static enum status send_records(struct erasure *erasure, struct error *err)
{
    if (!erasure->dry_run && json_array_size(erasure->ranges) > 0)
        TRY(post(erasure, "records", erasure->request, NULL, NULL, err));
    json_array_clear(erasure->ranges);
    return OK;
}

static enum status take_record(void *context, const struct view *cells, size_t cell_count,
                               struct error *err)
{
    (void)cell_count;
    struct erasure *erasure = context;
    add_to_ranges(erasure->ranges, number_of(cells[0]));
    count(erasure, "log_records", 1);
    return json_array_size(erasure->ranges) < REQUEST_NUMBERS ? OK : send_records(erasure, err);
}

static void close_file(FILE **file)
{
    if (*file != NULL)
        fclose(*file);
}

/* A file that no disk has. */
static enum status open_memory_file(FILE **out, struct error *err)
{
    *out = fdopen(memfd_create("streamlake-erase", MFD_CLOEXEC), "w+");
    return *out ? OK : error_from_errno(err, errno, "make a file in memory");
}

/* Splits the reply into its line of JSON and its Parquet file. */
static enum status fetch_page(struct erasure *erasure, json_t **head, FILE **parquet,
                              struct error *err)
{
    OWNED(mem_release) char *bytes = NULL;
    size_t size = 0;
    OWNED(close_file) FILE *download = open_memstream(&bytes, &size);
    if (download == NULL)
        return error_from_errno(err, errno, "make a file in memory");
    TRY(post(erasure, "log", erasure->request, download, NULL, err));
    fflush(download);
    struct view rest = view_of(bytes, size);
    *head = json_from_view(view_split(&rest, '\n'));
    if (*head == NULL || rest.data == NULL)
        return error_set(err, ERR_CORRUPT, "the server's page of the log makes no sense");
    TRY(open_memory_file(parquet, err));
    if (fwrite(rest.data, 1, rest.size, *parquet) != rest.size || fflush(*parquet) != 0)
        return error_from_errno(err, errno, "write a file in memory");
    return OK;
}

static enum status search_page(struct erasure *erasure, json_t *schema, FILE *parquet,
                               struct error *err)
{
    json_auto_t *plan = json_pack("{s[{so si}] s{sO}}", "files", "path",
                                  json_sprintf("/proc/self/fd/%d", fileno(parquet)), "schema-id", 0,
                                  "schemas", "0", schema);
    OWNED(buf_free) struct buf sql = {0};
    buf_put_text(&sql, "SELECT _kafka_offset::VARCHAR AS _streamlake_text");
    struct search search = search_in(erasure, plan);
    TRY(search_put_from(&search, &(file_indexes){&(size_t){0}, 1}, false, &sql, err));
    buf_printf(&sql,
               " WHERE (%s\n) OR (" IDENTITY ") IN (SELECT (" IDENTITY ") FROM " RECORDS
               " WHERE _kafka_offset NOTNULL) ORDER BY _kafka_offset",
               erasure->condition);
    return duckdb_run(erasure->session->db, buf_text(&sql),
                      &(struct result_sink){NULL, take_record, erasure}, err);
}

/* As far as the stream reached when its search began. */
static enum status erase_from_stream(struct erasure *erasure, const char *topic, int64_t partition,
                                     struct error *err)
{
    const char *name = arena_printf(&erasure->arena, "%s/%lld", topic, (long long)partition);
    erasure->ranges = json_array();
    start_request(erasure, json_pack("{ss sI so}", "topic", topic, "partition",
                                     (json_int_t)partition, "offsets", erasure->ranges));
    int64_t offset = json_get_integer(erasure->log_offsets, name);
    for (int64_t end = INT64_MAX, before = -1; offset < end && offset > before;) {
        json_auto_t *head = NULL;
        OWNED(close_file) FILE *parquet = NULL;
        json_set_integer(erasure->request, "offset", before = offset);
        TRY(fetch_page(erasure, &head, &parquet, err));
        if (json_object_get(head, "schema") != NULL)
            TRY(search_page(erasure, json_object_get(head, "schema"), parquet, err));
        TRY(send_records(erasure, err));
        offset = json_get_integer(head, "next-offset");
        end = MIN(end, json_get_integer(head, "end"));
    }
    json_set_integer(erasure->log_offsets, name, offset);
    return OK;
}

static enum status erase_from_log(struct erasure *erasure, struct error *err)
{
    size_t i;
    const json_t *topic;
    json_array_foreach(json_object_get(erasure->plan, "topics"), i, topic) {
        add_once(json_object_get(erasure->receipt, "topics"), json_object_get(topic, "name"));
        for (int64_t partition = 0; partition < json_get_integer(topic, "partitions"); partition++)
            TRY(erase_from_stream(erasure, json_get_text(topic, "name"), partition, err));
    }
    return OK;
}

static enum status run_rounds(struct erasure *erasure, struct error *err)
{
    /* The pages of the log all have one path. */
    TRY(duckdb_run(erasure->session->db,
                   "SET parquet_metadata_cache = false; SET enable_external_file_cache = false; "
                   "CREATE TEMP TABLE IF NOT EXISTS " RECORDS
                   " (_kafka_partition INTEGER, _kafka_offset BIGINT, _ingested TIMESTAMPTZ)",
                   NULL, err));
    for (int round = 0; round < ROUNDS_MAX; round++) {
        bool has_any = false;
        TRY(find_rows(erasure, &has_any, err));
        if (round > 0 && !has_any)
            return OK;
        erasure->has_begun = !erasure->dry_run;
        TRY(erase_from_log(erasure, err));
        TRY(erase_from_files(erasure, err));
        if (erasure->dry_run)
            return OK;
    }
    json_append_text(json_object_get(erasure->receipt, "unreached"),
                     "matching records that keep arriving", "stop their source, and erase again");
    return OK;
}

/* `*ending` gets the reply to the last request. */
static enum status erase_table(struct session *session, struct table_ref table,
                               const char *condition, bool dry_run, json_t **receipt,
                               json_t **ending, struct error *err)
{
    OWNED(erasure_free) struct erasure erasure = {
        session, table, NULL, dry_run, .log_offsets = json_object(), .doubts = json_array()};
    struct parser parser = {view_text(condition), &erasure.arena};
    if (!utf8_is_valid(parser.rest))
        return error_set(err, ERR_INVALID, "the condition is not UTF-8 text");
    TRY(parser_expression(&parser, NULL, &erasure.condition, err));
    TRY(parser_expect_end(&parser, err));
    erasure.receipt = json_pack("{ss sb s[] si si si si si s[]}", "table",
                                lookup_full_name(&erasure.arena, table), "dry_run", dry_run,
                                "topics", "table_rows", 0, "snapshot_rows", 0, "stream_rows", 0,
                                "log_records", 0, "files", 0, "unreached");
    json_auto_t *reply = NULL;
    enum status status = run_rounds(&erasure, err);
    if (status != OK)
        (void)!post(&erasure, "unlist", NULL, NULL, NULL, &(struct error){0});
    else
        status = post(&erasure, dry_run ? "unlist" : "purge", NULL, NULL, &reply, err);
    if (status != OK)
        return erasure.has_begun ? error_prefix(err, "the erasure is not finished; run it again")
                                 : status;
    note_unreached(&erasure, erasure.doubts);
    *receipt = json_incref(erasure.receipt);
    *ending = json_incref(reply);
    return OK;
}

/* A clone is a table of its own, so it is only searched. */
static void search_clone(struct session *session, const json_t *clone, const char *condition,
                         json_t *unreached)
{
    struct table_ref table = {json_get_text(clone, "namespace"), json_get_text(clone, "name"),
                              true};
    OWNED(arena_free) struct arena arena = {0};
    json_auto_t *receipt = NULL;
    json_auto_t *ending = NULL;
    struct error err;
    const char *what =
        arena_printf(&arena, "a table related by cloning: %s", lookup_full_name(&arena, table));
    if (erase_table(session, table, condition, true, &receipt, &ending, &err) != OK) {
        json_append_text(unreached, arena_printf(&arena, "%s, which could not be searched", what),
                         err.message);
        return;
    }
    bool has_doubts = json_array_size(json_object_get(receipt, "unreached")) > 0;
    if (json_get_integer(receipt, "files") + json_get_integer(receipt, "log_records") > 0 ||
        has_doubts)
        json_array_append_new(unreached,
                              json_sprintf("%s, which %s matching records; erase there too", what,
                                           has_doubts ? "may have" : "has"));
}

enum status sql_erase(struct session *session, struct table_ref table, const char *condition,
                      bool dry_run, json_t **receipt, struct error *err)
{
    json_auto_t *ending = NULL;
    TRY(erase_table(session, table, condition, dry_run, receipt, &ending, err));
    json_t *unreached = json_object_get(*receipt, "unreached");
    size_t i;
    json_t *item;
    json_array_foreach(json_object_get(ending, "unreached"), i, item)
        add_once(unreached, item);
    json_array_foreach(json_object_get(ending, "clones"), i, item)
        search_clone(session, item, condition, unreached);
    return OK;
}
