/* A get, a commit and a short scan each take one round trip. A scan reads through a cursor, which
 * holds a snapshot but no lock that a commit needs. */
#include "meta/postgres.h"

#include "base/clock.h"
#include "meta/postgres_pool.h"
#include "meta/postgres_schema.h"

#define COMMIT_MAX_BYTES (512 * MIB) /* a message to the server ends at 1 GiB */
#define PAGE_BYTES (4 * MIB)

enum {
    FIRST_PAGE_ROWS = 16,
    PAGE_GROWTH = 8,
    PAGE_ROWS_MAX = 4096,
    BYTEA_OID = 17,
    /* A large commit gets more time, as for a server that is this slow. */
    SLOW_KEYS_PER_MS = 2,
    SLOW_BYTES_PER_MS = 4096
};

struct postgres {
    struct meta meta;
    struct pg_pool *pool;
};

static struct pg_pool *pool_of(struct meta *meta)
{
    return CONTAINER_OF(meta, struct postgres, meta)->pool;
}

/* A read's first request, either a call or statements. */
struct opening {
    const struct link_call *call;
    const char *statements;
};

/* Tries once more if an idle connection turns out to have been dead. */
static enum status start_read(struct meta *meta, struct opening opening,
                              struct pg_session **session, PGresult **out, struct error *err)
{
    int64_t retry_until_ms = steady_ms() + LINK_PATIENCE_MS / 2;
    for (bool again = false;; again = true) {
        TRY(pg_session_take(pool_of(meta), opening.call ? LANE_GETS : LANE_SCANS, session, err));
        struct link *link = &(*session)->link;
        enum status status = opening.call ? link_call(link, opening.call, out, err)
                                          : link_run(link, opening.statements, out, err);
        if (status == OK || again || steady_ms() > retry_until_ms)
            return status;
        pg_session_give_back(session);
    }
}

static enum status postgres_get(struct meta *meta, struct view key, struct buf *value,
                                struct error *err)
{
    OWNED(pg_session_give_back) struct pg_session *session = NULL;
    OWNED(result_free) PGresult *result = NULL;
    struct link_call call = {CALL_GET, 1, {key}};
    TRY(start_read(meta, (struct opening){.call = &call}, &session, &result, err));
    if (PQntuples(result) == 0)
        return error_set(err, ERR_NOT_FOUND, "no such metadata key");
    buf_put_view(value, result_field(result, 0, 0));
    return OK;
}

static void put_bound(struct buf *query, const char *comparison, struct view key, int last_plus)
{
    buf_printf(query, " %s decode('", comparison);
    for (size_t i = 0; i < key.size; i++)
        buf_printf(query, "%02x", key.data[i] + (i + 1 == key.size ? last_plus : 0));
    buf_put_text(query, "', 'hex')");
}

static void put_scan(struct buf *query, struct view prefix, struct view from)
{
    buf_put_text(query, "BEGIN READ ONLY; DECLARE scan BINARY NO SCROLL CURSOR FOR "
                        "SELECT key, value FROM streamlake_meta WHERE");
    put_bound(query, "key >=", view_compare(from, prefix) > 0 ? from : prefix, 0);
    while (prefix.size > 0 && prefix.data[prefix.size - 1] == UINT8_MAX)
        prefix.size--;
    if (prefix.size > 0)
        put_bound(query, "AND key <", prefix, 1);
    buf_printf(query, " ORDER BY key; FETCH %d FROM scan", FIRST_PAGE_ROWS);
}

static void end_scan(struct pg_session **session)
{
    if (*session != NULL)
        link_post(&(*session)->link, "ROLLBACK");
    pg_session_give_back(session);
}

static enum status postgres_scan(struct meta *meta, struct view prefix, struct view from,
                                 meta_visit *visit, void *context, struct error *err)
{
    OWNED(end_scan) struct pg_session *session = NULL;
    OWNED(result_free) PGresult *page = NULL;
    OWNED(buf_free) struct buf query = {0};
    put_scan(&query, prefix, from);
    TRY(start_read(meta, (struct opening){.statements = buf_text(&query)}, &session, &page, err));
    for (size_t asked = FIRST_PAGE_ROWS;;) {
        bool is_last = (size_t)PQntuples(page) < asked;
        if (is_last)
            end_scan(&session);
        size_t largest = PAGE_BYTES / PAGE_ROWS_MAX;
        for (int row = 0; row < PQntuples(page); row++) {
            struct view value = result_field(page, row, 1);
            if (!visit(context, result_field(page, row, 0), value))
                return OK;
            largest = MAX(largest, value.size);
        }
        if (is_last)
            return OK;
        asked = MIN(asked * PAGE_GROWTH, PAGE_BYTES / largest + 1);
        query.size = 0;
        buf_printf(&query, "FETCH %zu FROM scan", asked);
        TRY(link_run(&session->link, buf_text(&query), &page, err));
    }
}

/* CALL_COMMIT's arrays, in PostgreSQL's binary form. */
struct arrays {
    struct buf keys;
    struct buf required;
    struct buf written;
    size_t count;
};

static void arrays_free(struct arrays *arrays)
{
    buf_free(&arrays->keys);
    buf_free(&arrays->required);
    buf_free(&arrays->written);
}

static void start_array(struct buf *array, size_t count)
{
    /* Dimensions, whether it may hold NULL, its type, its length and its first index. */
    const uint32_t header[] = {1, true, BYTEA_OID, (uint32_t)count, 1};
    for (size_t i = 0; i < COUNT_OF(header); i++)
        buf_put_u32(array, header[i]);
}

static void put_element(struct buf *array, const struct view *bytes)
{
    buf_put_u32(array, bytes ? (uint32_t)bytes->size : UINT32_MAX);
    if (bytes != NULL)
        buf_put_view(array, *bytes);
}

static const struct view *value_in(const struct map *changes, struct view key)
{
    const struct meta_change *change = map_get(changes, key);
    return change ? &change->value : NULL;
}

static int compare_keys(const void *a, const void *b)
{
    return view_compare(*(const struct view *)a, *(const struct view *)b);
}

static void encode_batch(const struct meta_batch *batch, struct arrays *out)
{
    OWNED(vec_free) VEC(struct view) keys = {0};
    for (struct map_walk walk = {0}; map_next(&batch->writes, &walk);)
        vec_push(&keys, walk.key);
    for (struct map_walk walk = {0}; map_next(&batch->conditions, &walk);)
        if (map_get(&batch->writes, walk.key) == NULL)
            vec_push(&keys, walk.key);
    if (keys.count > 1)
        qsort(keys.items, keys.count, sizeof *keys.items, compare_keys);
    out->count = keys.count;
    start_array(&out->keys, keys.count);
    start_array(&out->required, keys.count);
    start_array(&out->written, keys.count);
    vec_each(key, &keys) {
        put_element(&out->keys, key);
        put_element(&out->required, value_in(&batch->conditions, *key));
        put_element(&out->written, value_in(&batch->writes, *key));
    }
}

static size_t arrays_bytes(const struct arrays *arrays)
{
    return arrays->keys.size + arrays->required.size + arrays->written.size;
}

/* Sets `lost` if the request went astray, and is now void. */
static enum status send_commit(struct pg_session *session, const struct arrays *arrays, bool *lost,
                               struct error *err)
{
    uint8_t ticket[16];
    session->ticket.number++;
    struct link_call call = ticket_call(CALL_COMMIT, session->ticket, ticket);
    call.parameters[call.count++] = buf_view(&arrays->keys);
    call.parameters[call.count++] = buf_view(&arrays->required);
    call.parameters[call.count++] = buf_view(&arrays->written);
    call.extra_ms =
        (int64_t)(arrays->count / SLOW_KEYS_PER_MS + arrays_bytes(arrays) / SLOW_BYTES_PER_MS);
    OWNED(result_free) PGresult *result = NULL;
    enum status status = link_call(&session->link, &call, &result, err);
    bool applied = status == OK && *PQgetvalue(result, 0, 0) == COMMIT_APPLIED;
    if (status == OK && !applied)
        return error_set(err, ERR_CONFLICT, "another change came first");
    if (status != OK && !session->link.refused) {
        TRY(pg_session_resolve(session, &applied, err));
        *lost = !applied;
    }
    if (!applied)
        return status;
    pg_session_confirm(session);
    return OK;
}

static enum status postgres_commit(struct meta *meta, const struct meta_batch *batch,
                                   struct error *err)
{
    OWNED(arrays_free) struct arrays arrays = {0};
    encode_batch(batch, &arrays);
    if (arrays_bytes(&arrays) > COMMIT_MAX_BYTES)
        return error_set(err, ERR_TOO_LARGE, "a metadata commit is larger than 512 MiB");
    int64_t retry_until_ms = steady_ms() + LINK_PATIENCE_MS / 2;
    OWNED(pg_session_give_back) struct pg_session *session = NULL;
    TRY(pg_session_take(pool_of(meta), LANE_COMMITS, &session, err));
    bool lost = false;
    enum status status = send_commit(session, &arrays, &lost, err);
    if (lost && steady_ms() <= retry_until_ms)
        return send_commit(session, &arrays, &lost, err);
    return status;
}

/* The server looks after its own files. */
static enum status postgres_maintain(struct meta *meta, bool rewrite, struct error *err)
{
    (void)meta, (void)rewrite, (void)err;
    return OK;
}

static void postgres_survey(struct meta *meta, struct meta_survey *out)
{
    (void)meta;
    *out = (struct meta_survey){0};
}

static void postgres_close(struct meta *meta)
{
    pg_pool_close(pool_of(meta));
    free(CONTAINER_OF(meta, struct postgres, meta));
}

static const struct meta_ops postgres_ops = {
    .scan = postgres_scan,
    .get = postgres_get,
    .commit = postgres_commit,
    .maintain = postgres_maintain,
    .survey = postgres_survey,
    .close = postgres_close,
};

enum status postgres_open(const char *url, struct meta **out, struct error *err)
{
    struct pg_pool *pool;
    TRY(pg_pool_open(url, &pool, err));
    struct postgres *store = mem_zeroed(sizeof *store);
    *store = (struct postgres){{&postgres_ops}, pool};
    *out = &store->meta;
    return OK;
}
