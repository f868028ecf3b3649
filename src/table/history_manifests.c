/* Writes anew each manifest that names a replaced file, each list that has such a manifest, and
 * the snapshot that has the list. */
#include "table/history.h"

#include <inttypes.h>

/* What a snapshot's summary counts. */
enum measure {
    DATA_FILES,
    RECORDS,
    FILES_SIZE,
    DELETE_FILES,
    POSITION_DELETES,
    MEASURES
};

static const char *const measure_names[MEASURES] = {"data-files", "records", "files-size",
                                                    "delete-files", "position-deletes"};

struct difference {
    int64_t total[MEASURES];
    int64_t added[MEASURES]; /* of the files that the manifest's own snapshot added */
};

/* What becomes of a manifest. */
struct outcome {
    bool changed;
    struct manifest manifest; /* its path is null if no entry is left */
    struct difference difference;
};

struct copying {
    struct history *history;
    struct outcome *outcome;
    enum entry_status status;
    struct manifest_writer writer;
};

static void copying_free(struct copying *copying)
{
    manifest_writer_free(&copying->writer);
}

static void measure(int64_t *sums, const struct data_file *file, int sign)
{
    bool is_data = file->content == CONTENT_DATA;
    sums[is_data ? DATA_FILES : DELETE_FILES] += sign;
    sums[is_data ? RECORDS : POSITION_DELETES] += sign * file->rows;
    sums[FILES_SIZE] += sign * file->size_bytes;
}

static void count_entry(struct copying *copying, const struct data_file *file, int sign)
{
    if (copying->status != ENTRY_DELETED)
        measure(copying->outcome->difference.total, file, sign);
    if (copying->status == ENTRY_ADDED)
        measure(copying->outcome->difference.added, file, sign);
}

/* The entry for a file that was deleted, and has been swept, still has its bounds. */
static bool is_stale(const struct copying *copying, const struct data_file *file)
{
    return copying->status == ENTRY_DELETED && !map_get(&copying->history->by_path, file->path);
}

static enum status check_entry(void *context, const struct data_file *file, struct error *err)
{
    (void)err;
    struct copying *copying = context;
    copying->outcome->changed |=
        is_stale(copying, file) || map_get(&copying->history->replaced, file->path) != NULL;
    return OK;
}

static enum status copy_entry(void *context, const struct data_file *old, struct error *err)
{
    (void)err;
    struct copying *copying = context;
    struct data_file file = *old;
    count_entry(copying, old, -1);
    if (is_stale(copying, old) || !history_apply(copying->history, &file))
        return OK;
    count_entry(copying, &file, 1);
    manifest_add(&copying->writer, copying->status, &file);
    return OK;
}

static struct view new_path(struct history *history, const char *kind)
{
    return view_text(arena_printf(&history->arena, "s3://%s/metadata/%s-%s.avro",
                                  history->table.prefix, kind, uuid_format(uuid_random()).text));
}

static enum status load_schema(struct history *history, const json_t *snapshot, json_t **out,
                               struct error *err)
{
    const json_t *id = json_object_get(snapshot, "schema-id");
    const struct table *table = &history->table;
    struct meta *meta = history->objects.batch.meta;
    enum status status = ERR_NOT_FOUND;
    if (json_is_integer(id))
        status = table_get_schema(meta, table, (int32_t)json_integer_value(id), out, err);
    return status == ERR_NOT_FOUND ? table_get_schema(meta, table, table->schema_id, out, err)
                                   : status;
}

static enum status copy_manifest(struct history *history, const json_t *snapshot,
                                 const struct manifest *old, struct outcome *out, struct error *err)
{
    OWNED(copying_free) struct copying copying = {history, out, .writer.arena = &history->arena};
    struct manifest_writer *writer = &copying.writer;
    OWNED(buf_free) struct buf bytes = {0};
    TRY(specs_find(&history->specs, old->spec_id, &writer->spec, err));
    TRY(object_load(history->objects.tables, old->path, &bytes, err));
    TRY(manifest_read_all(buf_view(&bytes), old, writer->spec, check_entry, &copying,
                          &copying.status, err));
    if (!out->changed)
        return OK;
    json_auto_t *schema = NULL;
    TRY(load_schema(history, snapshot, &schema, err));
    writer->manifest =
        (struct manifest){new_path(history, "m"), .of_deletes = old->of_deletes,
                          .sequence = old->sequence, .snapshot_id = old->snapshot_id};
    manifest_start(writer, schema);
    TRY(manifest_read_all(buf_view(&bytes), old, writer->spec, copy_entry, &copying,
                          &copying.status, err));
    struct view written = manifest_finish(writer);
    if (manifest_live_files(&writer->manifest) + writer->manifest.files[ENTRY_DELETED] > 0) {
        out->manifest = writer->manifest;
        TRY(object_stage(&history->objects, out->manifest.path, written, err));
    }
    history_replace(history, old->path, &(struct data_file){out->manifest.path});
    return OK;
}

static void add_to_summary(json_t *summary, const char *prefix, const int64_t *sums)
{
    OWNED(buf_free) struct buf name = {0};
    for (enum measure i = 0; i < MEASURES; i++) {
        int64_t value;
        name.size = 0;
        buf_printf(&name, "%s-%s", prefix, measure_names[i]);
        if (sums[i] != 0 &&
            view_to_integer(json_view(json_object_get(summary, buf_text(&name))), &value) &&
            !__builtin_add_overflow(value, sums[i], &value))
            json_object_set_new(summary, buf_text(&name), json_sprintf("%" PRId64, MAX(value, 0)));
    }
}

/* Engines can be asked to list the partitions that a commit changed. */
static bool drop_partition_summaries(json_t *summary)
{
    size_t before = json_object_size(summary);
    const char *name;
    json_t *value;
    void *next;
    json_object_foreach_safe(summary, next, name, value)
    {
        if (view_starts_with(view_text(name), view_text("partitions.")) ||
            strcmp(name, "partition-summaries-included") == 0)
            json_object_del(summary, name);
    }
    return json_object_size(summary) != before;
}

/* `outcomes` has those of the manifests so far, by path. */
static enum status copy_list(struct history *history, json_t *snapshot, struct map *outcomes,
                             bool *changed, struct error *err)
{
    json_t *summary = json_object_get(snapshot, "summary");
    OWNED(listing_free) struct listing old = {0};
    OWNED(vec_free) struct manifests manifests = {0};
    TRY(listing_load(history->objects.tables, json_view(json_object_get(snapshot, "manifest-list")),
                     &old, err));
    vec_each(manifest, &old.manifests) {
        struct outcome *outcome = map_get(outcomes, manifest->path);
        if (outcome == NULL) {
            map_put(outcomes, manifest->path,
                    outcome = arena_alloc(&history->arena, sizeof *outcome));
            TRY(copy_manifest(history, snapshot, manifest, outcome, err));
        }
        if (!outcome->changed || outcome->manifest.path.data != NULL)
            vec_push(&manifests, outcome->changed ? outcome->manifest : *manifest);
        if (!outcome->changed)
            continue;
        *changed = true;
        add_to_summary(summary, "total", outcome->difference.total);
        if (manifest->snapshot_id == json_get_integer(snapshot, "snapshot-id"))
            add_to_summary(summary, "added", outcome->difference.added);
    }
    if (!*changed)
        return OK;
    /* Two snapshots may share a list. */
    if (map_get(&history->replaced, old.path) == NULL) {
        struct view path = new_path(history, "snap");
        OWNED(buf_free) struct buf bytes = {0};
        manifest_list_write(&manifests, snapshot, &bytes);
        TRY(object_stage(&history->objects, path, buf_view(&bytes), err));
        history_replace(history, old.path, &(struct data_file){path});
    }
    const struct data_file *with = map_get(&history->replaced, old.path);
    json_object_set_new(snapshot, "manifest-list", json_lossy_string(with->path));
    return OK;
}

enum status history_stage_snapshots(struct history *history, struct error *err)
{
    OWNED(map_free) struct map outcomes = {0};
    vec_each(snapshot, &history->snapshots) {
        json_auto_t *json = json_from_view(snapshot->text);
        bool changed = false;
        TRY(copy_list(history, json, &outcomes, &changed, err));
        if (!drop_partition_summaries(json_object_get(json, "summary")) && !changed)
            continue;
        snapshot->text = snapshot_of_json(json, snapshot->slot, &history->arena).text;
        snapshot_stage(&history->objects.batch, &history->table, snapshot);
    }
    return OK;
}
