/* Frees the blobs' PLogs. One with no blob is removed. One that is partly dead has its blobs copied
 * to the shared PLog first.
 *
 * 1. The commit that repoints the blobs at their synced copies also marks the old PLog dead.
 * 2. That commit fails if any of them, or the set of them, has changed meanwhile.
 */
#include "object/blob_internal.h"

#include <unistd.h>

/* Only shared PLogs can be partly dead, and they are smaller than this. */
#define THINNED_MAX_BYTES (2 * SHARED_PLOG_BYTES)
#define DEAD_MIN_BYTES (64 * KIB)
/* From this size, the open shared PLog is given up once no blob lies in it. */
#define ABANDONED_MIN_BYTES (256 * KIB)

enum {
    DEAD_PERCENT = 20,
    POLL_US = 20000,
    RUNS_A_PASS = 1024, /* how many are looked at, give or take one PLog's */
};

struct resident {
    struct uuid id;
    struct blob_record record;
};

/* What lives in one PLog. */
struct census {
    uint64_t plog;
    struct meta_batch batch;
    VEC(struct resident) blobs;
    VEC(struct blob_run) runs; /* each once, by position */
    size_t runs_seen;
};

static void census_free(struct census *census)
{
    vec_each(blob, &census->blobs)
        blob_record_free(&blob->record);
    vec_free(&census->blobs);
    vec_free(&census->runs);
    batch_free(&census->batch);
}

static bool collect_id(void *context, struct view key, struct view value)
{
    (void)value;
    struct cursor parts = key_parts(key);
    struct resident blob = {0};
    cursor_u64(&parts);
    cursor_copy(&parts, &blob.id, sizeof blob.id);
    vec_push(&((struct census *)context)->blobs, blob);
    return true;
}

static int compare_runs(const void *left, const void *right)
{
    const struct blob_run *a = left;
    const struct blob_run *b = right;
    return (a->position > b->position) - (a->position < b->position);
}

static enum status take_census(struct census *census, struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    enum status status = batch_get(&census->batch, blob_joins_key(), &value, err);
    if (status != OK && status != ERR_NOT_FOUND)
        return status;
    TRY(meta_scan(census->batch.meta, key_of_u64(KEY_BLOB_IN_PLOG, census->plog), collect_id,
                  census, err));
    vec_each(blob, &census->blobs) {
        TRY(blob_record_get(&census->batch, blob->id, &blob->record, err));
        census->runs_seen += blob->record.runs.count;
        vec_each(run, &blob->record.runs)
            if (run->plog == census->plog)
                vec_push(&census->runs, *run);
    }
    if (census->runs.count > 0)
        qsort(census->runs.items, census->runs.count, sizeof *census->runs.items, compare_runs);
    size_t distinct = 0;
    vec_each(run, &census->runs)
        if (distinct == 0 || census->runs.items[distinct - 1].position != run->position)
            census->runs.items[distinct++] = *run;
    census->runs.count = distinct;
    return OK;
}

static uint64_t live_bytes(const struct census *census)
{
    uint64_t live = PLOG_FIRST_POSITION;
    vec_each(run, &census->runs)
        live += run->size + blob_run_chunks(run) * PLOG_ENTRY_HEADER_BYTES;
    return live;
}

static bool is_sparse(const struct census *census, uint64_t size)
{
    uint64_t live = live_bytes(census);
    return size >= live + DEAD_MIN_BYTES && (size - live) * 100 >= size * DEAD_PERCENT;
}

/* Leaves in `positions` where each run is in the group. */
static enum status gather(struct blobs *blobs, const struct census *census,
                          struct plog_group *group, uint32_t *positions, struct error *err)
{
    OWNED(plog_reader_free) struct plog_reader reader = {.pool = blobs->pool};
    vec_each(run, &census->runs) {
        *positions++ = (uint32_t)group->size;
        for (size_t i = 0; i < blob_run_chunks(run); i++) {
            struct view chunk;
            TRY(plog_read(&reader, blob_run_chunk(run, i), &chunk, err));
            plog_group_add(group, (struct view){0}, chunk);
        }
    }
    return OK;
}

static enum status copy_out(struct blobs *blobs, struct census *census, struct error *err)
{
    OWNED(plog_group_free) struct plog_group group = {0};
    OWNED(mem_release) uint32_t *positions = mem_zeroed(census->runs.count * sizeof *positions);
    TRY(gather(blobs, census, &group, positions, err));
    struct blob_run copy;
    {
        LOCKED(&blobs->shared_lock);
        TRY(blobs_append_shared(blobs, &group, &copy, err));
    }
    vec_each(blob, &census->blobs) {
        vec_each(run, &blob->record.runs) {
            if (run->plog != census->plog)
                continue;
            const struct blob_run *known =
                bsearch(run, census->runs.items, census->runs.count, sizeof *run, compare_runs);
            run->plog = copy.plog;
            run->position = copy.position + positions[known - census->runs.items];
        }
        batch_delete(&census->batch, blob_in_plog_key(census->plog, blob->id));
        blob_record_stage_new(&census->batch, blob->id, &blob->record);
    }
    return OK;
}

static enum status thin_out(struct blobs *blobs, const struct plog_info *info, size_t *runs_seen,
                            struct error *err)
{
    OWNED(census_free) struct census census = {info->id, {.meta = blobs->pool->meta}};
    enum status status = take_census(&census, err);
    *runs_seen += census.runs_seen;
    if (status == OK && census.runs.count > 0 && is_sparse(&census, info->size)) {
        TRY(copy_out(blobs, &census, err));
        status = pool_remove(blobs->pool, info->id, &census.batch, err);
    }
    /* A blob was released or changed meanwhile, so its turn comes again. */
    return status == ERR_NOT_FOUND || status == ERR_CONFLICT ? OK : status;
}

static enum status reclaim_plog(struct blobs *blobs, const struct plog_info *info,
                                size_t *runs_seen, struct error *err)
{
    struct pool *pool = blobs->pool;
    /* Writers first: one that has gone has had its commit by now. */
    if (info->state < PLOG_SEALED || blobs_is_in_use(blobs, info->id))
        return OK;
    bool used;
    TRY(meta_has_prefix(pool->meta, key_of_u64(KEY_BLOB_IN_PLOG, info->id), &used, err));
    OWNED(batch_free) struct meta_batch batch = {.meta = pool->meta};
    if (!used)
        return pool_remove(pool, info->id, &batch, err);
    if (info->size > THINNED_MAX_BYTES || info->id <= blobs->thinned_to ||
        *runs_seen >= RUNS_A_PASS)
        return OK;
    blobs->thinned_to = info->id;
    return thin_out(blobs, info, runs_seen, err);
}

static enum status seal_shared_if_wanted(struct blobs *blobs, struct error *err)
{
    LOCKED(&blobs->shared_lock);
    struct plog_writer *shared = &blobs->shared;
    if (!plog_is_open(shared))
        return OK;
    bool used = true;
    if (shared->info.size >= ABANDONED_MIN_BYTES)
        TRY(meta_has_prefix(blobs->pool->meta, key_of_u64(KEY_BLOB_IN_PLOG, shared->info.id), &used,
                            err));
    return !used || pool_wants_sealed(blobs->pool, shared->info.id) ? plog_seal(shared, err) : OK;
}

enum status blobs_reclaim(struct blobs *blobs, struct error *err)
{
    OWNED(vec_free) struct plog_infos plogs = {0};
    LOCKED(&blobs->reclaim_lock);
    TRY(pool_list(blobs->pool, PLOG_BLOBS, &plogs, err));
    enum status status = seal_shared_if_wanted(blobs, err);
    size_t runs_seen = 0;
    /* One PLog that cannot be freed must not keep the others. */
    vec_each(info, &plogs) {
        struct error failure;
        status = error_keep_first(status, reclaim_plog(blobs, info, &runs_seen, &failure), &failure,
                                  err);
    }
    if (runs_seen < RUNS_A_PASS)
        blobs->thinned_to = 0;
    return status;
}

static enum status count_entry(void *count, struct extent entry, struct view payload,
                               struct error *err)
{
    (void)entry, (void)payload, (void)err;
    ++*(size_t *)count;
    return OK;
}

/* A dead blob can be smaller than the padding, so a shared PLog's entries have to be counted. */
static enum status find_dead(struct blobs *blobs, const struct census *census,
                             const struct plog_info *info, bool *found, struct error *err)
{
    bool is_own = census->blobs.count == 1 && live_bytes(census) > BLOB_CHUNK_BYTES &&
                  info->size < live_bytes(census) + census->runs.count * DISK_BLOCK_BYTES;
    size_t live = 0;
    size_t entries = 0;
    vec_each(run, &census->runs)
        live += blob_run_chunks(run);
    if (!is_own)
        TRY(plog_scan(blobs->pool, info, PLOG_FIRST_POSITION, count_entry, &entries, err));
    *found = entries > live;
    return OK;
}

static enum status purge_plog(struct blobs *blobs, const struct plog_info *info, struct error *err)
{
    LOCKED(&blobs->reclaim_lock);
    bool in_use = blobs_is_in_use(blobs, info->id);
    OWNED(census_free) struct census census = {info->id, {.meta = blobs->pool->meta}};
    if (take_census(&census, err) != OK)
        return err->code = err->code == ERR_NOT_FOUND ? ERR_CONFLICT : err->code;
    bool has_dead = true;
    if (census.runs.count > 0)
        TRY(find_dead(blobs, &census, info, &has_dead, err));
    if (!has_dead)
        return OK;
    if (in_use)
        return error_set(err, ERR_CONFLICT, "an object is being read or written");
    if (census.runs.count > 0)
        TRY(copy_out(blobs, &census, err));
    return pool_remove(blobs->pool, info->id, &census.batch, err);
}

static bool pause_before(int64_t deadline_ms)
{
    return steady_ms() < deadline_ms && usleep(POLL_US) == 0;
}

static bool is_any_use_before(struct blobs *blobs, uint64_t use)
{
    LOCKED(&blobs->users_lock);
    return blobs->in_use.count > 0 && blobs->in_use.items[0]->use < use;
}

bool blobs_await_users(struct blobs *blobs, int64_t deadline_ms)
{
    struct blob_record mark = {0};
    blobs_begin_use(blobs, &mark);
    blobs_end_use(blobs, &mark);
    while (is_any_use_before(blobs, mark.use))
        if (!pause_before(deadline_ms))
            return false;
    return true;
}

static enum status seal_shared(struct blobs *blobs, struct error *err)
{
    LOCKED(&blobs->shared_lock);
    return plog_seal(&blobs->shared, err);
}

enum status blobs_purge(struct blobs *blobs, int64_t deadline_ms, struct error *err)
{
    bool is_whole = blobs_await_users(blobs, deadline_ms);
    OWNED(vec_free) struct plog_infos plogs = {0};
    TRY(seal_shared(blobs, err));
    TRY(pool_list(blobs->pool, PLOG_BLOBS, &plogs, err));
    enum status status = OK;
    vec_each(info, &plogs) {
        struct error failure;
        enum status outcome = OK;
        /* The purge itself may have taken long, so each PLog gets a moment of its own. */
        int64_t until_ms = MAX(deadline_ms, steady_ms() + (is_whole ? SECOND_MS : 0));
        while (info->state >= PLOG_SEALED &&
               (outcome = purge_plog(blobs, info, &failure)) == ERR_CONFLICT &&
               pause_before(until_ms))
            continue;
        is_whole &= outcome != ERR_CONFLICT;
        if (outcome != ERR_CONFLICT && outcome != ERR_NOT_FOUND)
            status = error_keep_first(status, outcome, &failure, err);
    }
    if (status == OK && !is_whole)
        return error_set(err, ERR_UNAVAILABLE, "an upload, a download or a rewrite is under way");
    return status;
}
