#include "table/files.h"

#include <inttypes.h>

#define STILL_LIVE 0

enum {
    SPEC_ID = 0,
    CONTENT_DATA = 0,
};

static struct key commit_prefix(const struct table *table, int64_t partition, int64_t sequence)
{
    struct key key = table_key(KEY_FILE, table->id, SPEC_ID);
    key_add_u64(&key, (uint64_t)partition ^ ((uint64_t)1 << 63)); /* so that negatives sort first */
    key_add_u64(&key, (uint64_t)sequence);
    return key;
}

static void stage_file(struct meta_batch *batch, const struct table *table,
                       const struct data_file *file)
{
    OWNED(buf_free) struct buf value = {0};
    const int64_t numbers[] = {CONTENT_DATA,      file->sequence,  STILL_LIVE,
                               file->snapshot_id, file->partition, file->schema_id,
                               file->size_bytes,  file->rows};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buf_put_varint(&value, numbers[i]);
    buf_put_sized(&value, file->name);
    vec_each(stats, &file->stats) {
        buf_put_varint(&value, stats->field_id);
        buf_put_varint(&value, stats->values);
        buf_put_varint(&value, stats->nulls);
        buf_put_varint(&value, stats->nans);
        buf_put_sized(&value, stats->lower);
        buf_put_sized(&value, stats->upper);
    }
    struct key key = commit_prefix(table, file->partition, file->sequence);
    key_add_u64(&key, 0); /* its place among the commit's files */
    batch_put(batch, key, buf_view(&value));
}

static json_t *summary_of(const struct table *table, const struct data_file *file)
{
    const struct {
        const char *name;
        int64_t value;
    } counts[] = {
        {"added-data-files", 1},
        {"added-records", file->rows},
        {"added-files-size", file->size_bytes},
        {"total-data-files", table->files},
        {"total-records", table->rows},
        {"total-files-size", table->size_bytes},
        {"total-delete-files", 0},
        {"total-position-deletes", 0},
        {"total-equality-deletes", 0},
    };
    json_t *summary = json_pack("{ss}", "operation", "append");
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        json_object_set_new(summary, counts[i].name, json_sprintf("%" PRId64, counts[i].value));
    return summary;
}

void table_stage_append(struct meta_batch *batch, struct table *table, struct data_file *file,
                        int64_t now_ms)
{
    json_auto_t *snapshot = json_object();
    if (table->sequence > 0)
        json_set_integer(snapshot, "parent-snapshot-id", table->snapshot_id);
    file->sequence = ++table->sequence;
    file->snapshot_id = table->snapshot_id = (int64_t)(random_u64() >> 1 | 1);
    file->schema_id = table->schema_id;
    table->updated_ms = MAX(now_ms, table->updated_ms + 1);
    table->files++;
    table->rows += file->rows;
    table->size_bytes += file->size_bytes;

    json_set_integer(snapshot, "snapshot-id", table->snapshot_id);
    json_set_integer(snapshot, "sequence-number", table->sequence);
    json_set_integer(snapshot, "timestamp-ms", table->updated_ms);
    json_set_integer(snapshot, "schema-id", table->schema_id);
    json_object_set_new(snapshot, "summary", summary_of(table, file));
    json_auto_t *commit =
        json_pack("{sO s[i]}", "snapshot", snapshot, "partitions", file->partition);
    batch_put_json(batch, table_key(KEY_SNAPSHOT, table->id, (uint64_t)table->sequence), commit);
    stage_file(batch, table, file);
    table_stage(batch, table);
}

struct scan {
    int64_t sequence;
    file_visit *visit;
    void *context;
    VEC(struct column_stats) stats;
    bool damaged;
};

static bool visit_file(void *context, struct view key, struct view value)
{
    (void)key;
    struct scan *scan = context;
    struct cursor in = cursor_of(value);
    int64_t content = cursor_varint(&in);
    struct data_file file = {.sequence = cursor_varint(&in)};
    int64_t removed_at = cursor_varint(&in);
    file.snapshot_id = cursor_varint(&in);
    file.partition = (int32_t)cursor_varint(&in);
    file.schema_id = (int32_t)cursor_varint(&in);
    file.size_bytes = cursor_varint(&in);
    file.rows = cursor_varint(&in);
    file.name = cursor_sized(&in);
    for (scan->stats.count = 0; cursor_left(&in) > 0;) {
        struct column_stats stats = {.field_id = (int32_t)cursor_varint(&in)};
        stats.values = cursor_varint(&in);
        stats.nulls = cursor_varint(&in);
        stats.nans = cursor_varint(&in);
        stats.lower = cursor_sized(&in);
        stats.upper = cursor_sized(&in);
        vec_push(&scan->stats, stats);
    }
    file.stats = (struct column_stats_list){scan->stats.items, scan->stats.count};
    scan->damaged = in.failed || content != CONTENT_DATA;
    if (!scan->damaged && file.sequence <= scan->sequence &&
        (removed_at == STILL_LIVE || removed_at > scan->sequence))
        scan->visit(scan->context, &file);
    return !scan->damaged;
}

static enum status scan_prefix(struct meta *meta, struct key prefix, struct scan scan,
                               struct error *err)
{
    enum status status = meta_scan(meta, prefix, visit_file, &scan, err);
    vec_free(&scan.stats);
    return scan.damaged ? meta_damaged(err, "a table's file") : status;
}

enum status table_scan_files(struct meta *meta, const struct table *table, file_visit *visit,
                             void *context, struct error *err)
{
    return scan_prefix(meta, key_of_uuid(KEY_FILE, table->id),
                       (struct scan){table->sequence, visit, context}, err);
}

enum status table_scan_commit(struct meta *meta, const struct table *table, int64_t sequence,
                              file_visit *visit, void *context, struct error *err)
{
    json_auto_t *commit = NULL;
    TRY(meta_get_json(meta, table_key(KEY_SNAPSHOT, table->id, (uint64_t)sequence), &commit, err));
    size_t i;
    json_t *partition;
    json_array_foreach(json_object_get(commit, "partitions"), i, partition)
        TRY(scan_prefix(meta, commit_prefix(table, json_integer_value(partition), sequence),
                        (struct scan){sequence, visit, context}, err));
    return OK;
}

enum status table_get_snapshot(struct meta *meta, const struct table *table, int64_t sequence,
                               json_t **out, struct error *err)
{
    json_auto_t *commit = NULL;
    TRY(meta_get_json(meta, table_key(KEY_SNAPSHOT, table->id, (uint64_t)sequence), &commit, err));
    *out = json_incref(json_object_get(commit, "snapshot"));
    return *out ? OK : meta_damaged(err, "a snapshot");
}
