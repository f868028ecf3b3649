/* Frees the blobs' PLogs. One with no blob is removed. One that is partly dead has its blobs copied
 * to the shared PLog first. One thread at a time calls it.
 *
 * 1. The commit that repoints the blobs at their synced copies also marks the old PLog dead.
 * 2. That commit fails if any of them, or the set of them, has changed meanwhile.
 */
#include "object/blob_internal.h"

/* Only shared PLogs can be partly dead, and they are smaller than this. */
#define THINNED_MAX_BYTES (2 * SHARED_PLOG_BYTES)
#define DEAD_MIN_BYTES (64 * KIB)

enum {
    DEAD_PERCENT = 20,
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

static bool is_sparse(const struct census *census, uint64_t size)
{
    uint64_t live = PLOG_FIRST_POSITION;
    vec_each(run, &census->runs)
        live += run->size + blob_run_chunks(run) * PLOG_ENTRY_HEADER_BYTES;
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
    bool wanted = plog_is_open(shared) && pool_wants_sealed(blobs->pool, shared->info.id);
    return wanted ? plog_seal(shared, err) : OK;
}

enum status blobs_reclaim(struct blobs *blobs, struct error *err)
{
    OWNED(vec_free) struct plog_infos plogs = {0};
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
