/* What UPDATE, DELETE and MERGE share. Each becomes one query for its changes, which is run once,
 * so that a condition such as random() < 0.5 means one thing. A change is the place of a row that
 * goes (null for a new row), whether a row is written, and that row's columns. The files that lose
 * rows are then written again without them. */
#pragma once

#include "sql/sources.h"

struct change {
    struct job *job;
    struct source *target;
    const char *alias; /* the target's, unquoted */
    const char *from;  /* the target, for a FROM clause */
    const char *place; /* the two columns, for a SELECT */
};

/* An expression for each column of the target. */
struct row_values {
    const char **items;
    size_t count;
};

/* Parses the target's name and alias, which ends before one of `next`. */
MUST_USE enum status change_open(struct job *job, const char *const *next, struct change *out,
                                 struct error *err);
/* A row of the target as it is, or with `is_new` of nulls. */
struct row_values change_row(const struct change *change, bool is_new);
/* Parses a column of the target, and gives its index. */
MUST_USE enum status change_parse_column(const struct change *change, size_t *out,
                                         struct error *err);
/* Parses an expression, or DEFAULT, up to a comma or one of the words that end a clause. */
MUST_USE enum status change_parse_value(const struct change *change, const char **out,
                                        struct error *err);
/* Parses what follows SET. */
MUST_USE enum status change_parse_assignments(const struct change *change, struct row_values *row,
                                              struct error *err);
/* A struct for unnest() to spread into a change's other columns. */
const char *change_pack(const struct change *change, bool is_written, struct row_values row);
/* Runs the query for the changes, and commits them. Without `writes_rows` it gives only places. */
MUST_USE enum status change_apply(const struct change *change, const char *query, bool writes_rows,
                                  struct error *err);
