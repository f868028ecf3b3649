/* Keeps one row for each partition and key in a topic's table. The thread that converts the topic
 * calls these.
 *
 * 1. Every record is written as a row, so the files replay. The commit that adds the files also
 *    deletes, by position, the rows that they supersede and those that are only removals.
 * 2. Old rows are looked for in the table's turn, in the files that it has then. No state is kept
 *    that a crash or another writer could make wrong.
 * 3. A partition's delete files at least double in size from one to the next, up to a limit.
 */
#pragma once

#include "convert/step.h"
#include "table/commit.h"
#include "table/file_keys.h"

struct upsert_row {
    struct keyed_row key; /* with its position in its file */
    int64_t offset;
    uint16_t file;
    bool has_key;
    bool is_dead;
};

/* One step's. Start it zeroed, and keep it until the commit. */
struct upsert {
    const struct conversion_options *options;
    struct topic *topic;
    struct uuid table;
    VEC(struct upsert_row) rows;
    int64_t truncated_before; /* an offset; 0 if the step has no truncation */
    struct table_change change;
    VEC(struct blob_writer *) blobs;
    struct arena arena;
};

/* Has the step tell it of each row. It also indexes the keys of the table's new files, so that the
 * turn stays short. */
MUST_USE enum status upsert_begin(struct upsert *upsert, struct step *step,
                                  const struct table *table, struct error *err);
/* In the table's turn, in place of table_stage_change. `added` are the step's files, in order. */
MUST_USE enum status upsert_stage(struct upsert *upsert, struct meta_batch *batch,
                                  struct table *table, const struct data_files *added,
                                  int64_t now_ms, struct error *err);
void upsert_free(struct upsert *upsert);

/* In upsert_fold.c. After the commit, and out of the turn: rewrites some files without their
 * deleted rows, if a partition has many small ones or mostly dead ones. Any other rewrite would
 * lose the race to the next step's deletes. */
MUST_USE enum status upsert_fold(const struct upsert *upsert, struct error *err);
