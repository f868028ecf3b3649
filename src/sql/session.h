/* Runs statements here, over the files that the server plans for them. */
#pragma once

#include "client/api.h"
#include "sql/duckdb.h"

struct session {
    struct api *api;
    void (*warn)(const char *table, const char *warning);
    struct duckdb *db;
    char *space;           /* of names that have none */
    bool has_memory_limit; /* the user has set one */
    bool is_confined;      /* see confine.h */
};

/* Where a statement's result goes. Each callback gets the context of `rows`. */
struct session_output {
    bool as_json; /* each of the rows is one cell that holds a JSON object */
    struct result_sink rows;
    /* A result that we make ourselves. `columns` is ended by NULL. */
    void (*objects)(void *context, const json_t *objects, const char *const *columns);
    /* Lines for people, after a result. NULL if they are not wanted. */
    void (*drawing)(void *context, struct view lines);
};

/* Start one with `api` and `warn`. Close it even after a failure. */
MUST_USE enum status session_open(struct session *session, struct error *err);
void session_close(struct session *session);
/* Makes it the namespace of names that have none. Not within a job's transaction. */
MUST_USE enum status session_use(struct session *session, const char *space, struct error *err);
/* A statement that loses a race to commit is run again. duckdb_cancel stops it. */
MUST_USE enum status session_run(struct session *session, struct view statement,
                                 const struct session_output *output, struct error *err);

struct source;
typedef void session_inspector(void *context, const struct source *source);
/* Shows each table that a query would read, with its filter. Nothing is read or planned. */
MUST_USE enum status session_inspect(struct session *session, struct view query,
                                     session_inspector *inspect, void *context, struct error *err);
