/* Moves the old records of topics with no table from the log into Parquet files on the cold pool.
 * Each file has a schema of its own, and is served like a table's.
 *
 * 1. Every record in a file was rebuilt from its columns, and compared, before the log is freed.
 */
#pragma once

#include "convert/conversion.h"
#include "stream/stream.h"

/* A chore, for one thread: writes one file for each topic that has enough waiting. */
MUST_USE enum status archiver_run(const struct conversion_options *options, struct streams *streams,
                                  struct error *err);

/* Like stream_scan_committed, but from the archive if `offset` is there. It then stops where the
 * archive does, even if that is before `end`. */
MUST_USE enum status archive_scan(struct blobs *blobs, struct stream *stream, int32_t partition,
                                  int64_t offset, int64_t end, batch_visit *visit, void *context,
                                  struct error *err);
