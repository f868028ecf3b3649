#include "table/table_lock.h"

#include "format/schema_rules.h"
#include "table/names.h"
#include "table/scan.h"

#include <inttypes.h>

#define ROWS_STAY "its rows cannot be removed or changed"
#define NAME_MAPPING "schema.name-mapping.default"

enum status table_get_lock(struct meta_batch *batch, const struct table *table, int64_t now_ms,
                           struct table_lock *out, struct error *err)
{
    *out = (struct table_lock){table, .now_ms = now_ms};
    return record_lock_get(batch, table->id, &out->terms, err);
}

bool table_lock_is_on(const struct table_lock *lock)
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
    return table_lock_is_on(&lock) ? refuse(&lock, consequence, err) : OK;
}

enum status table_lock_check_addition(const struct table_lock *lock, const struct data_file *file,
                                      struct error *err)
{
    if (!table_lock_is_on(lock))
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
                     : table_lock_is_on(lock);
    return stays ? refuse(lock, ROWS_STAY, err) : OK;
}

static bool is_same_or_unsaid(struct view known, struct view claimed)
{
    return claimed.data == NULL || (known.data != NULL && view_equal(known, claimed));
}

static bool claims_no_more(const struct column_stats *known, const struct column_stats *claimed)
{
    static const struct column_stats unknown = {.values = -1, .nulls = -1, .nans = -1};
    known = known ? known : &unknown;
    return (claimed->values < 0 || claimed->values == known->values) &&
           (claimed->nulls < 0 || claimed->nulls == known->nulls) &&
           (claimed->nans < 0 || claimed->nans == known->nans) &&
           is_same_or_unsaid(known->lower, claimed->lower) &&
           is_same_or_unsaid(known->upper, claimed->upper);
}

/* Engines open and skip files by what manifests say, so a false entry hides rows from them. */
enum status table_lock_check_description(const struct table_lock *lock,
                                         const struct data_file *indexed,
                                         const struct data_file *listed, struct error *err)
{
    bool is_true = listed->content == indexed->content && listed->rows == indexed->rows &&
                   listed->size_bytes == indexed->size_bytes &&
                   view_equal(listed->format, indexed->format) &&
                   view_equal(listed->key_metadata, indexed->key_metadata) &&
                   view_equal(listed->equality_ids, indexed->equality_ids) &&
                   (listed->split_offsets.size == 0 ||
                    view_equal(listed->split_offsets, indexed->split_offsets)) &&
                   is_same_or_unsaid(indexed->referenced_path, listed->referenced_path);
    vec_each(stats, &listed->stats)
        is_true = is_true && claims_no_more(data_file_stats(indexed, stats->field_id), stats);
    return is_true ? OK : refuse(lock, "its files' sizes and statistics cannot be changed", err);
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
    if (!table_lock_is_on(&lock))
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

static const char *place_of(int64_t parent_id, const char *name, struct arena *arena)
{
    return arena_printf(arena, "%" PRId64 " %s", parent_id, name);
}

/* Sets the field id of each name, by its place. One that is given two gets -1. */
static void flatten_mapping(const json_t *mapping, int64_t parent_id, struct arena *arena,
                            json_t *ids)
{
    size_t i;
    size_t n;
    const json_t *entry;
    const json_t *name;
    json_array_foreach(mapping, i, entry) {
        int64_t id = json_get_integer(entry, "field-id");
        json_array_foreach(json_object_get(entry, "names"), n, name) {
            const char *place =
                place_of(parent_id, json_is_string(name) ? json_string_value(name) : "", arena);
            bool is_taken = json_object_get(ids, place) && json_get_integer(ids, place) != id;
            json_set_integer(ids, place, is_taken ? -1 : id);
        }
        flatten_mapping(json_object_get(entry, "fields"), id != 0 ? id : -1, arena, ids);
    }
}

/* A column must keep the names that lead to it, and may gain only its own. */
static bool keeps_names(const json_t *before, const json_t *after, const struct schema *schema,
                        struct arena *arena)
{
    json_auto_t *old = json_object();
    json_auto_t *new = json_object();
    flatten_mapping(before, 0, arena, old);
    flatten_mapping(after, 0, arena, new);
    const char *place;
    json_t *id;
    json_object_foreach(old, place, id)
        if (schema_field(schema, (int32_t)json_integer_value(id)) != NULL &&
            !json_equal(id, json_object_get(new, place)))
            return false;
    json_object_foreach(new, place, id) {
        const struct field *field = schema_field(schema, (int32_t)json_integer_value(id));
        if (!json_equal(id, json_object_get(old, place)) &&
            (field ? strcmp(place, place_of(field->parent->id, field->name, arena)) != 0
                   : json_integer_value(id) < 0))
            return false;
    }
    return true;
}

/* It says which column is which in the files that have no field ids. */
static enum status check_mapping(struct table_edit *edit, const struct table_lock *lock,
                                 const json_t *stored, struct error *err)
{
    struct view old = view_text(table_property_text(stored, NAME_MAPPING));
    struct view new = view_text(table_property_text(edit->definition, NAME_MAPPING));
    if (view_equal(old, new))
        return OK;
    json_auto_t *before = old.size ? json_from_view(old) : NULL;
    json_auto_t *after = new.size ? json_from_view(new) : NULL;
    OWNED(schema_free) struct schema schema = {0};
    TRY(table_load_schema(edit->batch, &edit->table, edit->table.schema_id, &schema, err));
    return (new.data == NULL || json_is_array(after)) &&
                   keeps_names(before, after, &schema, &edit->arena)
               ? OK
               : refuse(lock, "its name mapping can only gain columns, under their own names", err);
}

enum status table_lock_check_properties(struct table_edit *edit, struct error *err)
{
    int64_t retention_ms = table_property(edit->definition, "table.retention.ms", -1);
    if (edit->creating || !edit->changed)
        return OK;
    struct table_lock lock;
    json_auto_t *stored = NULL;
    TRY(table_get_lock(edit->batch, &edit->before, edit->now_ms, &lock, err));
    if (!table_lock_is_on(&lock))
        return OK;
    TRY(table_get_definition(edit->batch->meta, &edit->before, &stored, err));
    TRY(check_mapping(edit, &lock, stored, err));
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
