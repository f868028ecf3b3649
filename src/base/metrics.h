/* The metrics of metrics.def. Events are counted where they happen, by any thread, and never for
 * each record. States are read only when somebody scrapes.
 *
 * 1. Counts belong to the process, so they go on when the services start again.
 * 2. An event's labels come from our own tables, as its series stays for good. Users' names are
 *    only given to a scrape.
 */
#pragma once

#include "base/arena.h"
#include "base/json.h"
#include "base/memory.h"

enum metric {
#define LAYER(title)
#define METRIC(constant, ...) METRIC_##constant,
#include "base/metrics.def"
#undef LAYER
#undef METRIC
    METRICS
};

enum {
    LABELS_MAX = 3,
    SERIES_MAX = 1000, /* of one metric in a scrape, which keeps the largest */
};

/* Values, in the order that the table names them. */
struct labels {
    const char *items[LABELS_MAX];
};

#define LABELS(...) ((struct labels){{__VA_ARGS__}})
#define NO_LABELS ((struct labels){{0}})

/* For a metric with no labels: one atomic addition. */
void metric_count(enum metric metric, uint64_t amount);
void metric_add(enum metric metric, struct labels labels, double amount);
void metric_set(enum metric metric, struct labels labels, double value);
/* Adds the time since steady_us() gave `began_us` to a histogram. */
void metric_time(enum metric metric, struct labels labels, int64_t began_us);
/* `error` is NULL for a success. */
void metric_request(const char *protocol, const char *call, const char *error, int64_t began_us);

/* The figures of one moment. A zeroed one is ready to use. */
struct scrape {
    struct arena arena;
    VEC(struct series *) series[METRICS];
};

void scrape_put(struct scrape *scrape, enum metric metric, struct labels labels, double value);
/* A name of any bytes as a label, in the scrape's memory. */
const char *scrape_label(struct scrape *scrape, struct view name);
/* Call one of these, once. They add the events' counts. */
void scrape_to_text(struct scrape *scrape, struct buf *out);
json_t *scrape_to_json(struct scrape *scrape);
void scrape_free(struct scrape *scrape);

/* Writes the table in Markdown. */
void metrics_describe(struct buf *out);
