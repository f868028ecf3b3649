/* The rows that position and equality delete files remove. */
#pragma once

#include "sql/scan.h"

/* Appends a query for their places. Each of these data files has a delete file that applies. */
MUST_USE enum status deletes_put(struct scan scan, const file_indexes *files, struct buf *out,
                                 struct error *err);
