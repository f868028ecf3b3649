/* The write-once lock on the records of a table or a topic. Any thread may call these, except an
 * event loop.
 *
 * 1. Whatever would remove or alter a record reads the lock in the batch that does it. So a lock
 *    that is set meanwhile, on any node, fails that commit.
 * 2. No change frees a record sooner than the lock had said, but the release of a legal hold.
 * 3. A table and its topics share one lock, the table's. A topic has its own only until then. */
#pragma once

#include "base/clock.h"
#include "meta/meta.h"

/* What a refusal gives. */
#define ERR_LOCKED ERR_FENCED
#define NO_ERASURE "nothing can be erased from it"
/* Never less than a calendar year. */
#define LOCK_YEAR_MS (366 * DAY_MS)

enum {
    KEY_RECORD_LOCK = '*', /* table or topic id */
    LOCK_YEARS_MAX = 100,
    LOCK_YEARS_UNCONFIRMED = 10,
};

/* A zeroed one locks nothing. */
struct record_lock {
    int64_t until_ms;      /* every record stays until then */
    int64_t period_ms;     /* and for this long after its arrival */
    int64_t period_set_ms; /* stands for an arrival that is not known */
    bool hold;
};

struct lock_change {
    bool sets_until;
    bool sets_period;
    bool sets_hold;
    struct record_lock wanted; /* a period of 0 ends the period */
    bool is_confirmed;
};

MUST_USE enum status record_lock_get(struct meta_batch *batch, struct uuid owner,
                                     struct record_lock *out, struct error *err);
void record_lock_stage(struct meta_batch *batch, struct uuid owner, struct record_lock lock);
struct record_lock record_lock_merge(struct record_lock a, struct record_lock b);
/* `last_arrival_ms` is that of the newest record, and counts only if the period ends. */
MUST_USE enum status record_lock_apply(struct record_lock *lock, const struct lock_change *change,
                                       int64_t last_arrival_ms, int64_t now_ms, struct error *err);

/* Whether it covers any record, or would one that came now. */
bool record_lock_is_on(struct record_lock lock, int64_t now_ms);
/* An `arrival_ms` of 0 is not known. */
bool record_lock_covers(struct record_lock lock, int64_t arrival_ms, int64_t now_ms);
/* Whether a retention, in which -1 is for ever, would be lowered to less than the lock keeps. */
bool record_lock_is_undercut(struct record_lock lock, int64_t from_ms, int64_t to_ms,
                             int64_t now_ms);

/* Sets the error "KIND NAME is locked (TERMS), so CONSEQUENCE". */
enum status record_lock_refuse(struct record_lock lock, int64_t now_ms, const char *kind,
                               const char *name, const char *consequence, struct error *err);
/* The terms that are in force, or NULL if there is none. */
json_t *record_lock_to_json(struct record_lock lock, int64_t now_ms);
