/* What a topic's settings declare about its table: columns, the time column, and partitioning. */
#pragma once

#include "format/type_syntax.h"

enum {
    DECLARED_DEPTH_MAX = 32,
    DECLARED_LISTS_MAX = 12,
    DECLARED_NAME_MAX_BYTES = 1024,
};

/* Start one zeroed, and read its parts in the order below. */
struct declared {
    struct schema columns; /* the time column too, unless it is one of ours; their ids are 0 */
    struct path time_column;
    VEC(struct transform_call) partitioning;
    struct arena arena;
};

/* A NULL text stands for the default. */
MUST_USE enum status declared_read_columns(struct declared *declared, const char *text,
                                           struct error *err);
MUST_USE enum status declared_read_time(struct declared *declared, const char *text,
                                        enum json_form form, struct error *err);
MUST_USE enum status declared_read_partitioning(struct declared *declared, const char *text,
                                                struct error *err);
/* Whether the partitioning suits the columns that are declared. */
MUST_USE enum status declared_check(const struct declared *declared, struct error *err);
/* Appends the partitioning in one spelling, which reads back. */
void declared_put_partitioning(const struct declared *declared, struct buf *out);
void declared_free(struct declared *declared);
