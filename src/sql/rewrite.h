/* Rewrites the names in a statement that DuckDB could not resolve as they are typed. */
#pragma once

#include "sql/job.h"

typedef VEC(FILE *) spooled_files;

/* In what the job's parser has left: a table at a past snapshot becomes a source of its own, and a
 * nested namespace becomes one quoted name. */
MUST_USE enum status rewrite_tables(struct job *job, struct error *err);

/* A statement is bound more than once, and may be run again, so each pipe that it reads, such as
 * /dev/stdin, is first copied to a file. Close the files even after a failure. */
MUST_USE enum status rewrite_pipes(struct view statement, struct buf *out, spooled_files *files,
                                   struct error *err);
void spooled_files_close(spooled_files *files);
