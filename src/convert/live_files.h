/* The files that an upsert table has now, by partition, and which of their rows are deleted. One
 * thread works on them.
 *
 * A file's deleted rows follow from its path and the paths of its partition's delete files. They
 * are remembered under a hash of those, so a step does not read the delete files again.
 */
#pragma once

#include "convert/rewrite.h"

struct live_partition {
    VEC(struct rewrite_input *) files;
    struct file_refs deletes; /* each once */
};

/* Start one zeroed but for its options and its table. */
struct live_files {
    const struct conversion_options *options;
    const struct table *table;
    VEC(struct live_partition *) partitions;
    struct map by_value;
    struct map deletes; /* by path */
    struct arena arena;
};

MUST_USE enum status live_files_load(struct live_files *live, struct error *err);
void live_files_free(struct live_files *live);
/* Adds a copy of a file that is not committed yet. */
struct rewrite_input *live_files_add(struct live_files *live, const struct data_file *file);
/* An empty rewrite of the table, which nothing stops. */
struct rewrite live_files_rewrite(const struct live_files *live);

/* Fills in the `deleted` of the partition's files. */
MUST_USE enum status live_partition_find_deleted(struct live_files *live,
                                                 struct live_partition *partition,
                                                 struct error *err);
/* Remembers their `deleted` as what `deletes` says, in place of the partition's own delete files.
 */
void live_partition_remember(struct live_files *live, const struct live_partition *partition,
                             const struct file_refs *deletes);
