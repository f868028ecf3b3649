/* Frees what deleted snapshots and dying buckets leave behind. Private to this folder. */
#pragma once

#include "object/layers.h"

/* They change only together with the bucket's record. */
MUST_USE enum status snapshot_numbers_get(struct meta_batch *batch, const struct bucket *bucket,
                                          struct snapshot_numbers *out, struct error *err);
/* Also sets the bucket's `newest_snapshot`, for the caller to stage. */
void snapshot_numbers_stage(struct meta_batch *batch, struct bucket *bucket,
                            const struct snapshot_numbers *living);
/* How the keys start that say which tables have had files in the bucket. */
struct key table_notes_key(const char *bucket);

MUST_USE enum status sweep_enqueue(struct meta_batch *batch, const char *bucket, struct error *err);
MUST_USE enum status sweep_is_queued(struct meta *meta, const char *bucket, bool *out,
                                     struct error *err);
/* Takes a bounded number of steps, each one commit. */
MUST_USE enum status sweep_bucket(struct meta *meta, const char *bucket, struct error *err);
