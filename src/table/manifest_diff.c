/* Reads other engines' snapshots. Whatever a snapshot says it did, its files are found by comparing
 * its manifests with those of the one before, so a rollback is a commit like any other. Manifests
 * that both have are not read, and a file that only moved between manifests costs 32 bytes. */
#include "base/random.h"
#include "object/names.h"
#include "table/deletes.h"
#include "table/file_index.h"
#include "table/fresher.h"
#include "table/table_lock.h"
#include "table/updates.h"
#include "table/usage.h"

#include <xxhash.h>

struct old_file {
    uint8_t hash[16];
    uint64_t description; /* a hash of its entry, if the table is locked */
    int64_t kept;         /* 0 or 1 */
};

struct diff {
    struct table_edit *edit;
    const struct snapshot *held; /* set if the files are only to be held */
    struct table_lock lock;      /* of main, so zeroed if they are */
    struct specs specs;
    struct inspector inspector;
    struct listing from;
    struct listing to;
    VEC(struct old_file) old_files; /* sorted */
    size_t kept;
    uint64_t seed;      /* of descriptions, which a client must not be able to make collide */
    int64_t live_files; /* of the manifest being read */
};

static void diff_free(struct diff *diff)
{
    inspector_free(&diff->inspector);
    listing_free(&diff->from);
    listing_free(&diff->to);
    vec_free(&diff->old_files);
}

static int compare_old(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct old_file){0}.hash);
}

static struct key key_of_file(const struct diff *diff, const struct data_file *file,
                              const struct partition_spec **spec)
{
    enum status status = specs_find(&diff->specs, file->spec_id, spec, &(struct error){0});
    ASSERT(status == OK); /* its manifest was read with it */
    return index_key(&diff->edit->table, *spec, file);
}

static struct old_file old_file_of(const struct key *key)
{
    struct key hashed = {0};
    key_add_hash(&hashed, key_view(key));
    struct old_file old = {0};
    memcpy(old.hash, hashed.bytes, sizeof old.hash);
    return old;
}

static struct old_file *find_old(const struct diff *diff, const struct key *key)
{
    if (diff->old_files.count == 0)
        return NULL;
    struct old_file wanted = old_file_of(key);
    return bsearch(&wanted, diff->old_files.items, diff->old_files.count, sizeof wanted,
                   compare_old);
}

static uint64_t description_of(const struct diff *diff, const struct data_file *file)
{
    if (!table_lock_is_on(&diff->lock))
        return 0;
    OWNED(buf_free) struct buf entry = {0};
    data_file_encode(file, &entry);
    return XXH3_64bits_withSeed(entry.data, entry.size, diff->seed);
}

static enum status note_old(void *context, const struct data_file *file, struct error *err)
{
    (void)err;
    struct diff *diff = context;
    struct key key = key_of_file(diff, file, &(const struct partition_spec *){0});
    vec_push(&diff->old_files, old_file_of(&key));
    vec_last(&diff->old_files)->description = description_of(diff, file);
    diff->live_files++;
    return OK;
}

static enum status hold(struct diff *diff, struct view path, struct error *err)
{
    struct table_edit *edit = diff->edit;
    TRY(usage_change(edit->batch, &edit->table, path, USAGE_HOLD, NULL, err));
    int64_t version = snapshot_keeps(diff->held);
    return usage_retire(edit->batch, &edit->table, &(struct retired){version, version + 1, 0, path},
                        err);
}

/* An erasure gives files new paths in no snapshot, so an engine cannot see that its target went. */
static enum status check_target(const struct diff *diff, const struct data_file *file,
                                struct error *err)
{
    const struct table *before = &diff->edit->before;
    struct view name = location_object(deletes_only_target(file));
    if (before->erasures == 0 || file->sequence <= before->sequence || name.data == NULL)
        return OK;
    enum status status = name_get(diff->edit->tables->meta, name, &(struct named_blob){0}, err);
    if (status == ERR_NOT_FOUND)
        return error_set(err, ERR_CONFLICT,
                         "rows are deleted from a file that an erasure has replaced");
    return status;
}

/* The index is read only for an entry that was not copied as it was. */
static enum status check_kept(const struct diff *diff, const struct old_file *old, struct key key,
                              const struct data_file *file, struct error *err)
{
    if (description_of(diff, file) == old->description)
        return OK;
    OWNED(buf_free) struct buf entry = {0};
    OWNED(vec_free) struct stats_room room = {0};
    struct data_file indexed;
    TRY(batch_get(diff->edit->batch, key, &entry, err));
    if (!data_file_decode(buf_view(&entry), &room, &indexed))
        return meta_damaged(err, "a table's file");
    return table_lock_check_description(&diff->lock, &indexed, file, err);
}

static enum status add_if_new(void *context, const struct data_file *file, struct error *err)
{
    struct diff *diff = context;
    const struct partition_spec *spec;
    struct key key = key_of_file(diff, file, &spec);
    struct old_file *old = find_old(diff, &key);
    diff->live_files++;
    if (old != NULL && old->kept++ > 0)
        return error_set(err, ERR_INVALID, "%.*s is listed twice", VIEW_ARGS(file->path));
    diff->kept += old != NULL;
    if (old != NULL)
        return check_kept(diff, old, key, file, err);
    if (file->sequence > diff->edit->table.sequence)
        return error_set(err, ERR_INVALID, "%.*s has a sequence number that is yet to come",
                         VIEW_ARGS(file->path));
    TRY(edit_admit(diff->edit, file->path, err));
    TRY(table_lock_check_addition(&diff->lock, file, err));
    TRY(check_target(diff, file, err));
    struct data_file checked = *file;
    checked.arrival_ms = diff->edit->now_ms;
    TRY(inspector_check(&diff->inspector, &checked, err));
    return diff->held ? hold(diff, file->path, err)
                      : index_add(diff->edit->batch, &diff->edit->table, spec, &checked, err);
}

static enum status remove_if_gone(void *context, const struct data_file *file, struct error *err)
{
    struct diff *diff = context;
    struct key key = key_of_file(diff, file, &(const struct partition_spec *){0});
    const struct old_file *old = find_old(diff, &key);
    diff->live_files++;
    if (old == NULL || old->kept)
        return OK;
    OWNED(buf_free) struct buf entry = {0};
    diff->edit->removed_files += file->content == CONTENT_DATA;
    TRY(index_remove(diff->edit->batch, &diff->edit->table, key, &entry, err));
    struct data_file indexed;
    if (!data_file_decode(buf_view(&entry), NULL, &indexed))
        return meta_damaged(err, "a table's file");
    return table_lock_check_removal(&diff->lock, &indexed, err);
}

static bool is_same(const struct manifest *a, const struct manifest *b)
{
    return b != NULL && a->sequence == b->sequence && a->spec_id == b->spec_id &&
           a->of_deletes == b->of_deletes && manifest_live_files(a) == manifest_live_files(b);
}

/* Reads the manifests of `listing` that `other` lacks. */
static enum status read_only_in(struct diff *diff, const struct listing *listing,
                                const struct listing *other, entry_visit *visit, struct error *err)
{
    OWNED(map_free) struct map others = {0};
    vec_each(manifest, &other->manifests)
        map_put(&others, manifest->path, manifest);
    vec_each(manifest, &listing->manifests) {
        /* Even one that the parent has, or it could be overwritten once the parent has expired. */
        if (diff->held != NULL && listing == &diff->to)
            TRY(hold(diff, manifest->path, err));
        if (is_same(manifest, map_remove(&others, manifest->path)))
            continue;
        diff->live_files = 0;
        if (listing == &diff->to)
            TRY(edit_admit(diff->edit, manifest->path, err));
        TRY(object_require(diff->edit->tables, diff->edit->batch, manifest->path, err));
        TRY(manifest_load(diff->edit->tables, &diff->specs, manifest, visit, diff, err));
        /* Engines skip a manifest whose counts say that it is empty. */
        if (diff->live_files != manifest_live_files(manifest))
            return error_set(err, ERR_INVALID, "manifest %.*s has other files than its list counts",
                             VIEW_ARGS(manifest->path));
    }
    return OK;
}

static enum status compare(struct diff *diff, int64_t from_id, int64_t to_id, struct error *err)
{
    struct table_edit *edit = diff->edit;
    diff->inspector = (struct inspector){edit->tables, edit->batch, &edit->table, edit->definition,
                                         .is_strict = table_lock_is_on(&diff->lock)};
    TRY(specs_load(edit->definition, &diff->to.arena, &diff->specs, err));
    TRY(listing_of_snapshot(edit->tables, edit->batch, &edit->table, from_id, &diff->from, err));
    TRY(listing_of_snapshot(edit->tables, edit->batch, &edit->table, to_id, &diff->to, err));
    TRY(read_only_in(diff, &diff->from, &diff->to, note_old, err));
    if (diff->old_files.count > 0)
        qsort(diff->old_files.items, diff->old_files.count, sizeof(struct old_file), compare_old);
    return read_only_in(diff, &diff->to, &diff->from, add_if_new, err);
}

enum status index_snapshot(struct table_edit *edit, int64_t id, struct error *err)
{
    struct table *table = &edit->table;
    int64_t from_id = table->snapshot_id;
    table->snapshot_id = id;
    table->version++;
    OWNED(diff_free) struct diff diff = {edit, .seed = random_u64()};
    TRY(table_get_lock(edit->batch, table, edit->now_ms, &diff.lock, err));
    TRY(compare(&diff, from_id, id, err));
    if (diff.kept < diff.old_files.count)
        TRY(read_only_in(&diff, &diff.from, &diff.to, remove_if_gone, err));
    TRY(fresher_stage_listing(edit->batch, table, table->version, &diff.from, &diff.to, err));
    struct snapshot snapshot = {0};
    if (id != NO_SNAPSHOT)
        TRY(snapshot_get(edit->batch, table, id, &diff.to.arena, &snapshot, err));
    if (id == NO_SNAPSHOT || snapshot.parent_id != from_id)
        table->rewound_version = table->version;
    if (id != NO_SNAPSHOT && snapshot.state.version < 0) {
        snapshot_set_indexed(&snapshot, table);
        snapshot_stage(edit->batch, table, &snapshot);
    }
    return OK;
}

enum status hold_snapshot(struct table_edit *edit, const struct snapshot *snapshot,
                          struct error *err)
{
    OWNED(diff_free) struct diff diff = {edit, snapshot};
    struct snapshot parent;
    enum status status =
        snapshot_get(edit->batch, &edit->table, snapshot->parent_id, &edit->arena, &parent, err);
    if (status != OK && status != ERR_NOT_FOUND)
        return status;
    /* What the parent lists is taken as checked, which only an earlier snapshot has been. */
    bool is_checked = status == OK && parent.slot < snapshot->slot;
    TRY(compare(&diff, is_checked ? snapshot->parent_id : NO_SNAPSHOT, snapshot->state.snapshot_id,
                err));
    return hold(&diff, diff.to.path, err);
}
