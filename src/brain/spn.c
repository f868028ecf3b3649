/* It works on ranks: a value's place among the sample's distinct ones. */
#include "brain/spn.h"

#include "base/random.h"

#include <math.h>

/* Cramér's V, beyond what chance would give, above which two dimensions count as dependent. */
#define DEPENDENCE_MIN 0.12

enum {
    CLUSTER_ROWS_MIN = 128, /* fewer are taken to be independent */
    DEPTH_MAX = 40,
    BUCKETS = 32,
    BINS = 8, /* in the test of independence */
    CLUSTERING_ROUNDS = 6,
};

struct bucket {
    uint32_t first; /* rank */
    uint32_t last;
    float share;
};

/* A node's children follow it, each with its own after it. */
struct node {
    enum {
        NODE_SUM,
        NODE_PRODUCT,
        NODE_HISTOGRAM,
    } kind;
    float share;        /* of its parent's rows */
    uint32_t dimension; /* of a histogram, like the next two */
    uint32_t first_bucket;
    uint32_t buckets;
    uint32_t end; /* the node after all that are below it */
};

struct spn {
    size_t dimensions;
    VEC(coordinate) values[DIMENSIONS_MAX];
    VEC(struct node) nodes;
    VEC(struct bucket) buckets;
};

struct slice {
    uint32_t *rows;
    size_t count;
    uint32_t dimensions; /* a bit for each */
};

struct learning {
    struct spn *spn;
    uint32_t *ranks[DIMENSIONS_MAX]; /* by row, like the next */
    float *places[DIMENSIONS_MAX];   /* from 0 to 1, among the rows of the slice in hand */
    uint64_t *sorted;                /* room for a rank and a row in each */
    uint64_t seed;
};

#define each_dimension(i, set)         \
    for (uint32_t left_##i = (set), i; \
         left_##i && ((i) = (uint32_t)__builtin_ctz(left_##i), true); left_##i &= left_##i - 1)

static int by_coordinate(const void *a, const void *b)
{
    coordinate left = *(const coordinate *)a;
    coordinate right = *(const coordinate *)b;
    return (left > right) - (left < right);
}

static int by_number(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* How many of the distinct values are below `at`. */
static uint32_t rank_of(const struct spn *spn, size_t dimension, coordinate at)
{
    size_t low = 0;
    for (size_t high = spn->values[dimension].count; low < high;) {
        if (spn->values[dimension].items[(low + high) / 2] < at)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    }
    return (uint32_t)low;
}

static void rank_sample(struct learning *learning, const struct points *sample, size_t dimension)
{
    __auto_type values = &learning->spn->values[dimension];
    vec_reserve(values, sample->count);
    memcpy(values->items, sample->along[dimension].items, sample->count * sizeof(coordinate));
    qsort(values->items, sample->count, sizeof(coordinate), by_coordinate);
    for (size_t i = 0; i < sample->count; i++)
        if (i == 0 || values->items[i] != *vec_last(values))
            values->items[values->count++] = values->items[i];
    for (size_t row = 0; row < sample->count; row++)
        learning->ranks[dimension][row] =
            rank_of(learning->spn, dimension, sample->along[dimension].items[row]);
}

static void sort_slice(struct learning *learning, struct slice slice, size_t dimension)
{
    for (size_t i = 0; i < slice.count; i++)
        learning->sorted[i] =
            (uint64_t)learning->ranks[dimension][slice.rows[i]] << 32 | slice.rows[i];
    qsort(learning->sorted, slice.count, sizeof(uint64_t), by_number);
}

/* Where the run of equal ranks that starts at `from` ends. */
static size_t run_end(const uint64_t *sorted, size_t from, size_t count)
{
    size_t end = from + 1;
    while (end < count && sorted[end] >> 32 == sorted[from] >> 32)
        end++;
    return end;
}

/* Equal values share the middle of their run. */
static void find_places(struct learning *learning, struct slice slice, size_t dimension)
{
    sort_slice(learning, slice, dimension);
    for (size_t from = 0, end; from < slice.count; from = end) {
        end = run_end(learning->sorted, from, slice.count);
        for (size_t i = from; i < end; i++)
            learning->places[dimension][(uint32_t)learning->sorted[i]] =
                (float)(from + end) / (float)(2 * slice.count);
    }
}

/* Buckets have about equal numbers of rows, and a frequent value has one to itself. */
static void learn_histogram(struct learning *learning, struct slice slice, size_t dimension)
{
    struct spn *spn = learning->spn;
    struct node node = {NODE_HISTOGRAM, 1, (uint32_t)dimension, (uint32_t)spn->buckets.count};
    size_t depth = slice.count / MIN(BUCKETS, (size_t)sqrt((double)slice.count)) + 1;
    bool is_small = spn->values[dimension].count <= BUCKETS;
    sort_slice(learning, slice, dimension);
    for (size_t from = 0, end, filled = depth; from < slice.count; from = end) {
        end = run_end(learning->sorted, from, slice.count);
        uint32_t rank = (uint32_t)(learning->sorted[from] >> 32);
        if (is_small || filled >= depth || end - from >= depth) {
            vec_push(&spn->buckets, (struct bucket){rank});
            filled = 0;
        }
        filled += end - from;
        vec_last(&spn->buckets)->last = rank;
        vec_last(&spn->buckets)->share = (float)filled / (float)slice.count;
    }
    node.buckets = (uint32_t)spn->buckets.count - node.first_bucket;
    node.end = (uint32_t)spn->nodes.count + 1;
    vec_push(&spn->nodes, node);
}

/* Pearson's chi-squared over a table of both, which also sees dependence that is not linear. */
static bool are_dependent(const struct learning *learning, struct slice slice, size_t a, size_t b)
{
    double cells[BINS][BINS] = {0};
    double totals[2][BINS] = {0};
    for (size_t i = 0; i < slice.count; i++) {
        size_t x = (size_t)(learning->places[a][slice.rows[i]] * BINS);
        size_t y = (size_t)(learning->places[b][slice.rows[i]] * BINS);
        cells[x][y]++;
        totals[0][x]++;
        totals[1][y]++;
    }
    double chi_squared = 0;
    double used[2] = {0};
    for (size_t x = 0; x < BINS; x++) {
        used[0] += totals[0][x] > 0;
        used[1] += totals[1][x] > 0;
        for (size_t y = 0; y < BINS; y++) {
            double expected = totals[0][x] * totals[1][y] / (double)slice.count;
            chi_squared += expected > 0 ? pow(cells[x][y] - expected, 2) / expected : 0;
        }
    }
    double freedom = (used[0] - 1) * (used[1] - 1);
    double excess = chi_squared - freedom - 3 * sqrt(2 * freedom);
    return freedom > 0 && excess > pow(DEPENDENCE_MIN, 2) * (double)slice.count;
}

/* The dimensions that the slice's first depends on, directly or not, and that one. */
static uint32_t first_group(const struct learning *learning, struct slice slice)
{
    uint32_t group = slice.dimensions & -slice.dimensions;
    for (uint32_t done = 0; done != group;) {
        size_t member = (size_t)__builtin_ctz(group & ~done);
        done |= 1U << member;
        each_dimension(other, slice.dimensions & ~group) group |=
            (uint32_t)are_dependent(learning, slice, member, other) << other;
    }
    return group;
}

static float distance(const struct learning *learning, struct slice slice, uint32_t row,
                      const float *centre)
{
    float sum = 0;
    each_dimension(i, slice.dimensions) sum +=
        (learning->places[i][row] - centre[i]) * (learning->places[i][row] - centre[i]);
    return sum;
}

static void find_centre(const struct learning *learning, struct slice slice, float *centre)
{
    each_dimension(i, slice.dimensions)
    {
        double sum = 0;
        for (size_t k = 0; k < slice.count; k++)
            sum += learning->places[i][slice.rows[k]];
        centre[i] = (float)(sum / (double)slice.count);
    }
}

static struct slice part_of(struct slice slice, size_t from, size_t end)
{
    return (struct slice){slice.rows + from, end - from, slice.dimensions};
}

/* Two-means. Puts the first cluster's rows first, and returns how many they are. */
static size_t cluster(struct learning *learning, struct slice slice)
{
    float centres[2][DIMENSIONS_MAX];
    size_t start = seeded_below(&learning->seed, slice.count);
    find_centre(learning, part_of(slice, start, start + 1), centres[0]);
    find_centre(learning, slice, centres[1]);
    size_t first = 0;
    for (int round = 0; round < CLUSTERING_ROUNDS; round++) {
        first = 0;
        for (size_t i = 0; i < slice.count; i++) {
            uint32_t row = slice.rows[i];
            if (distance(learning, slice, row, centres[0]) >=
                distance(learning, slice, row, centres[1]))
                continue;
            slice.rows[i] = slice.rows[first];
            slice.rows[first++] = row;
        }
        if (first == 0 || first == slice.count)
            return slice.count / 2;
        find_centre(learning, part_of(slice, 0, first), centres[0]);
        find_centre(learning, part_of(slice, first, slice.count), centres[1]);
    }
    return first;
}

static void learn_product(struct learning *learning, struct slice slice, float share, int depth);

static void learn_sum(struct learning *learning, struct slice slice, int depth)
{
    struct spn *spn = learning->spn;
    size_t at = spn->nodes.count;
    vec_push(&spn->nodes, (struct node){NODE_SUM, 1});
    size_t first = cluster(learning, slice);
    float share = (float)first / (float)slice.count;
    learn_product(learning, part_of(slice, 0, first), share, depth + 1);
    learn_product(learning, part_of(slice, first, slice.count), 1 - share, depth + 1);
    spn->nodes.items[at].end = (uint32_t)spn->nodes.count;
}

/* A group's sum changes the places of its own dimensions alone, so the others' stay right. */
static void learn_product(struct learning *learning, struct slice slice, float share, int depth)
{
    struct spn *spn = learning->spn;
    size_t at = spn->nodes.count;
    vec_push(&spn->nodes, (struct node){NODE_PRODUCT, share});
    bool is_last = slice.count < CLUSTER_ROWS_MIN || depth >= DEPTH_MAX;
    each_dimension(i, is_last ? 0 : slice.dimensions) find_places(learning, slice, i);
    while (slice.dimensions != 0) {
        uint32_t group =
            is_last ? slice.dimensions & -slice.dimensions : first_group(learning, slice);
        if (__builtin_popcount(group) == 1)
            learn_histogram(learning, slice, (size_t)__builtin_ctz(group));
        else
            learn_sum(learning, (struct slice){slice.rows, slice.count, group}, depth);
        slice.dimensions &= ~group;
    }
    spn->nodes.items[at].end = (uint32_t)spn->nodes.count;
}

struct spn *spn_learn(const struct points *sample, size_t dimensions, bool independent)
{
    ASSERT(sample->count > 0);
    OWNED(arena_free) struct arena arena = {0};
    struct learning learning = {mem_zeroed(sizeof(struct spn))};
    learning.spn->dimensions = dimensions;
    learning.sorted = arena_alloc(&arena, sample->count * sizeof(uint64_t));
    for (size_t i = 0; i < dimensions; i++) {
        learning.ranks[i] = arena_alloc(&arena, sample->count * sizeof(uint32_t));
        learning.places[i] = arena_alloc(&arena, sample->count * sizeof(float));
        rank_sample(&learning, sample, i);
    }
    struct slice all = {arena_alloc(&arena, sample->count * sizeof(uint32_t)), sample->count,
                        (1U << dimensions) - 1};
    for (size_t row = 0; row < all.count; row++)
        all.rows[row] = (uint32_t)row;
    learn_product(&learning, all, 1, independent ? DEPTH_MAX : 0);
    return learning.spn;
}

void spn_free(struct spn **spn)
{
    if (*spn == NULL)
        return;
    for (size_t i = 0; i < DIMENSIONS_MAX; i++)
        vec_free(&(*spn)->values[i]);
    vec_free(&(*spn)->nodes);
    vec_free(&(*spn)->buckets);
    free(*spn);
    *spn = NULL;
}

/* `to` is not included. */
struct rank_range {
    uint32_t from;
    uint32_t to;
};

static double histogram_share(const struct spn *spn, const struct node *node,
                              struct rank_range range)
{
    if (range.from == 0 && range.to == spn->values[node->dimension].count)
        return 1;
    double share = 0;
    for (size_t i = 0; i < node->buckets; i++) {
        const struct bucket *bucket = &spn->buckets.items[node->first_bucket + i];
        uint32_t from = MAX(range.from, bucket->first);
        uint32_t to = MIN(range.to, bucket->last + 1);
        if (from < to)
            share += (double)bucket->share * (to - from) / (bucket->last + 1 - bucket->first);
    }
    return share;
}

static double evaluate(const struct spn *spn, size_t at, const struct rank_range *ranges)
{
    const struct node *node = &spn->nodes.items[at];
    if (node->kind == NODE_HISTOGRAM)
        return histogram_share(spn, node, ranges[node->dimension]);
    double share = node->kind == NODE_SUM ? 0 : node->share;
    for (size_t child = at + 1; child < node->end; child = spn->nodes.items[child].end) {
        if (node->kind == NODE_SUM)
            share += evaluate(spn, child, ranges);
        else if (share > 0)
            share *= evaluate(spn, child, ranges);
    }
    return share;
}

double spn_estimate(const struct spn *spn, const struct box *box)
{
    struct rank_range ranges[DIMENSIONS_MAX];
    for (size_t i = 0; i < spn->dimensions; i++)
        ranges[i] =
            (struct rank_range){rank_of(spn, i, box->low[i]),
                                box->high[i] == AT_NULL ? (uint32_t)spn->values[i].count
                                                        : rank_of(spn, i, box->high[i] + 1)};
    return evaluate(spn, 0, ranges);
}

size_t spn_bytes(const struct spn *spn)
{
    return spn->nodes.count * sizeof(struct node) + spn->buckets.count * sizeof(struct bucket);
}
