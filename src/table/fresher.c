/* A commit's list is its parent's, with a new manifest for what it added and with those rewritten
 * that it removed from. Sixteen manifests of about one size are merged, so lists stay short.
 *
 * 1. The files, and the removal of the keys that they replace, are one metadata commit.
 * 2. That commit also names the last list, which the next one starts from.
 */
#include "table/fresher.h"

#include "table/commit.h"
#include "table/usage.h"

#include <inttypes.h>

#define MERGED_MAX_BYTES ((int64_t)MIB)

enum {
    MERGE_FANOUT = 16,
    MERGE_TIERS = 3, /* so manifests of 4,096 files stay as they are */
    SNAPSHOTS_PER_COMMIT = 64,
};

struct publishing {
    struct tables *tables;
    const struct table *table;
    json_t *definition;
    struct arena arena;
    struct specs specs;
    struct object_batch objects;
    struct listing last;
    struct map unsaved; /* the bytes of the manifests in the batch, by path */
    struct arena unsaved_arena;
};

/* One commit on its way out. */
struct draft {
    struct publishing *job;
    int64_t version;
    json_t *snapshot;
    json_t *schema;
    struct listing listing;
    struct data_files added;
    struct data_files removed;
    struct map removed_ids;
    struct manifest_writer writer;
    size_t manifests_written;
};

static void forget_saved(struct publishing *job)
{
    object_batch_free(&job->objects);
    map_free(&job->unsaved);
    arena_free(&job->unsaved_arena);
}

static void publishing_free(struct publishing *job)
{
    forget_saved(job);
    listing_free(&job->last);
    arena_free(&job->arena);
    json_decref(job->definition);
}

static void draft_free(struct draft *draft)
{
    json_decref(draft->snapshot);
    json_decref(draft->schema);
    listing_free(&draft->listing);
    vec_free(&draft->added);
    vec_free(&draft->removed);
    map_free(&draft->removed_ids);
    manifest_writer_free(&draft->writer);
}

struct key listed_key(const struct table *table, struct view path)
{
    struct key key = key_of_uuid(KEY_LISTED_MANIFEST, table->id);
    key_add_hash(&key, path);
    return key;
}

static void collect_paths(const struct listing *listing, struct map *out)
{
    if (listing->path.data != NULL)
        map_put(out, listing->path, out);
    vec_each(manifest, &listing->manifests)
        map_put(out, manifest->path, out);
}

enum status fresher_stage_listing(struct meta_batch *batch, const struct table *table,
                                  int64_t version, const struct listing *from,
                                  const struct listing *to, struct error *err)
{
    OWNED(map_free) struct map before = {0};
    OWNED(map_free) struct map after = {0};
    collect_paths(from, &before);
    collect_paths(to, &after);
    for (struct map_walk walk = {0}; map_next(&after, &walk);) {
        if (map_remove(&before, walk.key) != NULL)
            continue;
        batch_put_numbers(batch, listed_key(table, walk.key), &version, 1, walk.key);
        TRY(usage_change(batch, table, walk.key, USAGE_HOLD, NULL, err));
    }
    OWNED(buf_free) struct buf value = {0};
    for (struct map_walk walk = {0}; map_next(&before, &walk);) {
        TRY(batch_get(batch, listed_key(table, walk.key), &value, err));
        batch_delete(batch, listed_key(table, walk.key));
        struct cursor in = cursor_of(buf_view(&value));
        TRY(usage_retire(batch, table, &(struct retired){cursor_varint(&in), version, 0, walk.key},
                         err));
    }
    batch_put(batch, key_of_uuid(KEY_PUBLISHED, table->id), to->path);
    return OK;
}

static struct key file_id(const struct data_file *file)
{
    struct key id = key_of_pair(KEY_PENDING, (uint64_t)file->sequence, (uint64_t)file->spec_id);
    key_add_hash(&id, file->path);
    key_add_hash(&id, file->partition);
    return id;
}

static bool collect_pending(void *context, struct view key, struct view value)
{
    struct draft *draft = context;
    struct cursor parts = cursor_of(view_from(key, 1 + sizeof(struct uuid)));
    draft->version = (int64_t)cursor_u64(&parts);
    batch_delete(&draft->job->objects.batch, key_of_bytes(KEY_PENDING, view_from(key, 1)));
    struct cursor in = cursor_of(value);
    int64_t kind = cursor_varint(&in);
    if (kind == PENDING_SNAPSHOT) {
        draft->snapshot = json_from_view(cursor_rest(&in));
        return false;
    }
    OWNED(vec_free) struct stats_room room = {0};
    struct data_file file;
    if (!data_file_decode(cursor_rest(&in), kind == PENDING_ADDED ? &room : NULL, &file))
        return false;
    struct data_files *files = kind == PENDING_ADDED ? &draft->added : &draft->removed;
    vec_push(files, data_file_copy(&file, &draft->listing.arena));
    struct key id = file_id(&file);
    if (kind == PENDING_REMOVED)
        map_put(&draft->removed_ids, key_view(&id), draft);
    return true;
}

static enum status begin_manifest(struct draft *draft, const struct manifest *like,
                                  struct error *err)
{
    struct arena *arena = &draft->listing.arena;
    int64_t snapshot_id = json_get_integer(draft->snapshot, "snapshot-id");
    const char *path =
        arena_printf(arena, "s3://%s/metadata/%" PRId64 "-m%zu.avro", draft->job->table->prefix,
                     snapshot_id, draft->manifests_written++);
    manifest_writer_free(&draft->writer);
    draft->writer = (struct manifest_writer){
        .arena = arena,
        .manifest = {view_text(path), .of_deletes = like->of_deletes, .snapshot_id = snapshot_id,
                     .sequence = json_get_integer(draft->snapshot, "sequence-number")},
    };
    TRY(specs_find(&draft->job->specs, like->spec_id, &draft->writer.spec, err));
    manifest_start(&draft->writer, draft->schema);
    return OK;
}

static enum status end_manifest(struct draft *draft, struct error *err)
{
    struct publishing *job = draft->job;
    struct view *bytes = arena_alloc(&job->unsaved_arena, sizeof *bytes);
    *bytes = arena_copy(&job->unsaved_arena, manifest_finish(&draft->writer));
    map_put(&job->unsaved, draft->writer.manifest.path, bytes);
    vec_push(&draft->listing.manifests, draft->writer.manifest);
    return object_stage(&job->objects, draft->writer.manifest.path, *bytes, err);
}

static enum status carry_entry(void *context, const struct data_file *file, struct error *err)
{
    (void)err;
    struct draft *draft = context;
    struct key id = file_id(file);
    manifest_add(&draft->writer,
                 map_remove(&draft->removed_ids, key_view(&id)) ? ENTRY_DELETED : ENTRY_EXISTING,
                 file);
    return OK;
}

static enum status carry_manifest(struct draft *draft, const struct manifest *manifest,
                                  struct error *err)
{
    struct publishing *job = draft->job;
    const struct view *bytes = map_get(&job->unsaved, manifest->path);
    return bytes ? manifest_read(*bytes, manifest, draft->writer.spec, carry_entry, draft, err)
                 : manifest_load(job->tables, &job->specs, manifest, carry_entry, draft, err);
}

/* Keeps a manifest of the parent, or writes it again without the files that were removed. */
static enum status inherit(struct draft *draft, const struct manifest *manifest, bool suspect,
                           struct error *err)
{
    const struct partition_spec *spec = NULL;
    if (draft->removed_ids.count > 0)
        TRY(specs_find(&draft->job->specs, manifest->spec_id, &spec, err));
    for (size_t i = 0; spec != NULL && !suspect && i < draft->removed.count; i++)
        suspect = manifest_may_list(manifest, spec, &draft->removed.items[i]);
    if (suspect) {
        TRY(begin_manifest(draft, manifest, err));
        TRY(carry_manifest(draft, manifest, err));
        if (draft->writer.manifest.files[ENTRY_DELETED] > 0)
            return end_manifest(draft, err);
    }
    vec_push(&draft->listing.manifests, *manifest);
    return OK;
}

static enum status inherit_all(struct draft *draft, struct error *err)
{
    vec_each(manifest, &draft->job->last.manifests)
        if (manifest_live_files(manifest) > 0)
            TRY(inherit(draft, manifest, false, err));
    if (draft->removed_ids.count == 0)
        return OK;
    /* Another engine's summary has misled us: Java, for one, orders UUIDs as signed numbers. */
    OWNED(vec_free) struct manifests kept = draft->listing.manifests;
    draft->listing.manifests = (struct manifests){0};
    vec_each(manifest, &kept)
        TRY(inherit(draft, manifest, draft->removed_ids.count > 0, err));
    if (draft->removed_ids.count > 0)
        return error_set(err, ERR_CORRUPT, "a file that was removed is in no manifest");
    return OK;
}

static int tier_of(int64_t files)
{
    return files < MERGE_FANOUT ? 0 : 1 + tier_of(files / MERGE_FANOUT);
}

/* Those that this commit wrote are left, as they say what it did. */
static bool can_merge(const struct manifest *manifest, const struct manifest *with, int tier)
{
    return manifest->spec_id == with->spec_id && manifest->of_deletes == with->of_deletes &&
           manifest->snapshot_id != with->snapshot_id &&
           manifest->length_bytes < MERGED_MAX_BYTES &&
           tier_of(manifest_live_files(manifest)) == tier;
}

/* Takes older manifests into the one being written, wherever it would be the sixteenth of a size.
 */
static enum status merge_older(struct draft *draft, struct error *err)
{
    struct manifests *list = &draft->listing.manifests;
    const struct manifest *with = &draft->writer.manifest;
    for (int tier = 0; tier < MERGE_TIERS; tier++) {
        size_t peers = tier_of(manifest_live_files(with)) == tier;
        vec_each(manifest, list)
            peers += can_merge(manifest, with, tier);
        for (size_t i = 0, taken = 0; peers >= MERGE_FANOUT && i < list->count;) {
            if (taken == 2 * (size_t)MERGE_FANOUT || !can_merge(&list->items[i], with, tier)) {
                i++;
                continue;
            }
            TRY(carry_manifest(draft, &list->items[i], err));
            vec_remove(list, i, 1);
            taken++;
        }
    }
    return OK;
}

static enum status write_added(struct draft *draft, struct error *err)
{
    vec_each(spec, &draft->job->specs) {
        for (int of_deletes = 0; of_deletes <= 1; of_deletes++) {
            size_t count = 0;
            vec_each(file, &draft->added) {
                if (file->spec_id != spec->id || (file->content != CONTENT_DATA) != of_deletes)
                    continue;
                struct manifest like = {.spec_id = spec->id, .of_deletes = of_deletes};
                if (count++ == 0)
                    TRY(begin_manifest(draft, &like, err));
                manifest_add(&draft->writer, ENTRY_ADDED, file);
            }
            if (count > 0) {
                TRY(merge_older(draft, err));
                TRY(end_manifest(draft, err));
            }
        }
    }
    return OK;
}

static enum status write_draft(struct draft *draft, struct error *err)
{
    struct publishing *job = draft->job;
    struct listing *listing = &draft->listing;
    TRY(table_get_schema(job->tables->meta, job->table,
                         (int32_t)json_get_integer(draft->snapshot, "schema-id"), &draft->schema,
                         err));
    TRY(inherit_all(draft, err));
    TRY(write_added(draft, err));

    OWNED(buf_free) struct buf bytes = {0};
    manifest_list_write(&listing->manifests, draft->snapshot, &bytes);
    listing->path = json_view(json_object_get(draft->snapshot, "manifest-list"));
    TRY(object_stage(&job->objects, listing->path, buf_view(&bytes), err));
    TRY(fresher_stage_listing(&job->objects.batch, job->table, draft->version, &job->last, listing,
                              err));
    listing_free(&job->last);
    job->last.path = arena_copy(&job->last.arena, listing->path);
    return manifest_list_read(buf_view(&bytes), &job->last.arena, &job->last.manifests, err);
}

static enum status start(struct publishing *job, struct error *err)
{
    TRY(table_get_definition(job->tables->meta, job->table, &job->definition, err));
    TRY(specs_load(job->definition, &job->arena, &job->specs, err));
    OWNED(buf_free) struct buf path = {0};
    TRY(batch_find(&job->objects.batch, key_of_uuid(KEY_PUBLISHED, job->table->id), &path,
                   &(bool){0}, err));
    return path.size ? listing_load(job->tables, buf_view(&path), &job->last, err) : OK;
}

static enum status write_all(struct publishing *job, struct error *err)
{
    struct uuid id = job->table->id;
    for (int64_t next = 0, written = 0;; written++) {
        OWNED(draft_free) struct draft draft = {job};
        TRY(meta_scan_from(job->tables->meta, key_of_uuid(KEY_PENDING, id),
                           table_key(KEY_PENDING, id, (uint64_t)next), collect_pending, &draft,
                           err));
        if (draft.version == 0)
            return batch_commit(&job->objects.batch, err);
        if (draft.snapshot == NULL)
            return meta_damaged(err, "a commit");
        if (written == 0)
            TRY(start(job, err));
        TRY(write_draft(&draft, err));
        next = draft.version + 1;
        if (written % SNAPSHOTS_PER_COMMIT == SNAPSHOTS_PER_COMMIT - 1) {
            TRY(batch_commit(&job->objects.batch, err));
            forget_saved(job);
        }
    }
}

enum status fresher_write_snapshots(struct tables *tables, const struct table *table,
                                    struct error *err)
{
    OWNED(publishing_free) struct publishing job = {tables, table, .objects = {tables, {tables->meta}}};
    if (write_all(&job, err) == OK)
        return OK;
    /* It is not the request that is at fault. */
    if (err->code == ERR_INVALID || err->code == ERR_NOT_FOUND)
        err->code = ERR_CORRUPT;
    return error_prefix(err, "write out table %s", name_dotted(&table->name).text);
}

static bool note_version(void *version, struct view key, struct view value)
{
    (void)value;
    struct cursor parts = cursor_of(view_from(key, 1 + sizeof(struct uuid)));
    *(int64_t *)version = (int64_t)cursor_u64(&parts);
    return false;
}

enum status fresher_pending_since(struct meta *meta, const struct table *table, int64_t *out_ms,
                                  struct error *err)
{
    int64_t version = 0;
    TRY(meta_scan(meta, key_of_uuid(KEY_PENDING, table->id), note_version, &version, err));
    OWNED(vec_free) struct table_states log = {0};
    if (version > 0)
        TRY(log_read(meta, table, version, 1, &log, err));
    *out_ms = version == 0 ? INT64_MAX : log.count ? log.items[0].time_ms : 0;
    return OK;
}
