/* Keeps a session to the server's tables, for SQL from people who have no rights on this machine.
 *
 * 1. DuckDB opens no local file, and on S3 only the given folders. Its settings are locked.
 * 2. Our own statements open no file that the user names, and there is no COPY or SET.
 * 3. A query names no object, and calls only the table functions that compute rows from their
 *    arguments.
 * 4. DuckDB and our parser agree on what in a statement is a string or a comment.
 */
#pragma once

#include "sql/session.h"

/* `folders` is an array of s3:// prefixes. There is no way back. */
MUST_USE enum status confine_session(struct session *session, const json_t *folders,
                                     int64_t memory_bytes, struct error *err);
MUST_USE enum status confine_check_text(struct view statement, struct error *err);
/* `tree` is DuckDB's syntax tree of a query. */
MUST_USE enum status confine_check_tree(const json_t *tree, struct error *err);
