/* Buckets. The warehouse always exists, has no record, and keeps neither versions nor snapshots.
 * Any thread may call these.
 *
 * Every change of a name is committed on condition that its bucket's record is as it was read. So
 * no name is left in a deleted bucket, and a change of the record is one moment for all writers.
 */
#pragma once

#include "object/names.h"
#include "object/retention.h"

#define KEY_BUCKET 'q' /* name */

enum {
    BUCKET_MAX_BYTES = 63
};

/* The numbers of these two are stored. */
enum versioning {
    VERSIONING_OFF, /* it has never been on */
    VERSIONING_ENABLED,
    VERSIONING_SUSPENDED,
};

enum bucket_kind {
    BUCKET_ORDINARY,
    BUCKET_SNAPSHOT,
    BUCKET_CLONE,
};

struct bucket {
    char name[BUCKET_MAX_BYTES + 1];
    int64_t created_ms;
    uint64_t mark; /* of a deletion that is looking for names; 0 for none */
    uint64_t id;   /* random, to tell it from an earlier one of its name */
    bool is_dying; /* it is deleted, but keeps its name until its keys are swept */
    bool has_had_tables;

    enum versioning versioning;
    bool has_lock;
    struct retention_rule default_retention;

    enum bucket_kind kind;
    char source[BUCKET_MAX_BYTES + 1]; /* a snapshot's bucket, or a clone's snapshot */
    uint64_t depth;                    /* how many clones it is, or is read through */
    uint64_t number;                   /* of a snapshot, among those of its source */
    uint64_t clones;                   /* of a snapshot */
    uint64_t last_snapshot;            /* the number that was given out last */
    uint64_t newest_snapshot;          /* of those that exist; 0 for none */
};

/* Fills in the record of a new bucket, for the caller to stage. ERR_INVALID for a name that S3
 * would not take, ERR_EXISTS, or ERR_TOO_LARGE if there are too many. */
MUST_USE enum status bucket_draft(struct meta_batch *batch, struct view name, int64_t now_ms,
                                  struct bucket *out, struct error *err);
void bucket_stage(struct meta_batch *batch, const struct bucket *bucket);
/* Drafts and stages an ordinary one. */
MUST_USE enum status bucket_create(struct meta_batch *batch, struct view name, int64_t now_ms,
                                   struct error *err);
/* The batch commits only if the record stays as it is. ERR_NOT_FOUND for a dying one too. */
MUST_USE enum status bucket_read(struct meta_batch *batch, struct view name, struct bucket *out,
                                 struct error *err);
/* The bucket of an object's name, even a dying one. One that does not exist reads as an ordinary
 * one with no name: a table's folder can outlive its bucket. */
MUST_USE enum status bucket_around(struct meta_batch *batch, struct view object, struct bucket *out,
                                   struct error *err);
/* Readies a bucket that was read for a change of its names. ERR_INVALID for a snapshot. */
MUST_USE enum status bucket_admit_writer(struct meta_batch *batch, struct bucket *bucket,
                                         struct error *err);
/* bucket_read, and then that. */
MUST_USE enum status bucket_enter(struct meta_batch *batch, struct view name, struct error *err);

/* These two give ERR_UNSUPPORTED if the bucket's kind or state forbids the change. */
MUST_USE enum status bucket_set_versioning(struct meta_batch *batch, struct view name, bool enabled,
                                           struct error *err);
/* Turns Object Lock on, for good. */
MUST_USE enum status bucket_set_lock(struct meta_batch *batch, struct view name,
                                     struct retention_rule rule, struct error *err);

typedef void bucket_visit(void *context, const struct bucket *bucket);

/* In order of name, and without the dying. */
MUST_USE enum status buckets_scan(struct meta *meta, bucket_visit *visit, void *context,
                                  struct error *err);
