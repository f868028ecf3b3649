/* Turns records, in the order of partition and offset, into one Parquet file.
 *
 * A file needs its schema from the start. So when a record changes the schema the builder turns
 * stale: it goes on learning from what it is given, writes nothing, and is then thrown away.
 */
#pragma once

#include "convert/block_index.h"
#include "convert/block_writer.h"
#include "convert/shredder.h"

/* Start one zeroed but for its sink and the shredder's settings. */
struct file_builder {
    struct parquet_sink sink;
    struct shredder shredder;
    bool stale;
    bool mismatched;   /* it is stale because a record did not come back the same */
    size_t cost_bytes; /* of all the records so far */
    int64_t records;

    struct block_writer writer;
    struct block_index blocks;
    struct block block;
};

MUST_USE enum status file_builder_add(struct file_builder *builder, int32_t partition,
                                      const struct record *record, int64_t arrival_ms,
                                      struct error *err);
/* Sets the file's rows and stats. The builder must have records, and not be stale. */
MUST_USE enum status file_builder_finish(struct file_builder *builder, struct arena *arena,
                                         struct data_file *file, struct error *err);
void file_builder_free(struct file_builder *builder);

/* Cuts the statistics of every leaf down to those that a table keeps. */
void stats_keep_useful(const struct schema *schema, struct arena *arena,
                       struct column_stats_list *list);
