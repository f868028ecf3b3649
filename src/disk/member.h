/* One disk of a pool. It is itself a disk, which passes each call on to the real one while that is
 * there, and schedules it, counts its bytes and notes its failures. Any thread may call it.
 *
 * 1. A member lasts as long as its pool, whatever becomes of the real disk.
 * 2. A file that was open when the disk went missing takes no more writes, even once it is back.
 */
#pragma once

#include "base/clock.h"
#include "disk/label.h"
#include "disk/scheduler.h"

#include <stdatomic.h>

enum member_health {
    MEMBER_UP,
    MEMBER_FAILING, /* its last write failed; it is used only for want of others */
    MEMBER_MISSING,
};

/* How much of a disk some work may fill. What is kept back lets a full pool free itself. */
enum claim {
    CLAIM_NEW,      /* records and uploads */
    CLAIM_UPKEEP,   /* conversion, repair and reclaim */
    CLAIM_METADATA, /* all of it */
};

struct member {
    struct disk disk;
    uint32_t id;
    enum tier tier;
    char path[DISK_PATH_BYTES];
    const struct clock *clock;
    bool shared;          /* with other nodes; it has no label, and its use is not counted */
    bool dismissed;       /* it has left, and its own label says so; only the watch uses this */
    uint64_t limit_bytes; /* the most that the pool may put on it */

    _Atomic enum member_role role;
    _Atomic enum member_health health;
    atomic_bool vacated;
    atomic_bool closing; /* it seems to be empty, and is not chosen even for want of others */
    _Atomic int64_t down_since_ms;
    _Atomic uint64_t capacity_bytes;
    _Atomic uint64_t used_bytes;
    _Atomic uint64_t pool_id; /* these two name its label */
    _Atomic uint64_t label_epoch;

    pthread_rwlock_t lock; /* guards the rest */
    struct disk *real;
    struct io_queue *queue;
    _Atomic unsigned attachments;
};

/* It starts out missing. */
struct member *member_new(const struct member_record *record, const struct clock *clock,
                          uint64_t limit_bytes);
void member_free(struct member *member);
/* Takes over a reference to `real`. The member is then failing, until it is set to be up. */
void member_attach(struct member *member, struct disk *real, struct io_queue *queue,
                   uint64_t used_bytes);
void member_detach(struct member *member);
/* An unmounted or wiped folder takes writes happily, so only its label shows that it is gone. */
MUST_USE enum status member_check_label(struct member *member, struct error *err);
void member_set_health(struct member *member, enum member_health health, const char *why);

/* Whether new data belongs on it. */
static inline bool member_is_sound(const struct member *member)
{
    return member->health == MEMBER_UP && member->role == MEMBER_ACTIVE;
}

/* Within its limit. 0 if it cannot tell. */
uint64_t member_free_bytes(struct member *member);
/* `metadata_bytes` is how much a checkpoint of the metadata needs. */
bool member_has_room(struct member *member, uint64_t bytes, enum claim claim,
                     uint64_t metadata_bytes);
