/* The rules of S3's Object Lock. Nothing here reads or writes metadata. */
#pragma once

#include "base/clock.h"
#include "base/cursor.h"

enum {
    RETENTION_YEARS_MAX = 100,
    RETENTION_DAYS_MAX = 36500,
};

/* These numbers are stored. */
enum retention_mode {
    RETENTION_NONE,
    RETENTION_GOVERNANCE,
    RETENTION_COMPLIANCE,
};

enum legal_hold {
    LEGAL_HOLD_UNSET,
    LEGAL_HOLD_ON,
    LEGAL_HOLD_OFF,
};

/* Of one version. A zeroed one protects nothing. */
struct object_lock {
    enum retention_mode mode;
    int64_t until_ms;
    enum legal_hold hold;
};

/* A bucket's default. With a mode, it has either days or years. */
struct retention_rule {
    enum retention_mode mode;
    int64_t days;
    int64_t years;
};

/* When a change is asked for, and whether its asker may set GOVERNANCE aside. */
struct lock_warrant {
    int64_t now_ms;
    bool bypasses_governance;
};

void object_lock_encode(struct object_lock lock, struct buf *out);
struct object_lock object_lock_decode(struct cursor *in);
/* When the retention of a version that is made at `now_ms` ends. */
int64_t retention_rule_end_ms(struct retention_rule rule, int64_t now_ms);
/* These two refuse with ERR_FENCED. */
MUST_USE enum status object_lock_check_removal(struct object_lock lock, struct lock_warrant warrant,
                                               struct error *err);
MUST_USE enum status object_lock_check_change(struct object_lock lock, struct object_lock wanted,
                                              struct lock_warrant warrant, struct error *err);
