#include "access/admin/tables.h"

#include "access/http/guard.h"
#include "access/iceberg/handlers.h"
#include "access/iceberg/rest.h"
#include "convert/clone.h"
#include "object/record_lock.h"
#include "table/lifecycle.h"
#include "table/plan.h"

static int compare_names(const void *left, const void *right)
{
    const struct table *a = left;
    const struct table *b = right;
    int order = strcmp(a->name.space, b->name.space);
    order = order ? order : strcmp(a->name.name, b->name.name);
    return order ? order : (a->dropped_ms > b->dropped_ms) - (a->dropped_ms < b->dropped_ms);
}

static json_t *snapshot_id_of(int64_t id)
{
    return id == NO_SNAPSHOT ? json_null() : json_integer(id);
}

static json_t *summary_of(const struct table *table)
{
    return json_pack("{ss ss sI sI sI so*}", "namespace", table->name.space, "name",
                     table->name.name, "rows", (json_int_t)table->rows, "files",
                     (json_int_t)table->files, "bytes", (json_int_t)table->size_bytes, "dropped-ms",
                     table->dropped_ms ? json_integer(table->dropped_ms) : NULL);
}

enum status admin_list_tables(struct http_request *request, struct error *err)
{
    const struct admin_service *service = request->service;
    converter_create_tables(service->converter);
    OWNED(vec_free) struct table_list all = {0};
    TRY(catalog_all_tables(service->meta, &all, err));
    if (all.count > 0)
        qsort(all.items, all.count, sizeof *all.items, compare_names);
    bool dropped = view_is(http_query(request, "dropped"), "true");
    json_t *tables = json_array();
    vec_each(table, &all)
        if (!table->purging && (table->dropped_ms != 0) == dropped &&
            http_allows_table(request, RIGHT_DESCRIBE, &table->name))
            json_array_append_new(tables, summary_of(table));
    return http_reply_json(request, json_pack("{so}", "tables", tables));
}

static json_t *choice_in_query(struct http_request *request)
{
    static const char *const keys[] = {"snapshot-id", "timestamp-ms", "ref"};
    json_t *choice = json_object();
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        struct view text = http_query(request, keys[i]);
        int64_t number;
        if (text.data != NULL)
            json_object_set_new(choice, keys[i],
                                strcmp(keys[i], "ref") != 0 && view_to_integer(text, &number)
                                    ? json_integer(number)
                                    : json_lossy_string(text));
    }
    return choice;
}

static json_t *details_of(const struct plan *plan)
{
    const struct table *table = &plan->table;
    json_auto_t *outline = metadata_outline(table, plan->definition);
    json_t *details = summary_of(table);
    json_object_update_new(
        details,
        json_pack("{ss sI so si sI sI sI}", "uuid", uuid_format(table->uuid).text, "version",
                  (json_int_t)plan->state.version, "snapshot-id",
                  snapshot_id_of(plan->state.snapshot_id), "schema-id", plan->schema_id,
                  "delete-files", (json_int_t)table->delete_files, "history-bytes",
                  (json_int_t)table->history_bytes, "snapshots", (json_int_t)table->snapshots));
    json_set_integer(details, "erasures", table->erasures);
    static const char *const shown[] = {"location",          "format-version", "last-column-id",
                                        "last-partition-id", "properties",     "refs"};
    for (size_t i = 0; i < COUNT_OF(shown); i++)
        json_object_set(details, shown[i], json_object_get(outline, shown[i]));
    vec_each(spec, &plan->specs)
        if (spec->id == table->spec_id)
            json_object_set_new(details, "spec",
                                json_pack("{si sO}", "spec-id", spec->id, "fields", spec->fields));
    return details;
}

enum status admin_get_table(struct http_request *request, struct error *err)
{
    const struct admin_service *service = request->service;
    struct table_name name;
    struct table table;
    json_auto_t *warnings = json_array();
    json_auto_t *choice = choice_in_query(request);
    json_auto_t *schema = NULL;
    OWNED(plan_free) struct plan plan = {0};
    TRY(rest_table_name(request, &name, err));
    TRY(converter_load_table(service->converter, &name, request->connection, &table, warnings,
                             err));
    TRY(plan_open(&plan, service->tables, &table, choice, err));
    TRY(plan_get_schema(&plan, plan.schema_id, &schema, err));
    TRY(converter_warnings(service->converter, &table, warnings, err));
    OWNED(topic_release) struct topic *topic = converter_topic_of(service->converter, &table);
    struct record_lock lock;
    TRY(record_lock_get(&plan.reading, table.id, &lock, err));
    json_t *details = details_of(&plan);
    json_object_set_new(details, "lock",
                        record_lock_to_json(lock, clock_now_ms(service->tables->clock)));
    json_object_update_new(details, json_pack("{sO sO ss?}", "schema", schema, "warnings", warnings,
                                              "topic", topic ? topic_name(topic) : NULL));
    return http_reply_json(request, details);
}

struct history {
    int64_t current_id;
    json_t *refs;
    struct buf *out;
    size_t count;
    int64_t after_slot;
};

static bool put_snapshot(void *context, const struct snapshot *snapshot)
{
    struct history *history = context;
    if (snapshot->slot <= history->after_slot)
        return true;
    json_t *names = json_array();
    const char *name;
    json_t *ref;
    json_object_foreach(history->refs, name, ref)
        if (json_get_integer(ref, "snapshot-id") == snapshot->state.snapshot_id)
            json_array_append_new(names, json_string(name));
    json_auto_t *json = json_pack(
        "{sb so}", "current", snapshot->state.snapshot_id == history->current_id, "refs", names);
    json_object_update_missing_new(json, json_from_view(snapshot->text));
    buf_put_text(history->out, history->count++ ? "," : "");
    json_to_buf(json, history->out);
    return true;
}

/* If the snapshot is gone, all that are left count as later. */
static enum status scan_after(struct meta *meta, const struct table *table, int64_t id,
                              struct history *history, struct error *err)
{
    OWNED(batch_free) struct meta_batch reading = {.meta = meta};
    OWNED(arena_free) struct arena arena = {0};
    struct snapshot snapshot;
    enum status status = snapshot_get(&reading, table, id, &arena, &snapshot, err);
    if (status != OK && status != ERR_NOT_FOUND)
        return status;
    history->after_slot = status == OK ? snapshot.slot : INT64_MIN;
    return snapshots_scan(meta, table, put_snapshot, history, err);
}

/* With `after`, it is a follower's poll, which must be cheap, and so converts no topic's tail. */
enum status admin_table_history(struct http_request *request, struct error *err)
{
    const struct admin_service *service = request->service;
    struct table_name name;
    struct table table;
    json_auto_t *definition = NULL;
    TRY(rest_table_name(request, &name, err));
    int64_t after = NO_SNAPSHOT;
    bool polls = view_to_integer(http_query(request, "after"), &after);
    TRY(polls ? table_find(service->meta, &name, &table, err)
              : converter_load_table(service->converter, &name, request->connection, &table, NULL,
                                     err));
    TRY(table_get_definition(service->meta, &table, &definition, err));
    json_auto_t *outline = metadata_outline(&table, definition);
    struct history history = {table.snapshot_id, json_object_get(outline, "refs"), &request->reply};
    json_auto_t *head =
        json_pack("{ss si so}", "uuid", uuid_format(table.uuid).text, "schema-id", table.schema_id,
                  "snapshot-id", snapshot_id_of(table.snapshot_id));
    json_to_buf(head, &request->reply);
    request->reply.size--;
    buf_put_text(&request->reply, ",\"snapshots\":[");
    if (!polls || after != table.snapshot_id)
        TRY(scan_after(service->meta, &table, after, &history, err));
    buf_put_text(&request->reply, "]}");
    http_set_header(request, "Content-Type", "application/json");
    return OK;
}

enum status admin_commit_files(struct http_request *request, struct error *err)
{
    const struct admin_service *service = request->service;
    json_auto_t *body = NULL;
    TRY(http_json_body(request, &body, err));
    struct table_request change = {.requirements = json_object_get(body, "requirements"),
                                   .updates = json_object_get(body, "updates"),
                                   .files = body};
    TRY(rest_table_name(request, &change.name, err));
    TRY(rest_commit(request, service->converter, service->tables, &(struct transaction){&change, 1},
                    err));
    return http_reply_json(request, json_pack("{so sI sI sI}", "snapshot-id",
                                              snapshot_id_of(change.table.snapshot_id), "version",
                                              (json_int_t)change.table.version, "added-rows",
                                              (json_int_t)change.added_rows, "removed-rows",
                                              (json_int_t)change.removed_rows));
}

enum status admin_undrop_table(struct http_request *request, struct error *err)
{
    const struct admin_service *service = request->service;
    struct table_name name;
    struct table table;
    json_auto_t *body = NULL;
    TRY(rest_table_name(request, &name, err));
    TRY(http_json_body(request, &body, err));
    struct table_name as = name;
    struct view given = view_text(json_get_text(body, "as"));
    if (given.data != NULL && (given.size == 0 || !table_name_of(request->parts[0], given, &as)))
        return error_set(err, ERR_INVALID, "a table's name has 1 to %d bytes",
                         TABLE_NAME_MAX_BYTES);
    TRY(table_name_equal(&name, &as) ? http_require_table(request, RIGHT_CREATE, &name, err)
                                     : rest_require_move(request, &name, &as, err));
    TRY(table_undrop(service->tables, &name, &as, &table, err));
    return http_reply_json(request, summary_of(&table));
}

enum status admin_purge_table(struct http_request *request, struct error *err)
{
    const struct admin_service *service = request->service;
    struct table_name name;
    json_auto_t *body = NULL;
    TRY(rest_table_name(request, &name, err));
    TRY(http_json_body(request, &body, err));
    converter_create_tables(service->converter);
    enum status status = json_is_true(json_object_get(body, "dropped"))
                             ? ERR_NOT_FOUND
                             : table_drop(service->tables, &name, true, err);
    TRY(status == ERR_NOT_FOUND ? table_purge_dropped(service->tables, &name, err) : status);
    return http_reply_json(request, json_object());
}

enum status admin_clone_table(struct http_request *request, struct error *err)
{
    const struct admin_service *service = request->service;
    struct table_name name;
    struct table source;
    struct table clone;
    json_auto_t *body = NULL;
    json_auto_t *warnings = json_array();
    TRY(rest_table_name(request, &name, err));
    TRY(http_json_body(request, &body, err));
    struct clone_request asked = {&source, json_object_get(body, "snapshot")};
    if (asked.choice != NULL && !json_is_object(asked.choice))
        return error_set(err, ERR_INVALID, "snapshot must have a snapshot-id, timestamp-ms or ref");
    TRY(rest_identifier(json_object_get(body, "to"), &asked.name, err));
    TRY(http_require_table(request, RIGHT_CREATE, &asked.name, err));
    converter_create_tables(service->converter);
    TRY(converter_load_table(service->converter, &name, request->connection, &source, warnings,
                             err));
    TRY(clone_table(service->tables, &asked, &clone, err));
    json_t *reply = summary_of(&clone);
    json_object_set(reply, "warnings", warnings);
    return http_reply_json(request, reply);
}
