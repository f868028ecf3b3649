#include "meta/postgres_link.h"

#include "base/clock.h"
#include "base/memory.h"

#include <errno.h>
#include <poll.h>

enum status link_check_url(const char *url, struct error *err)
{
    /* libpq's own complaint quotes the URL. After a stray @ or /, it would also take part of the
     * password for a host or a port, and name that in later errors. */
    const char *start = strstr(url, "://");
    const char *at = strchr(url, '@');
    bool clear =
        start != NULL &&
        (at == NULL || (at > start && at == strrchr(url, '@') && at < strchrnul(start + 3, '/')));
    PQconninfoOption *options = clear ? PQconninfoParse(url, NULL) : NULL;
    if (options == NULL)
        return error_set(err, ERR_INVALID,
                         "expected postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any "
                         "@, / or %% inside a part written as %%40, %%2F or %%25");
    PQconninfoFree(options);
    return OK;
}

void link_close(struct link *link)
{
    PQfinish(link->connection);
    link->connection = NULL;
    link->owes_reply = false;
}

static enum status fail(struct link *link, enum status code, const char *why, struct error *err)
{
    error_set(err, code, "PostgreSQL: %.*s", (int)strcspn(why, "\n"), why);
    link->refused = link->timed_out = false;
    link_close(link);
    return code;
}

static enum status broken(struct link *link, struct error *err)
{
    return fail(link, ERR_UNAVAILABLE, PQerrorMessage(link->connection), err);
}

static enum status fail_as_told(struct link *link, const PGresult *result, struct error *err)
{
    struct view state = view_text(PQresultErrorField(result, PG_DIAG_SQLSTATE));
    const char *why = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    if (why == NULL)
        return broken(link, err);
    fail(link, view_is(state, "53100") ? ERR_FULL : ERR_UNAVAILABLE, why, err);
    /* A full disk, a lock's time-out, a deadlock, a read-only server. Others, such as a
     * cancellation, can also strike just after a commit. */
    link->refused = state.size > 0 && strstr("53100 55P03 40P01 25006", (const char *)state.data);
    return err->code;
}

static void ignore_notice(void *context, const char *message)
{
    (void)context, (void)message;
}

enum status link_open(struct link *link, const char *url, struct error *err)
{
    /* The URL comes last, so that it can change the others. */
    const char *const names[] = {"connect_timeout", "target_session_attrs",
                                 "fallback_application_name", "dbname", NULL};
    const char *const values[] = {"3", "read-write", "streamlake", url, NULL};
    link->connection = PQconnectdbParams(names, values, true);
    if (PQstatus(link->connection) != CONNECTION_OK || PQsetnonblocking(link->connection, 1) != 0)
        return broken(link, err);
    PQsetNoticeProcessor(link->connection, ignore_notice, NULL);
    return OK;
}

/* Sends what is queued, and waits until PQgetResult would not. */
static enum status await_result(struct link *link, int64_t deadline_ms, struct error *err)
{
    for (;;) {
        int unsent = PQflush(link->connection);
        if (unsent < 0)
            return broken(link, err);
        if (!PQisBusy(link->connection))
            return OK;
        struct pollfd socket = {PQsocket(link->connection), unsent ? POLLIN | POLLOUT : POLLIN};
        int64_t left_ms = deadline_ms - steady_ms();
        int ready = poll(&socket, 1, (int)MAX(left_ms, 0));
        if (ready == 0 || (ready < 0 && errno != EINTR)) {
            fail(link, ERR_UNAVAILABLE, "no reply in time", err);
            link->timed_out = true;
            return ERR_UNAVAILABLE;
        }
        if (!PQconsumeInput(link->connection))
            return broken(link, err);
    }
}

/* `sent` is what a PQsend function returned. */
static enum status collect(struct link *link, int sent, int64_t extra_ms, PGresult **out,
                           struct error *err)
{
    if (!sent)
        return broken(link, err);
    int64_t deadline_ms = steady_ms() + LINK_PATIENCE_MS + extra_ms;
    for (;;) {
        TRY(await_result(link, deadline_ms, err));
        PGresult *result = PQgetResult(link->connection);
        if (result == NULL)
            return OK;
        PQclear(*out);
        *out = result;
        if (PQresultStatus(result) != PGRES_COMMAND_OK && PQresultStatus(result) != PGRES_TUPLES_OK)
            return fail_as_told(link, result, err);
    }
}

bool link_is_open(struct link *link)
{
    OWNED(result_free) PGresult *skipped = NULL;
    struct error ignored;
    if (link->connection == NULL ||
        (link->owes_reply && collect(link, true, 0, &skipped, &ignored) != OK))
        return false;
    link->owes_reply = false;
    /* An idle server speaks only to say goodbye. */
    if (poll(&(struct pollfd){PQsocket(link->connection), POLLIN}, 1, 0) > 0)
        link_close(link);
    return link->connection != NULL;
}

enum status link_prepare(struct link *link, const char *name, const char *statement,
                         struct error *err)
{
    OWNED(result_free) PGresult *result = NULL;
    return collect(link, PQsendPrepare(link->connection, name, statement, 0, NULL), 0, &result,
                   err);
}

enum status link_run(struct link *link, const char *statements, PGresult **out, struct error *err)
{
    return collect(link, PQsendQuery(link->connection, statements), 0, out, err);
}

enum status link_call(struct link *link, const struct link_call *call, PGresult **out,
                      struct error *err)
{
    const char *values[LINK_PARAMETERS_MAX];
    int sizes[LINK_PARAMETERS_MAX];
    int binary[LINK_PARAMETERS_MAX];
    for (int i = 0; i < call->count; i++) {
        values[i] = (const char *)call->parameters[i].data;
        sizes[i] = (int)call->parameters[i].size;
        binary[i] = true;
    }
    int sent =
        PQsendQueryPrepared(link->connection, call->name, call->count, values, sizes, binary, true);
    return collect(link, sent, call->extra_ms, out, err);
}

void link_post(struct link *link, const char *statement)
{
    link->owes_reply = true;
    if (link->connection == NULL || !PQsendQuery(link->connection, statement))
        link_close(link);
}

struct view result_field(const PGresult *result, int row, int column)
{
    return view_of(PQgetvalue(result, row, column), (size_t)PQgetlength(result, row, column));
}

void result_free(PGresult **result)
{
    PQclear(*result);
    *result = NULL;
}
