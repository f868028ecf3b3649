/* Each step depends on the bucket's record and on its place in the queue, so any number of nodes
 * may sweep at once, and a crash loses one step at most. */
#include "object/bucket_sweep.h"

#include "object/bucket_tree.h"
#include "object/versions.h"

enum {
    STEP_NAMES = 256,
    STEP_WRITES = 1024, /* it ends after the name that takes it past this */
    STEPS_AT_A_TIME = 16,
};

/* A bucket's place in the queue. */
struct place {
    bool goes_again; /* a snapshot went after this pass had begun */
    struct view from;
};

static struct key bucket_key(char tag, const char *bucket)
{
    struct key key = key_of_tag(KEY_LAYERS, tag);
    key_add(&key, view_of(bucket, strlen(bucket) + 1));
    return key;
}

struct key table_notes_key(const char *bucket)
{
    return bucket_key('t', bucket);
}

enum status snapshot_numbers_get(struct meta_batch *batch, const struct bucket *bucket,
                                 struct snapshot_numbers *out, struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    enum status status = batch_get(batch, bucket_key('l', bucket->name), &value, err);
    if (status != OK)
        return status == ERR_NOT_FOUND ? OK : status;
    struct cursor in = cursor_of(buf_view(&value));
    while (cursor_left(&in) > 0)
        vec_push(out, cursor_uvarint(&in));
    return in.failed ? meta_damaged(err, "a bucket's snapshots") : OK;
}

void snapshot_numbers_stage(struct meta_batch *batch, struct bucket *bucket,
                            const struct snapshot_numbers *living)
{
    OWNED(buf_free) struct buf value = {0};
    bucket->newest_snapshot = 0;
    vec_each(number, living) {
        buf_put_uvarint(&value, *number);
        bucket->newest_snapshot = *number;
    }
    if (living->count > 0)
        batch_put(batch, bucket_key('l', bucket->name), buf_view(&value));
    else
        batch_delete(batch, bucket_key('l', bucket->name));
}

static enum status place_get(struct meta_batch *batch, const char *bucket, struct arena *arena,
                             struct place *out, struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    TRY(batch_get(batch, bucket_key('s', bucket), &value, err));
    struct cursor in = cursor_of(arena_copy(arena, buf_view(&value)));
    out->goes_again = cursor_u8(&in) != 0;
    out->from = cursor_rest(&in);
    return OK;
}

static void place_stage(struct meta_batch *batch, const char *bucket, struct place place)
{
    OWNED(buf_free) struct buf value = {0};
    buf_put_u8(&value, place.goes_again);
    buf_put_view(&value, place.from);
    batch_put(batch, bucket_key('s', bucket), buf_view(&value));
}

/* A pass that is under way goes on, or frequent deletions would keep it from the last names. */
enum status sweep_enqueue(struct meta_batch *batch, const char *bucket, struct error *err)
{
    OWNED(arena_free) struct arena arena = {0};
    struct place place = {0};
    enum status status = place_get(batch, bucket, &arena, &place, err);
    if (status != OK && status != ERR_NOT_FOUND)
        return status;
    place.goes_again = place.from.size > 0;
    place_stage(batch, bucket, place);
    return OK;
}

enum status sweep_is_queued(struct meta *meta, const char *bucket, bool *out, struct error *err)
{
    return meta_has_prefix(meta, bucket_key('s', bucket), out, err);
}

struct step {
    struct meta_batch batch;
    struct key_window window;
    struct bucket bucket;
    struct snapshot_numbers living;
};

static void step_free(struct step *step)
{
    batch_free(&step->batch);
    window_close(&step->window);
    vec_free(&step->living);
}

static bool is_full(const struct step *step)
{
    return step->batch.writes.count >= STEP_WRITES;
}

static enum status sweep_name(struct step *step, enum name_index index, struct view name,
                              struct error *err)
{
    switch (index) {
    case INDEX_OBJECTS:
        return layers_drop(&step->batch, name, err);
    case INDEX_PASTS:
        return layers_trim_past(&step->batch, name, &step->living, err);
    case INDEX_CHANGED:
        return name_index_set(&step->batch, index, name, (struct view){0}, err);
    case INDEX_CHAINS:
        for (bool more = true; more && !is_full(step);)
            TRY(version_drop(&step->batch, name, &more, err));
    }
    return OK;
}

/* Leaves the window's end at the first name that it did not come to. */
static enum status sweep_index(struct step *step, enum name_index index, bool *found,
                               struct error *err)
{
    struct key_rows rows;
    TRY(window_read(&step->window, index, step->bucket.name, &rows, err));
    *found = rows.count > 0;
    vec_each(row, &rows) {
        if (is_full(step)) {
            step->window.until = row->key;
            break;
        }
        TRY(sweep_name(step, index, name_join(&step->window.arena, step->bucket.name, row->key),
                       err));
    }
    return OK;
}

static enum status trim_pasts(struct step *step, struct place place, struct error *err)
{
    TRY(snapshot_numbers_get(&step->batch, &step->bucket, &step->living, err));
    step->window.from = place.from;
    TRY(sweep_index(step, INDEX_PASTS, &(bool){0}, err));
    place.from = step->window.until;
    if (place.from.data != NULL)
        place_stage(&step->batch, step->bucket.name, place);
    else if (place.goes_again)
        place_stage(&step->batch, step->bucket.name, (struct place){0});
    else
        batch_delete(&step->batch, bucket_key('s', step->bucket.name));
    return OK;
}

static bool delete_note(void *context, struct view key, struct view value)
{
    (void)value;
    struct step *step = context;
    batch_delete(&step->batch, key_of_bytes((char)key.data[0], view_from(key, 1)));
    return !is_full(step);
}

/* Nothing is added to a dying bucket, so each step starts at the first key that is left. */
static enum status dismantle(struct step *step, struct error *err)
{
    static const enum name_index indexes[] = {INDEX_CHAINS, INDEX_OBJECTS, INDEX_CHANGED,
                                              INDEX_PASTS};
    const char *name = step->bucket.name;
    for (size_t i = 0; i < COUNT_OF(indexes); i++) {
        bool found;
        TRY(sweep_index(step, indexes[i], &found, err));
        if (found)
            return OK;
    }
    TRY(meta_scan(step->batch.meta, table_notes_key(name), delete_note, step, err));
    if (!is_full(step)) {
        batch_delete(&step->batch, bucket_key('s', name));
        batch_delete(&step->batch, key_of_bytes(KEY_BUCKET, view_text(name)));
    }
    return OK;
}

static enum status take_step(struct meta *meta, const char *bucket, bool *done, struct error *err)
{
    OWNED(step_free) struct step step = {{meta}, {meta, .rows_max = STEP_NAMES}};
    struct arena *arena = &step.window.arena;
    struct place place;
    enum status status = place_get(&step.batch, bucket, arena, &place, err);
    *done = status == ERR_NOT_FOUND;
    if (status != OK)
        return *done ? OK : status;
    TRY(bucket_around(&step.batch, name_join(arena, bucket, view_text("")), &step.bucket, err));
    if (step.bucket.name[0] == 0)
        return error_set(err, ERR_CONFLICT, "another sweep came first");
    TRY(step.bucket.is_dying ? dismantle(&step, err) : trim_pasts(&step, place, err));
    return batch_commit(&step.batch, err);
}

enum status sweep_bucket(struct meta *meta, const char *bucket, struct error *err)
{
    bool done = false;
    for (int left = STEPS_AT_A_TIME; left > 0 && !done; left--) {
        enum status status = take_step(meta, bucket, &done, err);
        /* A blob that is gone means that another sweep has released it. */
        if (status != ERR_CONFLICT && status != ERR_NOT_FOUND)
            TRY(status);
    }
    return OK;
}

struct queue {
    struct arena arena;
    VEC(const char *) buckets;
};

static void queue_free(struct queue *queue)
{
    arena_free(&queue->arena);
    vec_free(&queue->buckets);
}

static bool collect_bucket(void *context, struct view key, struct view value)
{
    (void)value;
    struct queue *queue = context;
    vec_push(&queue->buckets, arena_text(&queue->arena, view_from(key, 2)));
    return true;
}

enum status buckets_sweep(struct meta *meta, struct error *err)
{
    OWNED(queue_free) struct queue queue = {0};
    TRY(meta_scan(meta, key_of_tag(KEY_LAYERS, 's'), collect_bucket, &queue, err));
    enum status status = OK;
    vec_each(bucket, &queue.buckets) {
        struct error failure;
        status = error_keep_first(status, sweep_bucket(meta, *bucket, &failure), &failure, err);
    }
    return status;
}
