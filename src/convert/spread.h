/* Finds the table partition of a row, and sorts a step's records into files by it.
 *
 * 1. Records keep their order within a file.
 * 2. There are at most HOLD_FILES_MAX files. If there are more partitions, only the large ones get
 *    a file of their own, and the rest share a catch-all.
 */
#pragma once

#include "convert/shredder.h"
#include "format/partitioning.h"

enum {
    PARTITION_MAX_BYTES = 4096 /* a row with longer values goes to the catch-all */
};

/* Start one zeroed but for its spec, which may be NULL. */
struct partitioner {
    const struct partition_spec *spec;
    size_t columns[PARTITION_FIELDS_MAX]; /* where each source was last found */
    struct buf source;
    struct buf value;
    struct buf partition;
};

/* The partition of the row that the shredder took last. It lasts until the next call. */
struct view partition_of_last_row(struct partitioner *partitioner, const struct shredder *shredder);
/* Appends the next field's part to the partition, from its source's value. */
void partitioner_put(struct partitioner *partitioner, const struct partition_field *field,
                     struct typed_value value);
void partitioner_free(struct partitioner *partitioner);

/* Replay keeps a block of each of a hold's files in memory, so a spec that spreads neighbouring
 * records over many files needs small blocks. 0 stands for the usual size. */
size_t spread_block_rows(const struct partition_spec *spec);

struct spread_record {
    struct record record;
    int64_t arrival_ms;
    size_t source;
    struct spread_group *group;
    struct spread_record *next; /* in its file */
};

struct spread_group {
    struct view partition; /* null for the catch-all */
    size_t rows;
    struct spread_record *first;
    struct spread_record *last;
};

struct partition_keys {
    const struct field *field;
    struct view quoted; /* the keys that lead to it, each sized */
};

/* Start one zeroed but for its first three members. */
struct spread {
    struct partitioner *partitioner;
    struct shredder probe; /* only its settings */
    bool guesses; /* a record may then be put in the wrong file, which its writer must notice */
    size_t cost_bytes;
    VEC(struct spread_group *) files; /* set by spread_finish */

    VEC(struct spread_record) records;
    struct map groups; /* by partition */
    struct spread_group catch_all;
    struct partition_keys keys[PARTITION_FIELDS_MAX];
    struct buf room;
    struct arena arena;
};

/* Keeps a copy. False if the record is better left to the next step, as the files are used up. */
MUST_USE bool spread_add(struct spread *spread, size_t source, int32_t partition,
                         const struct record *record, int64_t arrival_ms);
void spread_finish(struct spread *spread);
void spread_free(struct spread *spread);

/* In partition_guess.c. Leaves its guess, if it has one, in the spread's partitioner. */
MUST_USE bool partition_guess(struct spread *spread, const struct record *record,
                              int64_t arrival_ms);
