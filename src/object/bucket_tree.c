#include "object/bucket_tree.h"

#include "object/bucket_sweep.h"
#include "object/versions.h"

static enum status count_snapshot(struct meta_batch *batch, struct bucket *source,
                                  struct bucket *snapshot, struct error *err)
{
    if (strcmp(source->name, WAREHOUSE_BUCKET) == 0)
        return error_set(err, ERR_INVALID,
                         "the bucket of the tables has no snapshots; see 'table clone'");
    if (source->kind == BUCKET_SNAPSHOT)
        return error_set(err, ERR_INVALID, "%s is a snapshot already", source->name);
    OWNED(vec_free) struct snapshot_numbers living = {0};
    TRY(snapshot_numbers_get(batch, source, &living, err));
    if (living.count >= BUCKET_SNAPSHOTS_MAX)
        return error_set(err, ERR_TOO_LARGE, "%s already has %d snapshots", source->name,
                         BUCKET_SNAPSHOTS_MAX);
    snapshot->number = ++source->last_snapshot;
    vec_push(&living, snapshot->number);
    snapshot_numbers_stage(batch, source, &living);
    return OK;
}

static enum status count_clone(struct bucket *source, struct bucket *clone, struct error *err)
{
    if (source->kind != BUCKET_SNAPSHOT)
        return error_set(err, ERR_INVALID, "%s is not a snapshot; make one with 'bucket snapshot'",
                         source->name);
    if (++clone->depth > CLONE_DEPTH_MAX)
        return error_set(err, ERR_TOO_LARGE, "clones of clones go only %d deep", CLONE_DEPTH_MAX);
    source->clones++;
    return OK;
}

enum status bucket_branch(struct meta_batch *batch, const struct bucket *source,
                          enum bucket_kind kind, struct view name, int64_t now_ms,
                          struct bucket *out, struct error *err)
{
    struct bucket parent = *source;
    TRY(bucket_draft(batch, name, now_ms, out, err));
    out->kind = kind;
    out->depth = parent.depth;
    memcpy(out->source, parent.name, sizeof out->source);
    TRY(kind == BUCKET_SNAPSHOT ? count_snapshot(batch, &parent, out, err)
                                : count_clone(&parent, out, err));
    bucket_stage(batch, &parent);
    bucket_stage(batch, out);
    return OK;
}

static enum status leave_source(struct meta_batch *batch, const struct bucket *bucket,
                                struct error *err)
{
    struct bucket source;
    TRY(bucket_read(batch, view_text(bucket->source), &source, err));
    if (bucket->kind == BUCKET_CLONE) {
        source.clones--;
    } else {
        OWNED(vec_free) struct snapshot_numbers living = {0};
        TRY(snapshot_numbers_get(batch, &source, &living, err));
        for (size_t i = 0; i < living.count; i++)
            if (living.items[i] == bucket->number)
                vec_remove(&living, i, 1);
        snapshot_numbers_stage(batch, &source, &living);
        TRY(sweep_enqueue(batch, source.name, err));
    }
    bucket_stage(batch, &source);
    return OK;
}

static enum status check_childless(const struct bucket *bucket, struct error *err)
{
    if (bucket->newest_snapshot == 0 && bucket->clones == 0)
        return OK;
    return error_set(err, ERR_EXISTS, "%s has %s, which must be deleted first; see 'bucket list'",
                     bucket->name, bucket->clones > 0 ? "clones" : "snapshots");
}

/* The batch has read the bucket. */
static enum status commit_deletion(struct meta_batch *batch, struct bucket *bucket,
                                   struct error *err)
{
    TRY(check_childless(bucket, err));
    if (bucket->kind != BUCKET_ORDINARY)
        TRY(leave_source(batch, bucket, err));
    bucket->is_dying =
        bucket->kind == BUCKET_CLONE || bucket->last_snapshot != 0 || bucket->has_had_tables;
    if (bucket->is_dying) {
        bucket_stage(batch, bucket);
        TRY(sweep_enqueue(batch, bucket->name, err));
    } else {
        batch_delete(batch, key_of_bytes(KEY_BUCKET, view_text(bucket->name)));
    }
    TRY(batch_commit(batch, err));
    /* So that a small one's name and space are free at once. The chore reports any failure. */
    const char *swept = bucket->kind == BUCKET_SNAPSHOT ? bucket->source : bucket->name;
    (void)!sweep_bucket(batch->meta, swept, &(struct error){0});
    return OK;
}

static bool note_version(void *found, struct view name, const struct object_version *version)
{
    (void)name, (void)version;
    *(bool *)found = true;
    return false;
}

static enum status check_empty(struct meta *meta, const struct bucket *bucket, struct error *err)
{
    OWNED(arena_free) struct arena arena = {0};
    struct view root = name_join(&arena, bucket->name, view_text(""));
    bool used = false;
    TRY(versions_scan(meta, (struct version_range){root, root}, note_version, &used, err));
    if (!used)
        return OK;
    return error_set(
        err, ERR_EXISTS, "the bucket is not empty%s",
        bucket->versioning != VERSIONING_OFF ? "; old versions and delete markers count too" : "");
}

/* A scan cannot be a commit's condition. So a deletion first marks the bucket, then finds it empty,
 * and then removes it if the mark is still there. Every writer wipes the mark. */
enum status bucket_delete(struct meta *meta, struct view name, struct error *err)
{
    if (view_is(name, WAREHOUSE_BUCKET))
        return error_set(err, ERR_UNSUPPORTED, "the bucket of the tables cannot be deleted");
    OWNED(batch_free) struct meta_batch batch = {.meta = meta};
    struct bucket bucket;
    TRY(bucket_read(&batch, name, &bucket, err));
    TRY(check_childless(&bucket, err));
    uint64_t mark = bucket.mark = random_u64() | 1;
    bucket_stage(&batch, &bucket);
    TRY(batch_commit(&batch, err));
    batch_free(&batch);

    TRY(check_empty(meta, &bucket, err));
    TRY(bucket_read(&batch, name, &bucket, err));
    if (bucket.mark != mark)
        return error_set(err, ERR_CONFLICT, "the bucket is being written to");
    return commit_deletion(&batch, &bucket, err);
}

enum status bucket_discard(struct meta *meta, struct view name, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = meta};
    struct bucket bucket;
    TRY(bucket_read(&batch, name, &bucket, err));
    if (bucket.kind == BUCKET_ORDINARY || bucket.has_lock || bucket.has_had_tables)
        return bucket_delete(meta, name, err);
    return commit_deletion(&batch, &bucket, err);
}

static struct key table_note_key(const struct bucket *bucket, struct uuid table)
{
    struct key key = table_notes_key(bucket->name);
    key_add(&key, MAP_KEY(table));
    return key;
}

enum status bucket_note_table(struct meta_batch *batch, struct view object, struct uuid table,
                              bool taking, struct error *err)
{
    struct bucket bucket;
    TRY(bucket_around(batch, object, &bucket, err));
    if (bucket.kind == BUCKET_SNAPSHOT && taking)
        return error_set(err, ERR_INVALID,
                         "a table cannot have files in the snapshot %s; clone it first",
                         bucket.name);
    if (bucket.name[0] == 0 || strcmp(bucket.name, WAREHOUSE_BUCKET) == 0 || bucket.is_dying ||
        bucket.kind == BUCKET_SNAPSHOT)
        return OK;
    batch_put(batch, table_note_key(&bucket, table), view_text(""));
    if (!bucket.has_had_tables) {
        bucket.has_had_tables = true;
        bucket_stage(batch, &bucket);
    }
    return OK;
}

struct bucket_list {
    struct bucket *items;
    size_t count;
    size_t capacity;
};

static void collect_host(void *hosts, const struct bucket *bucket)
{
    if (bucket->has_had_tables)
        vec_push((struct bucket_list *)hosts, *bucket);
}

/* NULL if the bucket lets go of what is deleted in it. */
static const char *what_keeps(const struct bucket *bucket, bool is_being_swept)
{
    if (bucket->versioning != VERSIONING_OFF)
        return "in old versions: delete those";
    if (bucket->newest_snapshot != 0)
        return "in its snapshots: delete those";
    if (bucket->kind == BUCKET_CLONE)
        return "in the snapshot that it was cloned from";
    return is_being_swept ? "for deleted snapshots, until they are swept: erase again" : NULL;
}

enum status buckets_list_keepers(struct meta *meta, struct uuid table, json_t *sentences,
                                 struct error *err)
{
    OWNED(vec_free) struct bucket_list hosts = {0};
    TRY(buckets_scan(meta, collect_host, &hosts, err));
    vec_each(bucket, &hosts) {
        bool has_had_table;
        bool is_being_swept;
        TRY(meta_has_prefix(meta, table_note_key(bucket, table), &has_had_table, err));
        TRY(sweep_is_queued(meta, bucket->name, &is_being_swept, err));
        const char *where = what_keeps(bucket, is_being_swept);
        if (has_had_table && where != NULL)
            json_array_append_new(sentences,
                                  json_sprintf("the bucket %s may keep the table's former files %s",
                                               bucket->name, where));
    }
    return OK;
}
