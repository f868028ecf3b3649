/* 1. Each kind of call has connections of its own, and its callers get them in turn. So neither
 *    long scans nor commits that wait for locks starve anything else, and a visitor can read.
 * 2. A new connection is used only if its database remembers this process's last commit. One that
 *    was emptied, restored or replaced by a lagging standby would make live data look like garbage.
 */
#include "meta/postgres_pool.h"

#include "base/clock.h"
#include "base/random.h"
#include "base/thread.h"
#include "meta/postgres_schema.h"

enum {
    SESSIONS_MAX = 20
};

/* Lane n has the sessions from lane_starts[n] up to lane_starts[n + 1]. */
static const int lane_starts[LANES + 1] = {0, 7, 11, 16, 18, SESSIONS_MAX};

struct waiter {
    pthread_cond_t served;
    struct pg_session *session;
};

struct pg_pool {
    char *url;
    pthread_mutex_t lock; /* guards the rest, but for sessions that are taken */
    struct pg_session all[SESSIONS_MAX];
    VEC(struct waiter *) queues[LANES];
    struct ticket confirmed;
    VEC(struct ticket) doubts;
};

static _Thread_local int scans_under_way;

struct link_call ticket_call(const char *name, struct ticket ticket, uint8_t bytes[16])
{
    store_u64(bytes, ticket.writer);
    store_u64(bytes + 8, ticket.number);
    return (struct link_call){name, 2, {view_of(bytes, 8), view_of(bytes + 8, 8)}};
}

static enum status call_with(struct link *link, const char *name, struct ticket ticket,
                             PGresult **out, struct error *err)
{
    uint8_t bytes[16];
    struct link_call call = ticket_call(name, ticket, bytes);
    return link_call(link, &call, out, err);
}

static enum status check_memory(struct pg_session *session, struct error *err)
{
    struct ticket confirmed;
    {
        LOCKED(&session->pool->lock);
        confirmed = session->pool->confirmed;
    }
    OWNED(result_free) PGresult *result = NULL;
    TRY(call_with(&session->link, CALL_RECALL, confirmed, &result, err));
    if (PQntuples(result) == 0)
        return error_set(err, ERR_UNAVAILABLE,
                         "PostgreSQL has lost commits that it acknowledged: see docs/backup.md");
    return OK;
}

static void close_idle(struct pg_pool *pool)
{
    for (int i = 0; i < SESSIONS_MAX; i++)
        if (!pool->all[i].taken)
            link_close(&pool->all[i].link);
}

/* What silenced one connection has probably silenced all, and each would take as long to show it.
 */
static void heed_time_out(struct pg_session *session)
{
    if (!session->link.timed_out)
        return;
    session->link.timed_out = false;
    LOCKED(&session->pool->lock);
    close_idle(session->pool);
}

static enum status reconnect(struct pg_session *session, struct error *err)
{
    heed_time_out(session);
    TRY(link_open(&session->link, session->pool->url, err));
    if (postgres_start_session(&session->link, err) == OK && check_memory(session, err) == OK)
        return OK;
    link_close(&session->link);
    return err->code = ERR_UNAVAILABLE;
}

static enum status settle(struct link *link, struct ticket ticket, bool *applied, struct error *err)
{
    OWNED(result_free) PGresult *result = NULL;
    TRY(call_with(link, CALL_SETTLE, ticket, &result, err));
    *applied = view_is(result_field(result, 0, 0), "\1");
    return OK;
}

/* Drops `settled` from the doubts, and replaces it with another if there is one. */
static bool next_doubt(struct pg_pool *pool, struct ticket *settled)
{
    LOCKED(&pool->lock);
    if (pool->doubts.count > 0 && memcmp(pool->doubts.items, settled, sizeof *settled) == 0)
        vec_remove(&pool->doubts, 0, 1);
    if (pool->doubts.count > 0)
        *settled = pool->doubts.items[0];
    return pool->doubts.count > 0;
}

static struct pg_session *await_turn(struct pg_pool *pool, enum lane lane)
{
    struct waiter waiter = {PTHREAD_COND_INITIALIZER};
    int64_t deadline_ms = steady_ms() + LINK_PATIENCE_MS;
    vec_push(&pool->queues[lane], &waiter);
    while (waiter.session == NULL && cond_wait_until(&waiter.served, &pool->lock, deadline_ms))
        continue;
    for (size_t i = 0; waiter.session == NULL && i < pool->queues[lane].count; i++)
        if (pool->queues[lane].items[i] == &waiter)
            vec_remove(&pool->queues[lane], i, 1);
    return waiter.session;
}

static struct pg_session *reserve(struct pg_pool *pool, enum lane lane)
{
    LOCKED(&pool->lock);
    for (int i = lane_starts[lane]; i < lane_starts[lane + 1]; i++) {
        if (!pool->all[i].taken) {
            pool->all[i].taken = true;
            pool->all[i].lane = lane;
            return &pool->all[i];
        }
    }
    return await_turn(pool, lane);
}

enum status pg_session_take(struct pg_pool *pool, enum lane lane, struct pg_session **out,
                            struct error *err)
{
    if (lane == LANE_SCANS)
        lane = MIN(LANE_SCANS + scans_under_way, LANE_DEEPER_SCANS);
    struct pg_session *session = *out = reserve(pool, lane);
    if (session == NULL)
        return error_set(err, ERR_UNAVAILABLE, "PostgreSQL: every connection is busy");
    scans_under_way += lane >= LANE_SCANS;
    if (!link_is_open(&session->link))
        TRY(reconnect(session, err));
    bool applied;
    for (struct ticket doubt = {0}; next_doubt(pool, &doubt);)
        TRY(settle(&session->link, doubt, &applied, err));
    return OK;
}

void pg_session_give_back(struct pg_session **session)
{
    if (*session == NULL)
        return;
    struct pg_pool *pool = (*session)->pool;
    heed_time_out(*session);
    enum lane lane = (*session)->lane;
    scans_under_way -= lane >= LANE_SCANS;
    LOCKED(&pool->lock);
    (*session)->taken = pool->queues[lane].count > 0;
    if ((*session)->taken) {
        pool->queues[lane].items[0]->session = *session;
        pthread_cond_signal(&pool->queues[lane].items[0]->served);
        vec_remove(&pool->queues[lane], 0, 1);
    }
    *session = NULL;
}

void pg_session_confirm(struct pg_session *session)
{
    LOCKED(&session->pool->lock);
    session->pool->confirmed = session->ticket;
}

enum status pg_session_resolve(struct pg_session *session, bool *applied, struct error *err)
{
    if (reconnect(session, err) == OK &&
        settle(&session->link, session->ticket, applied, err) == OK)
        return OK;
    LOCKED(&session->pool->lock);
    vec_push(&session->pool->doubts, session->ticket);
    return err->code = ERR_UNKNOWN_OUTCOME;
}

/* Leaves a first mark in the database, for later connections to look for. */
static enum status introduce(struct pg_session *session, struct error *err)
{
    bool applied;
    TRY(link_check_url(session->pool->url, err));
    TRY(link_open(&session->link, session->pool->url, err));
    TRY(postgres_install(&session->link, err));
    TRY(postgres_start_session(&session->link, err));
    TRY(settle(&session->link, session->ticket, &applied, err));
    pg_session_confirm(session);
    return OK;
}

enum status pg_pool_open(const char *url, struct pg_pool **out, struct error *err)
{
    struct pg_pool *pool = mem_zeroed(sizeof *pool);
    pool->url = mem_text(url);
    pthread_mutex_init(&pool->lock, NULL);
    for (int i = 0; i < SESSIONS_MAX; i++)
        pool->all[i] = (struct pg_session){.pool = pool, .ticket = {random_u64(), 1}};
    if (introduce(pool->all, err) != OK) {
        pg_pool_close(pool);
        return err->code;
    }
    *out = pool;
    return OK;
}

void pg_pool_close(struct pg_pool *pool)
{
    close_idle(pool);
    for (int lane = 0; lane < LANES; lane++)
        vec_free(&pool->queues[lane]);
    vec_free(&pool->doubts);
    free(pool->url);
    free(pool);
}
