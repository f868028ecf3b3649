/* What StreamLake keeps in PostgreSQL, and the statements that work on it. */
#pragma once

#include "meta/postgres_link.h"

/* (key): its value, or no row. */
#define CALL_GET "get"
/* (writer, number, keys, required values, new values): an enum commit_outcome, in one byte. Keys
 * are in order. For a value, NULL is "any" or "unchanged", and empty is "absent". */
#define CALL_COMMIT "commit"
/* (writer, number): whether that commit was applied. If it was not, it never will be. */
#define CALL_SETTLE "settle"
/* (writer, number): a row, if the database has heard of that commit. */
#define CALL_RECALL "recall"

enum commit_outcome {
    COMMIT_APPLIED = 'a',
    COMMIT_CONFLICT = 'c',
    COMMIT_VOID = 'v', /* it came after its settlement, so nobody waits for this answer */
};

/* Creates what is missing. */
MUST_USE enum status postgres_install(struct link *link, struct error *err);
/* Readies a new connection for the calls above, unless its commits would not be durable. */
MUST_USE enum status postgres_start_session(struct link *link, struct error *err);
