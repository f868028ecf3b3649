#include "store/plog.h"
#include "store/pool_internal.h"

#define FILE_MAGIC "SLPL"
/* Loading a table writes small files of metadata, and must work on a full pool. */
#define SMALL_BLOB_BYTES (64 * KIB)

enum {
    FORMAT_VERSION = 1
};

enum manner {
    APPENDED,
    WHOLE,
    WHOLE_CACHED,
};

static enum claim claim_of(enum plog_kind kind, size_t size)
{
    bool upkeep = kind == PLOG_REGROUPED || io_class_now() >= IO_CONVERSION ||
                  (kind == PLOG_BLOBS && size <= SMALL_BLOB_BYTES);
    return upkeep ? CLAIM_UPKEEP : CLAIM_NEW;
}

static bool has_room(const struct plog_writer *writer, size_t size, enum claim claim)
{
    const struct member_list *disks = &writer->sink->spreader.files.disks;
    for (size_t i = 0; i < disks->count; i++)
        if (!members_has_room(writer->pool->members, disks->items[i],
                              size / writer->sink->record.layout.shape.data, claim))
            return false;
    return true;
}

static enum status write_group(struct plog_writer *writer, struct plog_group *group,
                               uint32_t *position, struct error *err)
{
    ASSERT(!writer->failed && group->size > 0 && writer->size + group->size < UINT32_MAX);
    *position = (uint32_t)writer->size;
    struct view bytes = plog_group_place(group, writer->info.id, *position);
    writer->failed = spreader_write(&writer->sink->spreader, bytes, err) != OK;
    writer->size += bytes.size;
    return writer->failed ? err->code : OK;
}

enum status plog_write(struct plog_writer *writer, struct plog_group *group, uint32_t *position,
                       struct error *err)
{
    if (!has_room(writer, group->size, claim_of(writer->info.kind, SIZE_MAX)))
        return error_set(err, ERR_FULL, "the hot pool is full");
    return write_group(writer, group, position, err);
}

static struct plog_record record_in(struct plog_writer *writer, enum plog_state state)
{
    struct plog_record record = writer->sink->record;
    writer->info.state = state;
    record.info = writer->info;
    int64_t sealed_ms = writer->is_cold ? INT64_MIN : clock_now_ms(writer->pool->clock);
    record.sealed_ms = state == PLOG_SEALED ? sealed_ms : 0;
    return record;
}

static enum status store_state(struct plog_writer *writer, enum plog_state state, struct error *err)
{
    struct plog_record record = record_in(writer, state);
    return pool_update(writer->pool, &record.layout, &record, err);
}

enum status plog_sync(struct plog_writer *writer, struct error *err)
{
    ASSERT(!writer->failed);
    struct plog_sink *sink = writer->sink;
    bool shared = pool_is_shared(writer->pool);
    writer->failed = spreader_sync(&sink->spreader, err) != OK;
    if (writer->failed)
        return err->code;
    writer->failed = sink->whole || shared;
    {
        LOCKED(&writer->pool->lock);
        sink->size = writer->info.size = writer->size;
        sink->written_ms = clock_now_ms(writer->pool->clock);
    }
    return shared && !sink->whole ? store_state(writer, PLOG_OPEN, err) : OK;
}

static enum status start_files(struct plog_writer *writer, struct error *err)
{
    struct plog_sink *sink = writer->sink;
    TRY(spreader_create(&sink->spreader, writer->pool->members, &sink->record, UINT32_MAX, err));
    {
        LOCKED(&writer->pool->lock);
        vec_push(&writer->pool->sinks, sink);
    }
    OWNED(buf_free) struct buf label = {0};
    buf_put_u8(&label, FORMAT_VERSION);
    buf_put_u8(&label, writer->info.kind);
    buf_put_u64(&label, writer->info.id);
    OWNED(plog_group_free) struct plog_group group = {0};
    plog_group_add(&group, view_text(FILE_MAGIC), buf_view(&label));
    TRY(write_group(writer, &group, &(uint32_t){0}, err));
    if (sink->whole || pool_is_shared(writer->pool))
        return OK;
    TRY(plog_sync(writer, err));
    return store_state(writer, PLOG_OPEN, err);
}

void plog_discard(struct plog_writer *writer)
{
    if (!plog_is_open(writer))
        return;
    OWNED(batch_free) struct meta_batch batch = {.meta = writer->pool->meta};
    file_set_close(&writer->sink->spreader.files);
    (void)!pool_remove(writer->pool, writer->info.id, &batch, &(struct error){0});
    plog_abandon(writer);
}

static struct pool *begin_creating(struct pool *pool)
{
    LOCKED(&pool->lock);
    pool->creating++;
    return pool;
}

static void end_creating(struct pool **pool)
{
    LOCKED(&(*pool)->lock);
    (*pool)->creating--;
}

static enum status try_create(struct pool *pool, enum plog_kind kind, enum manner manner,
                              enum claim claim, struct plog_writer *writer, struct error *err)
{
    struct plog_record record;
    bool whole = manner != APPENDED;
    unsigned changes = members_changes(pool->members);
    *writer = (struct plog_writer){0};
    OWNED(end_creating) struct pool *creating = begin_creating(pool);
    TRY(pool_reserve(creating, kind, whole, claim, &record, err));
    *writer = (struct plog_writer){pool, record.info, .sink = mem_zeroed(sizeof *writer->sink)};
    writer->sink->record = record;
    writer->sink->whole = whole;
    writer->sink->spreader.is_cached = manner == WHOLE_CACHED;
    writer->sink->members_changes = changes;
    writer->sink->opened_ms = writer->sink->written_ms = clock_now_ms(pool->clock);
    if (start_files(writer, err) == OK)
        return OK;
    plog_discard(writer);
    return err->code;
}

static bool is_worth_retrying(struct pool *pool, size_t failures, const struct error *err)
{
    return err->code != ERR_FULL && members_has_alternative(pool->members, failures, err->code);
}

static enum status create(struct pool *pool, enum plog_kind kind, enum manner manner,
                          struct plog_writer *writer, struct error *err)
{
    enum claim claim = claim_of(kind, SIZE_MAX);
    for (size_t failures = 1; try_create(pool, kind, manner, claim, writer, err) != OK; failures++)
        if (!is_worth_retrying(pool, failures, err))
            return err->code;
    return OK;
}

enum status plog_create(struct pool *pool, enum plog_kind kind, struct plog_writer *writer,
                        struct error *err)
{
    return create(pool, kind, APPENDED, writer, err);
}

enum status plog_create_whole(struct pool *pool, enum plog_kind kind, struct plog_writer *writer,
                              struct error *err)
{
    return create(pool, kind, WHOLE, writer, err);
}

enum status plog_create_cached(struct pool *pool, enum plog_kind kind, struct plog_writer *writer,
                               struct error *err)
{
    return create(pool, kind, WHOLE_CACHED, writer, err);
}

bool plog_is_spent(const struct plog_writer *writer)
{
    return plog_is_open(writer) &&
           (writer->failed || writer->size >= writer->pool->plog_size_bytes);
}

static enum status try_append(struct pool *pool, enum plog_kind kind, enum claim claim,
                              struct plog_writer *writer, struct plog_group *group,
                              uint32_t *position, struct error *err)
{
    bool cramped = !plog_is_open(writer) || !has_room(writer, group->size, claim);
    /* A full pool refuses each retry without touching a disk. */
    if (cramped)
        TRY(members_choose_replicas(pool->members, 0, claim, group->size, &(struct member_list){0},
                                    err));
    if (cramped || plog_is_spent(writer))
        TRY(plog_seal(writer, err));
    if (!plog_is_open(writer))
        TRY(try_create(pool, kind, APPENDED, claim, writer, err));
    TRY(write_group(writer, group, position, err));
    return plog_sync(writer, err);
}

enum status plog_append(struct pool *pool, enum plog_kind kind, struct plog_writer *writer,
                        struct plog_group *group, uint32_t *position, struct error *err)
{
    enum claim claim = claim_of(kind, group->size);
    IO_CLASS(IO_APPEND);
    for (size_t failures = 1; try_append(pool, kind, claim, writer, group, position, err) != OK;
         failures++)
        if (!is_worth_retrying(pool, failures, err))
            return err->code;
    return OK;
}

enum status plog_seal(struct plog_writer *writer, struct error *err)
{
    if (!plog_is_open(writer))
        return OK;
    if (writer->info.size == 0) {
        plog_discard(writer);
        return OK;
    }
    /* A seal of unknown outcome may stand, so nothing more can be written in any case. */
    writer->failed = true;
    TRY(store_state(writer, PLOG_SEALED, err));
    plog_abandon(writer);
    return OK;
}

void plog_stage_seal(struct plog_writer *writer, struct meta_batch *batch)
{
    struct plog_record record = record_in(writer, PLOG_SEALED);
    plog_record_stage(batch, &record);
}

void plog_abandon(struct plog_writer *writer)
{
    if (plog_is_open(writer)) {
        struct pool *pool = writer->pool;
        LOCKED(&pool->lock);
        for (size_t i = 0; i < pool->sinks.count; i++)
            if (pool->sinks.items[i] == writer->sink)
                vec_remove(&pool->sinks, i, 1);
    }
    if (plog_is_open(writer))
        spreader_free(&writer->sink->spreader);
    free(writer->sink);
    *writer = (struct plog_writer){0};
}
