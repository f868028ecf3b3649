#include "table/table_lock.h"

#include "format/schema_rules.h"
#include "table/names.h"
#include "table/scan.h"

#define ROWS_STAY "its rows cannot be removed or changed"

enum status table_get_lock(struct meta_batch *batch, const struct table *table, int64_t now_ms,
                           struct table_lock *out, struct error *err)
{
    *out = (struct table_lock){table, .now_ms = now_ms};
    return record_lock_get(batch, table->id, &out->terms, err);
}

static bool is_on(const struct table_lock *lock)
{
    return record_lock_is_on(lock->terms, lock->now_ms);
}

static enum status refuse(const struct table_lock *lock, const char *consequence, struct error *err)
{
    return record_lock_refuse(lock->terms, lock->now_ms, "table",
                              name_dotted(&lock->table->name).text, consequence, err);
}

enum status table_require_unlocked(struct meta_batch *batch, const struct table *table,
                                   int64_t now_ms, const char *consequence, struct error *err)
{
    struct table_lock lock;
    TRY(table_get_lock(batch, table, now_ms, &lock, err));
    return is_on(&lock) ? refuse(&lock, consequence, err) : OK;
}

enum status table_lock_check_addition(const struct table_lock *lock, const struct data_file *file,
                                      struct error *err)
{
    if (!is_on(lock))
        return OK;
    if (file->content != CONTENT_DATA)
        return refuse(lock, ROWS_STAY, err);
    return location_object(file->path).data ? OK
                                            : refuse(lock, "its files must be on this server", err);
}

enum status table_lock_check_removal(const struct table_lock *lock, const struct data_file *file,
                                     struct error *err)
{
    bool stays = file->content == CONTENT_DATA
                     ? record_lock_covers(lock->terms, file->arrival_ms, lock->now_ms)
                     : is_on(lock);
    return stays ? refuse(lock, ROWS_STAY, err) : OK;
}

static bool keeps_fields(const struct field *before, const struct field *after)
{
    vec_each(old, &before->children) {
        const struct field *same = NULL;
        vec_each(new, &after->children)
            same = (*new)->id == (*old)->id ? *new : same;
        if (same == NULL || strcmp(same->name, (*old)->name) != 0 || !type_promotes(*old, same) ||
            !keeps_fields(*old, same))
            return false;
    }
    return true;
}

enum status table_lock_check_edit(struct table_edit *edit, struct error *err)
{
    const struct table *before = &edit->before;
    bool moves = strcmp(before->prefix, edit->table.prefix) != 0;
    if (edit->creating || (!moves && before->schema_id == edit->table.schema_id))
        return OK;
    struct table_lock lock;
    TRY(table_get_lock(edit->batch, before, edit->now_ms, &lock, err));
    if (!is_on(&lock))
        return OK;
    if (moves)
        return refuse(&lock, "its location cannot change", err);
    OWNED(schema_free) struct schema old = {0};
    OWNED(schema_free) struct schema new = {0};
    TRY(table_load_schema(edit->batch, before, before->schema_id, &old, err));
    TRY(table_load_schema(edit->batch, before, edit->table.schema_id, &new, err));
    return keeps_fields(old.root, new.root)
               ? OK
               : refuse(&lock, "no column can be dropped, renamed or retyped", err);
}

enum status table_lock_check_retention(struct table_edit *edit, struct error *err)
{
    int64_t retention_ms = table_property(edit->definition, "table.retention.ms", -1);
    if (edit->creating || !edit->changed || retention_ms < 0)
        return OK;
    struct table_lock lock;
    json_auto_t *stored = NULL;
    TRY(table_get_lock(edit->batch, &edit->before, edit->now_ms, &lock, err));
    if (!is_on(&lock))
        return OK;
    TRY(table_get_definition(edit->batch->meta, &edit->before, &stored, err));
    return record_lock_is_undercut(lock.terms, table_property(stored, "table.retention.ms", -1),
                                   retention_ms, edit->now_ms)
               ? refuse(&lock, "table.retention.ms cannot be lowered to less than that", err)
               : OK;
}

struct arrivals {
    int64_t unknown_ms;
    int64_t last_ms;
};

static bool note_arrival(void *context, const struct scan_task *task)
{
    struct arrivals *arrivals = context;
    int64_t arrival_ms = task->file->arrival_ms;
    arrivals->last_ms = MAX(arrivals->last_ms, arrival_ms ? arrival_ms : arrivals->unknown_ms);
    return true;
}

enum status table_last_arrival(struct meta *meta, const struct table *table,
                               struct record_lock lock, int64_t *out_ms, struct error *err)
{
    struct arrivals arrivals = {lock.period_set_ms};
    TRY(table_scan_files(meta, table, note_arrival, &arrivals, err));
    *out_ms = arrivals.last_ms;
    return OK;
}
