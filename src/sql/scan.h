/* The SQL that stands in for a table. */
#pragma once

#include "base/json.h"

/* Appends a query with the schema's columns and no rows. */
MUST_USE enum status scan_put_empty(const json_t *schema, struct buf *out, struct error *err);
/* Appends a query over the files of the server's plan. */
MUST_USE enum status scan_put_files(const json_t *plan, struct buf *out, struct error *err);
