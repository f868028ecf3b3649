/* Signed requests to one prefix of an S3 bucket, with time-outs and retries. Any thread may call
 * it. The keys come from the environment, as for AWS's own tools, and from nowhere else. */
#pragma once

#include "disk/disk.h"

struct s3_client;

/* `url` is s3://BUCKET/PREFIX?endpoint=URL, and may go on with &region= and &timeout_ms=. */
MUST_USE enum status s3_client_new(const char *url, struct s3_client **out, struct error *err);
void s3_client_free(struct s3_client *client); /* Accepts NULL. */

/* A disk's `measure`, for a store that has no size to tell. */
enum status s3_measure(struct disk *disk, struct disk_space *out, struct error *err);

/* Each gives ERR_UNAVAILABLE if the store cannot be reached, or keeps asking for patience. */
MUST_USE enum status s3_put(struct s3_client *client, const char *key, struct view bytes,
                            struct error *err);
/* Replaces the contents of `out` with exactly that range. */
MUST_USE enum status s3_get(struct s3_client *client, const char *key, uint64_t position,
                            size_t size, struct buf *out, struct error *err);
MUST_USE enum status s3_delete(struct s3_client *client, const char *key, struct error *err);
/* Visits the keys under the prefix, less the prefix, in order. `after` may be empty. */
MUST_USE enum status s3_list_after(struct s3_client *client, const char *after, disk_visit *visit,
                                   void *context, struct error *err);
