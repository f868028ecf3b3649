/* Updates to snapshots, branches and tags. */
#include "table/updates.h"

#include <inttypes.h>

/* Java refuses a table whose times run backwards by a minute. */
#define CLOCK_SKEW_MS (30 * SECOND_MS)
#define SNAPSHOT_MAX_BYTES MIB

enum {
    REF_NAME_MAX_BYTES = 1024,
    REFS_MAX = 10000,
};

static enum status check_snapshot(const json_t *json, struct error *err)
{
    static const char *const optional_integers[] = {"parent-snapshot-id", "schema-id",
                                                    "sequence-number"};
    int64_t number;
    TRY(need_integer(json, "timestamp-ms", &number, err));
    TRY(need_integer(json, "snapshot-id", &number, err));
    if (number == NO_SNAPSHOT || json_get_text(json, "manifest-list") == NULL ||
        json_dumpb(json, NULL, 0, JSON_COMPACT) > SNAPSHOT_MAX_BYTES)
        return error_set(err, ERR_INVALID,
                         "a snapshot needs an id and a manifest-list, in at most 1 MiB");
    for (size_t i = 0; i < COUNT_OF(optional_integers); i++) {
        const json_t *value = json_object_get(json, optional_integers[i]);
        if (value != NULL && !json_is_null(value))
            TRY(need_integer(json, optional_integers[i], &number, err));
    }
    json_auto_t *summary = json_object();
    return properties_set(summary, json_object_get(json, "summary"), err);
}

enum status add_snapshot(struct table_edit *edit, const json_t *update, struct error *err)
{
    struct table *table = &edit->table;
    const json_t *json = json_object_get(update, "snapshot");
    TRY(check_snapshot(json, err));
    TRY(edit_admit(edit, view_text(json_get_text(json, "manifest-list")), err));
    int64_t id = json_get_integer(json, "snapshot-id");
    /* finish_snapshots would take it for gone, and leave its files unchecked. */
    if (map_get(&edit->removed_snapshots, MAP_KEY(id)) != NULL)
        return error_set(err, ERR_INVALID, "snapshot %" PRId64 " is removed by this commit", id);
    enum status status =
        snapshot_get(edit->batch, table, id, &edit->arena, &(struct snapshot){0}, err);
    if (status != ERR_NOT_FOUND)
        return status != OK
                   ? status
                   : error_set(err, ERR_INVALID, "snapshot %" PRId64 " already exists", id);
    int64_t sequence = json_get_integer(json, "sequence-number");
    bool has_parent = json_is_integer(json_object_get(json, "parent-snapshot-id"));
    if (sequence < 0 || sequence > INT64_MAX / 2)
        return error_set(err, ERR_INVALID, "the sequence number is out of range");
    /* A snapshot with no parent has no older file that a delete could be mistaken about. */
    if (table->format_version != 1 && !edit->creating && has_parent && sequence <= table->sequence)
        return error_set(err, ERR_CONFLICT,
                         "sequence number %" PRId64 " is not after the table's last, %" PRId64,
                         sequence, table->sequence);
    table->sequence = MAX(table->sequence, sequence);
    struct snapshot snapshot = snapshot_of_json(json, ++table->version, &edit->arena);
    snapshot_stage(edit->batch, table, &snapshot);
    table->snapshots++;
    vec_push(&edit->added_snapshots, id);
    return OK;
}

static enum status move_main(struct table_edit *edit, int64_t id, struct error *err)
{
    if (id == edit->table.snapshot_id)
        return OK;
    edit->main_moved = true;
    return index_snapshot(edit, id, err);
}

enum status set_ref(struct table_edit *edit, const json_t *update, struct error *err)
{
    static const char *const limits[] = {"max-ref-age-ms", "max-snapshot-age-ms",
                                         "min-snapshots-to-keep"};
    const char *name = json_get_text(update, "ref-name");
    bool is_branch = json_text_is(update, "type", "branch");
    json_t *refs = json_object_get(edit->definition, "refs");
    int64_t id;
    TRY(need_integer(update, "snapshot-id", &id, err));
    if (name == NULL || name[0] == 0 || strlen(name) > REF_NAME_MAX_BYTES ||
        (!is_branch && (!json_text_is(update, "type", "tag") || strcmp(name, "main") == 0)))
        return error_set(err, ERR_INVALID, "a ref needs a name and a type, and main is a branch");
    if (snapshot_get(edit->batch, &edit->table, id, &edit->arena, &(struct snapshot){0}, err) != OK)
        return err->code = err->code == ERR_NOT_FOUND ? ERR_INVALID : err->code;
    json_t *ref =
        json_pack("{sI ss}", "snapshot-id", (json_int_t)id, "type", is_branch ? "branch" : "tag");
    json_object_set_new(refs, name, ref);
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        json_t *limit = json_object_get(update, limits[i]);
        if (limit == NULL || json_is_null(limit))
            continue;
        if (json_integer_value(limit) <= 0 || (i > 0 && !is_branch))
            return error_set(err, ERR_INVALID, "%s must be positive, and suit the ref", limits[i]);
        json_object_set(ref, limits[i], limit);
    }
    if (json_object_size(refs) > REFS_MAX)
        return error_set(err, ERR_INVALID, "a table has at most %d branches and tags", REFS_MAX);
    return strcmp(name, "main") == 0 ? move_main(edit, id, err) : OK;
}

enum status remove_ref(struct table_edit *edit, const json_t *update, struct error *err)
{
    const char *name = json_get_text(update, "ref-name");
    if (name == NULL)
        return error_set(err, ERR_INVALID, "ref-name must be a string");
    json_object_del(json_object_get(edit->definition, "refs"), name);
    return strcmp(name, "main") == 0 ? move_main(edit, NO_SNAPSHOT, err) : OK;
}

enum status remove_snapshots(struct table_edit *edit, const json_t *update, struct error *err)
{
    size_t i;
    const json_t *item;
    json_array_foreach(json_object_get(update, "snapshot-ids"), i, item) {
        int64_t id = json_integer_value(item);
        struct snapshot snapshot;
        if (!json_is_integer(item))
            return error_set(err, ERR_INVALID, "snapshot-ids must be integers");
        /* Iceberg would remove the branch as well, which would empty the table. */
        if (id == edit->table.snapshot_id && id != NO_SNAPSHOT)
            return error_set(err, ERR_CONFLICT, "snapshot %" PRId64 " is the head of main", id);
        enum status status =
            snapshot_get(edit->batch, &edit->table, id, &edit->arena, &snapshot, err);
        if (status == ERR_NOT_FOUND)
            continue;
        TRY(status);
        snapshot_stage_removal(edit->batch, &edit->table, &snapshot,
                               edit->now_ms + edit->snapshot_grace_ms);
        edit->table.snapshots--;
        map_put(&edit->removed_snapshots, MAP_KEY(id), edit);
    }
    return OK;
}

static bool names_removed(const struct table_edit *edit, const json_t *item)
{
    return map_get(&edit->removed_snapshots,
                   MAP_KEY((int64_t){json_get_integer(item, "snapshot-id")})) != NULL;
}

static enum status forget_removed(struct table_edit *edit, struct error *err)
{
    json_t *refs = json_object_get(edit->definition, "refs");
    const char *name;
    json_t *ref;
    void *next;
    json_object_foreach_safe(refs, next, name,
                             ref) if (strcmp(name, "main") != 0 && names_removed(edit, ref))
        json_object_del(refs, name);
    const char *const lists[] = {"statistics", "partition-statistics"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        json_t *list = json_object_get(edit->definition, lists[i]);
        for (size_t at = json_array_size(list); at-- > 0;)
            if (names_removed(edit, json_array_get(list, at)))
                json_array_remove(list, at);
    }
    return log_stage_trim(edit->batch, &edit->table, &edit->removed_snapshots, err);
}

enum status finish_snapshots(struct table_edit *edit, struct error *err)
{
    struct table_state head = table_head(&edit->table);
    head.time_ms = edit->now_ms;
    vec_each(id, &edit->added_snapshots) {
        struct snapshot snapshot;
        if (map_get(&edit->removed_snapshots, MAP_KEY(*id)) != NULL)
            continue;
        TRY(snapshot_get(edit->batch, &edit->table, *id, &edit->arena, &snapshot, err));
        if (snapshot.state.version < 0)
            TRY(hold_snapshot(edit, &snapshot, err));
        if (*id == head.snapshot_id)
            head.time_ms = MIN(snapshot.state.time_ms, edit->now_ms + CLOCK_SKEW_MS);
    }
    if (edit->removed_snapshots.count > 0)
        TRY(forget_removed(edit, err));
    /* Only where main ends up is logged, as nobody has seen the steps on the way. */
    if (edit->main_moved)
        log_stage(edit->batch, &edit->table, head);
    return OK;
}
