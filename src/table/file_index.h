/* The index of a table's files, which shows every state of its main branch.
 *
 * 1. A key is the table, the spec, the partition, the content, the sequence number and a hash of
 *    the path. So a partition's files are together, its delete files first and then the oldest.
 * 2. The value says since which version the file is there. When it goes, its key gets the version
 *    appended, and stays until no snapshot needs it.
 */
#pragma once

#include "table/catalog.h"

enum {
    INDEXED_FIELDS_MAX = 8, /* of a spec; the others are only in a hash */
    INDEX_SPEC_AT = 1 + 16, /* where in a key the spec's id starts */
    INDEX_FIELDS_AT = INDEX_SPEC_AT + 4,
    INDEX_FILE_BYTES = 1 + 8 + 16, /* of a key, after its partition */
    COMMIT_KEYS_MAX = 2000000,
};

struct key index_spec_prefix(const struct table *table, const struct partition_spec *spec);
/* Adds a partition field's value. The bytes have a fixed size, start with 0 or 1, and sort as the
 * values do, though long ones may tie. */
void index_add_value(struct key *key, const struct partition_field *field, struct view value);
struct key index_partition_prefix(const struct table *table, const struct partition_spec *spec,
                                  struct view partition);
struct key index_key(const struct table *table, const struct partition_spec *spec,
                     const struct data_file *file);

/* These change the table's current version and its totals. */

MUST_USE enum status index_add(struct meta_batch *batch, struct table *table,
                               const struct partition_spec *spec, const struct data_file *file,
                               struct error *err);
/* `entry` gets the file's encoded form. ERR_CONFLICT if it is not there. */
MUST_USE enum status index_remove(struct meta_batch *batch, struct table *table, struct key key,
                                  struct buf *entry, struct error *err);
/* Puts `file`, or nothing, in place of the entry at `*key` in every version that has it, and moves
 * `*key`. It leaves the objects' usage alone. */
MUST_USE enum status index_replace(struct meta_batch *batch, struct table *table,
                                   const struct partition_spec *spec, const struct data_file *old,
                                   const struct data_file *file, struct key *key,
                                   struct error *err);
