/* Finds an erasure's rows in the files of one listing.
 *
 * 1. A row that the table shows is found only if it matches as a query would read it.
 * 2. Any other is found if it matches, with its former columns, or is a form of a record that goes.
 * 3. A file that may have a match which these rules miss is listed as unreached.
 */
#pragma once

#include "base/map.h"
#include "sql/duckdb.h"
#include "sql/scan.h"

/* What tells a record from all others, even from those of an earlier topic of its name. */
#define IDENTITY "_kafka_partition, _kafka_offset, _ingested"
/* Temporary tables. The caller makes the first, and each search adds to it. */
#define RECORDS "_streamlake_records" /* the identities of the records that go */
#define FOUND "_streamlake_found"     /* the places of the rows that match */
#define EARLIER "_streamlake_earlier" /* and those of their other forms */

struct search {
    struct duckdb *db;
    const json_t *plan;
    const struct schema *schema;
    const char *table;
    const char *condition;
    json_t *unreached; /* an array, to append sentences to */
};

/* Passes over the files whose paths are in `searched`. */
MUST_USE enum status search_files(const struct search *search, const struct map *searched,
                                  struct error *err);
/* Appends "FROM" these files of the plan, under the table's name. */
MUST_USE enum status search_put_from(const struct search *search, const file_indexes *files,
                                     bool with_former, struct buf *sql, struct error *err);
