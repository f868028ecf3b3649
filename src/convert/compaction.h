/* Bin-pack compaction: small files of a table's partition become files of about
 * write.target-file-size-bytes. Any thread may call these, and one rewrite runs at a time.
 *
 * 1. The table shows the same rows before and after, and appends never conflict with it.
 * 2. Streams move their holds to a new file only if it rebuilds every record of the old ones.
 * 3. A file that was laid out for queries is never merged with another.
 */
#pragma once

#include "convert/conversion.h"
#include "format/laid_out.h"
#include "table/catalog.h"

enum {
    BIN_FILES_MAX = 512
};

struct compactor;

struct compaction_report {
    int64_t files_removed;
    int64_t files_added;
    int64_t bytes_removed;
    int64_t bytes_added;
    int64_t rows;
    int64_t bytes_moved;  /* read and written, also for commits that failed */
    struct error skipped; /* why some file was left as it is, if its code is not OK */
};

/* Which of a partition's small files the background packs. */
struct packing {
    struct view partition;   /* its prefix in the file index */
    int64_t largest_bytes;   /* larger files are left */
    int64_t growth;          /* a file goes only into one that is this many times its size */
    int64_t min_files;       /* in a bin, unless fewer make a large file */
    int64_t allowance_bytes; /* no bin is begun once this much has been moved */
};

struct compactor *compactor_new(const struct conversion_options *options, struct streams *streams);
/* Makes what is under way, and every later call, fail soon. Accepts NULL, like the next. */
void compactor_stop(struct compactor *compactor);
void compactor_free(struct compactor *compactor);

/* Packs the files that the table has now as far as they go, and folds in their delete files. */
MUST_USE enum status compact_table(struct compactor *compactor, struct uuid table, bool dry_run,
                                   struct compaction_report *out, struct error *err);
/* For the background: it gives way to engines. `out` is set even after a failure. */
MUST_USE enum status compact_partition(struct compactor *compactor, const struct table *table,
                                       const struct packing *packing, struct compaction_report *out,
                                       struct error *err);
/* An engine that cannot redo its work has loaded the table: see engine_watch.h. Call it before the
 * load takes the table's turn. */
void compactor_note_engine(struct compactor *compactor, struct uuid table);

/* Sets a JSON object's members for the files and bytes that were removed and added. */
void compaction_report_put(const struct compaction_report *report, json_t *out);
int64_t compaction_target_bytes(const json_t *definition);
/* Whether compaction or layout wrote it, going by its name. */
bool file_is_rewritten(const struct data_file *file);

static inline bool is_large(int64_t bytes, int64_t target_bytes)
{
    return bytes >= target_bytes - target_bytes / 4;
}

static inline bool file_is_small(const struct data_file *file, int64_t target_bytes)
{
    return !is_large(file->size_bytes, target_bytes) && !data_file_is_laid_out(file);
}
