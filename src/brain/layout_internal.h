/* What the two files behind layout.h share. */
#pragma once

#include "brain/layout.h"
#include "brain/windows.h"

struct layouts {
    const struct conversion_options *options;
    struct streams *streams;
    struct compactor *compactor;
    pthread_mutex_t lock;
    /* Hints for the background. For a table, when to look at it next; for a window that was
     * examined in vain, how many scans the table had had; for one that conflicted, how often in a
     * row, and when to try it again. */
    struct map hints;
};

/* One call of layout_table. */
struct attempt {
    struct layouts *layouts;
    const struct layout_request *request;
    struct table table;
    struct workload workload;
    struct schema schema;
    struct demand demand;
    struct meta_batch tree_batch; /* fails if the table's queries are forgotten meanwhile */
    double leaf_min_bytes;
    double file_max_bytes;
    bool uses_network;
    bool is_on_request;

    size_t examined; /* windows */
    struct compaction_report report;
    double saved_bytes; /* that the workload no longer reads */
    int64_t tree_bytes;
    json_t *tree;         /* of the largest window that was laid out */
    const char *reason;   /* why the last window was kept */
    struct error failure; /* one window's does not stop the others */
};

/* layout_hints.c, for the background alone. */
bool hints_table_rests(const struct attempt *attempt);
/* After a look that found nothing to examine, and took that much processor time. */
void hints_rest_table(const struct attempt *attempt, int64_t cpu_ms);
bool hints_window_is_due(struct attempt *attempt, const struct window *window);
void hints_note_window(struct attempt *attempt, const struct window *window, bool has_conflicted);
