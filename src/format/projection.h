/* Copies rows from the columns of one schema to those of another, matching fields by id. It widens
 * promoted types, and gives NULL for a field that the source does not have. */
#pragma once

#include "base/arena.h"
#include "format/column.h"

/* A zeroed one can be freed. */
struct projection {
    struct {
        struct route *items;
        size_t count;
    } routes;     /* one for each leaf of the target */
    bool *wanted; /* for each leaf of the source: whether it is needed */
    size_t row;   /* the source's next */
    struct arena arena;
};

/* Both schemas must be indexed. ERR_UNSUPPORTED if Iceberg could not evolve one into the other. */
MUST_USE enum status projection_init(struct projection *projection, const struct schema *from,
                                     const struct schema *to, struct error *err);
void projection_free(struct projection *projection);
/* The caller fills this leaf of the target itself. */
void projection_leave_out(struct projection *projection, size_t leaf);
/* Call it each time the source's columns have new rows. */
void projection_rewind(struct projection *projection);
/* Where some rows go, and how many are there. */
struct projection_target {
    struct columns *columns;
    size_t rows;
};

/* Appends each of the source's next rows to its own target, or skips it if that is NULL. */
MUST_USE enum status projection_scatter(struct projection *projection, const struct columns *from,
                                        size_t rows, struct projection_target *const *targets,
                                        struct error *err);
/* Appends the source's next rows to `to`, which has `to_rows` so far. With no `to`, skips them. */
MUST_USE enum status projection_copy(struct projection *projection, const struct columns *from,
                                     size_t rows, struct columns *to, size_t to_rows,
                                     struct error *err);
