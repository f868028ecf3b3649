/* What each table is asked: the filters of its scans, and how much they skip. Any thread may call
 * these, except an event loop.
 *
 * 1. A scan costs no commit. Filters are gathered in memory, and query_log_save adds them to those
 *    in metadata, so a crash loses only the latest.
 * 2. A table keeps QUERIES_MAX filters. When one has to go, its weight passes to one that stays, so
 *    that the weights remain a fair sample of all scans.
 * 3. A scan's weight halves each day. Declared queries keep theirs until others are declared.
 */
#pragma once

#include "base/clock.h"
#include "format/data_file.h"
#include "meta/meta.h"

enum {
    KEY_QUERY_LOG = 'Z',  /* table */
    KEY_QUERY_TREE = '^', /* table */
    QUERIES_MAX = 256,    /* that were recorded, and as many that were declared */
    QUERY_MAX_BYTES = 8192,
};

struct query {
    char *filter; /* Iceberg's JSON */
    double weight;
};

struct queries {
    struct query *items;
    size_t count;
    size_t capacity;
};

struct scan_totals {
    int64_t scans;
    double table_bytes; /* the table's size, once for each scan */
    double read_bytes;
};

struct workload {
    struct queries recorded;
    struct queries declared;
    struct scan_totals totals; /* never decay */
    int64_t weighed_ms;
};

/* One page of a plan. Start one zeroed. */
struct scan_note {
    struct map partitions;
    int64_t read_bytes;
};

struct query_log;

struct query_log *query_log_new(struct meta *meta, const struct clock *clock);
void query_log_free(struct query_log *log);

void scan_note_file(struct scan_note *note, const struct data_file *file);
void scan_note_free(struct scan_note *note);
/* `filter` may be NULL. For a plan's later pages, give a `table_bytes` of -1. */
void query_log_record(struct query_log *log, struct uuid table, const json_t *filter,
                      int64_t table_bytes, const struct scan_note *note);
/* Counts since this server started: of plans, and of those that found a file in the partition. */
int64_t query_log_table_scans(struct query_log *log, struct uuid table);
int64_t query_log_partition_scans(struct query_log *log, struct uuid table, int32_t spec_id,
                                  struct view partition);

/* Gives the table's workload, after saving what was recorded. Free `out` even on failure. */
MUST_USE enum status query_log_save(struct query_log *log, struct uuid table, struct workload *out,
                                    struct error *err);
/* Replaces the declared queries. */
MUST_USE enum status query_log_declare(struct query_log *log, struct uuid table,
                                       const json_t *filters, struct error *err);
/* Forgets the table's filters and its query tree, which may quote values that are being erased. */
MUST_USE enum status query_log_forget(struct query_log *log, struct uuid table, struct error *err);
/* Frees the memory of a table that is gone. */
void query_log_drop(struct query_log *log, struct uuid table);

/* Replaces the declared queries with an array of filters, in memory alone. */
void workload_declare(struct workload *workload, const json_t *filters);
double workload_weight(const struct workload *workload);
void workload_free(struct workload *workload);
