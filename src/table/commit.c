#include "table/commit.h"

#include "table/file_index.h"
#include "table/scan.h"
#include "table/table_lock.h"

#include <inttypes.h>

struct committing {
    struct meta_batch *batch;
    struct table *table;
    const struct table_change *change;
    json_t *definition;
    struct arena arena;
    struct specs specs;
    struct table before;
    int64_t arrival_ms; /* of the added files */
    uint64_t pending;   /* how many keys are left for MetaFresher */

    struct map removed;    /* by key in the index */
    struct map partitions; /* that they are in, by prefix */
    struct map idle;       /* delete files that apply to nothing that stays, by path */
    bool has_new_deletes;
};

static void committing_free(struct committing *commit)
{
    json_decref(commit->definition);
    arena_free(&commit->arena);
    map_free(&commit->removed);
    map_free(&commit->partitions);
    map_free(&commit->idle);
}

static void stage_pending(struct committing *commit, int64_t kind, struct view value)
{
    struct key key = table_key(KEY_PENDING, commit->table->id, (uint64_t)commit->table->version);
    key_add_u64(&key, kind == PENDING_SNAPSHOT ? UINT64_MAX : commit->pending++);
    batch_put_numbers(commit->batch, key, &kind, 1, value);
}

static bool note_deletes_of_removed(void *context, const struct scan_task *task)
{
    struct committing *commit = context;
    if (map_get(&commit->removed, task->position) == NULL)
        return true;
    vec_each(deletes, &task->deletes) {
        commit->has_new_deletes |= (*deletes)->since_version > commit->change->base_version;
        if (map_get(&commit->idle, (*deletes)->path) != NULL)
            continue;
        struct data_file *copy = arena_alloc(&commit->arena, sizeof *copy);
        *copy = data_file_copy(*deletes, &commit->arena);
        map_put(&commit->idle, copy->path, copy);
    }
    return true;
}

static bool keep_deletes_of_others(void *context, const struct scan_task *task)
{
    struct committing *commit = context;
    if (map_get(&commit->removed, task->position) == NULL)
        vec_each(deletes, &task->deletes)
            map_remove(&commit->idle, (*deletes)->path);
    return commit->idle.count > 0;
}

static enum status scan_touched(struct committing *commit, task_visit *visit, struct error *err)
{
    struct scan scan = {commit->table, &commit->specs, commit->before.version, .visit = visit,
                        .context = commit};
    for (struct map_walk walk = {0}; map_next(&commit->partitions, &walk);) {
        scan.within = walk.key;
        TRY(index_scan(commit->batch->meta, &scan, err));
    }
    return OK;
}

static enum status find_idle_deletes(struct committing *commit, struct error *err)
{
    TRY(scan_touched(commit, note_deletes_of_removed, err));
    if (commit->has_new_deletes)
        return error_set(err, ERR_CONFLICT,
                         "another commit has deleted rows from a file that this one removes");
    TRY(scan_touched(commit, keep_deletes_of_others, err));
    for (struct map_walk walk = {0}; map_next(&commit->idle, &walk);) {
        const struct data_file *deletes = walk.value;
        const struct partition_spec *spec;
        TRY(specs_find(&commit->specs, deletes->spec_id, &spec, err));
        if (delete_is_global(spec, deletes))
            return table_scan_files(commit->batch->meta, &commit->before, keep_deletes_of_others,
                                    commit, err);
    }
    return OK;
}

static enum status remove_file(struct committing *commit, const struct data_file *file,
                               struct error *err)
{
    const struct partition_spec *spec;
    TRY(specs_find(&commit->specs, file->spec_id, &spec, err));
    struct key key = index_key(commit->table, spec, file);
    OWNED(buf_free) struct buf entry = {0};
    TRY(index_remove(commit->batch, commit->table, key, &entry, err));
    stage_pending(commit, PENDING_REMOVED, buf_view(&entry));
    if (commit->before.delete_files > 0) {
        map_put(&commit->removed, key_view(&key), commit);
        map_put(&commit->partitions, view_of(key.bytes, key.size - INDEX_FILE_BYTES), commit);
    }
    return OK;
}

static enum status remove_files(struct committing *commit, struct error *err)
{
    const struct table_change *change = commit->change;
    if (change->removed.count > 0 && commit->table->rewound_version > change->base_version)
        return error_set(err, ERR_CONFLICT, "the table has been rolled back or replaced");
    vec_each(file, &change->removed)
        TRY(remove_file(commit, file, err));
    TRY(find_idle_deletes(commit, err));
    for (struct map_walk walk = {0}; map_next(&commit->idle, &walk);)
        TRY(remove_file(commit, walk.value, err));
    return OK;
}

static enum status add_files(struct committing *commit, struct error *err)
{
    struct table *table = commit->table;
    OWNED(buf_free) struct buf entry = {0};
    vec_each(given, &commit->change->added) {
        struct data_file file = *given;
        file.sequence = file.file_sequence = table->sequence;
        file.snapshot_id = table->snapshot_id;
        file.arrival_ms = commit->arrival_ms;
        const struct partition_spec *spec;
        TRY(specs_find(&commit->specs, file.spec_id, &spec, err));
        TRY(index_add(commit->batch, table, spec, &file, err));
        entry.size = 0;
        data_file_encode(&file, &entry);
        stage_pending(commit, PENDING_ADDED, buf_view(&entry));
    }
    return OK;
}

json_t *snapshot_summary(const char *operation, const struct table *before,
                         const struct table *kept, const struct table *after)
{
    const struct {
        const char *name;
        int64_t value;
    } counts[] = {
        {"added-data-files", after->files - kept->files},
        {"added-records", after->rows - kept->rows},
        {"added-files-size", after->size_bytes - kept->size_bytes},
        {"added-delete-files", after->delete_files - kept->delete_files},
        {"added-position-deletes", after->position_deletes - kept->position_deletes},
        {"deleted-data-files", before->files - kept->files},
        {"deleted-records", before->rows - kept->rows},
        {"removed-files-size", kept->history_bytes - before->history_bytes},
        {"removed-delete-files", before->delete_files - kept->delete_files},
        {"total-data-files", after->files},
        {"total-records", after->rows},
        {"total-files-size", after->size_bytes + after->delete_bytes},
        {"total-delete-files", after->delete_files},
        {"total-position-deletes", after->position_deletes},
        {"total-equality-deletes", after->equality_deletes},
    };
    json_t *summary = json_pack("{ss}", "operation", operation);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        if (counts[i].value != 0 || counts[i].name[0] == 't')
            json_object_set_new(summary, counts[i].name, json_sprintf("%" PRId64, counts[i].value));
    return summary;
}

static enum status stage_commit(struct meta_batch *batch, struct table *table,
                                const struct table_change *change, json_t *json, int64_t arrival_ms,
                                struct error *err)
{
    if (table->dropped_ms != 0)
        return name_error(err, ERR_CONFLICT, "the table has been dropped", &table->name);
    if (table->format_version < 2)
        return error_set(err, ERR_UNSUPPORTED,
                         "only other engines can write to a table of format version 1; upgrade it");
    OWNED(committing_free) struct committing commit = {batch, table, change, .before = *table,
                                      .arrival_ms = arrival_ms};
    TRY(batch_get_json(batch, key_of_uuid(KEY_DEFINITION, table->id), &commit.definition, err));
    TRY(specs_load(commit.definition, &commit.arena, &commit.specs, err));
    if (table->snapshot_id != NO_SNAPSHOT)
        json_set_integer(json, "parent-snapshot-id", table->snapshot_id);
    table->snapshot_id = json_get_integer(json, "snapshot-id");
    json_set_integer(json, "sequence-number", ++table->sequence);
    json_object_set_new(
        json, "manifest-list",
        json_sprintf("s3://%s/metadata/snap-%" PRId64 ".avro", table->prefix, table->snapshot_id));
    table->background_sequence = change->background ? table->sequence : table->background_sequence;

    table->version++;
    table->snapshots++;
    TRY(remove_files(&commit, err));
    struct table kept = *table;
    TRY(add_files(&commit, err));
    json_object_set_new(json, "summary",
                        snapshot_summary(change->operation, &commit.before, &kept, table));
    struct snapshot snapshot = snapshot_of_json(json, table->version, &commit.arena);
    snapshot_set_indexed(&snapshot, table);
    snapshot_stage(batch, table, &snapshot);
    log_stage(batch, table, snapshot.state);
    stage_pending(&commit, PENDING_SNAPSHOT, snapshot.text);
    table_stage_revision(batch, table, snapshot.state.time_ms);
    return OK;
}

enum status table_stage_snapshot(struct meta_batch *batch, struct table *table,
                                 const struct table_change *change, json_t *snapshot,
                                 struct error *err)
{
    return stage_commit(batch, table, change, snapshot, 0, err);
}

static enum status check_lock(struct meta_batch *batch, const struct table *table,
                              const struct table_change *change, int64_t now_ms, struct error *err)
{
    struct table_lock lock;
    TRY(table_get_lock(batch, table, now_ms, &lock, err));
    vec_each(file, &change->removed)
        TRY(table_lock_check_removal(&lock, file, err));
    vec_each(file, &change->added)
        TRY(table_lock_check_addition(&lock, file, err));
    return OK;
}

/* A file of unknown arrival is older than any that has one. */
static int64_t last_arrival_of(const struct data_files *files)
{
    int64_t last_ms = 0;
    vec_each(file, files)
        last_ms = MAX(last_ms, file->arrival_ms);
    return last_ms;
}

enum status table_stage_change(struct meta_batch *batch, struct table *table,
                               const struct table_change *change, int64_t now_ms, struct error *err)
{
    if (!change->keeps_rows)
        TRY(check_lock(batch, table, change, now_ms, err));
    json_auto_t *snapshot =
        json_pack("{sI sI si}", "snapshot-id", (json_int_t)(random_u64() >> 1 | 1), "timestamp-ms",
                  (json_int_t)MAX(now_ms, table->logged_ms + 1), "schema-id", table->schema_id);
    return stage_commit(batch, table, change, snapshot,
                        change->keeps_rows ? last_arrival_of(&change->removed) : now_ms, err);
}
