#include "base/clock.h"
#include "base/map.h"
#include "base/metrics_internal.h"
#include "base/thread.h"

#include <stdatomic.h>

enum {
    LABEL_MAX_BYTES = 120
};

const struct metric_info metric_infos[METRICS] = {
#define LAYER(title)
#define METRIC(constant, type, ...) {TYPE_##type, __VA_ARGS__},
#include "base/metrics.def"
#undef LAYER
#undef METRIC
};

const double bucket_bounds_s[BUCKETS] = {0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025,
                                         0.05,   0.1,   0.25,   1,     5,    30};

struct tally {
    double value;
    uint64_t counts[BUCKETS + 1];
};

static struct family {
    pthread_mutex_t lock;
    struct map tallies; /* by their labels, each with a NUL after it */
    _Atomic uint64_t count;
} families[METRICS] = {[0 ... METRICS - 1] = {PTHREAD_MUTEX_INITIALIZER}};

const char *metric_type_name(enum metric_type type)
{
    return (const char *[]){"counter", "gauge", "histogram"}[type];
}

/* Needs the family's lock. */
static struct tally *tally_of(enum metric metric, struct labels labels)
{
    char key[LABELS_MAX * (LABEL_MAX_BYTES + 1)];
    char *end = key;
    for (size_t i = 0; i < LABELS_MAX && labels.items[i] != NULL; i++) {
        end = mempcpy(end, labels.items[i], strnlen(labels.items[i], LABEL_MAX_BYTES));
        *end++ = 0;
    }
    struct view name = view_of(key, (size_t)(end - key));
    struct tally *tally = map_get(&families[metric].tallies, name);
    if (tally == NULL)
        map_put(&families[metric].tallies, name, tally = mem_zeroed(sizeof *tally));
    return tally;
}

void metric_count(enum metric metric, uint64_t amount)
{
    atomic_fetch_add_explicit(&families[metric].count, amount, memory_order_relaxed);
}

void metric_add(enum metric metric, struct labels labels, double amount)
{
    LOCKED(&families[metric].lock);
    tally_of(metric, labels)->value += amount;
}

void metric_set(enum metric metric, struct labels labels, double value)
{
    LOCKED(&families[metric].lock);
    tally_of(metric, labels)->value = value;
}

void metric_time(enum metric metric, struct labels labels, int64_t began_us)
{
    double seconds = (double)(steady_us() - began_us) / 1e6;
    size_t bucket = 0;
    while (bucket < BUCKETS && seconds > bucket_bounds_s[bucket])
        bucket++;
    LOCKED(&families[metric].lock);
    struct tally *tally = tally_of(metric, labels);
    tally->value += seconds;
    tally->counts[bucket]++;
}

void metric_request(const char *protocol, const char *call, const char *error, int64_t began_us)
{
    if (error != NULL)
        metric_add(METRIC_REQUEST_ERRORS, LABELS(protocol, call, error), 1);
    metric_time(METRIC_REQUEST_TIME, LABELS(protocol, call), began_us);
    metric_add(METRIC_REQUESTS, LABELS(protocol, call), 1);
}

static void put_tally(struct scrape *scrape, enum metric metric, struct view key,
                      const struct tally *tally)
{
    struct labels labels = NO_LABELS;
    for (size_t i = 0; key.size > 0; i++)
        labels.items[i] = arena_text(&scrape->arena, view_split(&key, 0));
    scrape_put(scrape, metric, labels, tally->value);
    if (metric_infos[metric].type == TYPE_HISTOGRAM)
        (*vec_last(&scrape->series[metric]))->counts = memcpy(
            arena_alloc(&scrape->arena, sizeof tally->counts), tally->counts, sizeof tally->counts);
}

void metric_collect(enum metric metric, struct scrape *scrape)
{
    const struct metric_info *info = &metric_infos[metric];
    struct family *family = &families[metric];
    LOCKED(&family->lock);
    for (struct map_walk walk = {0}; map_next(&family->tallies, &walk);)
        put_tally(scrape, metric, walk.key, walk.value);
    /* It is there from the start, or a rate would miss its first step. */
    if (info->labels[0] == 0 && info->type != TYPE_GAUGE && scrape->series[metric].count == 0)
        put_tally(scrape, metric, view_text(""), &(struct tally){(double)family->count});
}

static void describe(enum metric metric, struct buf *out)
{
    const struct metric_info *info = &metric_infos[metric];
    buf_printf(out, "| `%s%s%s%s` | %s | %s |\n", info->name, info->labels[0] ? "{" : "",
               info->labels, info->labels[0] ? "}" : "", metric_type_name(info->type), info->help);
}

void metrics_describe(struct buf *out)
{
#define LAYER(title) \
    buf_printf(out, "\n### %s\n\n| Metric | Type | Meaning |\n|---|---|---|\n", title);
#define METRIC(constant, ...) describe(METRIC_##constant, out);
#include "base/metrics.def"
#undef LAYER
#undef METRIC
}
