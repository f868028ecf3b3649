/* A process's connections to PostgreSQL, and what it knows of the commits that it sent on them.
 * Any thread may call it. */
#pragma once

#include "meta/postgres_link.h"

struct pg_pool;

/* A commit's name. A writer sends one commit at a time, with rising numbers. */
struct ticket {
    uint64_t writer;
    uint64_t number;
};

enum lane {
    LANE_COMMITS,
    LANE_GETS,
    LANE_SCANS,
    LANE_INNER_SCANS, /* these two are taken instead by a thread that is in a scan already */
    LANE_DEEPER_SCANS,
    LANES,
};

struct pg_session {
    struct link link;
    struct ticket ticket; /* of its last commit */
    struct pg_pool *pool;
    bool taken;
    enum lane lane;
};

MUST_USE enum status pg_pool_open(const char *url, struct pg_pool **out, struct error *err);
void pg_pool_close(struct pg_pool *pool);

/* Gives a session that is connected, after settling every commit that is in doubt. */
MUST_USE enum status pg_session_take(struct pg_pool *pool, enum lane lane, struct pg_session **out,
                                     struct error *err);
void pg_session_give_back(struct pg_session **session); /* Accepts NULL. */

/* Fills a call's first two parameters, which borrow `bytes`. */
struct link_call ticket_call(const char *name, struct ticket ticket, uint8_t bytes[16]);
/* Notes that the session's last commit was applied. */
void pg_session_confirm(struct pg_session *session);
/* Learns on a new connection what became of the session's last commit. If that fails, the commit
 * is in doubt. */
MUST_USE enum status pg_session_resolve(struct pg_session *session, bool *applied,
                                        struct error *err);
