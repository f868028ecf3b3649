/* A rig with several disks, and a model of what has been acknowledged on it. */
#pragma once

#include "rig.h"

#define REQUIRE(condition) \
    TRY((condition) ? OK : error_set(err, ERR_CORRUPT, "line %d: %s", __LINE__, #condition))

enum {
    RIG_DISKS_MAX = 64,
    OBJECTS_MAX = 64,
};

struct pool_shape {
    size_t hot;
    const char *hot_redundancy;
    size_t cold;
    const char *cold_redundancy;
};

/* What must be there, and what may be. */
struct promise {
    int64_t at_least;
    int64_t at_most;
};

struct object {
    struct uuid blob;
    size_t size;
    struct promise exists;
};

enum holding_topic {
    PLAIN_TOPIC,
    TABLE_TOPIC,
    HOLDING_TOPICS,
};

struct pool_rig {
    struct rig *rig;
    struct disk *disks[RIG_DISKS_MAX]; /* the hot ones, the cold ones, and then any others */
    size_t disk_count;
    struct buf lists[TIERS];

    struct promise ends[HOLDING_TOPICS];
    struct promise committed;
    struct object objects[OBJECTS_MAX];
    size_t object_count;
};

/* Narrows the promise to what was seen, and returns whether that kept it. */
bool promise_kept(struct promise *promise, int64_t seen);

/* The lake is not open yet. */
struct pool_rig *pool_rig_new(uint64_t seed, struct pool_shape shape);
void pool_rig_free(struct pool_rig **rig);
/* A blank disk that is in no pool. */
struct disk *pool_rig_spare(struct pool_rig *rig);
/* Opens the lake, and creates the topics if need be. */
MUST_USE enum status pool_rig_open(struct pool_rig *rig, struct error *err);
MUST_USE enum status pool_rig_restart(struct pool_rig *rig, struct error *err);
/* Runs the background work until a request to repair, or to scrub, has been seen through. */
MUST_USE enum status pool_rig_settle(struct pool_rig *rig, bool scrub, struct error *err);
json_t *pool_rig_status(struct pool_rig *rig);
/* The least over the pools. */
int pool_rig_tolerance(struct pool_rig *rig);
uint64_t pool_rig_used_bytes(struct pool_rig *rig);

/* Each of these notes in the model what it was told. */
MUST_USE enum status hold_records(struct pool_rig *rig, enum holding_topic topic, int count,
                                  struct error *err);
MUST_USE enum status hold_offset(struct pool_rig *rig, struct error *err);
MUST_USE enum status hold_object(struct pool_rig *rig, size_t size, struct error *err);
MUST_USE enum status drop_object(struct pool_rig *rig, size_t index, struct error *err);
/* Some of everything: in sealed PLogs, in a table, and in a log that is still open. */
void hold_some_of_each(struct pool_rig *rig);
/* Reads every record, row, object and group offset, and compares each byte. */
MUST_USE enum status check_holdings(struct pool_rig *rig, struct error *err);
