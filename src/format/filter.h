/* Row filters, as in Iceberg's REST API, judged against what is known of a file or a partition.
 *
 * SQL and Iceberg disagree on NULL and NaN in comparisons, so a verdict holds under both. What is
 * not understood may match, and covers nothing.
 *
 * Beyond Iceberg, a comparison may have an "other-term" for its value, which names a second column.
 */
#pragma once

#include "format/partitioning.h"

/* In this order, AND is the lesser of two and OR the greater. */
enum verdict {
    NO_ROWS,
    SOME_ROWS, /* or none, or all: it is not known */
    ALL_ROWS,
};

struct filter;

/* With no `json`, every row matches. */
const struct filter *filter_bind(const json_t *json, const struct schema *schema, bool ignore_case,
                                 struct arena *arena);

/* What a partition says about its rows: an item for each field of its spec. */
struct partition_facts {
    const struct partition_spec *spec;
    struct view values[PARTITION_FIELDS_MAX];
    struct column_stats bounds[PARTITION_FIELDS_MAX];
};

void partition_facts_init(struct partition_facts *facts, const struct partition_spec *spec,
                          struct view partition, struct arena *arena);
/* With no `file`, it judges the whole partition. */
enum verdict filter_judge(const struct filter *filter, const struct partition_facts *facts,
                          const struct data_file *file);

/* Both ends are included, and a null one is open. If either is set, NULL is outside the range. */
struct value_range {
    struct view low;
    struct view high;
};

/* A range that holds a partition field's value for every matching row. */
struct value_range filter_project(const struct filter *filter, const struct partition_field *field,
                                  struct arena *arena);
