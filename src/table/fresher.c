/* Each commit gets a manifest and a manifest list. Every 16th commit's manifest also covers the 15
 * before it, every 256th's the 255 before, and so on, which keeps the lists short.
 *
 * 1. The files and the record of how far they go are one metadata commit.
 * 2. That record holds the manifests of the last snapshot that was written out.
 */
#include "table/fresher.h"

#include "base/thread.h"
#include "object/names.h"
#include "table/files.h"

#include <inttypes.h>

enum {
    MERGE_FANOUT = 16,
    MERGE_MAX_COMMITS = 4096,
    SNAPSHOTS_PER_COMMIT = 64,
    PREVIOUS_VERSIONS = 10,
};

struct fresher {
    struct meta *meta;
    struct blobs *blobs;
    const struct clock *clock;
    pthread_mutex_t lock;
};

struct version {
    int64_t number;
    int64_t updated_ms;
};

struct published {
    int64_t sequence;
    VEC(struct version) versions; /* of the metadata file; the last is current */
    VEC(struct manifest_summary) manifests;
};

struct publishing {
    struct fresher *fresher;
    const struct table *table;
    struct published state;
    struct meta_batch batch;
    VEC(struct blob_writer *) writers;
    struct arena arena;
};

struct fresher *fresher_new(struct meta *meta, struct blobs *blobs, const struct clock *clock)
{
    struct fresher *fresher = mem_zeroed(sizeof *fresher);
    *fresher = (struct fresher){.meta = meta, .blobs = blobs, .clock = clock};
    pthread_mutex_init(&fresher->lock, NULL);
    return fresher;
}

void fresher_free(struct fresher *fresher)
{
    free(fresher);
}

static void forget_written(struct publishing *job)
{
    vec_each(writer, &job->writers)
        blob_writer_free(writer);
    vec_free(&job->writers);
    batch_free(&job->batch);
    arena_free(&job->arena);
}

static void publishing_free(struct publishing *job)
{
    forget_written(job);
    vec_free(&job->state.versions);
    vec_free(&job->state.manifests);
}

/* Both kinds of item are nothing but 64-bit numbers. */
static void put_numbers(struct buf *out, const void *items, size_t count, size_t item_size)
{
    buf_put_uvarint(out, count);
    for (size_t i = 0; i < count * item_size / sizeof(int64_t); i++)
        buf_put_varint(out, ((const int64_t *)items)[i]);
}

static void get_numbers(struct cursor *in, void *item, size_t item_size)
{
    for (size_t i = 0; i < item_size / sizeof(int64_t); i++)
        ((int64_t *)item)[i] = cursor_varint(in);
}

static enum status load_state(struct publishing *job, struct error *err)
{
    struct published *state = &job->state;
    OWNED(buf_free) struct buf value = {0};
    enum status status =
        meta_get(job->fresher->meta, key_of_uuid(KEY_PUBLISHED, job->table->id), &value, err);
    if (status != OK)
        return status == ERR_NOT_FOUND ? OK : status;
    struct cursor in = cursor_of(buf_view(&value));
    state->sequence = cursor_varint(&in);
    for (size_t left = cursor_count(&in); left > 0; left--) {
        vec_push(&state->versions, (struct version){0});
        get_numbers(&in, vec_last(&state->versions), sizeof(struct version));
    }
    for (size_t left = cursor_count(&in); left > 0; left--) {
        vec_push(&state->manifests, (struct manifest_summary){0});
        get_numbers(&in, vec_last(&state->manifests), sizeof(struct manifest_summary));
    }
    return cursor_done(&in) ? OK : meta_damaged(err, "a table's published state");
}

static enum status commit_state(struct publishing *job, struct error *err)
{
    const struct published *state = &job->state;
    OWNED(buf_free) struct buf value = {0};
    buf_put_varint(&value, state->sequence);
    put_numbers(&value, state->versions.items, state->versions.count, sizeof(struct version));
    put_numbers(&value, state->manifests.items, state->manifests.count,
                sizeof(struct manifest_summary));
    batch_put(&job->batch, key_of_uuid(KEY_PUBLISHED, job->table->id), buf_view(&value));
    TRY(batch_commit(&job->batch, err));
    forget_written(job);
    return OK;
}

static const char *file_name(struct publishing *job, const char *kind, int64_t number,
                             const char *ending)
{
    return arena_printf(&job->arena, "%s/metadata/%s%" PRId64 "%s", job->table->prefix, kind,
                        number, ending);
}

static const char *manifest_name(struct publishing *job, int64_t sequence)
{
    return file_name(job, "manifest-", sequence, ".avro");
}

static const char *list_name(struct publishing *job, int64_t sequence)
{
    return file_name(job, "snap-", sequence, ".avro");
}

static const char *version_name(struct publishing *job, const struct version *version)
{
    return file_name(job, "v", version->number, ".metadata.json");
}

static enum status write_file(struct publishing *job, const char *name, const struct buf *bytes,
                              struct error *err)
{
    struct blob_writer *writer = blob_writer_new(job->fresher->blobs);
    vec_push(&job->writers, writer);
    TRY(blob_write(writer, buf_view(bytes), err));
    TRY(blob_finish(writer, err));
    struct named_blob target = {blob_stage(writer, &job->batch), bytes->size,
                                clock_now_ms(job->fresher->clock)};
    return name_put(&job->batch, name, target, err);
}

static void add_to_manifest(void *writer, const struct data_file *file)
{
    manifest_add(writer, file);
}

static enum status write_manifest(struct publishing *job, const json_t *snapshot, struct error *err)
{
    struct meta *meta = job->fresher->meta;
    int64_t sequence = json_get_integer(snapshot, "sequence-number");
    int64_t span = 1;
    while (span < MERGE_MAX_COMMITS && sequence % (span * MERGE_FANOUT) == 0)
        span *= MERGE_FANOUT;
    OWNED(manifest_writer_free) struct manifest_writer writer = {
        .summary = {.sequence = sequence,
                    .snapshot_id = json_get_integer(snapshot, "snapshot-id")}};
    for (int64_t covered = sequence - span + 1; covered <= sequence; covered++)
        TRY(table_scan_commit(meta, job->table, covered, add_to_manifest, &writer, err));
    json_auto_t *schema = NULL;
    TRY(table_get_schema(meta, job->table, (int32_t)json_get_integer(snapshot, "schema-id"),
                         &schema, err));
    OWNED(buf_free) struct buf bytes = {0};
    manifest_finish(&writer, schema, &job->table->spec, &bytes);

    struct published *state = &job->state;
    while (state->manifests.count > 0 && vec_last(&state->manifests)->sequence > sequence - span)
        state->manifests.count--;
    vec_push(&state->manifests, writer.summary);
    return write_file(job, manifest_name(job, sequence), &bytes, err);
}

static enum status write_next_snapshot(struct publishing *job, struct error *err)
{
    struct published *state = &job->state;
    json_auto_t *snapshot = NULL;
    TRY(table_get_snapshot(job->fresher->meta, job->table, ++state->sequence, &snapshot, err));
    TRY(write_manifest(job, snapshot, err));
    OWNED(buf_free) struct buf entries = {0};
    OWNED(buf_free) struct buf bytes = {0};
    vec_each(manifest, &state->manifests)
        manifest_list_add(&entries, manifest_name(job, manifest->sequence), manifest);
    manifest_list_finish(buf_view(&entries), state->manifests.count, snapshot, &bytes);
    return write_file(job, list_name(job, state->sequence), &bytes, err);
}

static enum status describe_history(struct publishing *job, json_t *metadata, struct error *err)
{
    const struct table *table = job->table;
    for (int32_t id = 0; id <= table->schema_id; id++) {
        json_auto_t *schema = NULL;
        TRY(table_get_schema(job->fresher->meta, table, id, &schema, err));
        json_array_append(json_object_get(metadata, "schemas"), schema);
    }
    for (int64_t sequence = 1; sequence <= table->sequence; sequence++) {
        json_auto_t *snapshot = NULL;
        TRY(table_get_snapshot(job->fresher->meta, table, sequence, &snapshot, err));
        json_object_set_new(snapshot, "manifest-list",
                            json_sprintf("s3://%s", list_name(job, sequence)));
        json_array_append(json_object_get(metadata, "snapshots"), snapshot);
        json_array_append_new(json_object_get(metadata, "snapshot-log"),
                              json_pack("{sO sO}", "snapshot-id",
                                        json_object_get(snapshot, "snapshot-id"), "timestamp-ms",
                                        json_object_get(snapshot, "timestamp-ms")));
    }
    vec_each(version, &job->state.versions)
        json_array_append_new(json_object_get(metadata, "metadata-log"),
                              json_pack("{so sI}", "metadata-file",
                                        json_sprintf("s3://%s", version_name(job, version)),
                                        "timestamp-ms", (json_int_t)version->updated_ms));
    return OK;
}

static json_t *describe_table(const struct table *table)
{
    json_t *metadata = json_pack(
        "{si ss so sI sI si si si s[{si so}] si si s[{si s[]}] s{ss ss ss ss} s{} s[] s[] s[] s[]}",
        "format-version", 2, "table-uuid", uuid_format(table->id).text, "location",
        json_sprintf("s3://%s", table->prefix), "last-sequence-number", (json_int_t)table->sequence,
        "last-updated-ms", (json_int_t)table->updated_ms, "last-column-id", table->last_column_id,
        "current-schema-id", table->schema_id, "default-spec-id", 0, "partition-specs", "spec-id",
        0, "fields", partition_spec_fields(&table->spec), "last-partition-id", PARTITION_FIELD_ID,
        "default-sort-order-id", 0, "sort-orders", "order-id", 0, "fields", "properties",
        "write.parquet.compression-codec", "zstd", "write.update.isolation-level", "snapshot",
        "write.delete.isolation-level", "snapshot", "write.merge.isolation-level", "snapshot",
        "refs", "schemas", "snapshots", "snapshot-log", "metadata-log");
    if (table->sequence > 0) {
        json_set_integer(metadata, "current-snapshot-id", table->snapshot_id);
        json_object_set_new(
            json_object_get(metadata, "refs"), "main",
            json_pack("{sI ss}", "snapshot-id", (json_int_t)table->snapshot_id, "type", "branch"));
    }
    return metadata;
}

static enum status write_version(struct publishing *job, struct error *err)
{
    struct published *state = &job->state;
    struct version next = {state->versions.count ? vec_last(&state->versions)->number + 1 : 1,
                           job->table->updated_ms};
    if (state->versions.count > PREVIOUS_VERSIONS) {
        TRY(name_delete(&job->batch, version_name(job, &state->versions.items[0]), err));
        vec_remove(&state->versions, 0, 1);
    }
    json_auto_t *metadata = describe_table(job->table);
    TRY(describe_history(job, metadata, err));
    OWNED(buf_free) struct buf bytes = {0};
    json_to_buf(metadata, &bytes);
    vec_push(&state->versions, next);
    return write_file(job, version_name(job, &next), &bytes, err);
}

/* Every change to a table moves its `updated_ms` on, so that tells which is newer. */
static bool is_fresh(const struct publishing *job)
{
    const struct published *state = &job->state;
    return state->versions.count > 0 &&
           vec_last(&state->versions)->updated_ms >= job->table->updated_ms;
}

static enum status publish(struct publishing *job, struct error *err)
{
    LOCKED(&job->fresher->lock);
    job->batch.meta = job->fresher->meta;
    TRY(load_state(job, err));
    if (is_fresh(job))
        return OK;
    while (job->state.sequence < job->table->sequence) {
        TRY(write_next_snapshot(job, err));
        if (job->state.sequence % SNAPSHOTS_PER_COMMIT == 0)
            TRY(commit_state(job, err));
    }
    TRY(write_version(job, err));
    return commit_state(job, err);
}

enum status fresher_load(struct fresher *fresher, const struct table *table, struct buf *location,
                         struct buf *metadata, struct error *err)
{
    OWNED(publishing_free) struct publishing job = {.fresher = fresher, .table = table};
    TRY(publish(&job, err));
    const char *name = version_name(&job, vec_last(&job.state.versions));
    buf_printf(location, "s3://%s", name);
    struct named_blob target;
    TRY(name_get(fresher->meta, view_text(name), &target, err));
    OWNED(blob_close) struct blob_reader *reader = NULL;
    TRY(blob_open(fresher->blobs, target.blob, &reader, err));
    return blob_read(reader, 0, target.size, buf_extend(metadata, target.size), err);
}

static bool collect_id(void *ids, struct view key, struct view value)
{
    (void)value;
    buf_put_view(ids, view_from(key, 1));
    return true;
}

static enum status refresh_table(struct fresher *fresher, struct uuid id, struct error *err)
{
    OWNED(batch_free) struct meta_batch reading = {.meta = fresher->meta};
    struct table table;
    TRY(table_get(&reading, id, &table, err));
    OWNED(publishing_free) struct publishing job = {.fresher = fresher, .table = &table};
    if (publish(&job, err) != OK)
        return error_prefix(err, "write out table %s.%s", table.name.space, table.name.name);
    return OK;
}

enum status fresher_run(struct fresher *fresher, struct error *err)
{
    OWNED(buf_free) struct buf ids = {0};
    TRY(meta_scan(fresher->meta, key_of(KEY_TABLE), collect_id, &ids, err));
    enum status status = OK;
    for (struct cursor in = cursor_of(buf_view(&ids)); cursor_left(&in) > 0;) {
        struct uuid id;
        cursor_copy(&in, &id, sizeof id);
        struct error failure;
        status = error_keep_first(status, refresh_table(fresher, id, &failure), &failure, err);
    }
    return status;
}
