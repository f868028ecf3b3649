#include "cli/table.h"

#include "cli/commands.h"
#include "cli/progress.h"
#include "cli/time_flag.h"
#include "format/table_name.h"
#include "sql/partition.h"

void found_free(struct found *found)
{
    json_decref(found->listing);
    arena_free(&found->arena);
}

static enum status list(struct invocation *call, bool dropped, json_t **out, struct error *err)
{
    json_auto_t *query = dropped ? json_pack("{ss}", "dropped", "true") : NULL;
    return api_send(&call->api, &(struct api_request){"GET", API_PATH("tables"), query}, out, err);
}

/* The argument is NAMESPACE.TABLE, a table in the default namespace, or its topic. Any dot may be
 * part of a name. */
enum status find_named_table(struct invocation *call, bool dropped, struct found *found,
                             struct error *err)
{
    const char *text = call->arguments.items[0];
    TRY(list(call, dropped, &found->listing, err));
    for (const char *dot = text; !found->table.exists && (dot = strchr(dot, '.')) != NULL; dot++)
        found->table = lookup_listed(found->listing,
                                     arena_text(&found->arena, view_of(text, (size_t)(dot - text))),
                                     dot + 1, false);
    if (!found->table.exists)
        found->table = lookup_listed(found->listing, DEFAULT_NAMESPACE, text, true);
    if (!found->table.exists)
        return error_set(err, ERR_NOT_FOUND, "there is no %stable %s", dropped ? "dropped " : "",
                         text);
    return OK;
}

enum status work_on_table(struct invocation *call, struct table_ref table, const char *action,
                          const char *activity, const json_t *body, json_t **reply,
                          struct error *err)
{
    OWNED(progress_stop) struct progress progress = {.activity = activity};
    progress_start(&progress);
    struct api_request request = {"POST", API_PATH("tables", table.space, table.name, action),
                                  .body = body, .is_slow = true};
    return api_send(&call->api, &request, reply, err);
}

enum status run_table_list(struct invocation *call, struct error *err)
{
    bool dropped = flag_value(call, "dropped") != NULL;
    OWNED(found_free) struct found found = {0};
    TRY(list(call, dropped, &found.listing, err));
    json_t *tables = json_object_get(found.listing, "tables");
    size_t i;
    json_t *table;
    json_array_foreach(tables, i, table) {
        json_set_text(table, "namespace",
                      lookup_dotted(&found.arena, json_get_text(table, "namespace")));
        if (dropped)
            json_set_time(table, "dropped", json_get_integer(table, "dropped-ms"));
        json_object_del(table, "dropped-ms");
    }
    print_objects(call->format, tables,
                  dropped ? NAMES("namespace", "name", "dropped", "rows", "bytes")
                          : NAMES("namespace", "name"));
    return OK;
}

static json_t *describe_columns(const json_t *schema)
{
    json_t *columns = json_array();
    size_t i;
    json_t *field;
    json_array_foreach(json_object_get(schema, "fields"), i, field) {
        OWNED(buf_free) struct buf type = {0};
        types_put(json_object_get(field, "type"), &type);
        json_array_append_new(columns, json_pack("{sO? so sO? sO*}", "column",
                                                 json_object_get(field, "name"), "type",
                                                 json_lossy_string(buf_view(&type)), "required",
                                                 json_object_get(field, "required"), "comment",
                                                 json_object_get(field, "doc")));
    }
    return columns;
}

/* Our output spells with underscores what Iceberg spells with hyphens. */
static void copy_members(json_t *to, const json_t *from, const char *const *keys)
{
    for (; *keys != NULL; keys++) {
        OWNED(mem_release) char *key = mem_text(*keys);
        for (char *at = key; (at = strchr(at, '_')) != NULL;)
            *at = '-';
        json_t *value = json_object_get(from, key);
        int64_t number; /* a snapshot's summary has them as text */
        if (json_is_string(value) && view_to_integer(json_view(value), &number) &&
            strcmp(key, "topic") != 0)
            json_set_integer(to, *keys, number);
        else
            json_object_set(to, *keys, value ? value : json_null());
    }
}

enum status run_table_describe(struct invocation *call, struct error *err)
{
    const char *const *members = NAMES(
        "table", "topic", "rows", "files", "delete_files", "bytes", "history_bytes", "snapshots",
        "snapshot_id", "partitioned_by", "location", "uuid", "lock", "properties", "warnings");
    OWNED(found_free) struct found found = {0};
    OWNED(schema_free) struct schema schema = {0};
    OWNED(buf_free) struct buf partitioning = {0};
    json_auto_t *about = NULL;
    TRY(find_named_table(call, false, &found, err));
    TRY(api_call(&call->api, "GET", API_PATH("tables", found.table.space, found.table.name), NULL,
                 &about, err));
    TRY(schema_from_json(json_object_get(about, "schema"), &schema, err));
    partition_put(json_object_get(json_object_get(about, "spec"), "fields"), &schema,
                  &partitioning);

    json_auto_t *table = json_object();
    copy_members(table, about, members);
    if (json_object_get(about, "lock") == NULL)
        json_object_del(table, "lock");
    json_set_text(table, "table", lookup_full_name(&found.arena, found.table));
    json_set_text(table, "partitioned_by", buf_text(&partitioning));
    json_object_set_new(table, "columns", describe_columns(json_object_get(about, "schema")));
    print_members(call->format, table, members);
    if (call->format == OUTPUT_TABLE) {
        putchar('\n');
        print_objects(call->format, json_object_get(table, "columns"),
                      NAMES("column", "type", "required", "comment"));
    }
    return OK;
}

enum status run_table_history(struct invocation *call, struct error *err)
{
    OWNED(found_free) struct found found = {0};
    json_auto_t *history = NULL;
    TRY(find_named_table(call, false, &found, err));
    TRY(api_call(&call->api, "GET",
                 API_PATH("tables", found.table.space, found.table.name, "history"), NULL, &history,
                 err));
    json_auto_t *rows = json_array();
    size_t i;
    json_t *snapshot;
    json_array_foreach(json_object_get(history, "snapshots"), i, snapshot) {
        json_t *row = json_object();
        copy_members(row, snapshot, NAMES("snapshot_id", "parent_snapshot_id", "current", "refs"));
        json_set_time(row, "time", json_get_integer(snapshot, "timestamp-ms"));
        copy_members(row, json_object_get(snapshot, "summary"),
                     NAMES("operation", "added_records", "deleted_records", "total_records",
                           "added_data_files", "deleted_data_files"));
        json_array_append_new(rows, row);
    }
    print_objects(call->format, rows,
                  NAMES("snapshot_id", "time", "operation", "added_records", "deleted_records",
                        "total_records", "refs"));
    return OK;
}

enum status run_table_undrop(struct invocation *call, struct error *err)
{
    OWNED(found_free) struct found found = {0};
    TRY(find_named_table(call, true, &found, err));
    const char *name = flag_value(call, "as");
    json_auto_t *body = json_object();
    if (name != NULL)
        json_set_text(body, "as", name);
    TRY(api_call(&call->api, "POST",
                 API_PATH("tables", found.table.space, found.table.name, "undrop"), body, NULL,
                 err));
    found.table.name = name ? name : found.table.name;
    json_auto_t *result = json_object();
    json_set_text(result, "undropped", lookup_full_name(&found.arena, found.table));
    print_members(call->format, result, NAMES("undropped"));
    return OK;
}

/* With no namespace, a name is in the default one. The last dot ends the namespace. */
static json_t *identifier_of(const char *text)
{
    json_t *levels = json_array();
    struct view rest = view_text(text);
    struct view part = view_split(&rest, '.');
    for (; rest.data != NULL; part = view_split(&rest, '.'))
        json_array_append_new(levels, json_lossy_string(part));
    if (json_array_size(levels) == 0)
        json_array_append_new(levels, json_string(DEFAULT_NAMESPACE));
    return json_pack("{so so}", "namespace", levels, "name", json_lossy_string(part));
}

enum status run_table_clone(struct invocation *call, struct error *err)
{
    OWNED(found_free) struct found found = {0};
    json_auto_t *body = json_pack("{so so*}", "to", identifier_of(call->arguments.items[1]),
                                  "snapshot", snapshot_choice(flag_value(call, "snapshot")));
    json_auto_t *reply = NULL;
    TRY(find_named_table(call, false, &found, err));
    TRY(work_on_table(call, found.table, "clone", "cloning", body, &reply, err));
    struct table_ref clone = {json_get_text(reply, "namespace"), json_get_text(reply, "name")};
    json_auto_t *result = json_object();
    json_set_text(result, "table", lookup_full_name(&found.arena, clone));
    copy_members(result, reply, NAMES("rows", "files", "bytes", "warnings"));
    print_members(call->format, result, NAMES("table", "rows", "files", "bytes", "warnings"));
    return OK;
}
