#include "base/checksum.h"
#include "cluster/cluster.h"
#include "store/pins.h"
#include "store/pool_internal.h"

#include <inttypes.h>

#define PLOG_COUNTER "plog"
/* Until it is sealed, a PLog takes the room of its replicas and is not scrubbed. */
#define SEAL_IDLE_MS (10 * SECOND_MS)
#define SEAL_IDLE_BYTES MIB
#define SEAL_AGE_MS HOUR_MS

enum {
    SUSPECTS_MAX = 65536,
    ID_ATTEMPTS = 100, /* other nodes take ids too */
    REMOVED_AT_ONCE = 8,
};

void pool_close(struct pool *pool)
{
    vec_free(&pool->sinks);
    map_free(&pool->suspects);
}

bool pool_is_shared(struct pool *pool)
{
    return members_are_shared(pool->members);
}

bool pool_makes_stripes(struct pool *pool)
{
    return members_redundancy(pool->members, TIER_HOT).data > 1;
}

enum status pool_next_id(struct pool *pool, uint64_t *out, struct error *err)
{
    OWNED(batch_free) struct meta_batch unused = {.meta = pool->meta};
    return batch_take_ids(&unused, PLOG_COUNTER, 0, out, err);
}

enum status pool_place(struct pool *pool, bool whole, enum claim claim, struct plog_record *record,
                       struct error *err)
{
    struct key key = plog_key(record->info.id);
    record->shard = crc32c(0, key_view(&key)) % LOGICAL_SHARDS;
    struct plog_layout *layout = &record->layout;
    layout->shape = members_redundancy(pool->members, TIER_HOT);
    struct disk_wish wish = {TIER_HOT, record->shard, claim};
    struct member_list disks = members_rank(pool->members, &wish, layout_width(layout));
    bool striped = whole && layout_is_striped(layout) && disks.count == layout_width(layout);
    if (!striped) {
        TRY(members_choose_replicas(pool->members, record->shard, claim, 0, &disks, err));
        layout->shape = (struct redundancy){1, (uint8_t)(disks.count - 1)};
    }
    for (size_t i = 0; i < disks.count; i++)
        layout->pieces[i] = striped ? piece_on(disks.items[i]) : (struct piece){disks.items[i]->id};
    return OK;
}

static enum status try_reserve(struct pool *pool, bool whole, enum claim claim,
                               struct plog_record *record, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = pool->meta};
    TRY(batch_take_ids(&batch, PLOG_COUNTER, 1, &record->info.id, err));
    TRY(pool_place(pool, whole, claim, record, err));
    plog_record_stage(&batch, record);
    return batch_commit(&batch, err);
}

enum status pool_reserve(struct pool *pool, enum plog_kind kind, bool whole, enum claim claim,
                         struct plog_record *out, struct error *err)
{
    LOCKED(&pool->listing_lock);
    *out = (struct plog_record){.info = {.kind = kind,
                                         .state = PLOG_CREATING,
                                         .writer = cluster_life(cluster_of(pool->meta))}};
    enum status status = ERR_CONFLICT;
    for (int i = 0; i < ID_ATTEMPTS && status == ERR_CONFLICT; i++)
        status = try_reserve(pool, whole, claim, out, err);
    return status;
}

static enum status get_record(struct meta_batch *batch, uint64_t id, struct plog_record *out,
                              struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    TRY(batch_get(batch, plog_key(id), &value, err));
    return plog_record_decode(id, buf_view(&value), out, err);
}

enum status pool_update(struct pool *pool, const struct plog_layout *before,
                        const struct plog_record *record, struct error *err)
{
    LOCKED(&pool->listing_lock);
    OWNED(batch_free) struct meta_batch batch = {.meta = pool->meta};
    struct plog_record stored;
    TRY(get_record(&batch, record->info.id, &stored, err));
    if (stored.info.state == PLOG_DEAD || !layout_same_files(&stored.layout, before))
        return error_set(err, ERR_NOT_FOUND, "PLog %" PRIu64 " has moved or gone", record->info.id);
    plog_record_stage(&batch, record);
    return batch_commit(&batch, err);
}

static bool has_file(const struct plog_layout *layout, struct piece piece)
{
    for (size_t i = 0; layout != NULL && i < layout_width(layout); i++)
        if (layout->pieces[i].disk_id == piece.disk_id && layout->pieces[i].tag == piece.tag)
            return true;
    return false;
}

enum status pool_remove_files(struct pool *pool, const struct plog_record *record,
                              const struct plog_layout *kept, struct error *err)
{
    enum status status = OK;
    for (size_t i = 0; i < layout_width(&record->layout); i++) {
        struct piece piece = record->layout.pieces[i];
        struct member *member = members_find(pool->members, piece.disk_id);
        struct error failure;
        if (member == NULL || member->health == MEMBER_MISSING || has_file(kept, piece))
            continue;
        /* Each request to a store that is away would wait out its time-outs. */
        if (member->health != MEMBER_UP && disk_is_remote(member->path))
            continue;
        enum status removed =
            disk_remove(&member->disk, piece_name(record->info.id, piece.tag).text, &failure);
        status = error_keep_first(status, removed, &failure, err);
    }
    return status;
}

struct doomed {
    struct pool *pool;
    VEC(struct plog_record) records;
    size_t first; /* of those whose files are being removed */
    struct error failures[REMOVED_AT_ONCE];
};

static void doomed_free(struct doomed *doomed)
{
    vec_free(&doomed->records);
}

static enum status mark_dead(struct doomed *doomed, const uint64_t *ids, size_t count,
                             struct meta_batch *batch, struct error *err)
{
    LOCKED(&doomed->pool->listing_lock);
    for (size_t i = 0; i < count; i++) {
        struct plog_record record;
        TRY(get_record(batch, ids[i], &record, err));
        if (record.info.state != PLOG_DEAD) {
            record.info.state = PLOG_DEAD;
            plog_record_stage(batch, &record);
        }
        vec_push(&doomed->records, record);
    }
    return batch_commit(batch, err);
}

/* They stay listed as dead, so reclaim comes back to them. */
static enum status spare_pinned(struct doomed *doomed, struct error *err)
{
    uint64_t below;
    TRY(pool_pinned_below(doomed->pool, &below, err));
    size_t count = 0;
    vec_each(record, &doomed->records)
        if (record->info.id >= below)
            doomed->records.items[count++] = *record;
    doomed->records.count = count;
    return OK;
}

static void remove_doomed(void *context, size_t index)
{
    struct doomed *doomed = context;
    struct error *failure = &doomed->failures[index];
    failure->code = pool_remove_files(doomed->pool, &doomed->records.items[doomed->first + index],
                                      NULL, failure);
}

enum status pool_remove_all(struct pool *pool, const uint64_t *ids, size_t count,
                            struct meta_batch *batch, struct error *err)
{
    OWNED(doomed_free) struct doomed doomed = {pool};
    TRY(mark_dead(&doomed, ids, count, batch, err));
    TRY(spare_pinned(&doomed, err));
    OWNED(batch_free) struct meta_batch unlisting = {.meta = pool->meta};
    for (size_t width; doomed.first < doomed.records.count; doomed.first += width) {
        width = MIN(doomed.records.count - doomed.first, REMOVED_AT_ONCE);
        members_in_parallel(pool->members, width, remove_doomed, &doomed);
        for (size_t i = 0; i < width; i++) {
            if (doomed.failures[i].code != OK)
                return (*err = doomed.failures[i]).code;
            batch_delete(&unlisting, plog_key(doomed.records.items[doomed.first + i].info.id));
        }
    }
    return batch_commit(&unlisting, err);
}

enum status pool_remove(struct pool *pool, uint64_t id, struct meta_batch *batch, struct error *err)
{
    return pool_remove_all(pool, &id, 1, batch, err);
}

void pool_suspect(struct pool *pool, uint64_t id)
{
    LOCKED(&pool->lock);
    if (pool->suspects.count < SUSPECTS_MAX)
        map_put(&pool->suspects, MAP_KEY(id), pool);
    /* Only a sealed PLog can be mended. */
    pool->seal_below = MAX(pool->seal_below, id + 1);
}

bool pool_has_sink(const struct pool *pool, uint64_t id)
{
    vec_each(sink, &pool->sinks)
        if ((*sink)->record.info.id == id)
            return true;
    return false;
}

bool pool_take_suspect(struct pool *pool, uint64_t *id)
{
    LOCKED(&pool->lock);
    for (struct map_walk walk = {0}; map_next(&pool->suspects, &walk);) {
        memcpy(id, walk.key.data, sizeof *id);
        if (!pool_has_sink(pool, *id))
            return map_remove(&pool->suspects, MAP_KEY(*id)) != NULL;
    }
    return false;
}

static bool has_waited_enough(struct pool *pool, const struct plog_sink *sink)
{
    int64_t now_ms = clock_now_ms(pool->clock);
    bool tiered = members_count_active(pool->members, TIER_COLD) > 0;
    if ((tiered || pool_makes_stripes(pool)) && sink->size >= SEAL_IDLE_BYTES &&
        now_ms - sink->written_ms >= SEAL_IDLE_MS)
        return true;
    return (tiered || sink->record.layout.shape.spare > 0) &&
           now_ms - sink->opened_ms >= SEAL_AGE_MS;
}

static bool is_at_risk(struct pool *pool, const struct plog_sink *sink)
{
    const struct member_list *disks = &sink->spreader.files.disks;
    for (size_t i = 0; i < disks->count; i++)
        if (disks->items[i]->health == MEMBER_MISSING)
            return true;
    /* A disk that has been away may have lost what it was given. */
    return (disks->count > 1 && sink->members_changes != members_changes(pool->members)) ||
           members_could_do_better(pool->members, disks);
}

bool pool_wants_sealed(struct pool *pool, uint64_t id)
{
    LOCKED(&pool->lock);
    vec_each(sink, &pool->sinks)
        if ((*sink)->record.info.id == id)
            return id < pool->seal_below || pool_is_shared(pool) ||
                   has_waited_enough(pool, *sink) || is_at_risk(pool, *sink);
    return false;
}

enum status pool_seal_all(struct pool *pool, uint64_t *below, struct error *err)
{
    TRY(pool_next_id(pool, below, err));
    LOCKED(&pool->lock);
    pool->seal_below = MAX(pool->seal_below, *below);
    return OK;
}

bool pool_is_sealing(struct pool *pool, uint64_t below)
{
    LOCKED(&pool->lock);
    vec_each(sink, &pool->sinks) {
        const struct member_list *disks = &(*sink)->spreader.files.disks;
        /* An upload cannot be hurried, so it is waited for only if it is in the way. */
        if ((*sink)->record.info.id < below &&
            (!(*sink)->whole || member_list_count_sound(disks) < disks->count))
            return true;
    }
    return false;
}
