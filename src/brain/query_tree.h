/* A query tree: its inner nodes are cuts from the workload's predicates, and its leaves are files.
 *
 * It grows greedily, always by the cut that saves the workload most. What a query can skip is
 * judged by the extents of the sample's rows, as it later is by the files' bounds, so a cut also
 * gets credit for the columns that are correlated with its own.
 */
#pragma once

#include "brain/demand.h"
#include "brain/spn.h"

/* What opening a file costs a query, as the bytes that it could have scanned meanwhile. Whoever
 * allows smaller files says that it costs less. */
static inline double file_cost_bytes(double leaf_min_bytes)
{
    return leaf_min_bytes / 8;
}

struct tree_options {
    const struct demand *demand;
    const struct points *sample;
    const struct spn *network; /* estimates the leaves' sizes; with none, the sample is counted */
    double bytes;              /* of all the rows */
    double leaf_min_bytes;
    size_t leaves_max;
};

struct tree_node {
    const struct cut *cut; /* NULL in a leaf */
    size_t below;          /* the node for the rows below the cut; the next is for the rest */
    size_t leaf;           /* its number, from left to right */
    double share;          /* of the rows, as estimated */
};

struct query_tree {
    struct tree_node *items;
    size_t count;
    size_t capacity;
    size_t leaves;
    double cost; /* the bytes that the workload is expected to read */
};

/* The tree borrows the demand's cuts. */
void query_tree_build(const struct tree_options *options, struct query_tree *out);
void query_tree_free(struct query_tree *tree);
/* An array with a line of text for each node. `leaf_rows` has each leaf's count. */
json_t *query_tree_draw(const struct query_tree *tree, const struct space *space,
                        const int64_t *leaf_rows);

static inline size_t query_tree_route(const struct query_tree *tree, const struct points *points,
                                      size_t row)
{
    const struct tree_node *node = tree->items;
    while (node->cut != NULL)
        node = &tree->items[node->below +
                            (points->along[node->cut->dimension].items[row] >= node->cut->at)];
    return node->leaf;
}
