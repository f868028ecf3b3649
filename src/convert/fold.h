/* Computes a column from the columns of one key, which it replaces. No value changes its meaning.
 */
#pragma once

#include "convert/inference.h"
#include "format/column.h"

/* The fields are members of one struct, in an indexed schema. */
struct fold {
    const struct field *target;
    struct {
        const struct field **items;
        size_t count;
        size_t capacity;
    } sources;                     /* the primary first */
    const struct inference *names; /* which knows the keys of a struct's members */
    const struct field *failed;    /* the source that had a value which does not convert */
};

/* Whether the two are nested alike, or the source is a flat struct and the target a map. */
bool fold_can_take(const struct field *target, const struct field *source);
/* Replaces the contents of the target's columns. ERR_INVALID names a value that it cannot hold. */
MUST_USE enum status fold_columns(struct fold *fold, struct columns *columns, size_t rows,
                                  struct error *err);
