/* 1. The journal is the truth. The index is never synced, and is rebuilt at every start.
 * 2. Readers see a commit only once its journal record is durable.
 */
#include "meta/embedded.h"

#include "base/thread.h"
#include "meta/journal.h"

#include <errno.h>
#include <lmdb.h>
#include <stdatomic.h>
#include <unistd.h>

#define INDEX_MAX_BYTES ((size_t)256 * KIB * MIB) /* address space only */
#define COMMIT_MAX_BYTES (KIB * MIB)
#define CHECKPOINT_PART_BYTES MIB
/* LMDB holds a transaction's changed pages in memory. */
#define REBUILD_STEP_BYTES (8 * MIB)

enum {
    READERS_MAX = 8192
};

/* One LMDB file. A purge replaces it, and the old one lasts as long as its readers. */
struct index {
    MDB_env *env;
    MDB_dbi table;
    atomic_size_t references;
};

struct embedded {
    struct meta meta;
    char *index_path;
    pthread_mutex_t index_lock; /* taken last; `index` changes under all three */
    struct index *index;
    struct members *members;
    uint64_t checkpoint_min_bytes;
    pthread_mutex_t checkpoint_lock; /* taken first */

    pthread_mutex_t commit_lock; /* guards the rest */
    struct journal *journal;
    uint64_t checkpoint_due_bytes;
};

static struct embedded *embedded_of(struct meta *meta)
{
    return CONTAINER_OF(meta, struct embedded, meta);
}

static enum status check(int result, struct error *err)
{
    if (result == MDB_SUCCESS)
        return OK;
    if (result == MDB_NOTFOUND)
        return error_set(err, ERR_NOT_FOUND, "no such metadata key");
    return error_set(err, result == ENOSPC ? ERR_FULL : ERR_IO, "metadata index: %s",
                     mdb_strerror(result));
}

static MDB_val val_of(struct view view)
{
    return (MDB_val){view.size, (void *)view.data};
}

static void txn_abort(MDB_txn **txn)
{
    if (*txn != NULL)
        mdb_txn_abort(*txn);
}

static enum status txn_commit(MDB_txn **txn, struct error *err)
{
    int result = mdb_txn_commit(*txn);
    *txn = NULL;
    return check(result, err);
}

static struct index *index_retain(struct embedded *store)
{
    LOCKED(&store->index_lock);
    store->index->references++;
    return store->index;
}

static void index_release(struct index **index)
{
    if (*index == NULL || --(*index)->references > 0)
        return;
    if ((*index)->env != NULL)
        mdb_env_close((*index)->env);
    free(*index);
}

/* Starts an empty index in place of the files at `path`. Release it even on failure. */
static enum status index_create(const char *path, struct index **out, struct error *err)
{
    struct index *index = *out = mem_zeroed(sizeof *index);
    index->references = 1;
    OWNED(buf_free) struct buf lock_path = {0};
    buf_printf(&lock_path, "%s-lock", path);
    if ((unlink(path) != 0 && errno != ENOENT) ||
        (unlink(buf_text(&lock_path)) != 0 && errno != ENOENT))
        return error_from_errno(err, errno, "remove %s", path);
    TRY(check(mdb_env_create(&index->env), err));
    TRY(check(mdb_env_set_mapsize(index->env, INDEX_MAX_BYTES), err));
    TRY(check(mdb_env_set_maxreaders(index->env, READERS_MAX), err));
    TRY(check(mdb_env_open(index->env, path, MDB_NOSUBDIR | MDB_NOSYNC | MDB_NOTLS, 0600), err));
    OWNED(txn_abort) MDB_txn *txn = NULL;
    TRY(check(mdb_txn_begin(index->env, NULL, 0, &txn), err));
    TRY(check(mdb_dbi_open(txn, NULL, 0, &index->table), err));
    return txn_commit(&txn, err);
}

static enum status scan_txn(const struct index *index, MDB_txn *txn, struct view prefix,
                            struct view from, meta_visit *visit, void *context, struct error *err)
{
    MDB_cursor *cursor;
    TRY(check(mdb_cursor_open(txn, index->table, &cursor), err));
    MDB_val key = val_of(from);
    MDB_val value;
    int result = mdb_cursor_get(cursor, &key, &value, from.size ? MDB_SET_RANGE : MDB_FIRST);
    while (result == MDB_SUCCESS && view_starts_with(view_of(key.mv_data, key.mv_size), prefix) &&
           visit(context, view_of(key.mv_data, key.mv_size), view_of(value.mv_data, value.mv_size)))
        result = mdb_cursor_get(cursor, &key, &value, MDB_NEXT);
    mdb_cursor_close(cursor);
    return result == MDB_NOTFOUND ? OK : check(result, err);
}

static enum status embedded_scan(struct meta *meta, struct view prefix, struct view from,
                                 meta_visit *visit, void *context, struct error *err)
{
    OWNED(index_release) struct index *index = index_retain(embedded_of(meta));
    OWNED(txn_abort) MDB_txn *txn = NULL;
    TRY(check(mdb_txn_begin(index->env, NULL, MDB_RDONLY, &txn), err));
    return scan_txn(index, txn, prefix, from, visit, context, err);
}

static enum status embedded_get(struct meta *meta, struct view key, struct buf *value,
                                struct error *err)
{
    OWNED(index_release) struct index *index = index_retain(embedded_of(meta));
    OWNED(txn_abort) MDB_txn *txn = NULL;
    TRY(check(mdb_txn_begin(index->env, NULL, MDB_RDONLY, &txn), err));
    MDB_val wanted = val_of(key);
    MDB_val found;
    TRY(check(mdb_get(txn, index->table, &wanted, &found), err));
    buf_put(value, found.mv_data, found.mv_size);
    return OK;
}

/* A record is a run of keys, each with its value or with null for a deletion. */
static enum status apply_record(const struct index *index, MDB_txn *txn, struct view record,
                                struct error *err)
{
    for (struct cursor in = cursor_of(record); cursor_left(&in) > 0;) {
        MDB_val key = val_of(cursor_sized(&in));
        MDB_val value = val_of(cursor_sized(&in));
        if (in.failed)
            return meta_damaged(err, "a journal record");
        int result = value.mv_data ? mdb_put(txn, index->table, &key, &value, 0)
                                   : mdb_del(txn, index->table, &key, NULL);
        if (result != MDB_NOTFOUND)
            TRY(check(result, err));
    }
    return OK;
}

static enum status check_conditions(struct embedded *store, MDB_txn *txn,
                                    const struct meta_batch *batch, struct error *err)
{
    for (struct map_walk walk = {0}; map_next(&batch->conditions, &walk);) {
        const struct meta_change *required = walk.value;
        MDB_val key = val_of(required->key);
        MDB_val found = {0};
        int result = mdb_get(txn, store->index->table, &key, &found);
        if (result != MDB_NOTFOUND)
            TRY(check(result, err));
        /* No stored value is empty, so an absent key compares as an empty one. */
        if (!view_equal(view_of(found.mv_data, found.mv_size), required->value))
            return error_set(err, ERR_CONFLICT, "another change came first");
    }
    return OK;
}

static enum status commit_record(struct embedded *store, const struct meta_batch *batch,
                                 struct view record, struct error *err)
{
    LOCKED(&store->commit_lock);
    OWNED(txn_abort) MDB_txn *txn = NULL;
    TRY(check(mdb_txn_begin(store->index->env, NULL, 0, &txn), err));
    TRY(check_conditions(store, txn, batch, err));
    TRY(apply_record(store->index, txn, record, err));
    TRY(journal_append(store->journal, record, err));
    if (txn_commit(&txn, err) == OK)
        return OK;
    /* The data dir often shares a disk with the pool, and then the next try finds room. */
    if (err->code == ERR_FULL)
        members_drop_ballast(store->members);
    journal_retract(store->journal);
    return err->code = ERR_UNKNOWN_OUTCOME;
}

struct dump {
    struct checkpoint *checkpoint;
    struct buf part;
    uint64_t total_bytes;
    enum status status;
    struct error *err;
};

static void flush_part(struct dump *dump)
{
    dump->status = checkpoint_add(dump->checkpoint, buf_view(&dump->part), dump->err);
    dump->total_bytes += dump->part.size;
    dump->part.size = 0;
}

static bool dump_entry(void *context, struct view key, struct view value)
{
    struct dump *dump = context;
    buf_put_sized(&dump->part, key);
    buf_put_sized(&dump->part, value);
    if (dump->part.size >= CHECKPOINT_PART_BYTES)
        flush_part(dump);
    return dump->status == OK;
}

static enum status write_dump(struct embedded *store, MDB_txn *txn, struct dump *dump)
{
    TRY(scan_txn(store->index, txn, (struct view){0}, (struct view){0}, dump_entry, dump,
                 dump->err));
    TRY(dump->status);
    flush_part(dump);
    TRY(dump->status);
    return checkpoint_finish(dump->checkpoint, dump->err);
}

/* Other threads go on committing while this one writes the state out. */
static enum status write_checkpoint(struct embedded *store, bool due, struct error *err)
{
    OWNED(checkpoint_free) struct checkpoint *checkpoint = NULL;
    OWNED(txn_abort) MDB_txn *txn = NULL;
    {
        LOCKED(&store->commit_lock);
        if (!due && journal_backlog_bytes(store->journal) < store->checkpoint_due_bytes)
            return OK;
        TRY(check(mdb_txn_begin(store->index->env, NULL, MDB_RDONLY, &txn), err));
        TRY(checkpoint_begin(store->journal, &checkpoint, err));
    }
    struct dump dump = {.checkpoint = checkpoint, .err = err};
    enum status status = write_dump(store, txn, &dump);
    buf_free(&dump.part);
    {
        LOCKED(&store->commit_lock);
        store->checkpoint_due_bytes = MAX(store->checkpoint_min_bytes, dump.total_bytes);
        TRY(status);
        checkpoint_adopt(store->journal, checkpoint);
    }
    return checkpoint_remove_older(checkpoint, err);
}

static enum status embedded_maintain(struct meta *meta, bool rewrite, struct error *err)
{
    struct embedded *store = embedded_of(meta);
    /* Other housekeeping must not queue behind a rewrite. */
    if (rewrite)
        pthread_mutex_lock(&store->checkpoint_lock);
    else if (pthread_mutex_trylock(&store->checkpoint_lock) != 0)
        return OK;
    enum status status = write_checkpoint(store, rewrite, err);
    pthread_mutex_unlock(&store->checkpoint_lock);
    return status;
}

static void embedded_survey(struct meta *meta, struct meta_survey *out)
{
    struct embedded *store = embedded_of(meta);
    LOCKED(&store->commit_lock);
    journal_survey(store->journal, out);
}

static enum status embedded_commit(struct meta *meta, const struct meta_batch *batch,
                                   struct error *err)
{
    struct embedded *store = embedded_of(meta);
    OWNED(buf_free) struct buf record = {0};
    for (struct map_walk walk = {0}; map_next(&batch->writes, &walk);) {
        const struct meta_change *change = walk.value;
        buf_put_sized(&record, change->key);
        buf_put_sized(&record, change->value);
    }
    if (record.size > COMMIT_MAX_BYTES)
        return error_set(err, ERR_TOO_LARGE, "a metadata commit is larger than 1 GiB");
    return commit_record(store, batch, buf_view(&record), err);
}

static void embedded_close(struct meta *meta)
{
    struct embedded *store = embedded_of(meta);
    journal_close(store->journal);
    index_release(&store->index);
    free(store->index_path);
    free(store);
}

static const struct meta_ops embedded_ops = {
    .scan = embedded_scan,
    .get = embedded_get,
    .commit = embedded_commit,
    .maintain = embedded_maintain,
    .survey = embedded_survey,
    .close = embedded_close,
};

struct rebuild {
    const struct index *index;
    MDB_txn **txn;
    size_t step_bytes;
};

static enum status replay_record(void *context, struct view record, struct error *err)
{
    struct rebuild *rebuild = context;
    TRY(apply_record(rebuild->index, *rebuild->txn, record, err));
    rebuild->step_bytes += record.size;
    if (rebuild->step_bytes < REBUILD_STEP_BYTES)
        return OK;
    rebuild->step_bytes = 0;
    TRY(txn_commit(rebuild->txn, err));
    return check(mdb_txn_begin(rebuild->index->env, NULL, 0, rebuild->txn), err);
}

static enum status rebuild_index(struct embedded *store, const struct embedded_options *options,
                                 struct error *err)
{
    TRY(index_create(store->index_path, &store->index, err));
    OWNED(txn_abort) MDB_txn *txn = NULL;
    TRY(check(mdb_txn_begin(store->index->env, NULL, 0, &txn), err));
    TRY(journal_open(store->members, options->mark_path, replay_record,
                     &(struct rebuild){store->index, &txn}, &store->journal, err));
    return txn_commit(&txn, err);
}

enum status embedded_open(struct members *members, const struct embedded_options *options,
                          struct meta **out, struct error *err)
{
    struct embedded *store = mem_zeroed(sizeof *store);
    store->meta.ops = &embedded_ops;
    store->checkpoint_min_bytes = store->checkpoint_due_bytes = options->checkpoint_bytes;
    pthread_mutex_init(&store->commit_lock, NULL);
    pthread_mutex_init(&store->checkpoint_lock, NULL);
    pthread_mutex_init(&store->index_lock, NULL);
    store->index_path = mem_text(options->index_path);
    store->members = members;
    if (rebuild_index(store, options, err) != OK) {
        embedded_close(&store->meta);
        return err->code;
    }
    *out = &store->meta;
    return OK;
}

struct copying {
    struct rebuild rebuild;
    struct buf record;
    enum status status;
    struct error *err;
};

static bool copy_entry(void *context, struct view key, struct view value)
{
    struct copying *copying = context;
    copying->record.size = 0;
    buf_put_sized(&copying->record, key);
    buf_put_sized(&copying->record, value);
    copying->status = replay_record(&copying->rebuild, buf_view(&copying->record), copying->err);
    return copying->status == OK;
}

/* Key by key, as LMDB's own copy takes whole pages with what was deleted from them. */
static enum status copy_index(const struct index *from, const struct index *to, struct error *err)
{
    OWNED(txn_abort) MDB_txn *reading = NULL;
    OWNED(txn_abort) MDB_txn *writing = NULL;
    TRY(check(mdb_txn_begin(from->env, NULL, MDB_RDONLY, &reading), err));
    TRY(check(mdb_txn_begin(to->env, NULL, 0, &writing), err));
    struct copying copying = {{to, &writing}, .err = err};
    enum status status =
        scan_txn(from, reading, (struct view){0}, (struct view){0}, copy_entry, &copying, err);
    buf_free(&copying.record);
    TRY(status);
    TRY(copying.status);
    return txn_commit(&writing, err);
}

/* Should it fail, the old index goes on working, though its file has no name. */
enum status embedded_purge(struct meta *meta, struct error *err)
{
    if (meta->ops != &embedded_ops)
        return error_set(err, ERR_UNSUPPORTED, "the metadata is not the embedded store");
    struct embedded *store = embedded_of(meta);
    LOCKED(&store->checkpoint_lock);
    TRY(write_checkpoint(store, true, err));
    OWNED(index_release) struct index *spare = NULL;
    LOCKED(&store->commit_lock);
    TRY(index_create(store->index_path, &spare, err));
    TRY(copy_index(store->index, spare, err));
    LOCKED(&store->index_lock);
    struct index *fresh = spare;
    spare = store->index;
    store->index = fresh;
    return OK;
}
