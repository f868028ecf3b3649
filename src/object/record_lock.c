#include "object/record_lock.h"

#include "format/timestamp.h"

#include <inttypes.h>
#include <stdio.h>

struct lock_text {
    char text[TIMESTAMP_MAX_BYTES + 1];
};

static struct lock_text time_text(int64_t ms)
{
    struct lock_text out = {0};
    timestamp_print((uint8_t *)out.text, ms * 1000,
                    (struct time_style){ZONE_Z, .digits = ms % SECOND_MS ? 3 : 0});
    return out;
}

static struct lock_text period_text(int64_t ms)
{
    static const struct {
        int64_t ms;
        const char *name;
    } units[] = {{LOCK_YEAR_MS, "y"}, {DAY_MS, "d"}, {HOUR_MS, "h"}, {SECOND_MS, "s"}, {1, "ms"}};
    size_t i = 0;
    while (ms % units[i].ms != 0)
        i++;
    struct lock_text out;
    snprintf(out.text, sizeof out.text, "%" PRId64 "%s", ms / units[i].ms, units[i].name);
    return out;
}

enum status record_lock_get(struct meta_batch *batch, struct uuid owner, struct record_lock *out,
                            struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    *out = (struct record_lock){0};
    enum status status = batch_get(batch, key_of_uuid(KEY_RECORD_LOCK, owner), &value, err);
    if (status != OK)
        return status == ERR_NOT_FOUND ? OK : status;
    struct cursor in = cursor_of(buf_view(&value));
    out->until_ms = cursor_varint(&in);
    out->period_ms = cursor_varint(&in);
    out->period_set_ms = cursor_varint(&in);
    out->hold = cursor_u8(&in) != 0;
    return cursor_done(&in) ? OK : meta_damaged(err, "a lock");
}

void record_lock_stage(struct meta_batch *batch, struct uuid owner, struct record_lock lock)
{
    OWNED(buf_free) struct buf value = {0};
    buf_put_varint(&value, lock.until_ms);
    buf_put_varint(&value, lock.period_ms);
    buf_put_varint(&value, lock.period_set_ms);
    buf_put_u8(&value, lock.hold);
    if (record_lock_is_on(lock, 0))
        batch_put(batch, key_of_uuid(KEY_RECORD_LOCK, owner), buf_view(&value));
    else
        batch_delete(batch, key_of_uuid(KEY_RECORD_LOCK, owner));
}

struct record_lock record_lock_merge(struct record_lock a, struct record_lock b)
{
    return (struct record_lock){MAX(a.until_ms, b.until_ms), MAX(a.period_ms, b.period_ms),
                                MAX(a.period_set_ms, b.period_set_ms), a.hold || b.hold};
}

static enum status check_span(int64_t span_ms, bool is_confirmed, int64_t now_ms, struct error *err)
{
    if (span_ms > LOCK_YEARS_MAX * LOCK_YEAR_MS)
        return error_set(err, ERR_INVALID, "a lock lasts %d years at most", LOCK_YEARS_MAX);
    if (span_ms > LOCK_YEARS_UNCONFIRMED * LOCK_YEAR_MS && !is_confirmed)
        return error_set(err, ERR_INVALID,
                         "nobody could remove today's records before %.10s, which is more than %d "
                         "years away; give --confirm if that is meant",
                         time_text(now_ms + span_ms).text, LOCK_YEARS_UNCONFIRMED);
    return OK;
}

static enum status apply_until(struct record_lock *lock, const struct lock_change *change,
                               int64_t now_ms, struct error *err)
{
    int64_t until_ms = change->wanted.until_ms;
    if (until_ms <= now_ms)
        return error_set(err, ERR_INVALID, "that time has passed; the server's is %s",
                         time_text(now_ms).text);
    if (until_ms < lock->until_ms)
        return error_set(err, ERR_LOCKED, "it is locked until %s, which can only be extended",
                         time_text(lock->until_ms).text);
    TRY(check_span(until_ms - now_ms, change->is_confirmed, now_ms, err));
    lock->until_ms = until_ms;
    return OK;
}

static enum status apply_period(struct record_lock *lock, const struct lock_change *change,
                                int64_t last_arrival_ms, int64_t now_ms, struct error *err)
{
    int64_t period_ms = change->wanted.period_ms;
    if (period_ms < 0)
        return error_set(err, ERR_INVALID, "a period cannot be negative");
    if (period_ms > 0 && period_ms < lock->period_ms)
        return error_set(err, ERR_LOCKED,
                         "each record is locked for %s, which can only be extended or ended",
                         period_text(lock->period_ms).text);
    TRY(check_span(period_ms, change->is_confirmed, now_ms, err));
    /* The records that are there keep what they were promised. */
    if (period_ms == 0 && lock->period_ms > 0)
        lock->until_ms = MAX(lock->until_ms, last_arrival_ms + lock->period_ms);
    lock->period_set_ms = period_ms == 0 ? 0 : lock->period_ms == 0 ? now_ms : lock->period_set_ms;
    lock->period_ms = period_ms;
    return OK;
}

enum status record_lock_apply(struct record_lock *lock, const struct lock_change *change,
                              int64_t last_arrival_ms, int64_t now_ms, struct error *err)
{
    if (change->sets_until)
        TRY(apply_until(lock, change, now_ms, err));
    if (change->sets_period)
        TRY(apply_period(lock, change, last_arrival_ms, now_ms, err));
    if (change->sets_hold)
        lock->hold = change->wanted.hold;
    return OK;
}

bool record_lock_is_on(struct record_lock lock, int64_t now_ms)
{
    return lock.hold || lock.until_ms > now_ms || lock.period_ms > 0;
}

bool record_lock_covers(struct record_lock lock, int64_t arrival_ms, int64_t now_ms)
{
    int64_t from_ms = arrival_ms != 0 ? arrival_ms : lock.period_set_ms;
    return lock.hold || lock.until_ms > now_ms ||
           (lock.period_ms > 0 && from_ms > now_ms - lock.period_ms);
}

bool record_lock_is_undercut(struct record_lock lock, int64_t from_ms, int64_t to_ms,
                             int64_t now_ms)
{
    bool is_lowered = to_ms >= 0 && (from_ms < 0 || to_ms < from_ms);
    return is_lowered && (lock.hold || to_ms < MAX(lock.period_ms, lock.until_ms - now_ms));
}

enum status record_lock_refuse(struct record_lock lock, int64_t now_ms, const char *kind,
                               const char *name, const char *consequence, struct error *err)
{
    OWNED(buf_free) struct buf terms = {0};
    if (lock.hold)
        buf_put_text(&terms, "a legal hold");
    if (lock.until_ms > now_ms)
        buf_printf(&terms, "%suntil %s", terms.size ? ", " : "", time_text(lock.until_ms).text);
    if (lock.period_ms > 0)
        buf_printf(&terms, "%seach record for %s", terms.size ? ", " : "",
                   period_text(lock.period_ms).text);
    return error_set(err, ERR_LOCKED, "%s %.260s is locked (%s), so %s", kind, name,
                     buf_text(&terms), consequence);
}

json_t *record_lock_to_json(struct record_lock lock, int64_t now_ms)
{
    if (!record_lock_is_on(lock, now_ms))
        return NULL;
    json_t *json = json_object();
    if (lock.until_ms > now_ms)
        json_set_text(json, "until", time_text(lock.until_ms).text);
    if (lock.period_ms > 0)
        json_set_text(json, "keep", period_text(lock.period_ms).text);
    if (lock.hold)
        json_object_set_new(json, "hold", json_true());
    return json;
}
