/* What the write-once lock forbids of a table. Any thread may call these. Those that take a batch
 * or an edit make it depend on the lock, and a refusal is ERR_LOCKED.
 *
 * The lock keeps the rows of the main branch. A file counts as arriving with its newest row. */
#pragma once

#include "object/record_lock.h"
#include "table/edit.h"

/* A table's lock at one moment. */
struct table_lock {
    const struct table *table;
    struct record_lock terms;
    int64_t now_ms;
};

MUST_USE enum status table_get_lock(struct meta_batch *batch, const struct table *table,
                                    int64_t now_ms, struct table_lock *out, struct error *err);
bool table_lock_is_on(const struct table_lock *lock);
/* `consequence` ends the sentence "table NAME is locked, so". */
MUST_USE enum status table_require_unlocked(struct meta_batch *batch, const struct table *table,
                                            int64_t now_ms, const char *consequence,
                                            struct error *err);

/* For commits that the server cannot vouch for. A file to remove is as the file index has it. */
MUST_USE enum status table_lock_check_addition(const struct table_lock *lock,
                                               const struct data_file *file, struct error *err);
MUST_USE enum status table_lock_check_removal(const struct table_lock *lock,
                                              const struct data_file *file, struct error *err);
/* For a file that stays, and that a new manifest describes as `listed`. */
MUST_USE enum status table_lock_check_description(const struct table_lock *lock,
                                                  const struct data_file *indexed,
                                                  const struct data_file *listed,
                                                  struct error *err);

/* The table must keep its location and every column, under its name. */
MUST_USE enum status table_lock_check_edit(struct table_edit *edit, struct error *err);
/* The name mapping must lead to the same columns. Expiry spares locked rows whatever
 * table.retention.ms is, so a refusal of that only tells a client at once. */
MUST_USE enum status table_lock_check_properties(struct table_edit *edit, struct error *err);

/* 0 if it has no file. */
MUST_USE enum status table_last_arrival(struct meta *meta, const struct table *table,
                                        struct record_lock lock, int64_t *out_ms,
                                        struct error *err);
