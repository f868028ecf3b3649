/* Finds the rows of a data file by the hashes of their keys, for upserts. Any thread may call it.
 *
 * 1. A file's index follows from its bytes alone, and has deleted rows too. So nothing that happens
 *    to the table makes it wrong, and one that is missing is simply made.
 * 2. It is a blob of runs, each sorted by hash. Metadata has the first hash of each page.
 */
#pragma once

#include "object/blob.h"
#include "table/scan.h"
#include "table/tables.h"

struct keyed_row {
    uint64_t hash;
    uint32_t check; /* more of the hash: two of a billion keys clash less than once in 10^11 */
    uint32_t row;
};

struct keyed_rows {
    struct keyed_row *items;
    size_t count;
    size_t capacity;
};

struct keyed_row keyed_row_of(struct uuid table, int32_t partition, struct view key, uint32_t row);
/* For qsort: by hash alone. */
int keyed_row_compare(const void *a, const void *b);

/* The stored indexes of a table. Start one with its first two members. */
struct file_keys {
    struct tables *tables;
    struct uuid table;
    struct map stored; /* by metadata key */
    struct arena arena;
};

MUST_USE enum status file_keys_load(struct file_keys *keys, struct error *err);
void file_keys_free(struct file_keys *keys);
/* Whether the file has one. Asking keeps it from file_keys_stage_trim. */
bool file_keys_has(struct file_keys *keys, const struct data_file *file);
MUST_USE enum status file_keys_stage_trim(struct file_keys *keys, struct meta_batch *batch,
                                          struct error *err);
/* Lets go of the blob of a stored value. */
MUST_USE enum status file_keys_release(struct meta_batch *batch, struct view value,
                                       struct error *err);

/* Appends the file's rows that have any of the `wanted` hashes, which are sorted and distinct. */
MUST_USE enum status file_keys_find(struct file_keys *keys, const struct data_file *file,
                                    const struct keyed_rows *wanted, struct keyed_rows *out,
                                    struct error *err);

/* Makes one, in bounded memory. Start it with its first member. */
struct file_keys_writer {
    struct file_keys *keys;
    struct blob_writer *blob;
    struct keyed_rows run;
    struct buf runs; /* their part of the stored value */
};

MUST_USE enum status file_keys_add(struct file_keys_writer *writer, struct keyed_row row,
                                   struct error *err);
MUST_USE enum status file_keys_commit(struct file_keys_writer *writer, const struct data_file *file,
                                      struct error *err);
void file_keys_writer_free(struct file_keys_writer *writer);
