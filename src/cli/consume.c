/* `consume`: prints a topic's records. It joins no group, and commits nothing. */
#include "base/clock.h"
#include "cli/commands.h"
#include "cli/progress.h"
#include "cli/time_flag.h"
#include "client/kafka.h"
#include "format/text.h"
#include "sql/cell.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

static const char *const columns[] = {"partition", "offset",     "timestamp",    "key",
                                      "value",     "key_base64", "value_base64", NULL};

#define TOPIC_CHECK_MS (2 * SECOND_MS)

enum {
    FROM_BEGINNING = -1,
    FROM_END = -2,
};

struct printing {
    struct printer printer;
    struct progress progress;
    struct api *api;
    const json_t *topic; /* as it was described at the start */
    int64_t checked_ms;
    int64_t from_offset; /* negative unless --from is an offset */
};

static void printing_finish(struct printing *printing)
{
    progress_stop(&printing->progress);
    printer_finish(&printing->printer);
}

static json_t *base64_of(struct view bytes)
{
    OWNED(buf_free) struct buf text = {0};
    put_base64(bytes, &text);
    return json_lossy_string(buf_view(&text));
}

static void set_bytes(json_t *object, const char *name, const char *base64_name, struct view bytes)
{
    if (bytes.data == NULL)
        json_object_set_new(object, name, json_null());
    else if (utf8_is_valid(bytes))
        json_object_set_new(object, name, json_lossy_string(bytes));
    else
        json_object_set_new(object, base64_name, base64_of(bytes));
}

/* librdkafka waits in silence for a deleted topic, and would go on in the middle of a new one of
 * that name. A server that cannot be reached may be restarting, so that is no failure. */
static enum status check_topic(struct printing *printing, struct error *err)
{
    if (steady_ms() - printing->checked_ms < TOPIC_CHECK_MS)
        return OK;
    const char *name = json_get_text(printing->topic, "name");
    json_auto_t *now = NULL;
    enum status status = api_call(printing->api, "GET", API_PATH("topics", name), NULL, &now, err);
    printing->checked_ms = steady_ms();
    if (status == ERR_NOT_FOUND ||
        (status == OK &&
         !json_equal(json_object_get(now, "id"), json_object_get(printing->topic, "id"))))
        return error_set(err, ERR_NOT_FOUND, "topic %s was deleted", name);
    return OK;
}

static enum status print_record(void *context, int32_t partition, const struct record *record,
                                struct error *err)
{
    struct printing *printing = context;
    if (record == NULL || ferror(stdout))
        return output_flush(err) == OK ? check_topic(printing, err) : err->code;
    /* An offset past the end cannot be fetched, so reading began before it. */
    if (record->offset < printing->from_offset)
        return OK;
    printing->progress.records++;
    printing->progress.bytes += (int64_t)record->value.size;
    if (printing->printer.format == OUTPUT_TABLE) {
        if (record->value.size > 0)
            fwrite(record->value.data, 1, record->value.size, stdout);
        putchar('\n');
        return OK;
    }
    json_auto_t *object =
        json_pack("{si sI sI}", "partition", partition, "offset", (json_int_t)record->offset,
                  "timestamp", (json_int_t)record->timestamp);
    set_bytes(object, "key", "key_base64", record->key);
    set_bytes(object, "value", "value_base64", record->value);
    printer_object(&printing->printer, object, columns);
    return OK;
}

/* Sets `*offset` or the plan's start time. */
static enum status parse_from(struct invocation *call, int64_t *offset, struct consume_plan *plan,
                              struct error *err)
{
    const char *from = flag_value(call, "from");
    if (from != NULL && view_to_integer(view_text(from), offset) && *offset >= 0)
        return OK;
    *offset = from != NULL && strcasecmp(from, "end") == 0 ? FROM_END : FROM_BEGINNING;
    if (from == NULL || strcasecmp(from, "beginning") == 0 || *offset == FROM_END ||
        parse_time(from, &plan->start_time_ms))
        return OK;
    return usage_error(call, err,
                       "--from must be beginning, end, an offset, or a time such as "
                       "2026-03-31T08:00:00Z, not '%s'",
                       from);
}

static int64_t choose_start(const json_t *partition, int64_t offset)
{
    int64_t start = json_get_integer(partition, "start");
    int64_t end = json_get_integer(partition, "end");
    if (offset >= 0 && offset < start)
        print_problem("warning: partition %" PRId64 " starts at offset %" PRId64
                      "; earlier records are gone",
                      json_get_integer(partition, "partition"), start);
    return offset == FROM_END ? end : MAX(start, MIN(offset, end));
}

enum status run_consume(struct invocation *call, struct error *err)
{
    OWNED(printing_finish) struct printing printing = {.printer.format = call->format,
                                      .progress.activity = "consuming"};
    struct consume_plan plan = {
        .api = &call->api,
        .topic = call->arguments.items[0],
        .start_time_ms = -1,
        .visit = print_record,
        .context = &printing,
    };
    TRY(parse_from(call, &printing.from_offset, &plan, err));
    json_auto_t *topic = NULL;
    TRY(api_call(&call->api, "GET", API_PATH("topics", plan.topic), NULL, &topic, err));
    printing.api = &call->api;
    printing.topic = topic;
    printing.checked_ms = steady_ms();
    OWNED(vec_free) VEC(int64_t) starts = {0};
    OWNED(vec_free) VEC(int64_t) ends = {0};
    size_t i;
    json_t *partition;
    json_array_foreach(json_object_get(topic, "offsets"), i, partition) {
        vec_push(&ends, json_get_integer(partition, "end"));
        vec_push(&starts, choose_start(partition, printing.from_offset));
    }
    plan.partitions = (int32_t)starts.count;
    plan.starts = starts.items;
    plan.ends = flag_value(call, "follow") ? NULL : ends.items;
    if (call->format != OUTPUT_TABLE)
        printer_object_header(&printing.printer, columns);
    if (!isatty(STDOUT_FILENO) && plan.ends != NULL)
        progress_start(&printing.progress);
    return consume(&plan, err);
}
