/* Turns CSV rows into JSON objects. Every row of every file is surveyed first, and a column is a
 * number, a boolean or a date only if all its values are. What reads in two ways stays text. */
#pragma once

#include "sql/csv_rows.h"

/* Start one zeroed but for the first four members, which may be zero too. */
struct csv_types {
    char decimal_mark;
    const char *date_order; /* "dmy" or "mdy" */
    const char *null_text;
    const json_t *table_fields; /* of the table that the rows go to: its strings stay text */

    struct arena arena;
    VEC(struct csv_columns) files;
    size_t current;
    struct buf readings[2]; /* of one value, by two rivals */
};

/* Before the rows of each file, in both passes. `file` must stay where it is. */
void csv_types_begin(struct csv_types *types, const struct csv_file *file);
void csv_types_survey(struct csv_types *types, const struct csv_row *row);
/* Between the passes. Appends a sentence to a JSON array for each column that stays text
 * against appearances. */
void csv_types_settle(struct csv_types *types, json_t *warnings);
void csv_types_put(const struct csv_types *types, const struct csv_row *row, struct buf *out);
void csv_types_free(struct csv_types *types);
