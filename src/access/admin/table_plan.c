/* The plan that `streamlake sql` asks for. Its files are written straight into the reply, since
 * building them as JSON values would take longer than finding them. */
#include "access/admin/tables.h"
#include "access/iceberg/rest.h"
#include "base/hex.h"
#include "table/file_index.h"
#include "table/plan.h"

#include <inttypes.h>

enum {
    PAGE_MAX_FILES = 250000
};

struct page {
    struct plan plan;
    struct buf *out;
    bool with_ids;
    int64_t limit;
    int64_t files; /* on this page */
    int64_t found_files;
    int64_t found_bytes;
    bool has_more;
    struct buf last_position;
    struct map schema_ids;
    struct map delete_numbers; /* by path */
    struct buf delete_files;
};

static void page_free(struct page *page)
{
    plan_free(&page->plan);
    buf_free(&page->last_position);
    buf_free(&page->delete_files);
    map_free(&page->schema_ids);
    map_free(&page->delete_numbers);
}

static void put_string(struct buf *out, const char *before, struct view text)
{
    bool plain = true;
    for (size_t i = 0; i < text.size; i++)
        plain &= text.data[i] >= ' ' && text.data[i] < 0x80 && text.data[i] != '"' &&
                 text.data[i] != '\\';
    buf_put_text(out, before);
    json_auto_t *escaped = plain ? NULL : json_lossy_string(text);
    if (!plain) {
        json_to_buf(escaped, out);
        return;
    }
    buf_put_u8(out, '"');
    buf_put_view(out, text);
    buf_put_u8(out, '"');
}

static void put_json(struct buf *out, const char *before, json_t *json)
{
    buf_put_text(out, before);
    json_to_buf(json, out);
    json_decref(json);
}

/* Leaves the object open. */
static void put_file(struct page *page, const struct data_file *file, bool first, struct buf *out)
{
    put_string(out, first ? "{\"path\":" : ",{\"path\":", file->path);
    buf_printf(out, ",\"schema-id\":%d,\"rows\":%" PRId64 ",\"bytes\":%" PRId64, file->schema_id,
               file->rows, file->size_bytes);
    if (file->format.data != NULL)
        put_string(out, ",\"format\":", file->format);
    map_put(&page->schema_ids, MAP_KEY(file->schema_id), page);
}

static size_t number_of_delete_file(struct page *page, const struct data_file *file)
{
    size_t *number = map_get(&page->delete_numbers, file->path);
    if (number != NULL)
        return *number;
    number = arena_alloc(&page->plan.arena, sizeof *number);
    *number = page->delete_numbers.count;
    map_put(&page->delete_numbers, file->path, number);
    struct buf *out = &page->delete_files;
    put_file(page, file, *number == 0, out);
    bool by_position = file->content == CONTENT_POSITION_DELETES;
    put_string(out, ",\"content\":", view_text(by_position ? "position" : "equality"));
    if (!by_position)
        put_json(out, ",\"equality-ids\":", varints_to_json(file->equality_ids));
    buf_put_u8(out, '}');
    return *number;
}

static void put_identity(const struct page *page, const struct scan_task *task)
{
    struct key key = index_key(&page->plan.table, task->spec, task->file);
    buf_printf(page->out, ",\"spec-id\":%d,\"id\":\"", task->spec->id);
    hex_encode(view_from(key_view(&key), INDEX_SPEC_AT), page->out);
    put_json(page->out, "\",\"partition\":", partition_to_json(task->spec, task->file->partition));
}

static bool put_task(void *context, const struct scan_task *task)
{
    struct page *page = context;
    struct buf *out = page->out;
    page->has_more = page->files == page->limit;
    if (page->has_more)
        return false;
    put_file(page, task->file, page->files++ == 0, out);
    buf_put_text(out, task->covered ? ",\"covered\":true" : "");
    for (size_t i = 0; i < task->deletes.count; i++)
        buf_printf(out, "%s%zu%s", i == 0 ? ",\"deletes\":[" : ",",
                   number_of_delete_file(page, task->deletes.items[i]),
                   i + 1 == task->deletes.count ? "]" : "");
    if (page->with_ids)
        put_identity(page, task);
    buf_put_u8(out, '}');
    page->found_files++;
    page->found_bytes += task->file->size_bytes;
    if (page->files == page->limit)
        buf_put_view(&page->last_position, task->position);
    return true;
}

static json_t *token_of(const struct page *page, int64_t version)
{
    json_auto_t *bookmark = plan_bookmark(&page->plan, buf_view(&page->last_position));
    json_set_integer(bookmark, "files", page->found_files);
    json_set_integer(bookmark, "bytes", page->found_bytes);
    json_set_integer(bookmark, "pinned", version);
    OWNED(buf_free) struct buf text = {0};
    json_to_buf(bookmark, &text);
    return json_string(buf_text(&text));
}

static enum status put_rest(struct page *page, int64_t version, struct error *err)
{
    struct plan *plan = &page->plan;
    json_auto_t *schemas = json_object();
    map_put(&page->schema_ids, MAP_KEY(plan->schema_id), page);
    for (struct map_walk walk = {0}; map_next(&page->schema_ids, &walk);) {
        int32_t id;
        memcpy(&id, walk.key.data, sizeof id);
        json_t *schema = NULL;
        TRY(plan_get_schema(plan, id, &schema, err));
        json_object_set_new(schemas, arena_printf(&plan->arena, "%d", id), schema);
    }
    json_t *specs = json_object();
    vec_each(spec, &plan->specs)
        json_object_set(specs, arena_printf(&plan->arena, "%d", spec->id), (json_t *)spec->fields);
    json_auto_t *rest =
        json_pack("{sI so si sO so sI sI so*}", "version", (json_int_t)version, "snapshot-id",
                  plan->state.snapshot_id == NO_SNAPSHOT ? json_null()
                                                         : json_integer(plan->state.snapshot_id),
                  "schema-id", plan->schema_id, "schemas", schemas, "specs", specs, "skipped-files",
                  (json_int_t)MAX(plan->state.files - page->found_files, 0), "skipped-bytes",
                  (json_int_t)MAX(plan->state.size_bytes - page->found_bytes, 0), "next-page-token",
                  page->has_more ? token_of(page, version) : NULL);
    buf_printf(page->out, "],\"delete-files\":[%s]", buf_text(&page->delete_files));
    size_t start = page->out->size;
    json_to_buf(rest, page->out);
    page->out->data[start] = ',';
    return OK;
}

enum status admin_plan_scan(struct http_request *request, struct error *err)
{
    const struct admin_service *service = request->service;
    struct table_name name;
    struct table table;
    json_auto_t *body = NULL;
    TRY(rest_table_name(request, &name, err));
    TRY(http_json_body(request, &body, err));
    TRY(table_find(service->meta, &name, &table, err));
    int64_t size = json_get_integer(body, "page-size");
    const char *token = json_get_text(body, "page-token");
    json_auto_t *bookmark = json_from_view(view_text(token));
    OWNED(page_free) struct page page = {
        .out = &request->reply,
        .with_ids = json_is_true(json_object_get(body, "ids")),
        .limit = size > 0 ? MIN(size, PAGE_MAX_FILES) : PAGE_MAX_FILES,
        .found_files = json_get_integer(bookmark, "files") & INT64_MAX / 2,
        .found_bytes = json_get_integer(bookmark, "bytes") & INT64_MAX / 2,
    };
    TRY(token ? plan_resume(&page.plan, service->tables, &table, bookmark, err)
              : plan_open(&page.plan, service->tables, &table, body, err));
    page.plan.is_listing = json_is_true(json_object_get(body, "listing"));
    buf_put_text(page.out, "{\"files\":[");
    TRY(plan_run(&page.plan, json_object_get(body, "filter"), false, put_task, &page, err));
    if (page.has_more && size <= 0)
        return error_set(err, ERR_TOO_LARGE, "a plan of more than %d files needs a page-size",
                         PAGE_MAX_FILES);
    http_set_header(request, "Content-Type", "application/json");
    return put_rest(&page, token ? json_get_integer(bookmark, "pinned") : page.plan.state.version,
                    err);
}
