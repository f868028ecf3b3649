/* Scans the file index. It seeks from one partition that can match to the next, so its time goes by
 * what is found, and its memory by the delete files of one partition. */
#pragma once

#include "format/filter.h"
#include "table/catalog.h"
#include "table/deletes.h"

/* It lasts until the visit returns. */
struct scan_task {
    const struct data_file *file;
    const struct partition_spec *spec;
    struct file_refs deletes; /* those that apply to it */
    bool covered;             /* every row matches the filter */
    struct view position;     /* for going on after it */
};

/* Returns whether to go on. */
typedef bool task_visit(void *context, const struct scan_task *task);

struct scan {
    const struct table *table;
    const struct specs *specs;
    int64_t version;
    const struct filter *filter; /* NULL for every file */
    struct view after;           /* a task's position; may be null */
    struct view within;          /* a partition's prefix in the index; may be null */
    task_visit *visit;
    void *context;
};

/* Visits data files, partition by partition, the oldest first. */
MUST_USE enum status index_scan(struct meta *meta, const struct scan *scan, struct error *err);
/* All of them, as they were when `table` was read. */
MUST_USE enum status table_scan_files(struct meta *meta, const struct table *table,
                                      task_visit *visit, void *context, struct error *err);
