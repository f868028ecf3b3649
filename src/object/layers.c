#include "object/layers.h"

/* What a name was for the snapshots after those of the era before, up to `until`. */
struct era {
    uint64_t until;
    bool has_object; /* which then has a key of its own, and a reference to its blob */
};

struct past {
    struct uuid id;
    VEC(struct era) eras;
};

static void past_free(struct past *past)
{
    vec_free(&past->eras);
}

static struct key era_key(const struct past *past, const struct era *era)
{
    struct key key = key_of_tag(KEY_LAYERS, 'v');
    key_add(&key, MAP_KEY(past->id));
    key_add_u64(&key, era->until);
    return key;
}

/* A null value gives a past with no eras. */
static enum status past_decode(struct view value, struct past *out, struct error *err)
{
    if (value.data == NULL)
        return OK;
    struct cursor in = cursor_of(value);
    cursor_copy(&in, &out->id, sizeof out->id);
    while (cursor_left(&in) > 0) {
        uint64_t packed = cursor_uvarint(&in);
        vec_push(&out->eras, (struct era){packed >> 1, packed & 1});
    }
    return in.failed ? meta_damaged(err, "an object's past") : OK;
}

static enum status past_get(struct meta_batch *batch, struct view name, struct past *out,
                            struct error *err)
{
    OWNED(arena_free) struct arena arena = {0};
    struct view value;
    TRY(name_index_get(batch, INDEX_PASTS, name, &arena, &value, err));
    return past_decode(value, out, err);
}

static enum status past_stage(struct meta_batch *batch, struct view name, const struct past *past,
                              struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    buf_put_view(&value, MAP_KEY(past->id));
    vec_each(era, &past->eras)
        buf_put_uvarint(&value, era->until << 1 | era->has_object);
    return name_index_set(batch, INDEX_PASTS, name,
                          past->eras.count > 0 ? buf_view(&value) : (struct view){0}, err);
}

/* NULL if the name has not changed since that snapshot. */
static const struct era *era_of(const struct past *past, uint64_t snapshot)
{
    vec_each(era, &past->eras)
        if (era->until >= snapshot)
            return era;
    return NULL;
}

static enum status overtaken(enum status status, struct error *err)
{
    return status == ERR_NOT_FOUND ? error_set(err, ERR_CONFLICT, "a deletion came first") : status;
}

static enum status read_era(struct meta *meta, const struct past *past, const struct era *era,
                            struct arena *arena, struct view *out, struct error *err)
{
    *out = (struct view){0};
    if (!era->has_object)
        return OK;
    OWNED(buf_free) struct buf value = {0};
    TRY(overtaken(meta_get(meta, era_key(past, era), &value, err), err));
    struct cursor in = cursor_of(buf_view(&value));
    named_blob_decode(&in);
    *out = arena_copy(arena, buf_view(&value));
    return cursor_done(&in) ? OK : meta_damaged(err, "an object's past");
}

struct named_blob layers_target(struct view value)
{
    struct cursor in = cursor_of(value);
    return named_blob_decode(&in);
}

static enum status read_afresh(struct meta *meta, const char *name, struct bucket *out,
                               struct error *err)
{
    OWNED(batch_free) struct meta_batch reading = {.meta = meta};
    return overtaken(bucket_read(&reading, view_text(name), out, err), err);
}

static enum status check_still_there(struct meta *meta, const struct bucket *bucket,
                                     struct error *err)
{
    if (bucket->kind == BUCKET_ORDINARY)
        return OK;
    struct bucket now;
    TRY(read_afresh(meta, bucket->name, &now, err));
    return now.id == bucket->id ? OK : overtaken(ERR_NOT_FOUND, err);
}

static enum status resolve(struct meta_batch *batch, const struct bucket *bucket, struct view name,
                           struct arena *arena, struct view *out, struct error *err);

/* What the source shows cannot matter to a commit, so it is read apart from the caller's batch. */
static enum status resolve_in_source(struct meta *meta, const struct bucket *bucket,
                                     struct view name, struct arena *arena, struct view *out,
                                     struct error *err)
{
    OWNED(batch_free) struct meta_batch reading = {.meta = meta};
    OWNED(past_free) struct past past = {0};
    struct bucket source;
    TRY(read_afresh(meta, bucket->source, &source, err));
    name = name_join(arena, source.name, name_key_part(name));
    TRY(resolve(&reading, &source, name, arena, out, err));
    if (bucket->kind == BUCKET_SNAPSHOT)
        TRY(past_get(&reading, name, &past, err));
    const struct era *era = era_of(&past, bucket->number);
    return era ? read_era(meta, &past, era, arena, out, err) : OK;
}

static enum status resolve(struct meta_batch *batch, const struct bucket *bucket, struct view name,
                           struct arena *arena, struct view *out, struct error *err)
{
    struct view changed = {0};
    *out = (struct view){0};
    if (bucket->kind == BUCKET_CLONE)
        TRY(name_index_get(batch, INDEX_CHANGED, name, arena, &changed, err));
    if (bucket->kind != BUCKET_SNAPSHOT)
        TRY(name_index_get(batch, INDEX_OBJECTS, name, arena, out, err));
    if (bucket->kind == BUCKET_ORDINARY || changed.data != NULL || out->data != NULL)
        return OK;
    return resolve_in_source(batch->meta, bucket, name, arena, out, err);
}

enum status layers_read(struct meta_batch *batch, const struct bucket *bucket, struct view name,
                        struct arena *arena, struct named_blob *out, struct error *err)
{
    struct view value = {0};
    if (!bucket->is_dying) {
        TRY(resolve(batch, bucket, name, arena, &value, err));
        TRY(check_still_there(batch->meta, bucket, err));
    }
    *out = layers_target(value);
    return value.data ? OK : error_set(err, ERR_NOT_FOUND, "no such name");
}

static enum status save_past(struct meta_batch *batch, uint64_t snapshot, struct view name,
                             struct view value, struct error *err)
{
    OWNED(past_free) struct past past = {0};
    TRY(past_get(batch, name, &past, err));
    if (era_of(&past, snapshot) != NULL)
        return OK;
    if (past.eras.count == 0)
        past.id = uuid_random();
    struct era era = {snapshot, value.data != NULL};
    vec_push(&past.eras, era);
    if (era.has_object) {
        TRY(blob_retain(batch, layers_target(value).blob, err));
        batch_put(batch, era_key(&past, &era), value);
    }
    return past_stage(batch, name, &past, err);
}

static enum status replace_own(struct meta_batch *batch, struct view name, struct view own,
                               const struct named_blob *target, struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    struct named_blob old = layers_target(own);
    if (target != NULL) {
        struct named_blob next = *target;
        next.version = old.version + 1;
        named_blob_encode(&next, &value);
        TRY(blob_retain(batch, next.blob, err));
    }
    if (own.data != NULL)
        TRY(blob_release(batch, old.blob, err));
    return name_index_set(batch, INDEX_OBJECTS, name, target ? buf_view(&value) : (struct view){0},
                          err);
}

enum status layers_write(struct meta_batch *batch, const struct bucket *bucket, struct view name,
                         const struct named_blob *target, struct error *err)
{
    OWNED(arena_free) struct arena arena = {0};
    struct view own;
    TRY(name_index_get(batch, INDEX_OBJECTS, name, &arena, &own, err));
    struct view shown = own;
    if (own.data == NULL && bucket->kind == BUCKET_CLONE)
        TRY(resolve(batch, bucket, name, &arena, &shown, err));
    if (shown.data == NULL && target == NULL)
        return OK;
    if (bucket->newest_snapshot != 0)
        TRY(save_past(batch, bucket->newest_snapshot, name, shown, err));
    if (shown.data != NULL && own.data == NULL)
        TRY(name_index_set(batch, INDEX_CHANGED, name, view_text(""), err));
    return replace_own(batch, name, own, target, err);
}

enum status layers_drop(struct meta_batch *batch, struct view name, struct error *err)
{
    return layers_write(batch, &(struct bucket){0}, name, NULL, err);
}

static enum status list(struct key_window *window, const struct bucket *bucket,
                        struct key_rows *out, struct error *err);

static enum status list_source(struct key_window *window, const struct bucket *bucket,
                               struct key_rows *out, struct error *err)
{
    struct bucket source;
    TRY(read_afresh(window->meta, bucket->source, &source, err));
    return list(window, &source, out, err);
}

static enum status list_snapshot(struct key_window *window, const struct bucket *bucket,
                                 struct key_rows *out, struct error *err)
{
    struct key_rows pasts;
    TRY(list_source(window, bucket, out, err));
    TRY(window_read(window, INDEX_PASTS, bucket->source, &pasts, err));
    struct key_rows then = {pasts.items};
    vec_each(row, &pasts) {
        OWNED(past_free) struct past past = {0};
        TRY(past_decode(row->value, &past, err));
        const struct era *era = era_of(&past, bucket->number);
        if (era == NULL)
            continue;
        TRY(read_era(window->meta, &past, era, &window->arena, &row->value, err));
        then.items[then.count++] = *row;
    }
    *out = rows_overlay(window, *out, then);
    return OK;
}

static enum status list_clone(struct key_window *window, const struct bucket *bucket,
                              struct key_rows *out, struct error *err)
{
    struct key_rows changed;
    struct key_rows own;
    TRY(window_read(window, INDEX_CHANGED, bucket->name, &changed, err));
    TRY(window_read(window, INDEX_OBJECTS, bucket->name, &own, err));
    TRY(list_source(window, bucket, out, err));
    vec_each(row, &changed)
        row->value = (struct view){0};
    *out = rows_overlay(window, rows_overlay(window, *out, changed), own);
    return OK;
}

static enum status list(struct key_window *window, const struct bucket *bucket,
                        struct key_rows *out, struct error *err)
{
    if (bucket->kind == BUCKET_ORDINARY)
        return window_read(window, INDEX_OBJECTS, bucket->name, out, err);
    return (bucket->kind == BUCKET_CLONE ? list_clone : list_snapshot)(window, bucket, out, err);
}

enum status layers_list(struct key_window *window, const struct bucket *bucket,
                        struct key_rows *out, struct error *err)
{
    TRY(list(window, bucket, out, err));
    return check_still_there(window->meta, bucket, err);
}

static enum status release_era(struct meta_batch *batch, const struct past *past,
                               const struct era *era, struct error *err)
{
    OWNED(arena_free) struct arena arena = {0};
    struct view value;
    TRY(read_era(batch->meta, past, era, &arena, &value, err));
    if (value.data == NULL)
        return OK;
    batch_delete(batch, era_key(past, era));
    return overtaken(blob_release(batch, layers_target(value).blob, err), err);
}

enum status layers_trim_past(struct meta_batch *batch, struct view name,
                             const struct snapshot_numbers *living, struct error *err)
{
    OWNED(past_free) struct past past = {0};
    TRY(past_get(batch, name, &past, err));
    size_t served = 0; /* the snapshots that have their era */
    size_t kept = 0;
    vec_each(era, &past.eras) {
        size_t served_before = served;
        while (served < living->count && living->items[served] <= era->until)
            served++;
        if (served > served_before)
            past.eras.items[kept++] = *era;
        else
            TRY(release_era(batch, &past, era, err));
    }
    if (kept == past.eras.count)
        return OK;
    past.eras.count = kept;
    return past_stage(batch, name, &past, err);
}
