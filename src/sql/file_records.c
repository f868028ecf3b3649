#include "sql/file_records.h"

#include "format/json_token.h"
#include "format/json_tree.h"
#include "format/parquet_precision.h"
#include "format/record_batch.h"
#include "sql/cell.h"

#include <ctype.h>
#include <inttypes.h>

#define JSON_BUFFER_MIN_BYTES (16 * MIB)

struct reading {
    const struct record_sink *sink;
    int64_t records;
    struct buf record;
    struct json_tree tree;
    struct csv_types *types;
};

static void reading_free(struct reading *reading)
{
    buf_free(&reading->record);
    vec_free(&reading->tree);
}

enum status record_too_long(const char *place, int64_t number, size_t max_bytes, struct error *err)
{
    return error_set(err, ERR_TOO_LARGE,
                     "%s %" PRId64 " is longer than the %zu bytes that max.message.bytes allows",
                     place, number, max_bytes);
}

static enum status give(struct reading *reading, struct view record, struct error *err)
{
    const struct record_sink *sink = reading->sink;
    reading->records++;
    if (record.size > sink->max_bytes)
        return record_too_long("record", reading->records, sink->max_bytes, err);
    return sink->take ? sink->take(sink->context, record, err) : OK;
}

static struct view on_one_line(struct view json, struct buf *room)
{
    if (memchr(json.data, '\n', json.size) == NULL && memchr(json.data, '\r', json.size) == NULL)
        return json;
    room->size = 0;
    const uint8_t *end = json.data + json.size;
    for (const uint8_t *at = json.data; at < end; at++) {
        const uint8_t *last = *at == '"' ? json_string_end(at + 1, end) : at;
        last = last ? last : end - 1;
        if (!isspace(*at))
            buf_put(room, at, (size_t)(last + 1 - at));
        at = last;
    }
    return buf_view(room);
}

/* DuckDB lets NaN and a comma before a bracket pass, and the table would then get only text. */
static enum status take_json(void *context, const struct view *cells, size_t count,
                             struct error *err)
{
    (void)count;
    struct reading *reading = context;
    if (reading->sink->take == NULL && json_opens_object(cells[0]) &&
        json_tree_parse(cells[0], SIZE_MAX, &reading->tree, err) == ERR_INVALID)
        return ERR_INVALID;
    return give(reading, on_one_line(cells[0], &reading->record), err);
}

static enum status malformed(const struct whole_file *whole, const uint8_t *at, const char *why,
                             struct error *err)
{
    return error_set(err, ERR_INVALID, "line %" PRId64 " is not JSON: %s",
                     whole_file_line_of(whole, at), why);
}

/* DuckDB's messages have no line, or a wrong one, so jansson looks for the fault, value by value.
 * It leaves `err` alone if it finds none. */
static enum status locate_fault(const struct whole_file *whole, struct error *err)
{
    struct view rest = view_trim(whole->bytes);
    bool in_array = rest.data[0] == '[';
    for (rest = view_trim(view_from(rest, in_array)); rest.size > 0;) {
        json_error_t fault;
        json_auto_t *value = json_loadb((const char *)rest.data, MIN(rest.size, INT32_MAX),
                                        JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK |
                                            JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL,
                                        &fault);
        if (value == NULL)
            return malformed(whole, rest.data + MAX(fault.position, 1) - 1, fault.text, err);
        const uint8_t *last = rest.data + fault.position - 1;
        rest = view_trim(view_from(rest, (size_t)fault.position));
        if (in_array && rest.size > 0 && rest.data[0] != ',' && rest.data[0] != ']')
            return malformed(whole, last, "',' or ']' expected", err);
        if (in_array && rest.size > 0) {
            in_array = rest.data[0] == ',';
            rest = view_trim(view_from(rest, 1));
        }
    }
    if (in_array)
        return malformed(whole, whole->bytes.data + whole->bytes.size - 1,
                         "the file ends before its array does", err);
    return err->code;
}

enum status json_records(struct job *job, const struct whole_file *whole,
                         const struct record_sink *sink, struct error *err)
{
    struct view text = view_trim(whole->bytes);
    if (text.size == 0)
        return OK;
    OWNED(reading_free) struct reading reading = {sink};
    bool is_array = text.data[0] == '[';
    const char *sql = arena_printf(
        &job->arena,
        "SELECT json::VARCHAR FROM read_json_objects(%s, format = '%s', maximum_object_size = %zu)",
        whole->path, is_array ? "auto" : "unstructured",
        MAX(2 * sink->max_bytes, JSON_BUFFER_MIN_BYTES));
    enum status status =
        duckdb_run(job->session->db, sql, &(struct result_sink){NULL, take_json, &reading}, err);
    if (status == OK && is_array && text.data[text.size - 1] != ']')
        status = error_set(err, ERR_INVALID, "something follows the array");
    return status == ERR_INVALID && sink->take == NULL ? locate_fault(whole, err) : status;
}

static enum status take_csv(void *context, const struct csv_row *row, struct error *err)
{
    struct reading *reading = context;
    if (reading->sink->take == NULL) {
        csv_types_survey(reading->types, row);
        return OK;
    }
    reading->record.size = 0;
    csv_types_put(reading->types, row, &reading->record);
    if (reading->record.size > reading->sink->max_bytes)
        return record_too_long("line", csv_row_line(row), reading->sink->max_bytes, err);
    return give(reading, buf_view(&reading->record), err);
}

enum status csv_records(struct job *job, const struct whole_file *whole,
                        const struct csv_file *file, struct csv_types *types,
                        const struct record_sink *sink, struct error *err)
{
    OWNED(reading_free) struct reading reading = {sink, .types = types};
    csv_types_begin(types, file);
    return csv_read(job, whole, file, take_csv, &reading, err);
}

static enum status take_parquet(void *context, struct cell row, struct error *err)
{
    struct reading *reading = context;
    reading->record.size = 0;
    cell_put_json(row, NULLS_WRITTEN, &reading->record);
    return give(reading, buf_view(&reading->record), err);
}

enum status parquet_records(struct job *job, const struct whole_file *whole,
                            const struct record_sink *sink, struct error *err)
{
    struct view magic = view_text("PAR1");
    if (!view_starts_with(whole->bytes, magic))
        return error_set(err, ERR_INVALID, "this is not a Parquet file");
    if (!view_equal(view_from(whole->bytes, whole->bytes.size - magic.size), magic))
        return error_set(err, ERR_INVALID, "the Parquet file is cut short");
    if (sink->take == NULL)
        TRY(parquet_check_precision(whole->bytes, err));
    OWNED(reading_free) struct reading reading = {sink};
    return cells_query(job->session->db,
                       arena_printf(&job->arena, "FROM read_parquet(%s) %s", whole->path,
                                    sink->take ? "" : "LIMIT 0"),
                       take_parquet, &reading, err);
}
