/* The client's side of `streamlake erase`. The condition stays in this process: the server is told
 * only the places of the rows that match.
 *
 * A round searches the files that are new to it, and then the log from where it last stopped.
 * Records move meanwhile, from the log to files and from file to file, so rounds go on until one
 * finds nothing in the files.
 *
 * A row that matches is all that leads to its record and its earlier forms, so it goes after them.
 */
#pragma once

#include "sql/lookup.h"
#include "sql/session.h"

/* `*receipt` has the counts, and under "unreached" what may still have the records. */
MUST_USE enum status sql_erase(struct session *session, struct table_ref table,
                               const char *condition, bool dry_run, json_t **receipt,
                               struct error *err);
