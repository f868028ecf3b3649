#include "store/pool.h"

#include "base/checksum.h"
#include "store/plog.h"

#include <inttypes.h>

enum {
    LOGICAL_SHARDS = 4096,
    TIER_HOT = 0,
    ID_ATTEMPTS = 100,
};

static void stage_info(struct meta_batch *batch, const struct plog_info *info)
{
    struct key key = key_of_u64(KEY_PLOG, info->id);
    OWNED(buf_free) struct buf value = {0};
    buf_put_u8(&value, info->kind);
    buf_put_u8(&value, info->state);
    buf_put_u64(&value, info->size);
    buf_put_u16(&value, crc32c(0, key_view(&key)) % LOGICAL_SHARDS);
    buf_put_u8(&value, TIER_HOT);
    buf_put_u8(&value, 1); /* data shards */
    buf_put_u8(&value, 0); /* further replicas, or parity shards */
    batch_put(batch, key, buf_view(&value));
}

struct listing {
    enum plog_kind kind;
    struct plog_infos *out;
    bool damaged;
};

static bool collect_info(void *context, struct view key, struct view value)
{
    struct listing *listing = context;
    struct cursor parts = key_parts(key);
    struct cursor in = cursor_of(value);
    struct plog_info info = {.id = cursor_u64(&parts)};
    info.kind = cursor_u8(&in);
    info.state = cursor_u8(&in);
    info.size = cursor_u64(&in);
    if (listing->kind == 0 || listing->kind == info.kind)
        vec_push(listing->out, info);
    listing->damaged = in.failed;
    return !in.failed;
}

enum status pool_list(struct pool *pool, enum plog_kind kind, struct plog_infos *out,
                      struct error *err)
{
    struct listing listing = {kind, out, false};
    TRY(meta_scan(pool->meta, key_of(KEY_PLOG), collect_info, &listing, err));
    return listing.damaged ? meta_damaged(err, "a PLog") : OK;
}

enum status pool_reserve(struct pool *pool, enum plog_kind kind, struct plog_info *out,
                         struct error *err)
{
    enum status status = ERR_CONFLICT;
    for (int attempt = 0; attempt < ID_ATTEMPTS && status == ERR_CONFLICT; attempt++) {
        OWNED(batch_free) struct meta_batch batch = {.meta = pool->meta};
        *out = (struct plog_info){.kind = kind, .state = PLOG_CREATING};
        TRY(batch_take_ids(&batch, "plog", 1, &out->id, err));
        stage_info(&batch, out);
        status = batch_commit(&batch, err);
    }
    return status;
}

enum status pool_update(struct pool *pool, const struct plog_info *info, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = pool->meta};
    stage_info(&batch, info);
    return batch_commit(&batch, err);
}

static enum status erase(struct pool *pool, uint64_t id, struct error *err)
{
    TRY(disk_remove(pool->disk, disk_name(PLOG_FILES, id).text, err));
    OWNED(batch_free) struct meta_batch batch = {.meta = pool->meta};
    batch_delete(&batch, key_of_u64(KEY_PLOG, id));
    return batch_commit(&batch, err);
}

enum status pool_remove(struct pool *pool, struct plog_info info, struct meta_batch *batch,
                        struct error *err)
{
    info.state = PLOG_DEAD;
    stage_info(batch, &info);
    TRY(batch_commit(batch, err));
    return erase(pool, info.id, err);
}

static enum status stale_metadata(struct pool *pool, uint64_t id, struct error *err)
{
    return error_set(err, ERR_CORRUPT,
                     "%s/%s is newer than the metadata: the journal is lost or out of date",
                     pool->disk->name, disk_name(PLOG_FILES, id).text);
}

static enum status check_all_listed(struct pool *pool, const struct plog_infos *listed,
                                    struct error *err)
{
    OWNED(vec_free) struct disk_numbers files = {0};
    TRY(disk_list(pool->disk, PLOG_FILES, &files, err));
    size_t at = 0;
    vec_each(id, &files) {
        while (at < listed->count && listed->items[at].id < *id)
            at++;
        if (at == listed->count || listed->items[at].id != *id)
            return stale_metadata(pool, *id, err);
        if (listed->items[at].state != PLOG_CREATING)
            continue;
        OWNED(disk_close) struct disk_file *file = NULL;
        TRY(disk_open(pool->disk, disk_name(PLOG_FILES, *id).text, DISK_READ, &file, err));
        if (file->size > PLOG_FIRST_POSITION)
            return stale_metadata(pool, *id, err);
    }
    return OK;
}

enum status pool_recover(struct pool *pool, struct error *err)
{
    OWNED(vec_free) struct plog_infos listed = {0};
    TRY(pool_list(pool, 0, &listed, err));
    TRY(check_all_listed(pool, &listed, err));
    vec_each(info, &listed) {
        if (info->state == PLOG_OPEN) {
            if (plog_measure(pool, info, err) != OK)
                return error_prefix(err, "recover PLog %" PRIu64, info->id);
            info->state = PLOG_SEALED;
            TRY(pool_update(pool, info, err));
        } else if (info->state != PLOG_SEALED) {
            TRY(erase(pool, info->id, err));
        }
    }
    return OK;
}
