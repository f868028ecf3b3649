/* Runs SELECT statements here, over the files that the server plans for them. */
#pragma once

#include "client/api.h"
#include "sql/duckdb.h"

struct session {
    struct api *api;
    struct duckdb *db;
    void (*warn)(const char *table, const char *warning);
};

/* Start one with `api` and `warn`. Close it even after a failure. */
MUST_USE enum status session_open(struct session *session, struct error *err);
void session_close(struct session *session);
/* With `as_json`, each row is one cell that holds a JSON object. */
MUST_USE enum status session_run(struct session *session, struct view statement, bool as_json,
                                 const struct result_sink *sink, struct error *err);
