/* The two other ways to make a table, each turned into the updates that a staged one sends. */
#include "format/compression.h"
#include "format/schema_rules.h"
#include "table/metadata_file.h"
#include "table/updates.h"

#define METADATA_MAX_BYTES (256 * MIB)

static enum status update(struct table_edit *edit, const char *action, const char *key,
                          const json_t *value, struct error *err)
{
    return edit_apply_new(edit, json_pack("{ss sO*}", "action", action, key, value), err);
}

static enum status add_and_choose(struct table_edit *edit, enum added_kind kind, const json_t *item,
                                  struct error *err)
{
    static const char *const words[][4] = {
        {"add-schema", "schema", "set-current-schema", "schema-id"},
        {"add-spec", "spec", "set-default-spec", "spec-id"},
        {"add-sort-order", "sort-order", "set-default-sort-order", "sort-order-id"},
    };
    TRY(update(edit, words[kind][0], words[kind][1], item, err));
    return edit_apply_new(edit, json_pack("{ss si}", "action", words[kind][2], words[kind][3], -1),
                          err);
}

static json_t *new_id(const json_t *ids, const json_t *old, struct arena *arena)
{
    json_t *id = json_object_get(ids, arena_printf(arena, "%lld", json_integer_value(old)));
    return id ? id : json_null();
}

/* A spec or a sort order over the new field ids, with no ids of its own. */
static json_t *with_new_ids(const json_t *given, const json_t *ids, struct arena *arena)
{
    const json_t *list = json_is_object(given) ? json_object_get(given, "fields") : given;
    json_t *fields = list && !json_is_null(list) ? json_deep_copy(list) : json_array();
    size_t i;
    json_t *field;
    json_array_foreach(fields, i, field) {
        json_object_set(field, "source-id",
                        new_id(ids, json_object_get(field, "source-id"), arena));
        json_object_del(field, "field-id");
    }
    return json_pack("{so}", "fields", fields);
}

enum status edit_define(struct table_edit *edit, const json_t *request, struct error *err)
{
    const json_t *given = json_object_get(request, "schema");
    OWNED(schema_free) struct schema parsed = {0};
    TRY(update(edit, "set-properties", "updates", json_object_get(request, "properties"), err));
    TRY(schema_from_json(given, &parsed, err));
    TRY(schema_check(given, &parsed, err));
    json_auto_t *ids = schema_renumber(&parsed);
    json_auto_t *schema = schema_to_json(&parsed, 0);
    json_t *identifiers = json_array();
    json_object_set_new(schema, "identifier-field-ids", identifiers);
    size_t i;
    const json_t *id;
    json_array_foreach(json_object_get(given, "identifier-field-ids"), i, id)
        json_array_append(identifiers, new_id(ids, id, &edit->arena));
    json_auto_t *spec = with_new_ids(json_object_get(request, "partition-spec"), ids, &edit->arena);
    json_auto_t *order = with_new_ids(json_object_get(request, "write-order"), ids, &edit->arena);
    TRY(add_and_choose(edit, ADDED_SCHEMA, schema, err));
    TRY(add_and_choose(edit, ADDED_SPEC, spec, err));
    TRY(add_and_choose(edit, ADDED_SORT_ORDER, order, err));
    const json_t *location = json_object_get(request, "location");
    if (json_is_string(location))
        TRY(update(edit, "set-location", "location", location, err));
    return edit_finish(edit, err);
}

static int compare_by(const void *left, const void *right, void *key)
{
    int64_t a = json_get_integer(*(json_t *const *)left, key);
    int64_t b = json_get_integer(*(json_t *const *)right, key);
    return (a > b) - (a < b);
}

/* Sends an update for each item of a list, in the order of one of their members. */
static enum status update_each(struct table_edit *edit, const json_t *list, const char *order,
                               const char *action, const char *key, struct error *err)
{
    size_t count = json_array_size(list);
    json_t **items = (json_t **)arena_alloc(&edit->arena, count * sizeof(json_t *));
    for (size_t i = 0; i < count; i++)
        items[i] = json_array_get(list, i);
    qsort_r((void *)items, count, sizeof(json_t *), compare_by, (void *)order);
    for (size_t i = 0; i < count; i++)
        TRY(update(edit, action, key, items[i], err));
    return OK;
}

static enum status import_definition(struct table_edit *edit, const json_t *file, struct error *err)
{
    static const struct {
        const char *member;
        const char *action;
        const char *key;
        const char *order; /* for a list */
    } parts[] = {
        {"format-version", "upgrade-format-version", "format-version"},
        {"table-uuid", "assign-uuid", "uuid"},
        {"location", "set-location", "location"},
        {"properties", "set-properties", "updates"},
        {"schemas", "add-schema", "schema", "schema-id"},
        {"current-schema-id", "set-current-schema", "schema-id"},
        {"partition-specs", "add-spec", "spec", "spec-id"},
        {"default-spec-id", "set-default-spec", "spec-id"},
        {"sort-orders", "add-sort-order", "sort-order", "order-id"},
        {"default-sort-order-id", "set-default-sort-order", "sort-order-id"},
        {"statistics", "set-statistics", "statistics", "snapshot-id"},
        {"partition-statistics", "set-partition-statistics", "partition-statistics", "snapshot-id"},
        {"snapshots", "add-snapshot", "snapshot", "sequence-number"},
    };
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const json_t *value = json_object_get(file, parts[i].member);
        TRY(parts[i].order
                ? update_each(edit, value, parts[i].order, parts[i].action, parts[i].key, err)
                : update(edit, parts[i].action, parts[i].key, value, err));
    }
    struct table *table = &edit->table;
    int64_t last_column = MIN(json_get_integer(file, "last-column-id"), FIRST_PHYSICAL_SCHEMA_ID);
    table->last_column_id = (int32_t)MAX(table->last_column_id, last_column);
    table->sequence =
        MAX(table->sequence, MIN(json_get_integer(file, "last-sequence-number"), INT64_MAX / 2));
    json_set_integer(edit->definition, "last-partition-id",
                     MAX(json_get_integer(edit->definition, "last-partition-id"),
                         (int32_t)json_get_integer(file, "last-partition-id")));
    return OK;
}

/* Every snapshot passes through the file index, which then holds the files of them all. */
static enum status import_history(struct table_edit *edit, const json_t *file, struct error *err)
{
    struct table *table = &edit->table;
    vec_each(id, &edit->added_snapshots)
        TRY(index_snapshot(edit, *id, err));
    const json_t *current = json_object_get(file, "current-snapshot-id");
    json_auto_t *refs = json_pack("{s{ss sO*}}", "main", "type", "branch", "snapshot-id", current);
    if (!json_is_integer(current) || json_integer_value(current) == NO_SNAPSHOT) {
        json_object_clear(refs);
        TRY(index_snapshot(edit, NO_SNAPSHOT, err));
    }
    json_object_update(refs, json_object_get(file, "refs"));
    const char *name;
    json_t *ref;
    json_object_foreach(refs, name, ref) {
        json_set_text(ref, "ref-name", name);
        TRY(set_ref(edit, ref, err));
    }
    int64_t logged_id = NO_SNAPSHOT;
    size_t i;
    const json_t *entry;
    json_array_foreach(json_object_get(file, "snapshot-log"), i, entry) {
        logged_id = json_get_integer(entry, "snapshot-id");
        log_stage(edit->batch, table,
                  (struct table_state){logged_id, ++table->version, table->files, table->size_bytes,
                                       json_get_integer(entry, "timestamp-ms")});
    }
    edit->main_moved = logged_id != table->snapshot_id;
    table->oldest_version = table->version += edit->main_moved;
    return OK;
}

enum status edit_import(struct table_edit *edit, const char *path, struct error *err)
{
    OWNED(buf_free) struct buf bytes = {0};
    OWNED(buf_free) struct buf unpacked = {0};
    TRY(edit_admit(edit, view_text(path), err));
    TRY(object_load(edit->tables, view_text(path), &bytes, err));
    bool is_gzip =
        decompress(CODEC_GZIP, buf_view(&bytes), METADATA_MAX_BYTES, &unpacked, err) == OK;
    json_auto_t *file = json_from_view(buf_view(is_gzip ? &unpacked : &bytes));
    if (!json_is_object(file))
        return error_set(err, ERR_INVALID, "%s is not a table's metadata file", path);
    TRY(import_definition(edit, file, err));
    TRY(import_history(edit, file, err));
    TRY(edit_finish(edit, err));
    if (is_gzip)
        return OK;
    struct table as_in_file = edit->table;
    as_in_file.updated_ms = MIN(json_get_integer(file, "last-updated-ms"), as_in_file.updated_ms);
    return metadata_stage_adoption(edit->batch, &as_in_file, path,
                                   json_object_get(file, "metadata-log"), err);
}
