#include "table/plan.h"

#include "base/hex.h"
#include "table/fresher.h"
#include "table/query_log.h"
#include "table/updates.h"

#include <inttypes.h>

/* A position in manifests is this, which starts no key of the index, and a count of files. */
#define IN_MANIFESTS KEY_LISTED_MANIFEST

static enum status choose_snapshot(struct plan *plan, int64_t id, bool with_schema,
                                   struct error *err)
{
    struct snapshot snapshot;
    TRY(snapshot_get(&plan->reading, &plan->table, id, &plan->arena, &snapshot, err));
    plan->state = snapshot.state;
    json_auto_t *json = json_from_view(snapshot.text);
    const json_t *schema_id = json_object_get(json, "schema-id");
    if (with_schema && json_is_integer(schema_id))
        plan->schema_id = (int32_t)json_integer_value(schema_id);
    const json_t *summary = json_object_get(json, "summary");
    if (plan->state.version < 0 &&
        (!view_to_integer(view_text(json_get_text(summary, "total-data-files")),
                          &plan->state.files) ||
         !view_to_integer(view_text(json_get_text(summary, "total-files-size")),
                          &plan->state.size_bytes)))
        plan->state.files = plan->state.size_bytes = 0;
    return OK;
}

static enum status choose_time(struct plan *plan, int64_t time_ms, struct error *err)
{
    OWNED(vec_free) struct table_states log = {0};
    TRY(log_read(plan->tables->meta, &plan->table, plan->table.version, SIZE_MAX, &log, err));
    vec_each(entry, &log)
        if (entry->time_ms <= time_ms && entry->snapshot_id != NO_SNAPSHOT)
            return choose_snapshot(plan, entry->snapshot_id, true, err);
    return name_error(err, ERR_NOT_FOUND, "no snapshot is as old as that in table",
                      &plan->table.name);
}

static enum status choose_version(struct plan *plan, int64_t version, struct error *err)
{
    if (version == plan->table.version)
        return OK;
    if (version < plan->table.oldest_version || version > plan->table.version)
        return error_set(err, ERR_CONFLICT, "version %" PRId64 " of table %s has expired", version,
                         name_dotted(&plan->table.name).text);
    OWNED(vec_free) struct table_states log = {0};
    TRY(log_read(plan->tables->meta, &plan->table, version, 1, &log, err));
    plan->state = log.count ? log.items[0] : (struct table_state){NO_SNAPSHOT};
    plan->state.version = version;
    return OK;
}

static enum status choose_ref(struct plan *plan, const char *name, struct error *err)
{
    const json_t *ref = json_object_get(json_object_get(plan->definition, "refs"), name);
    if (strcmp(name, "main") == 0)
        return OK;
    if (ref == NULL)
        return error_set(err, ERR_NOT_FOUND, "table %s has no branch or tag %s",
                         name_dotted(&plan->table.name).text, name);
    return choose_snapshot(plan, json_get_integer(ref, "snapshot-id"),
                           json_text_is(ref, "type", "tag"), err);
}

enum status plan_open(struct plan *plan, struct tables *tables, const struct table *table,
                      const json_t *choice, struct error *err)
{
    *plan = (struct plan){tables,
                          *table,
                          .state = table_head(table),
                          .schema_id = table->schema_id,
                          .after_snapshot_id = NO_SNAPSHOT,
                          .reading.meta = tables->meta};
    TRY(table_get_definition(tables->meta, table, &plan->definition, err));
    TRY(specs_load(plan->definition, &plan->arena, &plan->specs, err));
    static const char *const keys[] = {"snapshot-id", "timestamp-ms", "ref", "version"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const json_t *value = json_object_get(choice, keys[i]);
        int64_t number;
        if (value == NULL || json_is_null(value))
            continue;
        if (keys[i][0] == 'r' && json_is_string(value))
            return choose_ref(plan, json_string_value(value), err);
        TRY(need_integer(choice, keys[i], &number, err));
        return keys[i][0] == 's'   ? choose_snapshot(plan, number, true, err)
               : keys[i][0] == 't' ? choose_time(plan, number, err)
                                   : choose_version(plan, number, err);
    }
    return OK;
}

void plan_free(struct plan *plan)
{
    json_decref(plan->definition);
    batch_free(&plan->reading);
    arena_free(&plan->arena);
}

enum status plan_get_schema(struct plan *plan, int32_t id, json_t **out, struct error *err)
{
    return batch_get_json(&plan->reading, table_key(KEY_SCHEMA, plan->table.id, (uint64_t)id), out,
                          err);
}

json_t *plan_bookmark(const struct plan *plan, struct view position)
{
    OWNED(buf_free) struct buf text = {0};
    hex_encode(position, &text);
    return json_pack("{sI si sI ss}", "snapshot-id", (json_int_t)plan->state.snapshot_id,
                     "schema-id", plan->schema_id, "after", (json_int_t)plan->after_snapshot_id,
                     "position", buf_text(&text));
}

enum status plan_resume(struct plan *plan, struct tables *tables, const struct table *table,
                        const json_t *bookmark, struct error *err)
{
    TRY(plan_open(plan, tables, table, bookmark, err));
    OWNED(buf_free) struct buf position = {0};
    if (!hex_decode(view_text(json_get_text(bookmark, "position")), &position) ||
        position.size == 0)
        return error_set(err, ERR_INVALID, "the page token is not one that a plan gave");
    plan->position = arena_copy(&plan->arena, buf_view(&position));
    plan->schema_id = (int32_t)json_get_integer(bookmark, "schema-id");
    plan->after_snapshot_id = json_get_integer(bookmark, "after");
    return OK;
}

struct manifest_scan {
    struct plan *plan;
    const struct filter *filter;
    task_visit *visit;
    void *context;
    struct inspector inspector;
    struct delete_set deletes;
    struct file_refs matches;
    int64_t only_added_by;
    uint64_t seen;
    uint64_t skip;
    bool stopped;
};

static void manifest_scan_free(struct manifest_scan *scan)
{
    inspector_free(&scan->inspector);
    delete_set_free(&scan->deletes);
    vec_free(&scan->matches);
}

static enum status consider(void *context, const struct data_file *listed, struct error *err)
{
    struct manifest_scan *scan = context;
    bool is_data = listed->content == CONTENT_DATA;
    if (scan->stopped || (is_data && ++scan->seen <= scan->skip) ||
        (scan->only_added_by != NO_SNAPSHOT && listed->snapshot_id != scan->only_added_by))
        return OK;
    const struct partition_spec *spec;
    TRY(specs_find(&scan->plan->specs, listed->spec_id, &spec, err));
    OWNED(arena_free) struct arena arena = {0};
    struct partition_facts facts;
    partition_facts_init(&facts, spec, listed->partition, &arena);
    enum verdict verdict = filter_judge(scan->filter, &facts, is_data ? listed : NULL);
    if (verdict == NO_ROWS)
        return OK;
    struct data_file file = *listed;
    TRY(inspector_check(&scan->inspector, &file, err));
    if (!is_data) {
        delete_set_add(&scan->deletes, spec, &file);
        return OK;
    }
    scan->matches.count = 0;
    delete_set_match(&scan->deletes, &file, &scan->matches);
    struct key position = key_of_u64(IN_MANIFESTS, scan->seen);
    struct scan_task task = {&file, spec, scan->matches, verdict == ALL_ROWS, key_view(&position)};
    scan->stopped = !scan->visit(scan->context, &task);
    return OK;
}

static enum status scan_snapshot(struct manifest_scan *scan, int64_t id, struct error *err)
{
    struct plan *plan = scan->plan;
    OWNED(listing_free) struct listing listing = {0};
    TRY(listing_of_snapshot(plan->tables, &plan->reading, &plan->table, id, &listing, err));
    for (int of_deletes = scan->only_added_by == NO_SNAPSHOT; of_deletes >= 0; of_deletes--) {
        vec_each(manifest, &listing.manifests) {
            uint64_t files = (uint64_t)manifest_live_files(manifest);
            if (scan->stopped || manifest->of_deletes != of_deletes ||
                (scan->only_added_by != NO_SNAPSHOT && manifest->snapshot_id != id))
                continue;
            if (!of_deletes && scan->seen + files <= scan->skip)
                scan->seen += files;
            else
                TRY(manifest_load(plan->tables, &plan->specs, manifest, consider, scan, err));
        }
    }
    return OK;
}

static enum status scan_appends(struct manifest_scan *scan, struct error *err)
{
    struct plan *plan = scan->plan;
    {
        OWNED(table_turn_end) struct table_turn *turn = table_turn_take(plan->tables, plan->table.id, WRITER_USER);
        TRY(fresher_write_snapshots(plan->tables, &plan->table, err));
    }
    int64_t slot = INT64_MAX;
    for (int64_t id = plan->state.snapshot_id; id != plan->after_snapshot_id && !scan->stopped;) {
        struct snapshot snapshot;
        enum status status =
            snapshot_get(&plan->reading, &plan->table, id, &plan->arena, &snapshot, err);
        if (status == ERR_NOT_FOUND || (status == OK && snapshot.slot >= slot))
            return error_set(err, ERR_INVALID, "the start snapshot is no ancestor of the end one");
        TRY(status);
        json_auto_t *json = json_from_view(snapshot.text);
        scan->only_added_by = id;
        if (json_text_is(json_object_get(json, "summary"), "operation", "append"))
            TRY(scan_snapshot(scan, id, err));
        id = snapshot.parent_id;
        slot = snapshot.slot;
    }
    return OK;
}

/* A scan is many reads, and the files of an expired snapshot may have left the index between them.
 */
static enum status check_not_expired(const struct plan *plan, struct error *err)
{
    OWNED(batch_free) struct meta_batch fresh = {.meta = plan->tables->meta};
    struct table table;
    TRY(table_get(&fresh, plan->table.id, &table, err));
    bool kept =
        plan->state.version >= table.oldest_version || plan->state.snapshot_id == NO_SNAPSHOT;
    if (!kept)
        TRY(batch_find(&fresh,
                       table_key(KEY_SNAPSHOT_ID, table.id, (uint64_t)plan->state.snapshot_id),
                       NULL, &kept, err));
    return kept && !table.purging
               ? OK
               : error_set(err, ERR_CONFLICT, "the snapshot expired while it was planned");
}

static enum status find_files(struct plan *plan, const json_t *filter, bool ignore_case,
                              task_visit *visit, void *context, struct error *err)
{
    OWNED(schema_free) struct schema schema = {0};
    TRY(table_load_schema(&plan->reading, &plan->table, plan->schema_id, &schema, err));
    const struct filter *bound = filter_bind(filter, &schema, ignore_case, &plan->arena);
    struct cursor position = cursor_of(plan->position);
    if (cursor_u8(&position) != IN_MANIFESTS && plan->state.version >= 0 &&
        plan->after_snapshot_id == NO_SNAPSHOT) {
        struct scan scan = {&plan->table,   &plan->specs,   plan->state.version, bound,
                            plan->position, .visit = visit, .context = context};
        TRY(index_scan(plan->tables->meta, &scan, err));
        return check_not_expired(plan, err);
    }
    OWNED(manifest_scan_free) struct manifest_scan scan = {
        plan,
        bound,
        visit,
        context,
        {plan->tables, &plan->reading, &plan->table, plan->definition},
        .only_added_by = NO_SNAPSHOT,
        .skip = cursor_u64(&position)};
    return plan->after_snapshot_id == NO_SNAPSHOT
               ? scan_snapshot(&scan, plan->state.snapshot_id, err)
               : scan_appends(&scan, err);
}

struct noting {
    task_visit *visit;
    void *context;
    struct scan_note note;
};

static bool visit_and_note(void *context, const struct scan_task *task)
{
    struct noting *noting = context;
    bool is_taken = noting->visit(noting->context, task);
    if (is_taken)
        scan_note_file(&noting->note, task->file);
    return is_taken;
}

enum status plan_run(struct plan *plan, const json_t *filter, bool ignore_case, task_visit *visit,
                     void *context, struct error *err)
{
    struct noting noting = {visit, context};
    enum status status = find_files(plan, filter, ignore_case, visit_and_note, &noting, err);
    /* A reader of increments would not gain from any layout. */
    if (status == OK && plan->after_snapshot_id == NO_SNAPSHOT && !plan->is_listing)
        query_log_record(plan->tables->queries, plan->table.id, filter,
                         plan->position.size > 0 ? -1 : plan->state.size_bytes, &noting.note);
    scan_note_free(&noting.note);
    return status;
}
