#include "cli/commands.h"
#include "cli/progress.h"
#include "client/kafka.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_BYTES MIB
/* What a batch of one record adds to it, at most. */
#define BATCH_OVERHEAD_BYTES ((size_t)BATCH_HEADER_BYTES + 16)

struct loading {
    struct producer *producer;
    struct progress progress;
    size_t line_max_bytes;
    bool as_is; /* --input lines was given */
    int64_t line;
    struct buf pending;
};

static void loading_free(struct loading *loading)
{
    progress_stop(&loading->progress);
    producer_close(&loading->producer);
    buf_free(&loading->pending);
}

static enum status check_format(const char *path, const char *input, struct error *err)
{
    static const char *const others[] = {".csv", ".tsv", ".json", ".parquet", ".gz", ".zst"};
    const char *ending = strrchr(path, '.');
    for (size_t i = 0; input == NULL && ending != NULL && i < COUNT_OF(others); i++)
        if (strcasecmp(ending, others[i]) == 0)
            return error_set(err, ERR_UNSUPPORTED,
                             "%s: %s input is not supported in this version; if it is text, "
                             "--input lines sends each line unchanged",
                             path, others[i] + 1);
    return OK;
}

/* Checks every file before anything is created or sent. */
static enum status check_inputs(struct invocation *call, int64_t *total_bytes, struct error *err)
{
    const char *input = flag_value(call, "input");
    if (input != NULL &&
        (!strcmp(input, "json") || !strcmp(input, "csv") || !strcmp(input, "parquet")))
        return error_set(err, ERR_UNSUPPORTED,
                         "%s input is not supported in this version; only lines is", input);
    if (input != NULL && strcmp(input, "lines") != 0)
        return usage_error(call, err, "--input must be lines, json, csv or parquet");
    for (size_t i = 1; i < call->arguments.count; i++) {
        const char *path = call->arguments.items[i];
        struct stat info;
        if (strcmp(path, "-") == 0)
            continue;
        if (stat(path, &info) != 0 || access(path, R_OK) != 0)
            return error_from_errno(err, errno, "cannot read %s", path);
        if (S_ISDIR(info.st_mode))
            return error_from_errno(err, EISDIR, "cannot read %s", path);
        TRY(check_format(path, input, err));
        *total_bytes += info.st_size;
    }
    return OK;
}

static enum status ensure_topic(struct api *api, const char *name, size_t *line_max_bytes,
                                struct error *err)
{
    json_auto_t *topic = NULL;
    enum status status = api_call(api, "GET", API_PATH("topics", name), NULL, &topic, err);
    if (status == ERR_NOT_FOUND) {
        json_auto_t *body =
            json_pack("{si s{ss}}", "partitions", 1, "settings", "table.enable", "true");
        json_set_text(body, "name", name);
        status = api_call(api, "POST", API_PATH("topics"), body, &topic, err);
    }
    if (status == ERR_EXISTS)
        status = api_call(api, "GET", API_PATH("topics", name), NULL, &topic, err);
    size_t batch_max = (size_t)json_get_integer(topic, "max_message_bytes");
    *line_max_bytes = batch_max - MIN(batch_max, BATCH_OVERHEAD_BYTES);
    return status;
}

static enum status check_length(const struct loading *loading, size_t size, struct error *err)
{
    if (size <= loading->line_max_bytes)
        return OK;
    return error_set(err, ERR_TOO_LARGE,
                     "line %" PRId64 " is longer than the %zu bytes that max.message.bytes allows",
                     loading->line + 1, loading->line_max_bytes);
}

/* PowerShell redirects into UTF-16. Cut at each newline byte, it would be a table of noise. */
static enum status check_encoding(struct view start, struct error *err)
{
    if (view_starts_with(start, view_text("\xff\xfe")) ||
        view_starts_with(start, view_text("\xfe\xff")))
        return error_set(err, ERR_INVALID,
                         "this is UTF-16; convert it to UTF-8, or give --input lines to send its "
                         "bytes unchanged");
    return OK;
}

static enum status send_line(struct loading *loading, struct view line, struct error *err)
{
    TRY(check_length(loading, line.size, err));
    loading->line++;
    loading->progress.records++;
    return producer_send(loading->producer, line, err);
}

static enum status send_lines(struct loading *loading, int fd, struct error *err)
{
    struct buf *pending = &loading->pending;
    loading->line = 0;
    pending->size = 0;
    for (ssize_t got; (got = read(fd, buf_reserve(pending, READ_BYTES), READ_BYTES)) != 0;) {
        if (got < 0)
            return error_from_errno(err, errno, "cannot read");
        loading->progress.bytes += got;
        pending->size += (size_t)got;
        struct view rest = buf_view(pending);
        if (loading->line == 0 && !loading->as_is)
            TRY(check_encoding(rest, err));
        struct view line = view_split(&rest, '\n');
        for (; rest.data != NULL; line = view_split(&rest, '\n'))
            TRY(send_line(loading, line, err));
        TRY(check_length(loading, line.size, err));
        memmove(pending->data, line.data, pending->size = line.size);
        TRY(producer_send(loading->producer, (struct view){0}, err));
    }
    return pending->size > 0 ? send_line(loading, buf_view(pending), err) : OK;
}

static enum status send_file(struct loading *loading, const char *path, struct error *err)
{
    bool piped = strcmp(path, "-") == 0;
    int fd = piped ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_from_errno(err, errno, "cannot read %s", path);
    enum status status = send_lines(loading, fd, err);
    if (!piped)
        close(fd);
    return status == OK ? OK : error_prefix(err, "%s", piped ? "standard input" : path);
}

enum status run_produce(struct invocation *call, struct error *err)
{
    const char *topic = call->arguments.items[0];
    OWNED(loading_free) struct loading loading = {.progress.activity = "producing"};
    loading.as_is = flag_value(call, "input") != NULL;
    TRY(check_inputs(call, &loading.progress.total_bytes, err));
    TRY(ensure_topic(&call->api, topic, &loading.line_max_bytes, err));
    TRY(producer_open(json_get_text(call->api.status, "kafka"), topic, loading.line_max_bytes,
                      &loading.producer, err));
    if (call->arguments.count > 1 || !isatty(STDIN_FILENO))
        progress_start(&loading.progress);
    enum status status = call->arguments.count == 1 ? send_file(&loading, "-", err) : OK;
    for (size_t i = 1; i < call->arguments.count && status == OK; i++)
        status = send_file(&loading, call->arguments.items[i], err);
    enum status flushed = producer_flush(loading.producer, status == OK ? err : &(struct error){0});
    progress_stop(&loading.progress);

    int64_t stored = producer_stored(loading.producer);
    if (status != OK || flushed != OK)
        return error_prefix(err, "stopped with %" PRId64 " records stored", stored);
    json_auto_t *result = json_pack("{ss sI}", "topic", topic, "records", (json_int_t)stored);
    if (call->format == OUTPUT_TABLE)
        printf("Stored %" PRId64 " record%s in %s.\n", stored, stored == 1 ? "" : "s", topic);
    else
        print_members(call->format, result, (const char *const[]){"topic", "records", NULL});
    return OK;
}
