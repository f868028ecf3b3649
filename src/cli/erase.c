#include "cli/erase.h"

#include "base/clock.h"
#include "cli/progress.h"
#include "cli/table.h"
#include "cli/time_flag.h"
#include "sql/erase.h"

#define COUNTS                                                                          \
    "table", "time", "dry_run", "topics", "table_rows", "snapshot_rows", "stream_rows", \
        "log_records", "files"
#define OUT_OF_REACH                                                                               \
    "backups; copies in other tables, topics and clients; the blocks that a file system or an S3 " \
    "store keeps of deleted files"

static void print_receipt(const struct invocation *call, const json_t *receipt)
{
    if (call->format != OUTPUT_TABLE) {
        print_members(call->format, receipt, NAMES(COUNTS, "unreached", "never_reached"));
        return;
    }
    print_members(call->format, receipt, NAMES(COUNTS));
    OWNED(buf_free) struct buf lines = {0};
    size_t i;
    const json_t *sentence;
    json_array_foreach(json_object_get(receipt, "unreached"), i, sentence)
        buf_printf(&lines, "Not reached: %s\n", json_string_value(sentence));
    buf_put_text(&lines, "Never reached: " OUT_OF_REACH "\n");
    print_lines(buf_view(&lines));
}

/* From standard input, it is in no shell's history and no list of processes. */
static void read_condition(const char *given, struct buf *out)
{
    if (strcmp(given, "-") != 0)
        buf_put_text(out, given);
    else
        for (size_t size; (size = fread(buf_reserve(out, 4 * KIB), 1, 4 * KIB, stdin)) > 0;)
            out->size += size;
}

enum status run_erase(struct invocation *call, struct error *err)
{
    OWNED(buf_free) struct buf condition = {0};
    if (flag_value(call, "where") != NULL)
        read_condition(flag_value(call, "where"), &condition);
    if (view_trim(buf_view(&condition)).size == 0 || strlen(buf_text(&condition)) != condition.size)
        return usage_error(call, err, "--where must give a condition, such as \"user_id = 7\"");
    bool dry_run = flag_value(call, "dry-run") != NULL;
    OWNED(found_free) struct found found = {0};
    OWNED(session_close) struct session session = {.api = &call->api};
    OWNED(progress_stop) struct progress progress = {.activity = dry_run ? "searching" : "erasing"};
    json_auto_t *receipt = NULL;
    TRY(find_named_table(call, false, &found, err));
    TRY(session_open(&session, err));
    progress_start(&progress);
    TRY(sql_erase(&session, found.table, buf_text(&condition), dry_run, &receipt, err));
    progress_stop(&progress);
    json_set_time(receipt, "time", clock_now_ms(&system_clock));
    json_set_text(receipt, "never_reached", OUT_OF_REACH);
    print_receipt(call, receipt);
    if (dry_run || json_array_size(json_object_get(receipt, "unreached")) == 0)
        return OK;
    return error_set(err, ERR_UNAVAILABLE,
                     "the erasure could not reach everything; see the receipt");
}
