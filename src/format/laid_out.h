/* The names of files that are leaves of a query tree: laid-UUID[.FACT]....parquet.
 *
 * Bounds say little about `a < b`, and Iceberg has no place for more. So a fact such as `12ge13`
 * says how two field ids compare in every row that has both, and `12null13` that none has. It is
 * true of the file's bytes, and so it survives rollbacks, clones and other engines' commits.
 */
#pragma once

#include "format/data_file.h"

#define LAID_OUT_PREFIX "laid-"

/* Sets of these say how two columns compare. */
enum ordering {
    ORDER_LESS = 1,
    ORDER_EQUAL = 2,
    ORDER_GREATER = 4,
    ORDER_ANY = 7,
};

/* The same with the two sides swapped. */
static inline unsigned orderings_mirror(unsigned set)
{
    return (set & ORDER_EQUAL) | (set & ORDER_LESS) << 2 | (set & ORDER_GREATER) >> 2;
}

bool data_file_is_laid_out(const struct data_file *file);
/* Appends a fact to a name, if there is anything to say. */
void laid_out_put_fact(struct buf *name, int32_t left_id, int32_t right_id, unsigned orderings);
/* The orderings that the file's rows may have. */
unsigned laid_out_orderings(const struct data_file *file, int32_t left_id, int32_t right_id);
