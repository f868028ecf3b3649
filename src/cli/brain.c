#include "cli/brain.h"

#include "base/text_file.h"
#include "cli/table.h"
#include "cli/time_flag.h"
#include "sql/workload.h"

#include <stdio.h>

#define WORKLOAD_MAX_BYTES (16 * MIB)

/* For people, after a blank line. */
static void print_section(const char *title)
{
    printf("\n%s\n", title);
}

static void print_layout(const json_t *layout)
{
    if (layout == NULL)
        return;
    print_section("Layout");
    OWNED(vec_free) VEC(const char *) members = {0};
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)layout, name, value)
        if (!json_is_array(value))
            vec_push(&members, name);
    vec_push(&members, NULL);
    print_members(OUTPUT_TABLE, layout, members.items);
    size_t i;
    json_array_foreach(json_object_get(layout, "tree"), i, value) {
        fputs(i == 0 ? "\n" : "", stdout);
        print_lines(json_view(value));
        putchar('\n');
    }
}

static void warn_of_statement(const char *which, const char *warning)
{
    print_problem("warning: %s: %s", which, warning);
}

static enum status add_workload(struct invocation *call, struct table_ref table, json_t *body,
                                struct error *err)
{
    const char *path = flag_value(call, "workload");
    if (path == NULL)
        return OK;
    OWNED(buf_free) struct buf sql = {0};
    OWNED(session_close) struct session session = {.api = &call->api, .warn = warn_of_statement};
    json_auto_t *filters = NULL;
    TRY(text_file_read(path, WORKLOAD_MAX_BYTES, &sql, err));
    TRY(session_open(&session, err));
    TRY(workload_from_sql(&session, table, buf_view(&sql), &filters, err));
    json_object_set(body, "workload", filters);
    return OK;
}

enum status run_brain_optimize(struct invocation *call, struct error *err)
{
    OWNED(found_free) struct found found = {0};
    json_auto_t *body = json_pack("{sb}", "dry_run", flag_value(call, "dry-run") != NULL);
    json_auto_t *reply = NULL;
    TRY(find_named_table(call, false, &found, err));
    TRY(add_workload(call, found.table, body, err));
    TRY(work_on_table(call, found.table, "optimize", "optimizing", body, &reply, err));
    print_members(
        call->format, reply,
        NAMES("files_removed", "files_added", "bytes_removed", "bytes_added", "warnings"));
    if (call->format != OUTPUT_TABLE)
        return OK;
    print_layout(json_object_get(reply, "layout"));
    if (flag_value(call, "dry-run") != NULL)
        print_section("This was a dry run, so nothing has changed.");
    return OK;
}

static void print_list(const char *title, const json_t *objects, const char *const *columns)
{
    if (json_array_size(objects) == 0)
        return;
    print_section(title);
    print_objects(OUTPUT_TABLE, objects, columns);
}

enum status run_brain_explain(struct invocation *call, struct error *err)
{
    OWNED(found_free) struct found found = {0};
    json_auto_t *reply = NULL;
    TRY(find_named_table(call, false, &found, err));
    TRY(api_call(&call->api, "GET",
                 API_PATH("tables", found.table.space, found.table.name, "brain"), NULL, &reply,
                 err));
    json_t *decisions = json_object_get(reply, "decisions");
    const char *const *columns = NAMES("time", "action", "by", "partition", "files_removed",
                                       "files_added", "bytes_added", "reason");
    size_t i;
    json_t *decision;
    json_array_foreach(decisions, i, decision)
        json_set_time(decision, "time", json_get_integer(decision, "time_ms"));
    if (call->format == OUTPUT_CSV)
        print_objects(call->format, decisions, columns);
    else
        print_members(call->format, reply,
                      NAMES("table", "background", "files", "block_utilisation_percent"));
    if (call->format != OUTPUT_TABLE)
        return OK;
    print_layout(json_object_get(reply, "layout"));
    print_list("Partitions with small files", json_object_get(reply, "partitions"),
               NAMES("partition", "small_files", "action", "reason"));
    print_list("Recent decisions", decisions, columns);
    return OK;
}
