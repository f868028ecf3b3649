/* The columns that a workload filters by, as the dimensions of a space in which rows are points.
 *
 * Every value has a coordinate that sorts as it does. Long strings that start alike share one, as
 * they do in Iceberg's bounds. A dimension may also be how two columns compare.
 */
#pragma once

#include "format/parquet.h"

__extension__ typedef unsigned __int128 coordinate;

#define AT_NULL (~(coordinate)0)
#define AT_NAN (AT_NULL - 1) /* which SQL sorts above every number */

enum {
    DIMENSIONS_MAX = 16,
    SAMPLE_ROWS = 32768,
};

struct dimension {
    const struct field *field;
    const struct field *other; /* if set, the coordinates are 0, 1 and 2 for <, = and > */
};

struct space {
    struct dimension items[DIMENSIONS_MAX];
    size_t count;
};

/* Both ends are included. */
struct box {
    coordinate low[DIMENSIONS_MAX];
    coordinate high[DIMENSIONS_MAX];
};

/* What a file's statistics would say about some rows. NULL counts only in `nulls`. */
struct extents {
    struct box box;
    uint32_t nulls; /* a bit for each dimension */
};

/* Rows, as an array of coordinates for each dimension. A zeroed one is empty. */
struct points {
    VEC(coordinate) along[DIMENSIONS_MAX];
    size_t count;
};

/* `value` is in the form that bounds have. */
coordinate coordinate_of(enum field_type type, struct view value);

struct box box_everything(void);
struct extents extents_empty(void);
void extents_join(struct extents *extents, const struct extents *other, size_t dimensions);

static inline void extents_add(struct extents *extents, const struct points *points, size_t row,
                               size_t dimensions)
{
    for (size_t i = 0; i < dimensions; i++) {
        coordinate at = points->along[i].items[row];
        if (at == AT_NULL) {
            extents->nulls |= 1U << i;
        } else {
            extents->box.low[i] = MIN(extents->box.low[i], at);
            extents->box.high[i] = MAX(extents->box.high[i], at);
        }
    }
}

/* `first_row` is the place in the file of the first of `points`. */
typedef enum status points_visit(void *context, const struct points *points, size_t first_row,
                                 struct error *err);

/* Reads a file from its start, only the columns that it needs. `schema` is the file's. */
MUST_USE enum status space_read(const struct space *space, struct parquet_reader *reader,
                                const struct schema *schema, points_visit *visit, void *context,
                                struct error *err);

/* Takes one row at random from each run of `stride`, so that no part of a table is missed. */
struct sampler {
    size_t dimensions;
    size_t stride;
    uint64_t seed;
    size_t seen;
    size_t next; /* the row that it waits for */
    struct points sample;
};

struct sampler sampler_start(const struct space *space, size_t all_rows);
/* A points_visit for a sampler. */
enum status sampler_visit(void *sampler, const struct points *points, size_t first_row,
                          struct error *err);
void sampler_free(struct sampler *sampler);
