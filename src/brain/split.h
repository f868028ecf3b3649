/* Rewrites some files as the leaves of a query tree, in bounded memory. One thread works on a
 * split.
 *
 * 1. Every row is first routed, reading only the tree's columns. So the leaves' sizes and extents
 *    are known exactly before anything is written.
 * 2. The inputs are then read once for each set of leaves that fits in memory. Held files are read
 *    only once, and have few enough leaves for that.
 */
#pragma once

#include "brain/query_tree.h"
#include "convert/rewrite.h"

/* An input, or a file to be. A leaf has several if it is too large for one. */
struct split_file {
    int64_t rows;
    struct extents extents;
};

struct split_files {
    struct split_file *items;
    size_t count;
    size_t capacity;
};

struct split {
    struct rewrite rewrite; /* begun, with its inputs */
    const struct demand *demand;
    int64_t rows; /* of the inputs, like the next */
    double bytes;
    struct split_files before; /* one for each input */
    struct split_files files;
    int64_t *leaf_rows;
};

/* How many leaves the memory allows. */
size_t split_leaves_max(const struct split *split);
MUST_USE enum status split_sample(struct split *split, struct sampler *out, struct error *err);
/* Sets `before`, `files` and `leaf_rows`. */
MUST_USE enum status split_route(struct split *split, const struct query_tree *tree,
                                 double file_max_bytes, struct error *err);
/* Leaves the rewrite ready to commit. */
MUST_USE enum status split_write(struct split *split, struct error *err);
void split_free(struct split *split);

static inline double split_file_bytes(const struct split *split, const struct split_file *file)
{
    return split->bytes * (double)file->rows / (double)split->rows;
}
