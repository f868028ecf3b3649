#include "store/backup.h"

#include "cluster/cluster.h"
#include "store/image.h"
#include "store/move.h"
#include "store/pins.h"
#include "store/pool_internal.h"

#include <inttypes.h>

#define PARCEL_BYTES MIB

enum {
    READERS = 8 /* a pack of small PLogs on S3 waits mostly for round trips */
};

bool space_is_of_nodes(char space)
{
    return space == KEY_ROSTER || space == KEY_LEASE || space == KEY_PULSE || space == KEY_LOCK;
}

bool backup_leaves_out(struct view key)
{
    char space = (char)key.data[0];
    return space == KEY_CLUSTER || space == KEY_SCRUB || space == KEY_PLOG || space == KEY_BACKUP ||
           space_is_of_nodes(space);
}

struct dump {
    struct pool *pool;
    FILE *out;
    bool holds_lock;
    struct listed_plogs open; /* those that this process was writing */
    struct buf keys;
    struct buf list;
    int64_t parcels, key_count, plog_count, plog_bytes;
    enum status status;
    struct error *err;
};

static void dump_free(struct dump *dump)
{
    vec_free(&dump->open);
    buf_free(&dump->keys);
    buf_free(&dump->list);
}

static void flush(struct dump *dump, enum parcel_type type, struct buf *payload, size_t at_least)
{
    if (payload->size < at_least)
        return;
    parcel_write(dump->out, type, (struct view){0}, buf_view(payload));
    payload->size = 0;
    dump->parcels++;
}

/* For one that its writer gave up without sealing it. */
static enum status measure(struct pool *pool, const struct plog_record *record, uint32_t *out,
                           struct error *err)
{
    OWNED(source_free) struct plog_source source = {pool->members, *record};
    OWNED(image_free) struct image image = {0};
    for (size_t i = 0; i < layout_width(&record->layout); i++) {
        const struct disk_file *file = source_file(&source, i);
        source.record.info.size = MAX(source.record.info.size, file ? block_floor(file->size) : 0);
    }
    TRY(image_load(&source, 0, &image, err));
    *out = (uint32_t)image.end;
    return OK;
}

static enum status list_plog(struct dump *dump, struct view key, struct view value)
{
    struct cursor parts = key_parts(key);
    struct plog_record record;
    TRY(plog_record_decode(cursor_u64(&parts), value, &record, dump->err));
    const struct plog_info *info = &record.info;
    if (info->state != PLOG_OPEN && info->state != PLOG_SEALED)
        return OK;
    struct listed_plog plog = {info->id,   (uint32_t)info->size,     record.sealed_ms,
                               info->kind, info->state == PLOG_OPEN, record.has_hole};
    bool is_known = !plog.is_open || info->writer != 0;
    vec_each(open, &dump->open) {
        if (open->id == plog.id && !is_known) {
            plog = *open;
            is_known = true;
        }
    }
    if (!is_known)
        TRY(measure(dump->pool, &record, &plog.size, dump->err));
    listed_plog_put(&dump->list, &plog);
    dump->plog_count++;
    dump->plog_bytes += plog.size;
    flush(dump, PARCEL_LIST, &dump->list, PARCEL_BYTES);
    return OK;
}

static void release_pool(struct dump *dump)
{
    if (dump->holds_lock)
        pthread_mutex_unlock(&dump->pool->lock);
    dump->holds_lock = false;
}

static bool dump_key(void *context, struct view key, struct view value)
{
    struct dump *dump = context;
    release_pool(dump);
    if (key.data[0] == KEY_PLOG) {
        dump->status = list_plog(dump, key, value);
    } else if (!backup_leaves_out(key)) {
        buf_put_sized(&dump->keys, key);
        buf_put_sized(&dump->keys, value);
        dump->key_count++;
        flush(dump, PARCEL_KEYS, &dump->keys, PARCEL_BYTES);
    }
    return dump->status == OK && !ferror(dump->out);
}

/* A sync counts only once it has had the pool's lock. So holding that until the scan has its
 * snapshot makes the sizes and the metadata of one moment. */
static enum status dump_all(struct dump *dump)
{
    struct pool *pool = dump->pool;
    pthread_mutex_lock(&pool->lock);
    dump->holds_lock = true;
    vec_each(item, &pool->sinks) {
        const struct plog_sink *sink = *item;
        vec_push(&dump->open, (struct listed_plog){sink->record.info.id, (uint32_t)sink->size,
                                                   sink->opened_ms, sink->record.info.kind, true});
    }
    enum status status = meta_scan(pool->meta, (struct key){0}, dump_key, dump, dump->err);
    release_pool(dump);
    return status != OK ? status : dump->status;
}

static enum status write_head(struct pool *pool, struct uuid image, FILE *out, struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    TRY(meta_get(pool->meta, key_of(KEY_CLUSTER), &value, err));
    struct uuid cluster;
    struct cursor in = cursor_of(buf_view(&value));
    cursor_copy(&in, &cluster, sizeof cluster);
    json_auto_t *head =
        json_pack("{ss ss sI}", "cluster_id", uuid_format(cluster).text, "image",
                  uuid_format(image).text, "time_ms", (json_int_t)clock_now_ms(pool->clock));
    parcel_write_json(out, PARCEL_HEAD, head);
    return OK;
}

static enum status write_pinned(struct pool *pool, struct uuid id, FILE *out, struct error *err)
{
    OWNED(dump_free) struct dump dump = {pool, out, .err = err};
    TRY(write_head(pool, id, out, err));
    TRY(dump_all(&dump));
    flush(&dump, PARCEL_KEYS, &dump.keys, 1);
    flush(&dump, PARCEL_LIST, &dump.list, 1);
    json_auto_t *end = json_object();
    json_set_integer(end, "parcels", dump.parcels);
    json_set_integer(end, "keys", dump.key_count);
    json_set_integer(end, "plogs", dump.plog_count);
    json_set_integer(end, "bytes", dump.plog_bytes);
    parcel_write_json(out, PARCEL_END, end);
    TRY(file_flush(out, err));
    uint64_t below;
    TRY(pool_next_id(pool, &below, err));
    return pin_renew(pool, id, below, err);
}

enum status backup_write_image(struct pool *pool, FILE *out, struct error *err)
{
    struct uuid id = uuid_random();
    TRY(pin_take(pool, id, err));
    enum status status = write_pinned(pool, id, out, err);
    if (status != OK)
        (void)!pin_drop(pool, id, &(struct error){0});
    return status;
}

/* Unlike plog_record_get, it also gives one that has died since. */
static enum status find_record(struct pool *pool, const struct listed_plog *plog,
                               struct plog_record *out, struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    TRY(meta_get(pool->meta, plog_key(plog->id), &value, err));
    TRY(plog_record_decode(plog->id, buf_view(&value), out, err));
    bool fits = plog->is_open ? plog->size <= pool->plog_size_bytes + KIB * MIB
                              : plog->size == out->info.size;
    if (!fits || plog->size != block_floor(plog->size))
        return error_set(err, ERR_INVALID, "it is not of the size that was asked for");
    /* Shards can be read only by their whole size. */
    if (!layout_is_striped(&out->layout))
        out->info.size = plog->size;
    return plog->size <= out->info.size ? OK : error_set(err, ERR_INVALID, "it is shorter now");
}

struct packing {
    struct pool *pool;
    const struct listed_plogs *plogs;
    FILE *out;
    pthread_mutex_t lock; /* guards the file and the rest */
    size_t next;
    struct error failure;
};

static enum status pack_from(struct packing *packing, const struct listed_plog *plog,
                             const struct plog_record *record, struct error *err)
{
    OWNED(source_free) struct plog_source source = {packing->pool->members, *record};
    OWNED(image_free) struct image image = {0};
    OWNED(buf_free) struct buf head = {0};
    TRY(move_load_whole(packing->pool, &source, &image, err));
    listed_plog_put(&head, plog);
    LOCKED(&packing->lock);
    parcel_write(packing->out, PARCEL_PLOG, buf_view(&head),
                 view_of(image.memory.bytes, plog->size));
    return OK;
}

static enum status pack_plog(struct packing *packing, const struct listed_plog *plog,
                             struct error *err)
{
    struct plog_record record;
    TRY(find_record(packing->pool, plog, &record, err));
    while (pack_from(packing, plog, &record, err) != OK) {
        struct plog_layout before = record.layout;
        struct error failure = *err;
        TRY(find_record(packing->pool, plog, &record, err));
        if (layout_same_files(&before, &record.layout))
            return (*err = failure).code;
    }
    return OK;
}

static const struct listed_plog *next_plog(struct packing *packing)
{
    LOCKED(&packing->lock);
    bool goes_on = packing->failure.code == OK && packing->next < packing->plogs->count;
    return goes_on ? &packing->plogs->items[packing->next++] : NULL;
}

static void *pack_plogs(void *argument)
{
    struct packing *packing = argument;
    IO_CLASS(IO_CONVERSION);
    struct error err;
    for (const struct listed_plog *plog; (plog = next_plog(packing)) != NULL;) {
        if (pack_plog(packing, plog, &err) != OK) {
            error_prefix(&err, "PLog %" PRIu64, plog->id);
            LOCKED(&packing->lock);
            packing->failure = err;
        }
    }
    return NULL;
}

enum status backup_write_pack(struct pool *pool, struct uuid image, struct view list, FILE *out,
                              struct error *err)
{
    OWNED(vec_free) struct listed_plogs plogs = {0};
    TRY(listed_plogs_decode(list, &plogs, err));
    uint64_t bytes = 0;
    vec_each(plog, &plogs)
        bytes += plog->size;
    if (plogs.count > PACK_PLOGS_MAX || (plogs.count > 1 && bytes > PACK_BYTES))
        return error_set(err, ERR_TOO_LARGE, "a pack is limited to 1,024 PLogs and 32 MiB");
    TRY(pin_renew(pool, image, UINT64_MAX, err));
    TRY(write_head(pool, image, out, err));
    parcel_write(out, PARCEL_LIST, (struct view){0}, list);

    struct packing packing = {pool, &plogs, out, PTHREAD_MUTEX_INITIALIZER};
    pthread_t readers[READERS];
    size_t count = MIN(plogs.count, READERS);
    for (size_t i = 0; i < count; i++)
        readers[i] = thread_start("backup", pack_plogs, &packing);
    for (size_t i = 0; i < count; i++)
        pthread_join(readers[i], NULL);
    return packing.failure.code != OK ? (*err = packing.failure).code : file_flush(out, err);
}
