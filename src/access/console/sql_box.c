/* The SQL box: each request is run by `streamlake console sql`, a client like any other, which is
 * given a token of the caller's. Runs on the connection's thread.
 *
 * 1. No SQL is parsed or run in the server's process.
 * 2. The token goes by standard input, and expires soon after the time limit.
 * 3. Stopping the HTTP server shuts every connection down, and so kills every child.
 */
#include "access/auth/token.h"
#include "access/console/child.h"
#include "access/console/handlers.h"
#include "access/http/guard.h"
#include "base/address.h"
#include "object/names.h"

#include <microhttpd.h>
#include <uv.h>

#define SQL_MAX_BYTES MIB
#define RESULTS_MAX_BYTES (8 * MIB)
#define TOKEN_SLACK_MS (30 * SECOND_MS) /* for other nodes' clocks */

enum {
    RESULTS_MAX_ROWS = 10000
};

static json_t *describe_limits(const struct sql_box *box)
{
    return json_pack("{sI sI sI si sI}", "timeout_ms", (json_int_t)box->timeout_ms, "memory_bytes",
                     (json_int_t)box->memory_bytes, "concurrency", (json_int_t)box->max_children,
                     "rows", RESULTS_MAX_ROWS, "result_bytes", (json_int_t)RESULTS_MAX_BYTES);
}

enum status console_get_sql_limits(struct http_request *request, struct error *err)
{
    (void)err;
    const struct console_service *service = request->service;
    return http_reply_json(request, describe_limits(&service->sql));
}

/* The advertised address may lead elsewhere, or nowhere from here. */
static json_t *own_url(const struct http_request *request, int socket)
{
    struct sockaddr_in6 bound = {0};
    struct address address = {0};
    getsockname(socket, (struct sockaddr *)&bound, &(socklen_t){sizeof bound});
    uv_ip_name((struct sockaddr *)&bound, address.host, sizeof address.host);
    address.port = ntohs(bound.sin6_port); /* which is where IPv4 has it too */
    if (address_is_wildcard(&address))
        snprintf(address.host, sizeof address.host, "%s",
                 bound.sin6_family == AF_INET6 ? "::1" : "127.0.0.1");
    return json_sprintf("%s://%s", request->options->tls_chain ? "https" : "http",
                        address_format(&address).text);
}

static void add_login(struct http_request *request, int64_t timeout_ms, json_t *job)
{
    const struct caller *caller = request->caller;
    if (caller == NULL)
        return;
    struct token token = token_for(caller, TOKEN_CHILD);
    token.expires_ms = token.login_ms + timeout_ms + TOKEN_SLACK_MS;
    token.login_ms = 0; /* so it cannot be renewed */
    token.detail = view_text(caller->host);
    const char *text = token_sign(caller->directory, &token, &request->arena);
    json_set_text(job, "token", text);
    json_object_update_new(
        json_object_get(job, "s3_config"),
        json_pack("{ss ss ss}", "s3.access-key-id", caller->user->name, "s3.secret-access-key",
                  s3_secret_of(caller->directory, caller->user, view_text(text)).text,
                  "s3.session-token", text));
}

/* Where tables have their files. The S3 port still checks the right to each. */
static enum status list_folders(struct http_request *request, json_t *folders, struct error *err)
{
    const struct console_service *service = request->service;
    OWNED(vec_free) struct table_list tables = {0};
    TRY(catalog_all_tables(service->admin->meta, &tables, err));
    json_array_append_new(folders, json_string("s3://" WAREHOUSE_BUCKET "/"));
    vec_each(table, &tables)
        if (!view_starts_with(view_text(table->prefix), view_text(WAREHOUSE_BUCKET "/")) &&
            table->prefix[0] != 0 && table->dropped_ms == 0 &&
            http_allows_table(request, RIGHT_READ, &table->name))
            json_array_append_new(folders, json_sprintf("s3://%s/", table->prefix));
    return OK;
}

/* cli/console_sql.c reads it. */
static enum status write_job(struct http_request *request, json_t *sql, struct buf *out,
                             struct error *err)
{
    const struct sql_box *box = &((struct console_service *)request->service)->sql;
    json_auto_t *job = json_pack("{sO so so s{so} s[]}", "sql", sql, "limits", describe_limits(box),
                                 "server", own_url(request, box->http_socket), "s3_config",
                                 "s3.endpoint", own_url(request, box->s3_socket), "folders");
    TRY(list_folders(request, json_object_get(job, "folders"), err));
    add_login(request, box->timeout_ms, job);
    json_to_buf(job, out);
    return OK;
}

static enum status run_in_child(struct http_request *request, json_t *sql, struct error *err)
{
    const struct sql_box *box = &((struct console_service *)request->service)->sql;
    OWNED(buf_free) struct buf job = {0};
    TRY(write_job(request, sql, &job, err));
    struct child_options options = {
        (const char *const[]){"streamlake", "console", "sql", NULL},
        buf_view(&job),
        box->timeout_ms,
        box->memory_bytes,
        2 * RESULTS_MAX_BYTES, /* it stops by itself well before */
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
    };
    int exit_status;
    if (child_run(&options, &request->reply, &exit_status, err) != OK)
        return error_prefix(err, "the SQL was stopped, and what it had committed stays");
    if (request->reply.size == 0)
        return error_set(err, ERR_IO, "the SQL's process ended with status %d", exit_status);
    request->status = exit_status == 0 ? MHD_HTTP_OK : MHD_HTTP_BAD_REQUEST;
    http_set_header(request, "Content-Type", "application/json");
    http_set_header(request, "Cache-Control", "no-store");
    return OK;
}

enum status console_run_sql(struct http_request *request, struct error *err)
{
    struct sql_box *box = &((struct console_service *)request->service)->sql;
    if (box->max_children == 0)
        return error_set(err, ERR_UNSUPPORTED, "the SQL box is off; see console.sql.concurrency");
    if (request->body.size > SQL_MAX_BYTES)
        return error_set(err, ERR_TOO_LARGE, "the SQL box takes 1 MiB at most");
    json_auto_t *body = NULL;
    TRY(http_json_body(request, &body, err));
    json_t *sql = json_object_get(body, "sql");
    if (!json_is_string(sql) || json_object_size(body) != 1)
        return error_set(err, ERR_INVALID, "the body must have only sql, a string");
    enum status status =
        atomic_fetch_add(&box->children, 1) < box->max_children
            ? run_in_child(request, sql, err)
            : error_set(err, ERR_UNAVAILABLE,
                        "the SQL box is busy, as it runs %d at a time; try again shortly",
                        (int)box->max_children);
    atomic_fetch_sub(&box->children, 1);
    return status;
}
