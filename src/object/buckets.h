/* Buckets. The warehouse always exists, and has no record. Any thread may call these.
 *
 * A batch that adds a name calls bucket_enter, so no name is ever left in a deleted bucket.
 */
#pragma once

#include "object/names.h"

#define KEY_BUCKET 'q' /* name */

/* ERR_INVALID for a name that S3 would not take, or ERR_EXISTS. */
MUST_USE enum status bucket_create(struct meta_batch *batch, struct view bucket, int64_t now_ms,
                                   struct error *err);
/* The batch commits only if the bucket is still there. Else ERR_NOT_FOUND. */
MUST_USE enum status bucket_enter(struct meta_batch *batch, struct view bucket, struct error *err);
/* ERR_EXISTS if it has names, and ERR_CONFLICT if a writer came in meanwhile. */
MUST_USE enum status bucket_delete(struct meta *meta, struct view bucket, struct error *err);

typedef void bucket_visit(void *context, struct view bucket, int64_t created_ms);

/* In order of name. */
MUST_USE enum status buckets_scan(struct meta *meta, bucket_visit *visit, void *context,
                                  struct error *err);
