#include "store/scrub_run.h"

#include "store/inspect.h"
#include "store/pool_internal.h"

static enum status save(const struct scrub_run *run, struct pool *pool, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = pool->meta};
    OWNED(buf_free) struct buf value = {0};
    buf_put_uvarint(&value, run->next_id);
    buf_put_uvarint(&value, run->end_id);
    buf_put_varint(&value, run->began_ms);
    buf_put_varint(&value, run->ended_ms);
    buf_put_uvarint(&value, run->progress.done_bytes);
    buf_put_uvarint(&value, run->progress.pending_bytes);
    batch_put(&batch, key_of(KEY_SCRUB), buf_view(&value));
    return batch_commit(&batch, err);
}

enum status scrub_run_load(struct scrub_run *run, struct pool *pool, struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    enum status status = meta_get(pool->meta, key_of(KEY_SCRUB), &value, err);
    if (status == ERR_NOT_FOUND) {
        *run = (struct scrub_run){true, .began_ms = clock_now_ms(pool->clock)};
        return save(run, pool, err);
    }
    TRY(status);
    struct cursor in = cursor_of(buf_view(&value));
    run->next_id = cursor_uvarint(&in);
    run->end_id = cursor_uvarint(&in);
    run->began_ms = cursor_varint(&in);
    run->ended_ms = cursor_varint(&in);
    run->progress.done_bytes = cursor_uvarint(&in);
    run->progress.pending_bytes = cursor_uvarint(&in);
    run->loaded = true;
    return in.failed ? meta_damaged(err, "the state of the scrub") : OK;
}

static bool add_size(void *total, const struct plog_record *record)
{
    *(uint64_t *)total += record->info.size;
    return true;
}

enum status scrub_run_begin(struct scrub_run *run, struct pool *pool, struct error *err)
{
    struct scrub_run begun = {true, .began_ms = clock_now_ms(pool->clock),
                              .ended_ms = run->ended_ms};
    TRY(pool_next_id(pool, &begun.end_id, err));
    TRY(plog_records_scan(pool->meta, 0, add_size, &begun.progress.pending_bytes, err));
    *run = begun;
    return OK;
}

static bool take_first(void *info, const struct plog_record *record)
{
    *(struct plog_info *)info = record->info;
    return false;
}

/* The journal and the labels are not read back, but written anew from what is in memory. */
static enum status finish(struct scrub_run *run, struct pool *pool, struct error *err)
{
    TRY(meta_rewrite(pool->meta, err));
    TRY(members_relabel(pool->members, err));
    run->end_id = run->progress.pending_bytes = 0;
    run->ended_ms = clock_now_ms(pool->clock);
    return OK;
}

enum status scrub_run_advance(struct scrub_run *run, struct pool *pool, int64_t deadline_ms,
                              uint64_t *found, struct error *err)
{
    do {
        struct plog_info next = {.id = UINT64_MAX};
        TRY(plog_records_scan(pool->meta, run->next_id, take_first, &next, err));
        if (next.id >= run->end_id) {
            TRY(finish(run, pool, err));
            break;
        }
        TRY(scrub_plog(pool, next.id, found, err));
        run->next_id = next.id + 1;
        run->progress.done_bytes += next.size;
        run->progress.pending_bytes -= MIN(next.size, run->progress.pending_bytes);
    } while (steady_ms() < deadline_ms);
    return save(run, pool, err);
}
