/* Server-side scan planning. A plan is complete at once, and the server keeps nothing of it: a page
 * that is not the last names a task, which holds the request and where to go on. */
#include "access/iceberg/handlers.h"
#include "table/plan.h"

enum {
    PAGE_FILES = 2000
};

struct page {
    struct plan plan;
    json_t *scan; /* the request */
    struct map stats_ids;
    json_t *tasks;
    json_t *delete_files;
    json_t *delete_numbers; /* by path */
    struct buf last_position;
    bool has_more;
};

static void page_free(struct page *page)
{
    plan_free(&page->plan);
    map_free(&page->stats_ids);
    json_decref(page->scan);
    json_decref(page->tasks);
    json_decref(page->delete_files);
    json_decref(page->delete_numbers);
    buf_free(&page->last_position);
}

static json_t *hex_of(struct view bytes)
{
    return bytes.data ? value_to_json(&(struct field){.type = TYPE_BINARY}, bytes) : NULL;
}

static json_t *count_of(int64_t count)
{
    return count >= 0 ? json_integer(count) : NULL;
}

static void add_metric(json_t *file, const char *name, int32_t field_id, json_t *value)
{
    if (value == NULL)
        return;
    if (json_object_get(file, name) == NULL)
        json_object_set_new(file, name, json_pack("{s[] s[]}", "keys", "values"));
    json_array_append_new(json_object_get(json_object_get(file, name), "keys"),
                          json_integer(field_id));
    json_array_append_new(json_object_get(json_object_get(file, name), "values"), value);
}

static json_t *describe_file(const struct page *page, const struct data_file *file)
{
    static const char *const contents[] = {"data", "position-deletes", "equality-deletes"};
    const struct partition_spec *spec;
    enum status status = specs_find(&page->plan.specs, file->spec_id, &spec, &(struct error){0});
    ASSERT(status == OK); /* the file was found through it */
    struct cursor order = cursor_of(file->sort_order);
    json_t *json = json_pack(
        "{ss so so si so sI sI so* so* so* so* so*}", "content", contents[file->content],
        "file-path", json_lossy_string(file->path), "file-format",
        json_lossy_string(file->format.data ? file->format : view_text("parquet")), "spec-id",
        file->spec_id, "partition", partition_to_json(spec, file->partition), "file-size-in-bytes",
        (json_int_t)file->size_bytes, "record-count", (json_int_t)file->rows, "split-offsets",
        varints_to_json(file->split_offsets), "equality-ids", varints_to_json(file->equality_ids),
        "sort-order-id", count_of(file->sort_order.data ? cursor_varint(&order) : -1),
        "key-metadata", hex_of(file->key_metadata), "referenced-data-file",
        file->referenced_path.data ? json_lossy_string(file->referenced_path) : NULL);
    vec_each(stats, &file->stats) {
        if (stats->field_id != DELETED_PATH_FIELD_ID &&
            map_get(&page->stats_ids, MAP_KEY(stats->field_id)) == NULL)
            continue;
        add_metric(json, "value-counts", stats->field_id, count_of(stats->values));
        add_metric(json, "null-value-counts", stats->field_id, count_of(stats->nulls));
        add_metric(json, "nan-value-counts", stats->field_id, count_of(stats->nans));
        add_metric(json, "lower-bounds", stats->field_id, hex_of(stats->lower));
        add_metric(json, "upper-bounds", stats->field_id, hex_of(stats->upper));
    }
    return json;
}

static json_t *number_of_delete_file(struct page *page, const struct data_file *file)
{
    const char *path = (const char *)file->path.data;
    if (json_object_getn(page->delete_numbers, path, file->path.size) == NULL) {
        json_object_setn_new_nocheck(page->delete_numbers, path, file->path.size,
                                     json_integer((json_int_t)json_array_size(page->delete_files)));
        json_array_append_new(page->delete_files, describe_file(page, file));
    }
    return json_object_getn(page->delete_numbers, path, file->path.size);
}

static bool add_task(void *context, const struct scan_task *task)
{
    struct page *page = context;
    page->has_more = json_array_size(page->tasks) == PAGE_FILES;
    if (page->has_more)
        return false;
    json_t *references = task->deletes.count ? json_array() : NULL;
    vec_each(deletes, &task->deletes)
        json_array_append(references, number_of_delete_file(page, *deletes));
    /* With none, Java would take every row to match. */
    json_t *residual = json_object_get(page->scan, "filter");
    json_array_append_new(page->tasks,
                          json_pack("{so so* sO}", "data-file", describe_file(page, task->file),
                                    "delete-file-references", references, "residual-filter",
                                    task->covered || residual == NULL ? json_true() : residual));
    page->last_position.size = 0;
    buf_put_view(&page->last_position, task->position);
    return true;
}

static enum status find_stats_fields(struct page *page, struct error *err)
{
    const json_t *names = json_object_get(page->scan, "stats-fields");
    OWNED(schema_free) struct schema schema = {0};
    if (json_array_size(names) > 0)
        TRY(table_load_schema(&page->plan.reading, &page->plan.table, page->plan.schema_id, &schema,
                              err));
    for (size_t i = 0; i < json_array_size(names); i++) {
        const struct field *field = schema_find(&schema, json_view(json_array_get(names, i)));
        if (field != NULL)
            map_put(&page->stats_ids, MAP_KEY(field->id), page);
    }
    return OK;
}

static enum status fill_page(struct page *page, json_t **reply, struct error *err)
{
    page->tasks = json_array();
    page->delete_files = json_array();
    page->delete_numbers = json_object();
    TRY(find_stats_fields(page, err));
    TRY(plan_run(&page->plan, json_object_get(page->scan, "filter"),
                 json_is_false(json_object_get(page->scan, "case-sensitive")), add_task, page,
                 err));
    *reply =
        json_pack("{sO sO}", "file-scan-tasks", page->tasks, "delete-files", page->delete_files);
    if (!page->has_more)
        return OK;
    json_auto_t *next = plan_bookmark(&page->plan, buf_view(&page->last_position));
    json_object_update_missing(next, page->scan);
    OWNED(buf_free) struct buf text = {0};
    json_to_buf(next, &text);
    json_object_set_new(*reply, "plan-tasks", json_pack("[s]", buf_text(&text)));
    return OK;
}

static enum status open_scan(struct page *page, struct tables *tables, const struct table *table,
                             struct error *err)
{
    const json_t *start = json_object_get(page->scan, "start-snapshot-id");
    bool incremental = json_is_integer(start);
    json_t *id = json_object_get(page->scan, incremental ? "end-snapshot-id" : "snapshot-id");
    if (incremental &&
        (!json_is_integer(id) || json_is_integer(json_object_get(page->scan, "snapshot-id"))))
        return error_set(err, ERR_INVALID,
                         "start-snapshot-id needs end-snapshot-id, and no snapshot-id");
    json_auto_t *choice = json_pack("{sO*}", "snapshot-id", id);
    if (plan_open(&page->plan, tables, table, choice, err) != OK)
        return err->code = err->code == ERR_NOT_FOUND ? ERR_INVALID : err->code;
    if (!json_is_true(json_object_get(page->scan, "use-snapshot-schema")))
        page->plan.schema_id = table->schema_id;
    page->plan.after_snapshot_id = incremental ? json_integer_value(start) : NO_SNAPSHOT;
    return OK;
}

enum status rest_plan_scan(struct http_request *request, struct error *err)
{
    OWNED(page_free) struct page page = {0};
    struct table_name name;
    struct table table;
    json_t *reply = NULL;
    TRY(rest_table_name(request, &name, err));
    TRY(http_json_body(request, &page.scan, err));
    TRY(table_find(rest_tables(request)->meta, &name, &table, err));
    TRY(open_scan(&page, rest_tables(request), &table, err));
    TRY(fill_page(&page, &reply, err));
    json_set_text(reply, "status", "completed");
    json_set_text(reply, "plan-id", uuid_format(uuid_random()).text);
    return http_reply_json(request, reply);
}

enum status rest_fetch_tasks(struct http_request *request, struct error *err)
{
    OWNED(page_free) struct page page = {0};
    struct table_name name;
    struct table table;
    json_auto_t *body = NULL;
    json_t *reply = NULL;
    TRY(rest_table_name(request, &name, err));
    TRY(http_json_body(request, &body, err));
    TRY(table_find(rest_tables(request)->meta, &name, &table, err));
    page.scan = json_from_view(view_text(json_get_text(body, "plan-task")));
    TRY(plan_resume(&page.plan, rest_tables(request), &table, page.scan, err));
    TRY(fill_page(&page, &reply, err));
    return http_reply_json(request, reply);
}

enum status rest_find_plan(struct http_request *request, struct error *err)
{
    (void)request;
    return error_set(err, ERR_NOT_FOUND,
                     "no plan is kept, as each is complete when it is asked for");
}
