#include "object/retention.h"

#include <time.h>

void object_lock_encode(struct object_lock lock, struct buf *out)
{
    buf_put_u8(out, (uint8_t)lock.mode);
    buf_put_varint(out, lock.until_ms);
    buf_put_u8(out, (uint8_t)lock.hold);
}

struct object_lock object_lock_decode(struct cursor *in)
{
    struct object_lock lock = {.mode = cursor_u8(in)};
    lock.until_ms = cursor_varint(in);
    lock.hold = cursor_u8(in);
    if (lock.mode > RETENTION_COMPLIANCE || lock.hold > LEGAL_HOLD_OFF)
        cursor_fail(in);
    return in->failed ? (struct object_lock){0} : lock;
}

/* Years are the calendar's, since a law that says seven years counts their leap days. */
int64_t retention_rule_end_ms(struct retention_rule rule, int64_t now_ms)
{
    struct tm parts;
    gmtime_r(&(time_t){now_ms / SECOND_MS}, &parts);
    parts.tm_year += (int)rule.years;
    return timegm(&parts) * SECOND_MS + now_ms % SECOND_MS + rule.days * DAY_MS;
}

static enum status check_retention(struct object_lock lock, struct lock_warrant warrant,
                                   struct error *err)
{
    if (lock.mode == RETENTION_NONE || lock.until_ms <= warrant.now_ms ||
        (lock.mode == RETENTION_GOVERNANCE && warrant.bypasses_governance))
        return OK;
    char until[32];
    struct tm parts;
    strftime(until, sizeof until, "%FT%TZ", gmtime_r(&(time_t){lock.until_ms / SECOND_MS}, &parts));
    return error_set(err, ERR_FENCED, "the version is locked until %s, in %s", until,
                     lock.mode == RETENTION_COMPLIANCE
                         ? "COMPLIANCE mode"
                         : "GOVERNANCE mode, which only an administrator can bypass, and only if "
                           "s3.governance.bypass is on");
}

enum status object_lock_check_removal(struct object_lock lock, struct lock_warrant warrant,
                                      struct error *err)
{
    if (lock.hold == LEGAL_HOLD_ON)
        return error_set(err, ERR_FENCED, "the version is under a legal hold");
    return check_retention(lock, warrant, err);
}

enum status object_lock_check_change(struct object_lock lock, struct object_lock wanted,
                                     struct lock_warrant warrant, struct error *err)
{
    bool keeps_or_extends = wanted.mode == lock.mode && wanted.until_ms >= lock.until_ms;
    return keeps_or_extends ? OK : check_retention(lock, warrant, err);
}
