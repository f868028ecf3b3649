/* The end of an erasure. It goes from the top down, as each layer leaves dead bytes in the next:
 * the table, the log, the blobs, and last the metadata. */
#include "convert/compaction_turn.h"
#include "convert/erasure.h"
#include "convert/replay.h"
#include "meta/embedded.h"
#include "object/bucket_tree.h"
#include "store/inspect.h"
#include "stream/erase.h"
#include "stream/topic_tables.h"
#include "table/file_keys.h"
#include "table/history.h"
#include "table/memo.h"
#include "table/metadata_file.h"
#include "table/query_log.h"
#include "table/sweep.h"
#include "table/usage.h"

#include <inttypes.h>
#include <unistd.h>

/* A younger object that no snapshot has may be part of a write that is under way. */
#define ORPHAN_AGE_MS HOUR_MS

enum {
    ATTEMPTS = 8,
    POLL_US = 100000,
};

/* Engines' statistics have partition values, and sketches of all values. */
static enum status drop_statistics(struct history *history, struct error *err)
{
    const char *const lists[] = {"statistics", "partition-statistics"};
    struct meta_batch *batch = &history->objects.batch;
    struct view folder = view_text(arena_printf(&history->arena, "%s/", history->table.prefix));
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        size_t k;
        const json_t *file;
        json_array_foreach(json_object_get(history->definition, lists[i]), k, file) {
            struct view path = json_view(json_object_get(file, "statistics-path"));
            bool stays = true;
            if (view_starts_with(location_object(path), folder))
                TRY(usage_is_held(batch, location_object(path), &stays, err));
            if (!stays)
                TRY(object_stage_delete(batch, path, err));
        }
        json_array_clear(json_object_get(history->definition, lists[i]));
    }
    batch_put_json(batch, key_of_uuid(KEY_DEFINITION, history->table.id), history->definition);
    return OK;
}

static enum status drop_unused_keys(struct history *history, struct error *err)
{
    OWNED(file_keys_free) struct file_keys keys = {history->objects.tables, history->table.id};
    TRY(file_keys_load(&keys, err));
    vec_each(known, &history->files)
        if ((*known)->is_current)
            file_keys_has(&keys, &(*known)->file);
    return file_keys_stage_trim(&keys, &history->objects.batch, err);
}

static enum status purge_history(struct tables *tables, struct uuid id, struct error *err)
{
    OWNED(table_turn_end) struct table_turn *turn = table_turn_take(tables, id, WRITER_USER);
    TRY(sweep_retired(tables, id, INT64_MAX, err));
    OWNED(history_free) struct history history = {.objects.tables = tables};
    json_auto_t *shared = json_array();
    TRY(history_open(&history, id, err));
    TRY(drop_statistics(&history, err));
    TRY(drop_unused_keys(&history, err));
    TRY(history_stage(&history, shared, err));
    TRY(batch_commit(&history.objects.batch, err));
    return metadata_publish_alone(tables, id, err);
}

struct strays {
    struct meta *meta;
    int64_t before_ms;
    int64_t count;
};

static bool count_stray(void *context, struct view name, const struct named_blob *target)
{
    struct strays *strays = context;
    OWNED(batch_free) struct meta_batch reading = {.meta = strays->meta};
    bool is_held = false;
    bool is_known = usage_is_held(&reading, name, &is_held, &(struct error){0}) == OK;
    /* One that has gone since the scan began is no stray. */
    if (target->modified_ms <= strays->before_ms && (!is_known || !is_held))
        strays->count += name_get(strays->meta, name, &(struct named_blob){0},
                                  &(struct error){0}) != ERR_NOT_FOUND;
    return true;
}

static enum status purge_table(const struct eraser *eraser, struct uuid id, json_t *unreached,
                               struct error *err)
{
    struct tables *tables = eraser->options->tables;
    struct strays strays = {tables->meta, clock_now_ms(tables->clock)};
    struct table table;
    /* A rewrite that read an erased row has failed by the time that this is ours. */
    LOCKED(compactor_lock(eraser->compactor));
    TRY(table_read(tables->meta, id, &table, err));
    TRY(erasure_unlist(eraser, &table, err));
    TRY(query_log_forget(tables->queries, id, err));
    TRY(purge_history(tables, id, err));
    TRY(sweep_orphans(tables, &table, strays.before_ms - ORPHAN_AGE_MS, err));
    OWNED(buf_free) struct buf folder = {0};
    buf_printf(&folder, "%s/", table.prefix);
    TRY(names_scan(tables->meta, buf_view(&folder), buf_view(&folder), count_stray, &strays, err));
    if (strays.count > 0)
        json_array_append_new(
            unreached,
            json_sprintf("%" PRId64
                         " object%s in the table's folder that no snapshot has, as of a write "
                         "that is under way or has failed: delete them, or erase again in an hour",
                         strays.count, strays.count == 1 ? "" : "s"));
    return OK;
}

/* What one step cannot reach does not stop the next. */
static void note(json_t *unreached, const char *what, enum status status, const struct error *err)
{
    if (status != OK)
        json_append_text(unreached, what, err->message);
}

/* Those that are not past `*newest`, which the first call sets. */
static enum status count_leftovers(struct pool *pool, uint64_t *newest, size_t *count,
                                   struct error *err)
{
    OWNED(vec_free) struct plog_infos plogs = {0};
    TRY(pool_list_all(pool, 0, &plogs, err));
    if (*newest == 0 && plogs.count > 0)
        *newest = vec_last(&plogs)->id;
    *count = 0;
    /* A disk that has come back still has what was freed while it was away. */
    if (!pool_is_shared(pool))
        TRY(audit_count_orphans(pool, count, err));
    vec_each(info, &plogs) {
        /* A node removes a copy of the log that it could not finish, once it can. */
        bool is_used =
            info->state != PLOG_DEAD && (info->state != PLOG_CREATING || info->kind == PLOG_BLOBS);
        if (info->state == PLOG_SEALED && info->kind == PLOG_BLOBS && pool_is_shared(pool))
            TRY(meta_has_prefix(pool->meta, key_of_u64(KEY_BLOB_IN_PLOG, info->id), &is_used, err));
        *count += !is_used && info->id <= *newest;
    }
    return OK;
}

/* A backup pins dead PLogs, and in a cluster each node frees those that it wrote. */
static enum status await_leftovers(struct pool *pool, int64_t patience_ms, struct error *err)
{
    uint64_t newest = 0;
    for (int64_t deadline_ms = steady_ms() + patience_ms;; usleep(POLL_US)) {
        size_t count;
        TRY(count_leftovers(pool, &newest, &count, err));
        if (count == 0)
            return OK;
        if (steady_ms() >= deadline_ms)
            return error_set(err, ERR_UNAVAILABLE, "%zu wait for a backup, a disk or another node",
                             count);
    }
}

static void note_disks(struct members *members, json_t *unreached)
{
    struct member_roll roll = members_roll(members);
    vec_each(slot, &roll) {
        const struct member *member = *slot;
        if (member->role != MEMBER_GONE && member->health != MEMBER_UP)
            json_append_text(unreached,
                             "a disk that is away or failing; erase again once it is back",
                             member->path);
    }
}

enum status erasure_purge(const struct eraser *eraser, struct uuid table, int64_t patience_ms,
                          json_t *unreached, struct error *err)
{
    const struct conversion_options *options = eraser->options;
    enum status status = ERR_CONFLICT;
    for (int attempt = 0; attempt < ATTEMPTS && status == ERR_CONFLICT; attempt++)
        status = purge_table(eraser, table, unreached, err);
    TRY(status);
    TRY(buckets_list_keepers(options->meta, table, unreached, err));
    OWNED(topics_release) struct topics topics = {0};
    TRY(topics_bound_to(eraser->streams, table, &topics, err));
    for (size_t i = 0; i < MAX(topics.count, 1); i++)
        note(unreached, "freed parts of the log",
             streams_purge(eraser->streams, topics.count ? topics.items[i] : NULL,
                           steady_ms() + patience_ms, err),
             err);
    replay_forget(eraser->replay);
    memo_clear(options->tables->memo);
    note(unreached, "freed files", blobs_purge(options->blobs, steady_ms() + patience_ms, err),
         err);
    note(unreached, "freed PLogs", await_leftovers(eraser->pool, patience_ms, err), err);
    status = embedded_purge(options->meta, err);
    if (status == ERR_UNSUPPORTED)
        json_append_text(unreached, "old bounds and partition values in the metadata database",
                         "run VACUUM FULL there, and let its write-ahead log expire");
    else
        note(unreached, "old metadata", status, err);
    note_disks(eraser->pool->members, unreached);
    return OK;
}
