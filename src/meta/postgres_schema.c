/* 1. A commit locks each of its keys, in order, until it ends: so commits are serial in the order
 *    in which they end, and cannot deadlock. An absent key is locked by inserting and deleting it.
 * 2. The procedure ends its own transaction, so no lock ever waits for a client.
 * 3. A commit first claims its number in its writer's row. A settlement claims the same number,
 *    and so either waits for the commit or forestalls it.
 */
#include "meta/postgres_schema.h"

#include "base/memory.h"

/* A procedure that changes gets a new name, as nodes of two versions may share the database. */
static const char definitions[] =
    "SELECT pg_advisory_xact_lock(hashtextextended('streamlake', 0));"
    "CREATE TABLE IF NOT EXISTS streamlake_meta (key bytea PRIMARY KEY, value bytea NOT NULL)"
    "  WITH (fillfactor = 80, autovacuum_vacuum_scale_factor = 0.02);"
    "CREATE TABLE IF NOT EXISTS streamlake_writers (id bigint PRIMARY KEY,"
    "  claimed bigint NOT NULL, applied bigint NOT NULL, seen timestamptz NOT NULL DEFAULT now())"
    "  WITH (fillfactor = 10);"
    "CREATE OR REPLACE PROCEDURE streamlake_commit_1(writer bigint, number bigint, keys bytea[],"
    "  required bytea[], written bytea[], INOUT outcome text) LANGUAGE plpgsql AS $$\n"
    "DECLARE\n"
    "  c record;\n"
    "  turns int := 32;\n"
    "BEGIN\n"
    "  INSERT INTO streamlake_writers AS w VALUES (writer, number, number) ON CONFLICT (id)\n"
    "    DO UPDATE SET claimed = number, applied = number, seen = now() WHERE w.claimed < number;\n"
    "  IF NOT FOUND THEN outcome := 'v'; ROLLBACK; RETURN; END IF;\n"
    "  outcome := 'a';\n"
    "  FOR c IN SELECT * FROM unnest(keys, required, written) AS u(k, was, becomes) LOOP\n"
    /* Row locks are not fair: commits that only require a key, such as a lease, could starve the
     * one that changes it. Advisory locks are fair, but a transaction can have only a few. */
    "    IF c.was <> '' AND turns > 0 THEN\n"
    "      turns := turns - 1;\n"
    "      IF c.becomes IS NULL\n"
    "      THEN PERFORM pg_advisory_xact_lock_shared(hashtextextended(encode(c.k, 'hex'), 0));\n"
    "      ELSE PERFORM pg_advisory_xact_lock(hashtextextended(encode(c.k, 'hex'), 0));\n"
    "      END IF;\n"
    "    END IF;\n"
    "    IF c.was IS NULL THEN\n"
    "      IF c.becomes = '' THEN\n"
    "        DELETE FROM streamlake_meta WHERE key = c.k;\n"
    "        CONTINUE WHEN FOUND;\n"
    "      END IF;\n"
    "      INSERT INTO streamlake_meta VALUES (c.k, c.becomes)\n"
    "        ON CONFLICT (key) DO UPDATE SET value = excluded.value;\n"
    "    ELSIF c.was = '' THEN\n"
    "      INSERT INTO streamlake_meta VALUES (c.k, coalesce(c.becomes, ''))\n"
    "        ON CONFLICT DO NOTHING;\n"
    "    ELSIF c.becomes IS NULL THEN\n"
    "      PERFORM FROM streamlake_meta WHERE key = c.k AND value = c.was FOR SHARE;\n"
    "    ELSE\n"
    "      UPDATE streamlake_meta SET value = c.becomes WHERE key = c.k AND value = c.was;\n"
    "    END IF;\n"
    "    IF NOT FOUND THEN outcome := 'c'; EXIT; END IF;\n"
    "    IF coalesce(c.becomes, c.was) = '' THEN\n"
    "      DELETE FROM streamlake_meta WHERE key = c.k;\n"
    "    END IF;\n"
    "  END LOOP;\n"
    "  IF outcome = 'a' THEN COMMIT; ELSE ROLLBACK; END IF;\n"
    "END $$;"
    "CREATE OR REPLACE PROCEDURE streamlake_settle_1(writer bigint, number bigint,"
    "  INOUT was_applied boolean) LANGUAGE plpgsql AS $$\n"
    "BEGIN\n"
    "  INSERT INTO streamlake_writers AS w VALUES (writer, number, 0) ON CONFLICT (id)\n"
    "    DO UPDATE SET claimed = greatest(w.claimed, number), seen = now()\n"
    "    RETURNING w.applied = number INTO was_applied;\n"
    "  COMMIT;\n"
    "END $$";

/* There is no statement_timeout, as it would turn a wait for a standby into a success. Durability
 * is pinned, so that a reload of the server's settings cannot take it from an open session. */
static const char session[] =
    "SET default_transaction_isolation = 'read committed'; SET statement_timeout = 0;"
    "SET lock_timeout = '3s'; SET idle_in_transaction_session_timeout = '5min';"
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;"
    "SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off; SET jit = off;"
    "SET plan_cache_mode = force_generic_plan;"
    "SELECT current_setting('fsync') AS fsync, set_config('synchronous_commit',"
    "  current_setting('synchronous_commit'), false) AS synchronous_commit";

static const struct {
    const char *name;
    const char *statement;
} calls[] = {
    {CALL_GET, "SELECT value FROM streamlake_meta WHERE key = $1"},
    {CALL_COMMIT, "CALL streamlake_commit_1($1, $2, $3, $4, $5, NULL)"},
    {CALL_SETTLE, "CALL streamlake_settle_1($1, $2, NULL)"},
    {CALL_RECALL, "SELECT FROM streamlake_writers WHERE id = $1 AND claimed >= $2"},
};

enum status postgres_install(struct link *link, struct error *err)
{
    OWNED(result_free) PGresult *result = NULL;
    TRY(link_run(link, "SELECT WHERE to_regproc('streamlake_commit_1') IS NULL", &result, err));
    if (PQntuples(result) > 0)
        TRY(link_run(link, definitions, &result, err));
    return link_run(link, "DELETE FROM streamlake_writers WHERE seen < now() - interval '30 days'",
                    &result, err);
}

enum status postgres_start_session(struct link *link, struct error *err)
{
    OWNED(result_free) PGresult *result = NULL;
    TRY(link_run(link, session, &result, err));
    for (int i = 0; i < PQnfields(result); i++)
        if (view_is(result_field(result, 0, i), "off"))
            return error_set(err, ERR_INVALID,
                             "PostgreSQL has %s = off, and so could lose acknowledged records",
                             PQfname(result, i));
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        TRY(link_prepare(link, calls[i].name, calls[i].statement, err));
    return OK;
}
