/* Returns space: takes buried trees apart, and then looks into the segments that are in doubt. One
 * that is dead is released, and one that is partly dead gets a smaller blob. No leaf changes, so
 * snapshots go on sharing what they shared, and no writer is disturbed. */
#include "cluster/cluster.h"
#include "volume/internal.h"

#define PASS_MS (2 * SECOND_MS)
/* A segment that is still losing blocks is copied only once half of it is dead. */
#define QUIET_MS (3 * SECOND_MS)

enum {
    DEAD_PERCENT = 20,
    PAGE_IDS = 256,
};

static bool collect_id(void *context, struct view key, struct view value)
{
    (void)value;
    struct numbers *ids = context;
    struct cursor in = cursor_of(volume_key_rest(key));
    vec_push(ids, cursor_u64(&in));
    return ids->count < PAGE_IDS;
}

static enum status list_ids(struct volumes *volumes, enum volume_key kind, uint64_t from,
                            struct numbers *out, struct error *err)
{
    out->count = 0;
    return meta_scan_from(volumes->meta, volume_keys(kind), volume_key_of(kind, from), collect_id,
                          out, err);
}

struct grave {
    uint64_t id;
    int64_t now_ms;
};

static enum status stage_decay(void *context, struct meta_batch *batch, struct error *err)
{
    const struct grave *grave = context;
    return tree_stage_decay(batch, grave->id, grave->now_ms, err);
}

/* After a lost race the work is still there, or else another node has done it. */
static enum status unless_raced(enum status status)
{
    return status == ERR_CONFLICT || status == ERR_NOT_FOUND ? OK : status;
}

/* Gives each grave one step. One that is damaged stays, and must not keep the others. */
static enum status decay_each(struct volumes *volumes, int64_t deadline_ms, bool *progressed,
                              struct error *err)
{
    OWNED(vec_free) struct numbers ids = {0};
    enum status status = OK;
    struct error failure;
    uint64_t from = 0;
    do {
        enum status outcome = list_ids(volumes, VOLUME_GRAVE, from, &ids, &failure);
        status = error_keep_first(status, outcome, &failure, err);
        for (size_t i = 0; i < ids.count && steady_ms() < deadline_ms; i++) {
            struct grave grave = {ids.items[i], clock_now_ms(volumes->pool->clock)};
            outcome = volumes_commit(volumes, stage_decay, &grave, &failure);
            status = error_keep_first(status, unless_raced(outcome), &failure, err);
            *progressed |= outcome == OK;
        }
        from = ids.count == PAGE_IDS ? *vec_last(&ids) + 1 : 0;
    } while (from != 0 && steady_ms() < deadline_ms);
    return status;
}

/* A step buries what it did not come to, so rounds follow until one has achieved nothing. */
static enum status empty_graves(struct volumes *volumes, struct error *err)
{
    int64_t deadline_ms = steady_ms() + PASS_MS;
    enum status status = OK;
    for (bool progressed = true; progressed && steady_ms() < deadline_ms;) {
        struct error failure;
        progressed = false;
        status = error_keep_first(status, decay_each(volumes, deadline_ms, &progressed, &failure),
                                  &failure, err);
    }
    return status;
}

static enum status copy_live(struct volumes *volumes, const struct segment *smaller,
                             struct blob_writer *to, struct error *err)
{
    OWNED(segment_reader_free) struct segment_reader reader = {volumes->meta, volumes->blobs};
    OWNED(mem_release) uint8_t *bytes = mem_resize(NULL, REGION_BYTES);
    for (size_t at = 0, count;
         (at = block_set_next_run(&smaller->kept, at, &count)) < SEGMENT_BLOCKS; at += count) {
        count = MIN(count, REGION_BLOCKS);
        size_t size = count * VOLUME_BLOCK_BYTES;
        TRY(segment_read(&reader, (struct place){smaller->id, (uint32_t)at}, 0, size, bytes, err));
        TRY(blob_write(to, view_of(bytes, size), err));
    }
    return blob_finish(to, err);
}

/* Blocks that die meanwhile do not matter to this commit: they leave a new doubt. */
static enum status compact(struct volumes *volumes, uint64_t id, const struct block_set *live,
                           struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = volumes->meta};
    OWNED(blob_writer_free) struct blob_writer *blob = blob_writer_new_packed(volumes->blobs);
    struct segment segment;
    TRY(segment_get(&batch, id, &segment, err));
    segment.kept = *live;
    TRY(copy_live(volumes, &segment, blob, err));
    TRY(blob_release(&batch, segment.blob, err));
    TRY(segment_stage(&batch, &segment, blob, err));
    return batch_commit(&batch, err);
}

static enum status stage_release(struct meta_batch *batch, uint64_t id, struct error *err)
{
    struct segment segment;
    TRY(segment_get(batch, id, &segment, err));
    TRY(blob_release(batch, segment.blob, err));
    batch_delete(batch, volume_key_of(VOLUME_SEGMENT, id));
    batch_delete(batch, volume_key_of(VOLUME_DOUBT, id));
    return OK;
}

/* Dead segments can be very many, so they share the commit of `released`. */
static enum status settle_doubt(struct volumes *volumes, uint64_t id, struct meta_batch *released,
                                struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = volumes->meta};
    OWNED(batch_free) struct meta_batch unused = {.meta = volumes->meta};
    OWNED(buf_free) struct buf doubt = {0};
    struct block_set live = {0};
    struct segment segment;
    TRY(batch_get(&batch, volume_key_of(VOLUME_DOUBT, id), &doubt, err));
    TRY(segment_find_live(volumes->meta, id, &live, err));
    size_t alive = block_set_rank(&live, SEGMENT_BLOCKS);
    if (alive == 0)
        return stage_release(released, id, err);
    TRY(segment_get(&unused, id, &segment, err));
    size_t kept = block_set_rank(&segment.kept, SEGMENT_BLOCKS);
    struct cursor in = cursor_of(buf_view(&doubt));
    int64_t age_ms = clock_now_ms(volumes->pool->clock) - (int64_t)cursor_u64(&in);
    if (llabs(age_ms) < QUIET_MS && alive * 2 > kept)
        return OK;
    if (alive * 100 <= kept * (100 - DEAD_PERCENT))
        TRY(compact(volumes, id, &live, err));
    batch_delete(&batch, volume_key_of(VOLUME_DOUBT, id));
    return batch_commit(&batch, err);
}

static enum status settle_page(struct volumes *volumes, const struct numbers *ids,
                               int64_t deadline_ms, struct error *err)
{
    OWNED(batch_free) struct meta_batch released = {.meta = volumes->meta};
    enum status status = OK;
    struct error failure;
    size_t done = 0;
    /* One segment that cannot be copied must not keep the others. */
    for (; done < ids->count && steady_ms() < deadline_ms; done++) {
        enum status outcome = settle_doubt(volumes, ids->items[done], &released, &failure);
        status = error_keep_first(status, unless_raced(outcome), &failure, err);
        volumes->next_doubt = ids->items[done] + 1;
    }
    if (done == ids->count && ids->count < PAGE_IDS)
        volumes->next_doubt = 0;
    return error_keep_first(status, unless_raced(batch_commit(&released, &failure)), &failure, err);
}

static enum status settle_doubts(struct volumes *volumes, struct error *err)
{
    OWNED(vec_free) struct numbers ids = {0};
    int64_t deadline_ms = steady_ms() + PASS_MS;
    do {
        TRY(list_ids(volumes, VOLUME_DOUBT, volumes->next_doubt, &ids, err));
        TRY(settle_page(volumes, &ids, deadline_ms, err));
    } while (volumes->next_doubt != 0 && steady_ms() < deadline_ms);
    return OK;
}

enum status volumes_reclaim(struct volumes *volumes, struct error *err)
{
    /* Only its own node knows that a tenure is stale while that node has a lease. */
    TRY(tenures_sweep(volumes, err));
    if (!cluster_is_steward(cluster_of(volumes->meta)))
        return OK;
    struct error failure;
    enum status status = empty_graves(volumes, err);
    return error_keep_first(status, settle_doubts(volumes, &failure), &failure, err);
}
