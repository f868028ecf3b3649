/* Finishes, at the start, what a crash interrupted. */
#include "base/log.h"
#include "store/image.h"
#include "store/move.h"
#include "store/pool_internal.h"

#include <inttypes.h>

struct plog_records {
    struct plog_record *items;
    size_t count;
    size_t capacity;
};

static enum status stale_metadata(const struct member *member, const char *name, struct error *err)
{
    return error_set(err, ERR_CORRUPT,
                     "%s/%s is newer than the metadata: the journal is lost or out of date",
                     member->path, name);
}

/* A log takes its first group only after a commit has said that it is open. */
static bool is_newer(const struct disk_entry *file, uint64_t next_id,
                     const struct plog_records *unfinished)
{
    uint64_t id;
    uint32_t tag;
    if (!piece_name_parse(file->name.text, &id, &tag))
        return false;
    vec_each(record, unfinished)
        if (record->info.id == id && record->info.state == PLOG_CREATING &&
            record->info.kind == PLOG_LOG && file->size > PLOG_FIRST_POSITION)
            return true;
    return id >= next_id;
}

static enum status check_newest(struct pool *pool, const struct plog_records *unfinished,
                                struct error *err)
{
    uint64_t next_id;
    TRY(pool_next_id(pool, &next_id, err));
    struct member_roll roll = members_roll(pool->members);
    vec_each(member, &roll) {
        OWNED(vec_free) struct disk_entries files = {0};
        if ((*member)->health == MEMBER_MISSING)
            continue;
        TRY(disk_list_all(&(*member)->disk, &files, err));
        vec_each(file, &files)
            if (is_newer(file, next_id, unfinished))
                return stale_metadata(*member, file->name.text, err);
    }
    return OK;
}

/* After a kill, bytes can be visible that a power cut would still take. A replica that cannot be
 * synced is still read, to be copied. */
static uint64_t sync_replicas(struct plog_source *source)
{
    uint64_t longest = 0;
    for (size_t i = 0; i < layout_width(&source->record.layout); i++) {
        struct disk_file *file = source_file(source, i);
        if (file != NULL && disk_sync(file, &(struct error){0}) != OK)
            source->bad |= 1U << i;
        longest = MAX(longest, file ? block_floor(file->size) : 0);
    }
    return longest;
}

/* Sets the size to where the last whole group ends on any replica, and marks those that lack some
 * of it. */
static enum status measure(struct pool *pool, struct plog_record *record, struct error *err)
{
    OWNED(source_free) struct plog_source source = {pool->members, *record};
    OWNED(image_free) struct image image = {0};
    source.record.info.size = sync_replicas(&source);
    size_t width = layout_width(&record->layout);
    if (source.bad == (1U << width) - 1 && source.record.info.size > 0)
        return error_set(err, ERR_IO, "no replica can be synced");
    TRY(image_load(&source, 0, &image, err));
    bool is_log = record->info.kind == PLOG_LOG;
    /* In the other kinds only what metadata points at counts, and a hole must not hide the rest. */
    record->info.size = is_log ? image.end_before_hole : image.end;
    if (record->info.size == 0 || image.unread || (is_log && image.resumes)) {
        return source_explain_hole(&source, MIN(image.first_hole, source.record.info.size), err);
    }
    if (width > 1)
        image_compare(&image, &source, record->info.size);
    for (size_t i = 0; width > 1 && i < width; i++)
        record->layout.pieces[i].damaged = (source.bad | source.absent) >> i & 1;
    return OK;
}

/* The last group may be on one replica only, and is about to be shown to readers. So the others are
 * made again first, unless the pool is in no state for it. */
static enum status seal(struct pool *pool, struct plog_record *record, struct error *err)
{
    TRY(measure(pool, record, err));
    record->info.state = PLOG_SEALED;
    record->sealed_ms = clock_now_ms(pool->clock);
    struct move move;
    bool mends = plan_move(pool, record, TIER_HOT, INT64_MIN, &move) && move.job == JOB_REBUILD;
    enum status status = mends ? move_run(pool, record, &move, err) : ERR_UNAVAILABLE;
    if (status == OK || status == ERR_UNKNOWN_OUTCOME)
        return status;
    return pool_update(pool, &record->layout, record, err);
}

static bool collect_unfinished(void *context, const struct plog_record *record)
{
    if (record->info.state != PLOG_SEALED)
        vec_push((struct plog_records *)context, *record);
    return true;
}

static enum status finish(struct pool *pool, struct plog_record *record, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = pool->meta};
    if (record->info.state != PLOG_OPEN) {
        /* If its files will not go now, it is dead at least, and reclaim tries again. */
        enum status status = pool_remove(pool, record->info.id, &batch, err);
        return plog_record_get(pool->meta, record->info.id, record, &(struct error){0}) ==
                       ERR_NOT_FOUND
                   ? OK
                   : status;
    }
    if (seal(pool, record, err) == OK)
        return OK;
    error_prefix(err, "recover PLog %" PRIu64, record->info.id);
    if (!members_is_salvaging(pool->members) || err->code != ERR_UNAVAILABLE)
        return err->code;
    log_warn("%s", err->message);
    return OK;
}

/* Other nodes go on making PLogs, so the next id is read again after the listing. */
static enum status check_shared_is_newest(struct pool *pool, struct error *err)
{
    struct member *member = members_find(pool->members, FIRST_MEMBER_ID);
    OWNED(vec_free) struct disk_entries files = {0};
    uint64_t next_id;
    TRY(pool_next_id(pool, &next_id, err));
    TRY(disk_list_after(&member->disk, piece_name(next_id - 1, 0).text, &files, err));
    TRY(pool_next_id(pool, &next_id, err));
    vec_each(file, &files)
        if (is_newer(file, next_id, &(struct plog_records){0}))
            return error_set(err, ERR_CORRUPT,
                             "%s in %s is newer than the metadata: the database is another "
                             "cluster's, or empty, or out of date",
                             file->name.text, member->path);
    return OK;
}

enum status pool_open(struct pool *pool, struct error *err)
{
    pthread_mutex_init(&pool->listing_lock, NULL);
    pthread_mutex_init(&pool->lock, NULL);
    if (pool_is_shared(pool))
        return check_shared_is_newest(pool, err);
    OWNED(vec_free) struct plog_records unfinished = {0};
    TRY(plog_records_scan(pool->meta, 0, collect_unfinished, &unfinished, err));
    TRY(check_newest(pool, &unfinished, err));
    vec_each(record, &unfinished)
        TRY(finish(pool, record, err));
    return OK;
}
