#include "store/pins.h"

enum {
    PINS_MAX = 64
};

struct pin {
    int64_t expires_ms;
    uint64_t below;
};

static struct key pins_key(void)
{
    return key_of_bytes(KEY_BACKUP, view_text("p"));
}

static struct key pin_key(struct uuid id)
{
    struct key key = pins_key();
    key_add(&key, MAP_KEY(id));
    return key;
}

static struct pin pin_decode(struct view value)
{
    struct cursor in = cursor_of(value);
    struct pin pin = {.expires_ms = cursor_varint(&in)};
    pin.below = cursor_uvarint(&in);
    return pin;
}

static enum status commit_pin(struct pool *pool, struct meta_batch *batch, struct uuid id,
                              uint64_t below, struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    buf_put_varint(&value, clock_now_ms(pool->clock) + PIN_MS);
    buf_put_uvarint(&value, below);
    batch_put(batch, pin_key(id), buf_view(&value));
    return batch_commit(batch, err);
}

struct pin_survey {
    int64_t now_ms;
    size_t count;
    uint64_t below;
    struct meta_batch *expired; /* may be NULL */
};

static bool note_pin(void *context, struct view key, struct view value)
{
    struct pin_survey *survey = context;
    struct pin pin = pin_decode(value);
    if (pin.expires_ms > survey->now_ms) {
        survey->count++;
        survey->below = MAX(survey->below, pin.below);
    } else if (survey->expired != NULL) {
        batch_delete(survey->expired, key_of_bytes(KEY_BACKUP, view_from(key, 1)));
    }
    return true;
}

enum status pin_take(struct pool *pool, struct uuid id, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = pool->meta};
    struct pin_survey survey = {clock_now_ms(pool->clock), .expired = &batch};
    TRY(meta_scan(pool->meta, pins_key(), note_pin, &survey, err));
    if (survey.count >= PINS_MAX)
        return error_set(err, ERR_TOO_LARGE,
                         "%d backups are under way, or were interrupted in the last 10 minutes",
                         PINS_MAX);
    return commit_pin(pool, &batch, id, UINT64_MAX, err);
}

enum status pin_renew(struct pool *pool, struct uuid id, uint64_t below, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = pool->meta};
    OWNED(buf_free) struct buf value = {0};
    enum status status = batch_get(&batch, pin_key(id), &value, err);
    if (status != OK && status != ERR_NOT_FOUND)
        return status;
    struct pin pin = pin_decode(buf_view(&value));
    int64_t left_ms = pin.expires_ms - clock_now_ms(pool->clock);
    if (left_ms <= 0)
        return error_set(err, ERR_NOT_FOUND, "the backup was silent for too long; run it again");
    if (left_ms > PIN_MS - MINUTE_MS && below >= pin.below)
        return OK;
    return commit_pin(pool, &batch, id, MIN(below, pin.below), err);
}

enum status pin_drop(struct pool *pool, struct uuid id, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = pool->meta};
    batch_delete(&batch, pin_key(id));
    return batch_commit(&batch, err);
}

enum status pool_pinned_below(struct pool *pool, uint64_t *out, struct error *err)
{
    struct pin_survey survey = {clock_now_ms(pool->clock)};
    TRY(meta_scan(pool->meta, pins_key(), note_pin, &survey, err));
    *out = survey.below;
    return OK;
}
