/* One connection to PostgreSQL, on which no wait is endless. One thread uses it at a time. */
#pragma once

#include "base/buffer.h"

#include <libpq-fe.h>

enum {
    LINK_PATIENCE_MS = 4000, /* for the reply to a small request */
    LINK_PARAMETERS_MAX = 5
};

/* A zeroed link is closed. Any failure closes it, so that no late reply meets the next request. */
struct link {
    PGconn *connection;
    bool owes_reply; /* to link_post */
    bool timed_out;  /* the last failure was silence */
    bool refused;    /* the last failure was the server's word that it had undone the request */
};

/* A statement that link_prepare has named. Parameters and results are binary. */
struct link_call {
    const char *name;
    int count;
    struct view parameters[LINK_PARAMETERS_MAX];
    int64_t extra_ms; /* of patience */
};

MUST_USE enum status link_check_url(const char *url, struct error *err);
MUST_USE enum status link_open(struct link *link, const char *url, struct error *err);
/* Whether it is open, as far as can be told without a round trip. */
bool link_is_open(struct link *link);
void link_close(struct link *link);

MUST_USE enum status link_prepare(struct link *link, const char *name, const char *statement,
                                  struct error *err);
/* These two replace `*out` with the last statement's result. */
MUST_USE enum status link_run(struct link *link, const char *statements, PGresult **out,
                              struct error *err);
MUST_USE enum status link_call(struct link *link, const struct link_call *call, PGresult **out,
                               struct error *err);
/* Sends a statement, and leaves its reply for the link's next user to skip. */
void link_post(struct link *link, const char *statement);

struct view result_field(const PGresult *result, int row, int column);
void result_free(PGresult **result);
