#include "table/expiry.h"

#include "format/timestamp.h"
#include "table/commit.h"
#include "table/plan.h"
#include "table/table_lock.h"
#include "table/updates.h"

#define SNAPSHOT_RETENTION_MS DAY_MS

enum {
    FILES_PER_COMMIT = 10000,
    /* Expiry waits until a snapshot is this fraction overdue, so that it takes many at once. */
    OVERDUE_DIVISOR = 32,
};

/* The column that a property names, else the one of a topic's table, else the first time that the
 * table is partitioned by. */
static const struct field *time_column(const struct plan *plan, const struct schema *schema)
{
    const char *named = table_property_text(plan->definition, "table.time.column");
    const struct field *field = schema_find(schema, view_text(named ? named : "_ingested"));
    vec_each(spec, &plan->specs) {
        vec_each(part, spec) {
            if (field == NULL && named == NULL && spec->id == plan->table.spec_id &&
                transform_accepts(TRANSFORM_DAY, part->source.type))
                field = schema_field(schema, part->source_id);
        }
    }
    return field && transform_accepts(TRANSFORM_DAY, field->type) ? field : NULL;
}

struct old_files {
    struct table_change change;
    struct arena *arena;
    struct table_lock lock;
};

static void old_files_free(struct old_files *old)
{
    vec_free(&old->change.removed);
}

static bool note_if_covered(void *context, const struct scan_task *task)
{
    struct old_files *old = context;
    struct data_file file = *task->file;
    file.stats.count = 0;
    if (task->covered && !record_lock_covers(old->lock.terms, file.arrival_ms, old->lock.now_ms))
        vec_push(&old->change.removed, data_file_copy(&file, old->arena));
    return old->change.removed.count < FILES_PER_COMMIT;
}

enum status expire_rows(struct tables *tables, const struct table *table, const json_t *definition,
                        struct error *err)
{
    int64_t retention_ms = table_property(definition, "table.retention.ms", -1);
    int64_t now_ms = clock_now_ms(tables->clock);
    if (retention_ms < 0 || retention_ms > now_ms || table->files == 0 || table->format_version < 2)
        return OK;
    OWNED(plan_free) struct plan plan = {0};
    OWNED(schema_free) struct schema schema = {0};
    TRY(plan_open(&plan, tables, table, NULL, err));
    TRY(table_load_schema(&plan.reading, table, table->schema_id, &schema, err));
    const struct field *column = time_column(&plan, &schema);
    if (column == NULL)
        return error_set(
            err, ERR_INVALID,
            "table.retention.ms needs table.time.column to name a date or a timestamp");
    OWNED(buf_free) struct buf path = {0};
    field_path(column, &path);
    int64_t cutoff = (now_ms - retention_ms) * 1000 / (column->type == TYPE_DATE ? DAY_MICROS : 1);
    json_auto_t *filter =
        json_pack("{ss ss sI}", "type", "lt", "term", buf_text(&path), "value", (json_int_t)cutoff);
    OWNED(old_files_free) struct old_files old = {{"delete", table->version, .background = true}, &plan.arena};
    TRY(table_get_lock(&plan.reading, table, now_ms, &old.lock, err));
    if (old.lock.terms.hold || old.lock.terms.until_ms > now_ms)
        return OK;
    TRY(plan_run(&plan, filter, false, note_if_covered, &old, err));
    if (old.change.removed.count == 0 || table_is_yielding(tables, table->id))
        return OK;
    OWNED(table_turn_end) struct table_turn *turn = table_turn_take(tables, table->id, WRITER_BACKGROUND);
    OWNED(batch_free) struct meta_batch batch = {.meta = tables->meta};
    struct table newest;
    TRY(table_get(&batch, table->id, &newest, err));
    enum status status = table_stage_change(&batch, &newest, &old.change, now_ms, err);
    if (status != OK)
        return status == ERR_LOCKED ? OK : status;
    return batch_commit(&batch, err);
}

struct aged {
    int64_t id;
    int64_t parent_id;
    int64_t made_ms;
    int64_t used_ms; /* when it was made, or last stopped being main's head */
    bool kept;
};

struct ages {
    VEC(struct aged) snapshots;
    struct map by_id;
    json_t *updates; /* that expire what is due */
    bool overdue;
};

static void ages_free(struct ages *ages)
{
    vec_free(&ages->snapshots);
    map_free(&ages->by_id);
    json_decref(ages->updates);
}

static bool note_snapshot(void *context, const struct snapshot *snapshot)
{
    struct ages *ages = context;
    const struct table_state *state = &snapshot->state;
    vec_push(&ages->snapshots, (struct aged){state->snapshot_id, snapshot->parent_id,
                                             state->time_ms, state->time_ms});
    return true;
}

static enum status load_ages(struct meta *meta, const struct table *table, struct ages *ages,
                             struct error *err)
{
    TRY(snapshots_scan(meta, table, note_snapshot, ages, err));
    vec_each(snapshot, &ages->snapshots)
        map_put(&ages->by_id, MAP_KEY(snapshot->id), snapshot);
    OWNED(vec_free) struct table_states log = {0};
    TRY(log_read(meta, table, table->version, SIZE_MAX, &log, err));
    for (size_t i = 1; i < log.count; i++) {
        struct aged *snapshot = map_get(&ages->by_id, MAP_KEY(log.items[i].snapshot_id));
        if (snapshot != NULL)
            snapshot->used_ms = MAX(snapshot->used_ms, log.items[i - 1].time_ms);
    }
    return OK;
}

static int64_t limit_of(const json_t *ref, const json_t *definition, const char *name,
                        int64_t fallback)
{
    OWNED(buf_free) struct buf property = {0};
    buf_printf(&property, "history.expire.%s", name);
    int64_t own = json_get_integer(ref, name);
    int64_t limit = own > 0 ? own : table_property(definition, buf_text(&property), 0);
    return limit > 0 ? limit : fallback;
}

static void keep_for_ref(struct ages *ages, const json_t *definition, const json_t *ref, int64_t id,
                         int64_t now_ms)
{
    bool is_tag = json_text_is(ref, "type", "tag");
    int64_t least = is_tag ? 1 : MAX(limit_of(ref, definition, "min-snapshots-to-keep", 1), 1);
    int64_t age_ms = is_tag ? 0 : limit_of(ref, definition, "max-snapshot-age-ms", 0);
    struct aged *snapshot = map_get(&ages->by_id, MAP_KEY(id));
    for (size_t count = 0; snapshot != NULL && count < ages->snapshots.count; count++) {
        if ((int64_t)count >= least && (age_ms == 0 || snapshot->made_ms < now_ms - age_ms))
            return;
        snapshot->kept = true;
        snapshot = map_get(&ages->by_id, MAP_KEY(snapshot->parent_id));
    }
}

static enum status find_expired(struct tables *tables, const struct table *table,
                                const json_t *definition, struct ages *ages, struct error *err)
{
    int64_t retention_ms =
        table_property(definition, "table.snapshot.retention.ms", SNAPSHOT_RETENTION_MS);
    int64_t now_ms = clock_now_ms(tables->clock);
    if (retention_ms < 0 || retention_ms > now_ms ||
        table_property_is(definition, "gc.enabled", "false"))
        return OK;
    TRY(load_ages(tables->meta, table, ages, err));
    ages->updates = json_array();
    json_t *refs = json_object_get(definition, "refs");
    keep_for_ref(ages, definition, json_object_get(refs, "main"), table->snapshot_id, now_ms);
    const char *name;
    json_t *ref;
    json_object_foreach(refs, name, ref) {
        int64_t id = ref_snapshot(table, definition, name);
        const struct aged *head = map_get(&ages->by_id, MAP_KEY(id));
        if (head == NULL || strcmp(name, "main") == 0)
            continue;
        if (head->made_ms >= now_ms - limit_of(ref, definition, "max-ref-age-ms", now_ms))
            keep_for_ref(ages, definition, ref, id, now_ms);
        else
            json_array_append_new(
                ages->updates,
                json_pack("{ss ss}", "action", "remove-snapshot-ref", "ref-name", name));
    }
    ages->overdue = json_array_size(ages->updates) > 0;
    json_t *ids = json_array();
    json_array_append_new(ages->updates,
                          json_pack("{ss so}", "action", "remove-snapshots", "snapshot-ids", ids));
    vec_each(snapshot, &ages->snapshots) {
        if (snapshot->kept || snapshot->used_ms > now_ms - retention_ms)
            continue;
        json_array_append_new(ids, json_integer(snapshot->id));
        ages->overdue |=
            snapshot->used_ms <= now_ms - retention_ms - retention_ms / OVERDUE_DIVISOR;
    }
    return OK;
}

enum status expire_snapshots(struct tables *tables, const struct table *table,
                             const json_t *definition, struct error *err)
{
    OWNED(ages_free) struct ages glance = {0};
    TRY(find_expired(tables, table, definition, &glance, err));
    if (!glance.overdue)
        return OK;
    OWNED(table_turn_end) struct table_turn *turn = table_turn_take(tables, table->id, WRITER_USER);
    OWNED(batch_free) struct meta_batch batch = {.meta = tables->meta};
    OWNED(edit_free) struct table_edit edit = {tables, &batch};
    TRY(edit_open(&edit, table->id, err));
    if (edit.table.dropped_ms != 0)
        return OK;
    edit.snapshot_grace_ms = 0;
    OWNED(ages_free) struct ages ages = {0};
    TRY(find_expired(tables, &edit.table, edit.definition, &ages, err));
    TRY(edit_apply(&edit, ages.updates, err));
    TRY(edit_finish(&edit, err));
    return batch_commit(&batch, err);
}
