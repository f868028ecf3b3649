#include "store/restore.h"

#include "cluster/feed.h"
#include "format/table_name.h"
#include "store/backup.h"
#include "store/pins.h"
#include "store/pool_internal.h"

#include <inttypes.h>

/* The server's own users keep their secrets, or the client would be locked out halfway. */
#define USER_SPACES "!()~"
/* Nodes read the users anew when this key changes, so the image's is put aside until the end. */
#define USERS_REVISION "!r"

enum {
    WIPE_STEP_KEYS = 5000,
    NOTE_PREFIX_BYTES = 2,
};

/* Present while a restore is under way. */
static struct key restore_key(void)
{
    return key_of_bytes(KEY_BACKUP, view_text("r"));
}

static struct key last_restore_key(void)
{
    return key_of_bytes(KEY_BACKUP, view_text("l"));
}

static struct key put_aside_key(void)
{
    return key_of_bytes(KEY_BACKUP, view_text("u"));
}

/* Marks a key of the users as the image's, so that a wipe can tell it from the server's own. */
static struct key note_key(struct view key)
{
    struct key note = key_of_bytes(KEY_BACKUP, view_text("k"));
    key_add(&note, key);
    return note;
}

static bool is_note(struct view key)
{
    return key.size > NOTE_PREFIX_BYTES && key.data[0] == KEY_BACKUP && key.data[1] == 'k';
}

static struct key whole_key(struct view bytes)
{
    return key_of_bytes((char)bytes.data[0], view_from(bytes, 1));
}

static bool is_of_users(char space)
{
    return space != 0 && strchr(USER_SPACES, space) != NULL;
}

/* Leaves `value` empty if the key is absent. */
static enum status get_or_empty(struct meta_batch *batch, struct key key, struct buf *value,
                                struct error *err)
{
    enum status status = batch_get(batch, key, value, err);
    if (status == ERR_NOT_FOUND)
        value->size = 0;
    return status == ERR_NOT_FOUND ? OK : status;
}

static enum status get_mark(struct meta_batch *batch, struct key key, struct restore_mark *out,
                            struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    TRY(get_or_empty(batch, key, &value, err));
    struct cursor in = cursor_of(buf_view(&value));
    out->state = cursor_u8(&in);
    cursor_copy(&in, &out->image, sizeof out->image);
    return OK;
}

static enum status commit_mark(struct meta_batch *batch, struct restore_mark mark,
                               struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    buf_put_u8(&value, mark.state);
    buf_put_view(&value, MAP_KEY(mark.image));
    batch_delete(batch, restore_key());
    if (mark.state != RESTORE_NONE)
        batch_put(batch, mark.state == RESTORE_DONE ? last_restore_key() : restore_key(),
                  buf_view(&value));
    return batch_commit(batch, err);
}

/* The batch then commits only while the mark is as expected. */
static enum status require_mark(struct meta_batch *batch, struct restore_mark expected,
                                struct error *err)
{
    struct restore_mark mark;
    TRY(get_mark(batch, restore_key(), &mark, err));
    if (mark.state != expected.state ||
        (mark.state != RESTORE_NONE && !view_equal(MAP_KEY(mark.image), MAP_KEY(expected.image))))
        return error_set(err, ERR_CONFLICT, "the restore was cancelled, or another has begun");
    return OK;
}

static enum status move_mark(struct meta *meta, struct restore_mark *mark, struct restore_mark to,
                             struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = meta};
    TRY(require_mark(&batch, *mark, err));
    *mark = to;
    return commit_mark(&batch, to, err);
}

enum status restore_look(struct meta *meta, struct restore_mark *out, struct error *err)
{
    OWNED(batch_free) struct meta_batch unused = {.meta = meta};
    TRY(get_mark(&unused, restore_key(), out, err));
    return out->state != RESTORE_NONE ? OK : get_mark(&unused, last_restore_key(), out, err);
}

/* What a server has before anyone has given it anything. */
static bool is_furniture(struct view key)
{
    char space = (char)key.data[0];
    if (space == KEY_NAMESPACE)
        return view_is(view_from(key, 1), DEFAULT_NAMESPACE);
    return space == KEY_COUNTER || space == KEY_LOG_POSITION || is_of_users(space) ||
           space == KEY_FEED_ENDS || space == KEY_FEED || backup_leaves_out(key);
}

static bool find_data(void *found, struct view key, struct view value)
{
    (void)value;
    return !(*(bool *)found = !is_furniture(key));
}

static enum status require_empty(struct meta *meta, struct error *err)
{
    bool found = false;
    TRY(meta_scan(meta, (struct key){0}, find_data, &found, err));
    return found ? error_set(err, ERR_EXISTS, "the server is not empty; restore into a new one")
                 : OK;
}

enum status restore_ask(struct meta *meta, struct uuid image, struct error *err)
{
    TRY(require_empty(meta, err));
    return move_mark(meta, &(struct restore_mark){0}, (struct restore_mark){RESTORE_ASKED, image},
                     err);
}

/* Stages the deletions, if any, that one key calls for. */
typedef void key_deleter(struct meta_batch *batch, struct view key);

struct wiping {
    struct meta_batch batch;
    key_deleter *deleter;
    struct key last;
};

static bool stage_deletion(void *context, struct view key, struct view value)
{
    (void)value;
    struct wiping *wiping = context;
    wiping->last = whole_key(key);
    struct key mark = restore_key();
    if (!view_equal(key, key_view(&mark)))
        wiping->deleter(&wiping->batch, key);
    return wiping->batch.writes.count < WIPE_STEP_KEYS;
}

static enum status delete_keys(struct meta *meta, struct restore_mark mark, struct key prefix,
                               key_deleter *deleter, struct error *err)
{
    for (struct wiping wiping = {{.meta = meta}, deleter, prefix};;) {
        enum status status = require_mark(&wiping.batch, mark, err);
        if (status == OK)
            status = meta_scan_from(meta, prefix, wiping.last, stage_deletion, &wiping, err);
        if (status == OK)
            status = batch_commit(&wiping.batch, err);
        bool is_last = wiping.batch.writes.count < WIPE_STEP_KEYS;
        batch_free(&wiping.batch);
        if (status != OK || is_last)
            return status;
    }
}

static void delete_loaded(struct meta_batch *batch, struct view key)
{
    char space = (char)key.data[0];
    if (is_note(key))
        batch_delete(batch, whole_key(view_from(key, NOTE_PREFIX_BYTES)));
    if (space != KEY_COUNTER && space != KEY_CLUSTER && space != KEY_PLOG && !is_of_users(space))
        batch_delete(batch, whole_key(key));
}

/* The keys of nodes, and the notes of a restore that has ended. */
static void delete_stale(struct meta_batch *batch, struct view key)
{
    if (space_is_of_nodes((char)key.data[0]) || is_note(key))
        batch_delete(batch, whole_key(key));
}

static enum status remove_plog(struct pool *pool, struct restore_mark mark, uint64_t id,
                               struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = pool->meta};
    TRY(require_mark(&batch, mark, err));
    enum status status = pool_remove(pool, id, &batch, err);
    return status == ERR_NOT_FOUND ? OK : status;
}

static enum status wipe(struct pool *pool, struct restore_mark *mark, struct error *err)
{
    TRY(move_mark(pool->meta, mark, (struct restore_mark){RESTORE_WIPING, mark->image}, err));
    TRY(delete_keys(pool->meta, *mark, (struct key){0}, delete_loaded, err));
    OWNED(vec_free) struct plog_infos plogs = {0};
    TRY(pool_list_all(pool, 0, &plogs, err));
    vec_each(info, &plogs)
        TRY(remove_plog(pool, *mark, info->id, err));
    return OK;
}

/* Without its lease a node can commit nothing more, even if it has not seen the mark yet. */
static enum status require_stopped_and_empty(struct meta *meta, struct restore_mark *mark,
                                             struct error *err)
{
    TRY(delete_keys(meta, *mark, (struct key){0}, delete_stale, err));
    enum status status = require_empty(meta, err);
    if (status == ERR_EXISTS)
        TRY(move_mark(meta, mark, (struct restore_mark){RESTORE_NONE}, err));
    return status;
}

enum status restore_begin(struct pool *pool, struct uuid image, struct error *err)
{
    struct restore_mark mark;
    TRY(restore_look(pool->meta, &mark, err));
    if (mark.state == RESTORE_NONE || mark.state == RESTORE_DONE)
        return error_set(err, ERR_UNAVAILABLE, "the server is starting");
    if (mark.state == RESTORE_LOADING && view_equal(MAP_KEY(mark.image), MAP_KEY(image)))
        return OK;
    if (mark.state == RESTORE_ASKED)
        TRY(require_stopped_and_empty(pool->meta, &mark, err));
    TRY(wipe(pool, &mark, err));
    return move_mark(pool->meta, &mark, (struct restore_mark){RESTORE_LOADING, image}, err);
}

enum status restore_cancel(struct pool *pool, struct error *err)
{
    struct restore_mark mark;
    TRY(restore_look(pool->meta, &mark, err));
    if (mark.state == RESTORE_NONE || mark.state == RESTORE_DONE)
        return OK;
    if (mark.state != RESTORE_ASKED)
        TRY(wipe(pool, &mark, err));
    return move_mark(pool->meta, &mark, (struct restore_mark){RESTORE_NONE}, err);
}

static enum status stage_key(struct meta_batch *batch, struct view bytes, struct view value,
                             struct error *err)
{
    if (bytes.size == 0 || bytes.size > KEY_MAX_BYTES || backup_leaves_out(bytes) ||
        (is_of_users((char)bytes.data[0]) && bytes.size > KEY_MAX_BYTES - NOTE_PREFIX_BYTES))
        return error_set(err, ERR_INVALID, "the image has a key that none can have");
    struct key key = view_is(bytes, USERS_REVISION) ? put_aside_key() : whole_key(bytes);
    char space = (char)key.bytes[0];
    OWNED(buf_free) struct buf own = {0};
    if (space == KEY_COUNTER || is_of_users(space))
        TRY(get_or_empty(batch, key, &own, err));
    /* No counter goes back, as either side may have given out its numbers. */
    if (own.size == 0 || (space == KEY_COUNTER && view_compare(value, buf_view(&own)) > 0))
        batch_put(batch, key, value);
    if (own.size == 0 && is_of_users(space))
        batch_put(batch, note_key(bytes), view_text(""));
    return OK;
}

static enum status load_keys(struct meta_batch *batch, struct view pairs, struct error *err)
{
    for (struct cursor in = cursor_of(pairs); cursor_left(&in) > 0;) {
        struct view key = cursor_sized(&in);
        struct view value = cursor_sized(&in);
        if (in.failed)
            return error_set(err, ERR_INVALID, "the image's keys are malformed");
        TRY(stage_key(batch, key, value, err));
    }
    return batch_commit(batch, err);
}

static enum status is_loaded(struct pool *pool, const struct listed_plog *plog, bool *out,
                             struct error *err)
{
    struct plog_record record;
    enum status status = plog_record_get(pool->meta, plog->id, &record, err);
    *out = status == OK && record.info.state == PLOG_SEALED && record.info.size == plog->size;
    return status == ERR_NOT_FOUND ? OK : status;
}

static enum status reserve(struct pool *pool, struct meta_batch *batch,
                           const struct listed_plog *plog, struct plog_record *out,
                           struct error *err)
{
    uint64_t next_id;
    TRY(pool_next_id(pool, &next_id, err));
    if (plog->id >= next_id || plog->kind < PLOG_LOG || plog->kind > PLOG_GROUP)
        return error_set(err, ERR_INVALID, "it does not belong to the image");
    /* Whatever its kind: an unfinished log with entries would look like proof of lost metadata. */
    *out = (struct plog_record){.info = {plog->id, PLOG_BLOBS, PLOG_CREATING}};
    TRY(pool_place(pool, true, CLAIM_NEW, out, err));
    for (size_t i = 0; i < layout_width(&out->layout); i++) {
        struct member *member = members_find(pool->members, out->layout.pieces[i].disk_id);
        if (!members_has_room(pool->members, member, plog->size / out->layout.shape.data,
                              CLAIM_NEW))
            return error_set(err, ERR_FULL, "the hot pool is full");
        /* A disk may come back with a file of the PLog that had this id before the wipe. */
        if (!pool_is_shared(pool))
            out->layout.pieces[i] = piece_on(member);
    }
    plog_record_stage(batch, out);
    return batch_commit(batch, err);
}

static enum status write_pieces(struct pool *pool, const struct plog_record *record,
                                struct view bytes, struct error *err)
{
    OWNED(plog_group_free) struct plog_group aligned = {0};
    OWNED(spreader_free) struct spreader spreader = {0};
    plog_group_reserve(&aligned, bytes.size);
    memcpy(aligned.bytes, bytes.data, bytes.size);
    TRY(spreader_create(&spreader, pool->members, record, UINT32_MAX, err));
    TRY(spreader_write(&spreader, view_of(aligned.bytes, bytes.size), err));
    return spreader_sync(&spreader, err);
}

static enum status load_plog(struct pool *pool, struct meta_batch *batch, struct restore_mark mark,
                             struct view payload, struct error *err)
{
    struct cursor in = cursor_of(payload);
    struct listed_plog plog = listed_plog_take(&in);
    if (in.failed || plog.size != cursor_left(&in) || plog.size == 0 ||
        plog.size != block_floor(plog.size))
        return error_set(err, ERR_INVALID, "a PLog is not of its stated size");
    bool loaded;
    TRY(is_loaded(pool, &plog, &loaded, err));
    if (loaded)
        return OK;
    struct plog_record record;
    TRY(remove_plog(pool, mark, plog.id, err));
    if (reserve(pool, batch, &plog, &record, err) != OK ||
        write_pieces(pool, &record, cursor_rest(&in), err) != OK)
        return error_prefix(err, "PLog %" PRIu64, plog.id);
    record.info = (struct plog_info){plog.id, plog.kind, PLOG_SEALED, plog.size};
    record.sealed_ms = plog.is_open ? clock_now_ms(pool->clock) : plog.stamp_ms;
    record.has_hole = plog.has_hole;
    return pool_update(pool, &record.layout, &record, err);
}

enum status restore_load(struct pool *pool, struct uuid image, struct view parcels,
                         struct error *err)
{
    struct restore_mark mark = {RESTORE_LOADING, image};
    OWNED(file_close) FILE *file = fmemopen((void *)parcels.data, parcels.size, "r");
    OWNED(parcel_free) struct parcel parcel = {0};
    ASSERT(file != NULL);
    for (;;) {
        OWNED(batch_free) struct meta_batch batch = {.meta = pool->meta};
        if (parcel_read(file, &parcel, err) != OK)
            return err->code = ERR_INVALID, error_prefix(err, "the request's body");
        if (parcel.type == PARCEL_NONE)
            return OK;
        TRY(require_mark(&batch, mark, err));
        if (parcel.type == PARCEL_KEYS)
            TRY(load_keys(&batch, buf_view(&parcel.payload), err));
        else if (parcel.type == PARCEL_PLOG)
            TRY(load_plog(pool, &batch, mark, buf_view(&parcel.payload), err));
        else
            return error_set(err, ERR_INVALID, "only keys and PLogs can be loaded");
    }
}

enum status restore_holds(struct pool *pool, struct view list, bool *out, struct error *err)
{
    OWNED(vec_free) struct listed_plogs plogs = {0};
    TRY(listed_plogs_decode(list, &plogs, err));
    *out = true;
    for (size_t i = 0; *out && i < plogs.count; i++)
        TRY(is_loaded(pool, &plogs.items[i], out, err));
    return OK;
}

enum status restore_finish(struct pool *pool, struct uuid image, uint64_t plogs, uint64_t bytes,
                           struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = pool->meta};
    OWNED(vec_free) struct plog_infos listed = {0};
    OWNED(buf_free) struct buf revision = {0};
    TRY(require_mark(&batch, (struct restore_mark){RESTORE_LOADING, image}, err));
    TRY(pool_list_all(pool, 0, &listed, err));
    vec_each(info, &listed) {
        plogs -= info->state == PLOG_SEALED;
        bytes -= info->state == PLOG_SEALED ? info->size : 0;
    }
    if (plogs != 0 || bytes != 0)
        return error_set(err, ERR_INVALID, "the server does not have exactly the image's PLogs");
    TRY(get_or_empty(&batch, put_aside_key(), &revision, err));
    if (revision.size > 0)
        batch_put(&batch, whole_key(view_text(USERS_REVISION)), buf_view(&revision));
    batch_delete(&batch, put_aside_key());
    TRY(commit_mark(&batch, (struct restore_mark){RESTORE_DONE, image}, err));
    /* Should this fail, the notes do no harm, and any later restore begins by deleting them. */
    (void)!delete_keys(pool->meta, (struct restore_mark){RESTORE_NONE}, note_key(view_text("")),
                       delete_stale, &(struct error){0});
    return OK;
}
