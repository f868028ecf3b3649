/* `produce`. Lines are sent as they are read. JSON, CSV and Parquet files are all checked first, so
 * that a malformed one stores nothing, and makes no topic. */
#include "cli/commands.h"
#include "cli/produce_lines.h"
#include "cli/progress.h"
#include "cli/target.h"
#include "client/kafka.h"
#include "sql/lookup.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* In the order of --input's choices. The first two are lines. */
enum input_kind {
    INPUT_LINES,
    INPUT_TEXT,
    INPUT_JSON,
    INPUT_CSV,
    INPUT_PARQUET,
};

struct load {
    const char *path;
    enum input_kind kind;
    bool can_reopen;
    struct whole_file whole;
    struct csv_file csv;
};

struct loading {
    struct invocation *call;
    VEC(struct load) loads;
    bool kind_is_given;
    struct csv_options csv;
    struct csv_types types;
    struct session session;
    struct job job;
    struct record_sink sink;
    struct producer *producer;
    struct progress progress;
    bool counts_records; /* in the progress's bytes, rather than what was read */
};

static void loading_free(struct loading *loading)
{
    progress_stop(&loading->progress);
    producer_close(&loading->producer);
    session_close(&loading->session);
    vec_each(load, &loading->loads)
        whole_file_close(&load->whole);
    vec_free(&loading->loads);
    csv_types_free(&loading->types);
    json_decref(loading->job.kept);
    arena_free(&loading->job.arena);
}

static bool matches(const char *path, const char *pattern)
{
    return fnmatch(pattern, path, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

#define PACKED "@(.gz|.gzip|.zst|.zstd)"

static enum input_kind kind_of(const char *path)
{
    return matches(path, "*.json?(" PACKED ")")         ? INPUT_JSON
           : matches(path, "*.@(csv|tsv)?(" PACKED ")") ? INPUT_CSV
           : matches(path, "*.parquet?(" PACKED ")")    ? INPUT_PARQUET
                                                        : INPUT_LINES;
}

static enum status parse_choice(struct invocation *call, const char *flag,
                                const char *const *choices, const char *spelled, size_t *out,
                                struct error *err)
{
    const char *given = flag_value(call, flag);
    for (*out = 0; choices[*out] != NULL; ++*out)
        if (given == NULL || strcmp(given, choices[*out]) == 0)
            return OK;
    return usage_error(call, err, "--%s must be %s", flag, spelled);
}

static enum status parse_csv_flags(struct loading *loading, struct error *err)
{
    struct invocation *call = loading->call;
    const char *delimiter = flag_value(call, "delimiter");
    const char *skip = flag_value(call, "skip");
    const char *mark = flag_value(call, "decimal");
    if (delimiter != NULL && (!strcmp(delimiter, "tab") || !strcmp(delimiter, "\\t")))
        delimiter = "\t";
    if (delimiter != NULL && (strlen(delimiter) != 1 || strchr("\"\r\n", *delimiter) != NULL))
        return usage_error(call, err, "--delimiter must be one character, or tab");
    loading->csv = (struct csv_options){delimiter, -1, flag_value(call, "pad") != NULL};
    if (skip != NULL && (!view_to_integer(view_text(skip), &loading->csv.skip) || *skip == '-'))
        return usage_error(call, err, "--skip must be a number of lines");
    TRY(parse_choice(call, "decimal", NAMES(".", ","), ". or ,", &(size_t){0}, err));
    TRY(parse_choice(call, "date-order", NAMES("dmy", "mdy"), "dmy or mdy", &(size_t){0}, err));
    loading->types = (struct csv_types){mark ? *mark : '\0', flag_value(call, "date-order"),
                                        flag_value(call, "null")};
    return OK;
}

static enum status list_loads(struct loading *loading, struct error *err)
{
    struct invocation *call = loading->call;
    size_t kind;
    TRY(parse_choice(call, "input", NAMES("lines", "text", "json", "csv", "parquet"),
                     "lines, text, json, csv or parquet", &kind, err));
    loading->kind_is_given = flag_value(call, "input") != NULL;
    if (call->arguments.count == 1)
        vec_push(&call->arguments, "-");
    for (size_t i = 1; i < call->arguments.count; i++) {
        struct load load = {call->arguments.items[i]};
        load.kind = loading->kind_is_given ? (enum input_kind)kind : kind_of(load.path);
        struct stat info = {0};
        if (strcmp(load.path, "-") != 0 &&
            (stat(load.path, &info) != 0 || access(load.path, R_OK) != 0))
            return error_from_errno(err, errno, "cannot read %s", load.path);
        if (S_ISDIR(info.st_mode))
            return error_from_errno(err, EISDIR, "cannot read %s", load.path);
        load.can_reopen = S_ISREG(info.st_mode);
        loading->progress.total_bytes += info.st_size;
        vec_push(&loading->loads, load);
    }
    return OK;
}

static const char *title_of(const struct load *load)
{
    return strcmp(load->path, "-") == 0 ? "standard input" : load->path;
}

/* --input lines is for any bytes, so only a name can then say that they are compressed. */
static bool is_verbatim(const struct loading *loading, const struct load *load)
{
    return loading->kind_is_given && load->kind == INPUT_LINES;
}

static enum status open_input(struct loading *loading, const struct load *load, struct input **out,
                              struct error *err)
{
    bool is_text = load->kind != INPUT_PARQUET;
    struct input_options options = {
        .decompresses = !is_verbatim(loading, load) || matches(load->path, "*" PACKED),
        .encoding = is_text ? flag_value(loading->call, "encoding") : NULL,
        .follows_utf16_mark = is_text && load->kind != INPUT_LINES,
        .read_bytes = load->kind <= INPUT_TEXT ? &loading->progress.bytes : NULL,
    };
    return input_open(load->path, &options, out, err);
}

static enum status open_whole(struct loading *loading, struct load *load, struct error *err)
{
    if (load->whole.file != NULL)
        return OK;
    OWNED(input_close) struct input *input = NULL;
    TRY(open_input(loading, load, &input, err));
    TRY(whole_file_open(&load->whole, input, err));
    if (load->kind == INPUT_PARQUET)
        return OK;
    TRY(check_is_text(load->whole.bytes, err));
    return whole_file_make_text(&load->whole, loading->csv.delimiter, err);
}

static enum status read_whole(struct loading *loading, struct load *load, struct error *err)
{
    struct job *job = &loading->job;
    TRY(open_whole(loading, load, err));
    if (load->kind == INPUT_JSON)
        return json_records(job, &load->whole, &loading->sink, err);
    if (load->kind == INPUT_PARQUET)
        return parquet_records(job, &load->whole, &loading->sink, err);
    if (loading->sink.take == NULL) {
        struct csv_options options = loading->csv;
        if (options.delimiter == NULL && matches(load->path, "*.tsv?(" PACKED ")") &&
            memchr(load->whole.bytes.data, '\t', MIN(load->whole.bytes.size, MIB)) != NULL)
            options.delimiter = "\t";
        TRY(csv_inspect(job, &load->whole, &options, &load->csv, err));
    }
    return csv_records(job, &load->whole, &load->csv, &loading->types, &loading->sink, err);
}

/* A descriptor's name is used again for another file, so DuckDB must remember nothing by it. */
static enum status start_duckdb(struct loading *loading, struct error *err)
{
    if (loading->session.db != NULL)
        return OK;
    loading->job = (struct job){&loading->session, .kept = json_array()};
    TRY(duckdb_start(&loading->session.db, err));
    return job_execute(&loading->job, "SET enable_external_file_cache = false", err);
}

/* What a column is in the table decides what it is in the file. A user who may not read the table
 * can still produce. */
static void learn_table(struct loading *loading, const char *topic_name)
{
    struct error ignored;
    json_t *topic = NULL;
    json_t *table = NULL;
    if (job_send(&loading->job, &(struct api_request){"GET", API_PATH("topics", topic_name)},
                 &topic, &ignored) != OK)
        return;
    const char *name = json_get_text(topic, "table");
    const char *dot = name ? strrchr(name, '.') : NULL;
    if (dot == NULL)
        return;
    struct table_ref ref = {arena_text(&loading->job.arena, view_of(name, (size_t)(dot - name))),
                            dot + 1};
    if (lookup_load(&loading->job, ref, NULL, &table, &ignored) == OK)
        loading->types.table_fields = json_object_get(json_object_get(table, "schema"), "fields");
}

static enum status check_loads(struct loading *loading, struct error *err)
{
    bool knows_table = false;
    loading->sink.max_bytes = RECORD_MAX_BYTES;
    vec_each(load, &loading->loads) {
        if (load->kind <= INPUT_TEXT)
            continue;
        loading->progress.total_bytes = 0; /* DuckDB does not say how far it is */
        TRY(start_duckdb(loading, err));
        if (load->kind == INPUT_CSV && !knows_table)
            learn_table(loading, loading->call->arguments.items[0]);
        knows_table |= load->kind == INPUT_CSV;
        if (read_whole(loading, load, err) != OK)
            return error_prefix(err, "%s", title_of(load));
        if (load->csv.title_rows > 0 && loading->csv.skip < 0)
            print_problem("warning: %s: took %" PRId64 " line%s above the header for a title",
                          title_of(load), load->csv.title_rows,
                          load->csv.title_rows == 1 ? "" : "s");
        if (load->can_reopen && loading->loads.count > 1)
            whole_file_close(&load->whole);
    }
    json_auto_t *warnings = json_array();
    csv_types_settle(&loading->types, warnings);
    size_t i;
    json_t *warning;
    json_array_foreach(warnings, i, warning)
        print_problem("warning: %s", json_string_value(warning));
    return OK;
}

static enum status send_record(void *context, struct view record, struct error *err)
{
    struct loading *loading = context;
    loading->progress.records += record.data != NULL;
    if (loading->counts_records)
        loading->progress.bytes += (int64_t)record.size;
    return producer_send(loading->producer, record, err);
}

static enum status send_load(struct loading *loading, struct load *load, struct error *err)
{
    loading->counts_records = load->kind > INPUT_TEXT;
    if (load->kind > INPUT_TEXT) {
        TRY(read_whole(loading, load, err));
        whole_file_close(&load->whole);
        return OK;
    }
    bool is_json_lines =
        !loading->kind_is_given && matches(load->path, "*.@(jsonl|ndjson)?(" PACKED ")");
    OWNED(stray_lines_free) struct stray_lines strays = {0};
    struct line_rules rules = {is_verbatim(loading, load),
                               is_json_lines || load->kind == INPUT_TEXT, load->kind == INPUT_TEXT,
                               is_json_lines ? &strays : NULL};
    OWNED(input_close) struct input *input = NULL;
    TRY(open_input(loading, load, &input, err));
    TRY(send_lines(input, rules, &loading->sink, err));
    if (strays.count > 0)
        print_problem(
            "warning: %s: line %" PRId64
            " is not one JSON object, so it is stored as it is and fills no column (%" PRId64
            " such in all); --input json takes arrays and other line ends, and refuses malformed "
            "JSON",
            title_of(load), strays.first, strays.count);
    return OK;
}

static enum status send_loads(struct loading *loading, const char *name, struct error *err)
{
    struct api *api = &loading->call->api;
    json_auto_t *topic = NULL;
    TRY(target_ensure(api, name, true, &topic, err));
    loading->sink = (struct record_sink){target_record_max_bytes(topic), send_record, loading};
    TRY(producer_open(api, name, NULL, loading->sink.max_bytes, &loading->producer, err));
    enum status status = OK;
    vec_each(load, &loading->loads)
        if (status == OK && send_load(loading, load, err) != OK)
            status = error_prefix(err, "%s", title_of(load));
    struct error failure;
    return error_keep_first(status, producer_flush(loading->producer, &failure), &failure, err);
}

enum status run_produce(struct invocation *call, struct error *err)
{
    const char *topic = call->arguments.items[0];
    OWNED(loading_free) struct loading loading = {call, .session.api = &call->api,
                                    .progress.activity = "producing"};
    bool is_typed = call->arguments.count == 1 && isatty(STDIN_FILENO);
    TRY(parse_csv_flags(&loading, err));
    TRY(list_loads(&loading, err));
    enum status status = check_loads(&loading, err);
    if (status == OK && !is_typed)
        progress_start(&loading.progress);
    if (status == OK)
        status = send_loads(&loading, topic, err);
    progress_stop(&loading.progress);

    int64_t stored = loading.producer ? producer_stored(loading.producer) : 0;
    if (status != OK)
        return error_prefix(err, "stopped with %" PRId64 " records stored", stored);
    json_auto_t *result = json_pack("{ss sI}", "topic", topic, "records", (json_int_t)stored);
    if (call->format == OUTPUT_TABLE)
        printf("Stored %" PRId64 " record%s in %s.\n", stored, stored == 1 ? "" : "s", topic);
    else
        print_members(call->format, result, NAMES("topic", "records"));
    return OK;
}
