/* One value of any type in a batch of DuckDB's, and its JSON. DuckDB's own to_json would spell
 * times unlike RFC 3339, round decimals, and write a NaN that no parser takes. */
#pragma once

#include "sql/duckdb.h"

struct cell {
    const struct ArrowSchema *type;
    const struct ArrowArray *array;
    int64_t index; /* with the array's offset added */
};

/* A row is a struct. */
typedef enum status row_visit(void *context, struct cell row, struct error *err);

MUST_USE enum status cells_query(struct duckdb *db, const char *sql, row_visit *visit,
                                 void *context, struct error *err);

size_t cell_member_count(struct cell parent);
struct cell cell_member(struct cell parent, size_t position);
const char *cell_name(struct cell cell);
bool cell_is_null(struct cell cell);
/* Of an integer, or a time in its own unit. */
int64_t cell_integer(struct cell cell);
/* Null for NULL, and for anything but a string or a blob. */
struct view cell_bytes(struct cell cell);

/* The items of a list, or the entries of a map. */
struct cell_range {
    struct cell next;
    int64_t left;
};

struct cell_range cell_items(struct cell list);
bool cell_next(struct cell_range *range, struct cell *out);

enum null_members {
    NULLS_WRITTEN,
    NULLS_LEFT_OUT,
};

/* Binary is written in base64, and NaN and infinities as strings. */
void cell_put_json(struct cell cell, enum null_members nulls, struct buf *out);
/* Appends to an open object, with a comma unless it is the first. */
void cell_put_member(struct cell cell, enum null_members nulls, struct buf *out);
/* Bytes as they are, and anything else as its JSON with no quotes around it. */
void cell_put_plain(struct cell cell, struct buf *out);

void put_json_string(struct view text, struct buf *out);
void put_base64(struct view bytes, struct buf *out);
/* A decimal, with every digit of its scale. */
void put_unscaled(__int128 unscaled, long scale, struct buf *out);
