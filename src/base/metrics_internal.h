/* What the files behind metrics.h share. */
#pragma once

#include "base/metrics.h"

enum metric_type {
    TYPE_COUNTER,
    TYPE_GAUGE,
    TYPE_HISTOGRAM,
};

enum {
    BUCKETS = 12 /* besides the last, which has no bound */
};

struct metric_info {
    enum metric_type type;
    const char *name;
    const char *labels; /* separated by commas */
    const char *help;
};

struct series {
    struct labels labels;
    double value;     /* of a histogram, its sum */
    uint64_t *counts; /* of a histogram: for each bucket, apart from the others */
};

extern const struct metric_info metric_infos[METRICS];
extern const double bucket_bounds_s[BUCKETS];

const char *metric_type_name(enum metric_type type);
/* Puts what has been counted for a metric. */
void metric_collect(enum metric metric, struct scrape *scrape);
