/* Cuts a table into windows: runs of one partition's files that are laid out together.
 *
 * 1. Files that are laid out already are kept apart from fresh ones, and the leaves of one tree
 *    stay in one window if they fit.
 * 2. Held files go only with those of the same topic. They come oldest first, so their window is
 *    one of offsets.
 */
#pragma once

#include "brain/demand.h"
#include "convert/candidates.h"

struct window {
    VEC(struct rewrite_input *) inputs;
    VEC(double) weights; /* of the queries that read each of those */
    const struct partition_spec *spec;
    bool is_laid_out;
    size_t place; /* among the partition's windows of its kind */
    int64_t bytes;
    int64_t rows;
    double read_bytes; /* by the workload, as the files are */
    double opens;      /* likewise */
};

void window_add(struct window *window, struct rewrite_input *input, double weight);
void window_free(struct window *window);

typedef enum status window_visit(void *context, const struct window *window, struct error *err);

struct window_walk {
    struct compactor *compactor;
    struct meta *meta;
    struct streams *streams;
    struct table *table; /* is read again for each partition, but later files are left */
    const struct demand *demand;
    double min_bytes; /* smaller windows are passed over */
    window_visit *visit;
    void *context;

    double table_bytes; /* it sets these two */
    double read_bytes;
};

/* Holds the compactor's lock for each partition. */
MUST_USE enum status windows_walk(struct window_walk *walk, struct error *err);
/* How many files a held window may become. */
MUST_USE enum status window_held_files_max(const struct window *window, size_t *out,
                                           struct error *err);
