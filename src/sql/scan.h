/* The SQL that stands in for a table: a query over the files of the server's plan, with the rows
 * that delete files name left out. */
#pragma once

#include "format/schema.h"

/* A row's place: its file's index in the plan, and its position there. */
#define PLACE_FILE "_streamlake_file"
#define PLACE_ROW "_streamlake_position"
#define PLACE PLACE_FILE ", " PLACE_ROW

typedef VEC(size_t) file_indexes;

struct scan {
    const json_t *plan;
    const struct schema *schema; /* of the result */
    bool with_places;            /* two more columns */
    bool may_lack_ids;           /* the table has a name mapping */
    bool with_former;            /* for erasure: see scan_former.h */
};

/* `about` is the admin API's description of the table. */
bool scan_has_name_mapping(const json_t *about);

/* Appends a query over these data files. */
MUST_USE enum status scan_put(struct scan scan, const file_indexes *files, struct buf *out,
                              struct error *err);

/* The same over the plan's "files" or "delete-files", with no row left out. */
MUST_USE enum status scan_put_stored(struct scan scan, const char *kind, const file_indexes *files,
                                     struct buf *out, struct error *err);
/* These append the lists of the files' paths and of their indexes. */
void scan_put_paths(const json_t *listed, const file_indexes *files, struct buf *out);
void scan_put_indexes(const file_indexes *files, struct buf *out);
/* The schema that a file of the plan was written with. Free it even on failure. */
MUST_USE enum status scan_stored_schema(const json_t *plan, int64_t id, struct schema *out,
                                        struct error *err);
