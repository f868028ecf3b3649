#include "sql/erase.h"

#include "base/map.h"
#include "format/parser.h"
#include "format/text.h"
#include "sql/scan.h"

#include <errno.h>
#include <sys/mman.h>

/* What tells a record from all others, even from those of an earlier topic of its name. */
#define IDENTITY "_kafka_partition, _kafka_offset, _ingested"
#define RECORDS "_streamlake_records"
#define FOUND "_streamlake_found"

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
    json_t *receipt;
    struct map searched; /* the paths of files with no match left */
    json_t *log_offsets; /* where each stream's search goes on */
    struct arena arena;

    /* Of the round under way. */
    json_t *plan;
    struct schema schema;
    int64_t found;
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

static bool has_topics(const struct erasure *erasure)
{
    return json_array_size(json_object_get(erasure->plan, "topics")) > 0;
}

/* Appends "FROM" these files of a plan, under the table's name. */
static enum status put_from(const struct erasure *erasure, const json_t *plan,
                            const file_indexes *files, struct buf *sql, struct error *err)
{
    struct scan scan = {plan, &erasure->schema, true,
                        json_is_true(json_object_get(plan, "by-name"))};
    buf_put_text(sql, " FROM (");
    TRY(scan_put_stored(scan, "files", files, sql, err));
    buf_put_text(sql, ") ");
    sql_put_name(sql, erasure->table.name);
    return OK;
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

static enum status send_rows(struct erasure *erasure, struct error *err)
{
    json_auto_t *reply = NULL;
    if (!erasure->dry_run && erasure->file >= 0)
        TRY(post(erasure, "rows", erasure->request, NULL, &reply, err));
    size_t i;
    const json_t *path;
    json_array_foreach(json_object_get(reply, "written"), i, path)
        if (!erasure->is_cut_short)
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
    erasure->found++;
    count(erasure,
          json_text_is(file, "place", "table")       ? "table_rows"
          : json_text_is(file, "place", "snapshots") ? "snapshot_rows"
                                                     : "stream_rows",
          1);
    return OK;
}

/* An UPDATE or a retype may have made a row match, while its record and its earlier forms do not.
 * It does not go the other way: a row that was changed so as not to match stays in the table. */
static enum status find_originals(struct erasure *erasure, const file_indexes *earlier,
                                  struct error *err)
{
    struct duckdb *db = erasure->session->db;
    OWNED(buf_free) struct buf sql = {0};
    TRY(duckdb_get_text(db, "SELECT 'some' FROM " FOUND " LIMIT 1", &sql, err));
    if (sql.size == 0)
        return OK;
    sql.size = 0;
    TRY(duckdb_run(db, "INSERT INTO " RECORDS " SELECT " IDENTITY " FROM " FOUND, NULL, err));
    buf_put_text(&sql, "INSERT INTO " FOUND " SELECT " PLACE_FILE ", " PLACE_ROW ", " IDENTITY);
    TRY(put_from(erasure, erasure->plan, earlier, &sql, err));
    buf_put_text(&sql, " SEMI JOIN " RECORDS " USING (" IDENTITY ")");
    return duckdb_run(db, buf_text(&sql), NULL, err);
}

/* Fills FOUND. */
static enum status search_files(struct erasure *erasure, struct error *err)
{
    OWNED(vec_free) file_indexes fresh = {0};
    OWNED(vec_free) file_indexes earlier = {0};
    const json_t *files = json_object_get(erasure->plan, "files");
    size_t i;
    const json_t *file;
    json_array_foreach(files, i, file) {
        if (map_get(&erasure->searched, json_view(json_object_get(file, "path"))) == NULL)
            vec_push(&fresh, i);
        if (json_is_true(json_object_get(file, "held")) || !json_text_is(file, "place", "table"))
            vec_push(&earlier, i);
    }
    OWNED(buf_free) struct buf sql = {0};
    buf_printf(&sql,
               "CREATE OR REPLACE TEMP TABLE " FOUND " AS SELECT " PLACE_FILE ", " PLACE_ROW "%s",
               has_topics(erasure) ? ", " IDENTITY : "");
    TRY(put_from(erasure, erasure->plan, &fresh, &sql, err));
    buf_printf(&sql, " WHERE (%s\n)", erasure->condition);
    TRY(duckdb_run(erasure->session->db, buf_text(&sql), NULL, err));
    if (has_topics(erasure))
        TRY(find_originals(erasure, &earlier, err));
    vec_each(index, &fresh)
        map_put(&erasure->searched,
                json_view(json_object_get(json_array_get(files, *index), "path")), erasure);
    return OK;
}

static enum status list_files(struct erasure *erasure, struct error *err)
{
    json_decref(erasure->plan);
    erasure->plan = NULL;
    schema_free(&erasure->schema);
    erasure->schema = (struct schema){0};
    TRY(post(erasure, "list", NULL, NULL, &erasure->plan, err));
    note_unreached(erasure, json_object_get(erasure->plan, "unreached"));
    return schema_from_json(json_object_get(erasure->plan, "schema"), &erasure->schema, err);
}

static enum status erase_from_files(struct erasure *erasure, struct error *err)
{
    for (int attempt = 1;; attempt++) {
        TRY(list_files(erasure, err));
        if (search_files(erasure, err) == OK)
            break;
        /* A snapshot may expire, and its files go, at any moment. */
        if (attempt == ROUNDS_MAX || strstr(err->message, "HTTP") == NULL)
            return err->code;
    }
    erasure->found = 0;
    start_request(erasure, json_pack("{s[]}", "files"));
    TRY(duckdb_run(erasure->session->db,
                   "SELECT file::VARCHAR, place::VARCHAR FROM (SELECT DISTINCT " PLACE_FILE
                   ", " PLACE_ROW " FROM " FOUND ") found(file, place) ORDER BY file, place",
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
    TRY(put_from(erasure, plan, &(file_indexes){&(size_t){0}, 1}, &sql, err));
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
                   "CREATE TEMP TABLE " RECORDS
                   " (_kafka_partition INTEGER, _kafka_offset BIGINT, _ingested TIMESTAMPTZ)",
                   NULL, err));
    for (int round = 0; round < ROUNDS_MAX; round++) {
        TRY(erase_from_files(erasure, err));
        if (round > 0 && erasure->found == 0)
            return OK;
        TRY(erase_from_log(erasure, err));
        if (erasure->dry_run)
            return OK;
    }
    json_append_text(json_object_get(erasure->receipt, "unreached"),
                     "matching records that keep arriving", "stop their source, and erase again");
    return OK;
}

enum status sql_erase(struct session *session, struct table_ref table, const char *condition,
                      bool dry_run, json_t **receipt, struct error *err)
{
    OWNED(erasure_free) struct erasure erasure = {session, table, NULL, dry_run, .log_offsets = json_object()};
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
        return dry_run || erasure.searched.count + (size_t)erasure.found == 0
                   ? status
                   : error_prefix(err, "the erasure is not finished; run it again");
    note_unreached(&erasure, json_object_get(reply, "unreached"));
    *receipt = json_incref(erasure.receipt);
    return OK;
}
