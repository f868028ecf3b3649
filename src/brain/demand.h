/* A table's workload, bound to its schema: the space that it filters by, each query as a test of
 * extents in that space, and the cuts that its predicates suggest. */
#pragma once

#include "brain/space.h"
#include "format/filter.h"
#include "table/query_log.h"

struct test {
    enum {
        TEST_ALWAYS,
        TEST_NEVER,
        TEST_RANGE, /* from AT_NULL to AT_NULL it asks for NULL */
        TEST_BOTH,
        TEST_EITHER,
    } kind;
    size_t dimension;
    coordinate low;
    coordinate high;
    const struct test *left;
    const struct test *right;
};

/* Parts the rows below `at` from the rest. */
struct cut {
    size_t dimension;
    coordinate at;
    const char *comparison; /* for people, with `literal` */
    struct view literal;
};

struct demand_query {
    const struct filter *filter;
    const struct test *test;
    double weight;
};

struct demand {
    struct space space;
    VEC(struct demand_query) queries;
    VEC(struct cut) cuts; /* in order of dimension and place, each once */
    double weight;
    struct arena arena;
};

/* `out` borrows from the schema. Declared queries come from engines that skip by bounds alone, so
 * their comparisons of two columns are left out. */
void demand_init(struct demand *out, const struct workload *workload, const struct schema *schema);
void demand_free(struct demand *demand);

bool test_may_pass(const struct test *test, const struct extents *extents);
/* The weight of the queries that would read rows with these extents, or this file. */
double demand_on_extents(const struct demand *demand, const struct extents *extents);
double demand_on_file(const struct demand *demand, const struct partition_facts *facts,
                      const struct data_file *file);
/* Appends it in SQL's words. */
void cut_describe(const struct cut *cut, const struct space *space, struct buf *out);
