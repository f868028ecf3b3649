/* The server's side of `streamlake erase`. The client finds the rows, so the server never learns
 * the condition: it lists what there is to search, removes the places that it is told, and then
 * purges what was freed. docs/erasure.md describes the JSON. Any thread may call these.
 *
 * 1. Each call leaves the table and the streams whole, and none keeps state for the next. After a
 *    crash the same erasure is run again, and finds what is left.
 * 2. A file is replaced in every snapshot and in the streams' holds by one commit.
 * 3. A writer that read a record before it went cannot commit it: a rewrite has lost its input, and
 *    conversion sees that the table's `erasures` has risen.
 */
#pragma once

#include "convert/compaction.h"
#include "table/catalog.h"

/* Where the files that only streams hold are given names, below the table's folder. */
#define ERASURE_FOLDER "erasing/"

struct eraser {
    const struct conversion_options *options;
    struct streams *streams;
    struct compactor *compactor;
    struct pool *pool;
    struct held_reader *replay;
};

/* In erasure_search.c. */

/* Every data file of every snapshot, and every file that the topics hold, as a plan. */
MUST_USE enum status erasure_list_files(const struct eraser *eraser, struct uuid table,
                                        json_t **out, struct error *err);
/* Takes back the names that the listing gave. */
MUST_USE enum status erasure_unlist(const struct eraser *eraser, const struct table *table,
                                    struct error *err);

/* In erasure_log.c. */

/* Writes the log's records from `*offset` on as a Parquet file, some MiB at a time, and moves
 * `*offset`. `*schema` gets the file's, or stays NULL if they had no record. */
MUST_USE enum status erasure_read_log(const struct eraser *eraser, const struct table *table,
                                      struct topic *topic, int32_t partition, int64_t *offset,
                                      struct buf *out, json_t **schema, struct error *err);

/* In erasure.c. */

MUST_USE enum status erasure_remove_rows(const struct eraser *eraser, struct uuid table,
                                         const json_t *files, json_t **out, struct error *err);
MUST_USE enum status erasure_remove_records(const struct eraser *eraser, struct uuid table,
                                            struct topic *topic, int32_t partition,
                                            const json_t *offsets, int64_t *count,
                                            struct error *err);

/* In erasure_purge.c. */

/* Frees all that the table and its topics no longer use, down to the disks' files. It appends a
 * sentence to `unreached` for each thing that may still have erased bytes. Each layer waits up
 * to `patience_ms` for what is in its way. */
MUST_USE enum status erasure_purge(const struct eraser *eraser, struct uuid table,
                                   int64_t patience_ms, json_t *unreached, struct error *err);
