/* One attempt at one statement. It runs in a DuckDB transaction that is rolled back at the end, so
 * its tables and views vanish, and now() is the same throughout. */
#pragma once

#include "base/memory.h"
#include "format/parser.h"
#include "sql/session.h"

#include <stdio.h>

struct source;

struct job {
    struct session *session;
    const struct session_output *output;
    struct arena arena;
    struct parser parser;
    const char *with; /* the WITH clause before a change, or "" */
    bool explains;
    bool analyzes;
    bool lost_race; /* nothing was committed, and another attempt may succeed */
    json_t *kept;
    const json_t *listing; /* of the tables, once it is needed */
    VEC(struct source *) sources;
};

#define COLUMNS PHRASES

/* Takes over a reference, and holds it until the job ends. */
json_t *job_keep(struct job *job, json_t *json);
/* A quoted name and a string literal. */
const char *job_name(struct job *job, const char *name);
const char *job_string(struct job *job, const char *text);

MUST_USE enum status job_execute(struct job *job, const char *sql, struct error *err);
/* `sql` gives one cell of JSON. `*out` is NULL if it is null, or too deep for jansson. */
MUST_USE enum status job_get_json(struct job *job, const char *sql, json_t **out,
                                  struct error *err);
/* The job keeps the reply, which may be NULL if it is not wanted. */
MUST_USE enum status job_send(struct job *job, const struct api_request *request, json_t **reply,
                              struct error *err);
/* The same for a commit: a conflict loses the race, and ERR_UNKNOWN_OUTCOME says that it may have
 * been applied. */
MUST_USE enum status job_commit(struct job *job, const struct api_request *request, json_t **reply,
                                struct error *err);
void job_print(struct job *job, const json_t *objects, const char *const *columns);

const char *scratch_folder(void);
/* A file with no name, in the scratch folder. */
MUST_USE enum status scratch_open(FILE **out, struct error *err);
