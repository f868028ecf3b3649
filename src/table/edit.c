#include "base/hex.h"
#include "object/buckets.h"
#include "table/table_lock.h"
#include "table/updates.h"

#include <inttypes.h>
#include <stdio.h>

#define SNAPSHOT_GRACE_MS (10 * MINUTE_MS)

static void start(struct table_edit *edit)
{
    edit->before = edit->table;
    edit->now_ms = clock_now_ms(edit->tables->clock);
    /* An engine reads the snapshots that it has just expired, to find their files. */
    edit->snapshot_grace_ms = SNAPSHOT_GRACE_MS;
    for (size_t i = 0; i < COUNT_OF(edit->last_added); i++)
        edit->last_added[i] = -1;
}

enum status edit_open(struct table_edit *edit, struct uuid id, struct error *err)
{
    TRY(table_get(edit->batch, id, &edit->table, err));
    start(edit);
    return batch_get_json(edit->batch, key_of_uuid(KEY_DEFINITION, id), &edit->definition, err);
}

enum status edit_create(struct table_edit *edit, const struct table_name *name, struct error *err)
{
    TRY(name_require_free(edit->batch, KEY_TABLE_NAME, name, err));
    struct uuid id = uuid_random();
    edit->table = (struct table){id,
                                 id,
                                 .name = *name,
                                 .schema_id = -1,
                                 .last_schema_id = -1,
                                 .spec_id = -1,
                                 .snapshot_id = NO_SNAPSHOT};
    edit->creating = edit->changed = true;
    start(edit);
    edit->definition =
        json_pack("{s[] si si s[] si s{} s{} s[] s[] s{} s[]}", "partition-specs", "last-spec-id",
                  -1, "last-partition-id", FIRST_PARTITION_FIELD_ID - 1, "sort-orders",
                  "default-sort-order-id", 0, "properties", "refs", "statistics",
                  "partition-statistics", "source-types", "removed-schemas");
    batch_put(edit->batch, name_key(KEY_TABLE_NAME, name), MAP_KEY(id));
    return OK;
}

void edit_free(struct table_edit *edit)
{
    json_decref(edit->definition);
    vec_free(&edit->added_snapshots);
    map_free(&edit->removed_snapshots);
    arena_free(&edit->arena);
}

enum status need_integer(const json_t *object, const char *key, int64_t *out, struct error *err)
{
    *out = json_get_integer(object, key);
    return json_is_integer(json_object_get(object, key))
               ? OK
               : error_set(err, ERR_INVALID, "%s must be an integer", key);
}

size_t find_by_id(const json_t *array, const char *key, int64_t id)
{
    size_t i = 0;
    while (i < json_array_size(array) && json_get_integer(json_array_get(array, i), key) != id)
        i++;
    return i;
}

int64_t ref_snapshot(const struct table *table, const json_t *definition, const char *name)
{
    const json_t *ref = json_object_get(json_object_get(definition, "refs"), name);
    if (strcmp(name, "main") == 0)
        return table->snapshot_id;
    return ref ? json_get_integer(ref, "snapshot-id") : NO_SNAPSHOT;
}

static enum status assign_uuid(struct table_edit *edit, const json_t *update, struct error *err)
{
    struct uuid uuid;
    if (!uuid_parse(view_text(json_get_text(update, "uuid")), &uuid))
        return error_set(err, ERR_INVALID, "that is not a UUID");
    if (!edit->creating && !view_equal(MAP_KEY(uuid), MAP_KEY(edit->table.uuid)))
        return error_set(err, ERR_INVALID, "a table keeps its UUID");
    edit->table.uuid = uuid;
    return OK;
}

static enum status upgrade_format(struct table_edit *edit, const json_t *update, struct error *err)
{
    int64_t version;
    TRY(need_integer(update, "format-version", &version, err));
    if (version > 2)
        return error_set(err, ERR_UNSUPPORTED,
                         "format version %" PRId64 " is not supported; use format version 2",
                         version);
    if (version < MAX(edit->table.format_version, 1))
        return error_set(err, ERR_INVALID, "a table cannot go back to format version %" PRId64,
                         version);
    edit->table.format_version = (int32_t)version;
    return OK;
}

static enum status set_location(struct table_edit *edit, const json_t *update, struct error *err)
{
    struct view location = view_text(json_get_text(update, "location"));
    struct view prefix = location_object(location);
    /* A new table that asks to be elsewhere is told where it is instead. */
    if (location.data != NULL && prefix.data == NULL && edit->creating)
        return OK;
    while (prefix.data != NULL && prefix.size > 0 && prefix.data[prefix.size - 1] == '/')
        prefix.size--;
    if (prefix.data == NULL || prefix.size == 0 || prefix.size > LOCATION_MAX_BYTES ||
        prefix.data[0] == '/')
        return error_set(
            err, ERR_INVALID,
            "a location must be s3://BUCKET/FOLDER on this server, of at most %d bytes",
            LOCATION_MAX_BYTES);
    snprintf(edit->table.prefix, sizeof edit->table.prefix, "%.*s", VIEW_ARGS(prefix));
    enum status status = bucket_enter(edit->batch, view_split(&prefix, '/'), err);
    return status == ERR_NOT_FOUND
               ? error_set(err, ERR_INVALID, "the location's bucket does not exist")
               : status;
}

/* A wrong value for one of ours would otherwise be ignored, and space kept or freed by surprise. */
static enum status check_durations(const json_t *properties, struct error *err)
{
    static const char *const names[] = {"table.retention.ms", "table.snapshot.retention.ms",
                                        "table.drop.retention.ms", "table.orphan.retention.ms"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *text = json_get_text(properties, names[i]);
        int64_t value;
        if (text != NULL && (!view_to_integer(view_text(text), &value) || value < -1))
            return error_set(err, ERR_INVALID, "%s must be milliseconds, or -1", names[i]);
    }
    return OK;
}

static enum status set_properties(struct table_edit *edit, const json_t *update, struct error *err)
{
    json_t *properties = json_object_get(edit->definition, "properties");
    TRY(properties_set(properties, json_object_get(update, "updates"), err));
    TRY(check_durations(json_object_get(update, "updates"), err));
    const char *format = json_get_text(properties, "format-version");
    if (format == NULL)
        return OK;
    int64_t version;
    if (!view_to_integer(view_text(format), &version))
        return error_set(err, ERR_INVALID, "format-version must be an integer");
    json_object_del(properties, "format-version");
    json_auto_t *upgrade = json_pack("{sI}", "format-version", (json_int_t)version);
    return upgrade_format(edit, upgrade, err);
}

static enum status remove_properties(struct table_edit *edit, const json_t *update,
                                     struct error *err)
{
    return properties_remove(json_object_get(edit->definition, "properties"),
                             json_object_get(update, "removals"), err);
}

/* The four actions are "set-" or "remove-" and the name of the list. */
static enum status change_statistics(struct table_edit *edit, const json_t *update,
                                     struct error *err)
{
    const char *action = json_get_text(update, "action");
    const char *name = strchr(action, '-') + 1;
    json_t *list = json_object_get(edit->definition, name);
    json_t *file = action[0] == 's' ? json_object_get(update, name) : NULL;
    int64_t id;
    TRY(need_integer(action[0] == 's' ? file : update, "snapshot-id", &id, err));
    json_array_remove(list, find_by_id(list, "snapshot-id", id));
    if (file == NULL)
        return OK;
    if (json_get_text(file, "statistics-path") == NULL ||
        !json_is_integer(json_object_get(file, "file-size-in-bytes")) ||
        (name[0] == 's' && (!json_is_integer(json_object_get(file, "file-footer-size-in-bytes")) ||
                            !json_is_array(json_object_get(file, "blob-metadata")))))
        return error_set(err, ERR_INVALID, "a statistics file lacks its path, sizes or blobs");
    json_array_append(list, file);
    return OK;
}

static enum status need_version_3(struct table_edit *edit, const json_t *update, struct error *err)
{
    (void)edit, (void)update;
    return error_set(err, ERR_UNSUPPORTED, "it needs format version 3, which is not supported");
}

static const struct {
    const char *name;
    update_apply *apply;
} actions[] = {
    {"assign-uuid", assign_uuid},
    {"upgrade-format-version", upgrade_format},
    {"add-schema", add_schema},
    {"set-current-schema", set_current_schema},
    {"remove-schemas", remove_schemas},
    {"add-spec", add_spec},
    {"set-default-spec", set_default_spec},
    {"remove-partition-specs", remove_specs},
    {"add-sort-order", add_sort_order},
    {"set-default-sort-order", set_default_sort_order},
    {"add-snapshot", add_snapshot},
    {"remove-snapshots", remove_snapshots},
    {"set-snapshot-ref", set_ref},
    {"remove-snapshot-ref", remove_ref},
    {"set-location", set_location},
    {"set-properties", set_properties},
    {"remove-properties", remove_properties},
    {"set-statistics", change_statistics},
    {"remove-statistics", change_statistics},
    {"set-partition-statistics", change_statistics},
    {"remove-partition-statistics", change_statistics},
    {"add-encryption-key", need_version_3},
    {"remove-encryption-key", need_version_3},
};

enum status edit_apply_new(struct table_edit *edit, json_t *update, struct error *err)
{
    json_auto_t *owned = update;
    edit->changed = true;
    for (size_t i = 0; i < COUNT_OF(actions); i++)
        if (json_text_is(owned, "action", actions[i].name))
            return actions[i].apply(edit, owned, err) == OK
                       ? OK
                       : error_prefix(err, "%s", actions[i].name);
    struct view action = view_text(json_get_text(owned, "action"));
    return error_set(err, ERR_INVALID, "an update lacks a part, or has the unknown action '%.*s'",
                     VIEW_ARGS(action));
}

enum status edit_apply(struct table_edit *edit, const json_t *updates, struct error *err)
{
    if (updates != NULL && !json_is_array(updates))
        return error_set(err, ERR_INVALID, "the updates must be a list");
    size_t i;
    json_t *update;
    json_array_foreach(updates, i, update)
        TRY(edit_apply_new(edit, json_incref(update), err));
    return OK;
}

/* What a client that creates a table may leave out. */
static enum status fill_in(struct table_edit *edit, struct error *err)
{
    struct table *table = &edit->table;
    table->format_version = table->format_version ? table->format_version : 2;
    if (table->prefix[0] == 0) {
        OWNED(buf_free) struct buf prefix = {0};
        default_prefix(&table->name, table->uuid, &prefix);
        snprintf(table->prefix, sizeof table->prefix, "%s", buf_text(&prefix));
    }
    if (table->schema_id < 0)
        return error_set(err, ERR_INVALID, "a table needs a current schema");
    json_auto_t *unsorted = json_pack("{s{s[]}}", "sort-order", "fields");
    if (json_get_integer(edit->definition, "default-sort-order-id") == 0)
        TRY(add_sort_order(edit, unsorted, err));
    if (table->spec_id >= 0)
        return OK;
    json_auto_t *unpartitioned = json_pack("{s{s[]} si}", "spec", "fields", "spec-id", -1);
    TRY(add_spec(edit, unpartitioned, err));
    return set_default_spec(edit, unpartitioned, err);
}

enum status edit_finish(struct table_edit *edit, struct error *err)
{
    if (!edit->changed)
        return OK;
    if (edit->creating)
        TRY(fill_in(edit, err));
    TRY(table_lock_check_edit(edit, err));
    TRY(check_layout(edit, err));
    TRY(finish_snapshots(edit, err));
    batch_put_json(edit->batch, key_of_uuid(KEY_DEFINITION, edit->table.id), edit->definition);
    table_stage_revision(edit->batch, &edit->table, edit->now_ms);
    return OK;
}
