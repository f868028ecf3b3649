/* A sum-product network: a model of how rows are spread over a space, learnt from a sample.
 *
 * Dimensions that look independent are modelled apart, and their shares multiplied. Where none do,
 * the rows are split into two clusters, whose shares are added. The leaves are histograms.
 */
#pragma once

#include "brain/space.h"

struct spn;

/* The sample must have a row. With `independent`, the network is one histogram a dimension. */
struct spn *spn_learn(const struct points *sample, size_t dimensions, bool independent);
void spn_free(struct spn **spn);
/* The share of all rows that lie in the box. */
double spn_estimate(const struct spn *spn, const struct box *box);
/* Of its nodes and histograms, without the sample's distinct values. */
size_t spn_bytes(const struct spn *spn);
