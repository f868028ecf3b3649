/* The metadata store of a cluster: a table in PostgreSQL, which many processes share.
 *
 * Every call ends within seconds, with ERR_UNAVAILABLE while the server is away. A commit whose
 * reply is lost is looked up, and is of unknown outcome only if that fails too. It may then have
 * been applied; if it was not, it is made void before any later call of this process does its work.
 */
#pragma once

#include "meta/meta.h"

/* `url` is libpq's. The tables are created if they are missing. No error holds the password. */
MUST_USE enum status postgres_open(const char *url, struct meta **out, struct error *err);
