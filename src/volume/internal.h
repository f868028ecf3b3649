/* What the files of this folder share. */
#pragma once

#include "volume/device.h"
#include "volume/keys.h"
#include "volume/read_ahead.h"
#include "volume/tree.h"

enum {
    VOLUME_ATTEMPTS = 1000, /* at something that loses only to another's success */
    CACHED_LEAVES = 1024,
    OPEN_SEGMENTS = 8,
};

struct volumes {
    struct pool *pool;
    struct meta *meta;
    struct blobs *blobs;
    uint64_t next_doubt; /* where reclaim goes on */

    pthread_mutex_t lock; /* guards the list, and its devices' `is_leaving` and `visitors` */
    pthread_cond_t changed;
    VEC(struct device *) writers; /* on this node */
};

struct cached_leaf {
    bool is_valid;
    uint64_t region;
    struct leaf leaf;
};

struct open_segment {
    pthread_mutex_t lock;
    struct segment_reader reader;
};

struct device {
    struct volumes *volumes;
    struct volume volume;
    uint64_t token; /* of its tenure; 0 for a reader */
    bool is_leaving;
    size_t visitors;
    pthread_t storer;
    struct open_segment segments[OPEN_SEGMENTS];

    pthread_mutex_t writing; /* taken first; keeps changes to parts of one block apart */
    pthread_mutex_t lock;    /* guards the rest */
    struct cached_leaf *leaves[CACHED_LEAVES];
    uint64_t gap_first; /* the regions that were last found to have no leaf */
    uint64_t gap_end;
    uint64_t seen_version; /* a reader's */
    uint64_t streak_start; /* the reads that have followed one another */
    uint64_t streak_end;
    uint64_t ahead_end;         /* the first region that has not been asked for */
    struct volume_ahead *ahead; /* made at the first long streak */

    struct draft open;
    struct draft sealed; /* it is being stored, so it does not change */
    uint64_t changes;    /* a count; the next two are values of it */
    uint64_t wanted;
    uint64_t durable;
    uint64_t failures;
    struct error failure;
    bool is_stopping;
    pthread_cond_t has_work;
    pthread_cond_t progressed;
};

/* record.c */

MUST_USE enum status volume_get(struct meta_batch *batch, struct view name, struct volume *out,
                                struct error *err);
void volume_stage(struct meta_batch *batch, const struct volume *volume);

typedef enum status volume_change(void *context, struct meta_batch *batch, struct error *err);

/* Stages a change and commits it, again after each conflict. */
MUST_USE enum status volumes_commit(struct volumes *volumes, volume_change *stage, void *context,
                                    struct error *err);

/* tenure.c */

/* Gives a writer that is about to go a moment for that. */
MUST_USE enum status tenure_await_free(struct volumes *volumes, struct view name,
                                       struct error *err);
/* Makes the commit depend on there being no writer, or gives ERR_EXISTS. */
MUST_USE enum status tenure_stage_free(struct volumes *volumes, struct meta_batch *batch,
                                       struct view name, struct error *err);
/* Makes it depend on this device's tenure, or gives ERR_FENCED. */
MUST_USE enum status tenure_require(const struct device *device, struct meta_batch *batch,
                                    struct error *err);
/* Also brings the device's volume up to date. Release it even after a failure. */
MUST_USE enum status tenure_take(struct device *device, const char *who, struct error *err);
void tenure_announce_leaving(struct device *device);
void tenure_release(struct device *device);
/* Flushes the volume's writer, if that is on this node. */
MUST_USE enum status tenant_flush(struct volumes *volumes, struct view name, struct error *err);
/* Removes the tenures of writers that are gone. */
MUST_USE enum status tenures_sweep(struct volumes *volumes, struct error *err);

/* device_read.c */

/* What there is in a region. It lasts while the device stays locked. */
struct region {
    const struct leaf *leaf; /* NULL if it has none */
    const struct patch *open;
    const struct patch *sealed;
    uint64_t next; /* its own number; or if it has none of those, the next region that may */
};

/* These three need the lock. */
MUST_USE enum status device_look(struct device *device, uint64_t number, struct region *out,
                                 struct error *err);
void device_forget(struct device *device, uint64_t region);
void device_forget_all(struct device *device);

MUST_USE enum status device_check(struct device *device, uint64_t offset, uint64_t size,
                                  struct error *err);
/* Unchecked, and within one region. */
MUST_USE enum status device_read_region(struct device *device, uint64_t offset, size_t size,
                                        uint8_t *to, struct error *err);
MUST_USE enum status device_read_segment(struct device *device, struct place first, size_t skip,
                                         size_t size, uint8_t *to, struct error *err);

/* storer.c */

void storer_start(struct device *device);
void storer_stop(struct device *device);
