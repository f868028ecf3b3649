/* Bin-pack compaction: small files of a table's partition become files of about
 * write.target-file-size-bytes. Any thread may call these, and one rewrite runs at a time.
 *
 * 1. The table shows the same rows before and after, and appends never conflict with it.
 * 2. Streams move their holds to a new file only if it rebuilds every record of the old ones.
 */
#pragma once

#include "convert/conversion.h"

struct compactor;

struct compaction_report {
    int64_t files_removed;
    int64_t files_added;
    int64_t bytes_removed;
    int64_t bytes_added;
    int64_t rows;
    struct error skipped; /* why some file was left as it is, if its code is not OK */
};

struct compactor *compactor_new(const struct conversion_options *options, struct streams *streams);
/* Makes what is under way, and every later call, fail soon. Accepts NULL, like the next. */
void compactor_stop(struct compactor *compactor);
void compactor_free(struct compactor *compactor);

/* Packs the files that the table has now as far as they go, and folds in their delete files. */
MUST_USE enum status compact_table(struct compactor *compactor, struct uuid table,
                                   struct compaction_report *out, struct error *err);
/* An engine that cannot redo its work has loaded the table: see engine_watch.h. Call it before the
 * load takes the table's turn. */
void compactor_note_engine(struct compactor *compactor, struct uuid table);
/* A chore, for one thread: packs where enough small files have gathered. */
MUST_USE enum status compactor_run(struct compactor *compactor, struct error *err);
