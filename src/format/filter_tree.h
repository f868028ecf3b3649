/* The inside of a bound filter, for those that learn from it. */
#pragma once

#include "format/filter.h"
#include "format/laid_out.h"

/* Each of a pair is the other's negation. */
enum operation {
    OP_AND,
    OP_OR,
    OP_TRUE,
    OP_FALSE,
    OP_IS_NULL,
    OP_NOT_NULL,
    OP_IS_NAN,
    OP_NOT_NAN,
    OP_LT,
    OP_GT_EQ,
    OP_GT,
    OP_LT_EQ,
    OP_EQ,
    OP_NOT_EQ,
    OP_IN,
    OP_NOT_IN,
    OP_STARTS_WITH,
    OP_NOT_STARTS_WITH,
    OP_UNKNOWN,
};

/* With its columns looked up and no NOT left. Its depth is bounded by jansson's. */
struct filter {
    enum operation operation;
    const struct filter *left;
    const struct filter *right;
    int32_t field_id;
    int32_t other_id; /* of the column that stands in place of a literal, or 0 */
    enum field_type type;
    struct view *items; /* the literals */
    size_t count;
};

/* The orderings of its two sides that satisfy a comparison. */
unsigned operation_orderings(enum operation operation);
