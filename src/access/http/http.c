/* The server: it finds each request's route, takes in its body, runs it and sends the reply. */
#include "access/http/http.h"

#include "access/auth/caller.h"
#include "access/http/gate.h"
#include "access/http/relay.h"
#include "access/http/tally.h"
#include "base/log.h"
#include "base/metrics.h"

#include <microhttpd.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#define DROPPED_MAX_BYTES (KIB * MIB)
#define STRANGER_BODY_MAX_BYTES (16 * KIB) /* enough to ask for a token */
#define CONNECTION_BUFFER_BYTES (128 * KIB)
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-RSA:-SHA1"
#define STREAM_STEP_BYTES (256 * KIB)
/* Longer than an engine's usual read of a column, which gains from the page cache. */
#define UNCACHED_REPLY_BYTES (16 * MIB)

enum {
    CONNECTIONS_MAX = 1024,
    IDLE_MAX_SECONDS = 120,
};

struct http_server {
    struct MHD_Daemon *daemon;
    VEC(struct http_routes) tables;
    struct http_options options;
    atomic_bool draining;
    atomic_size_t admitted; /* requests that have not ended */
};

struct blob_stream {
    struct blob_reader *blob;
    uint64_t start;
    uint64_t size;
};

/* The path is split before it is decoded, so that %2F stays inside its segment. */
static bool match_path(const struct http_routes *table, const char *pattern, const char *url,
                       struct http_request *request)
{
    struct view (*decode)(struct arena *, struct view) =
        table->plus_is_space ? http_decode_form : http_decode;
    struct view wanted = view_text(pattern);
    struct view path = view_text(url);
    size_t count = 0;
    while (wanted.data != NULL && path.data != NULL) {
        struct view segment = view_split(&wanted, '/');
        if (view_is(segment, "**")) {
            request->parts[count] = decode(&request->arena, path);
            return true;
        }
        struct view found = view_split(&path, '/');
        if (view_is(segment, "*") && found.size > 0)
            request->parts[count++] = decode(&request->arena, found);
        else if (!view_equal(segment, found))
            return false;
    }
    return wanted.data == NULL && path.data == NULL;
}

static bool match_method(const char *wanted, const char *method)
{
    return wanted == NULL || strcmp(wanted, method) == 0 ||
           (strcmp(wanted, "GET") == 0 && strcmp(method, "HEAD") == 0);
}

static bool find_route(const struct http_server *server, const char *url,
                       struct http_request *request)
{
    vec_each(table, &server->tables) {
        vec_each(route, table) {
            if (match_method(route->method, request->method) &&
                match_path(table, route->path, url, request)) {
                request->options = &server->options;
                request->table = table;
                request->route = route;
                request->service = table->service;
                return true;
            }
        }
    }
    return false;
}

static void note_outcome(struct http_request *request, enum status status, const struct error *err)
{
    if (status != OK) {
        request->failure = *err;
        request->failure.code = status;
    }
}

static void run_route(struct http_request *request)
{
    struct error err;
    bool answered = false;
    if (request->failure.code == OK)
        note_outcome(request, relay_pass_on(request, &answered, &err), &err);
    if (request->failure.code == OK && !answered)
        note_outcome(request, request->route->handle(request, &err), &err);
    if (request->failure.code == OK)
        return;
    if (request->status == 0)
        request->status = http_status_of(request->failure.code);
    request->reply.size = request->headers.count = 0;
    blob_close(&request->blob);
    request->table->explain(request, &request->failure);
    /* Not Basic, which a browser would remember and then send for any page. */
    if (request->status == MHD_HTTP_UNAUTHORIZED)
        http_set_header(request, "WWW-Authenticate", "Bearer");
    /* Its status is that of a passing trouble, but a client may not want to wait. */
    if (request->failure.code == ERR_FULL)
        http_set_header(request, "X-StreamLake-Full", "true");
    if (request->status == MHD_HTTP_INTERNAL_SERVER_ERROR)
        log_warn("%s %s: %s", request->method, request->route->path, request->failure.message);
}

static size_t body_limit_bytes(const struct http_request *request)
{
    bool is_stranger = request->caller != NULL && request->caller->user == NULL;
    return is_stranger && request->failure.code == OK ? STRANGER_BODY_MAX_BYTES
                                                      : HTTP_BODY_MAX_BYTES;
}

static size_t droppable_bytes(const struct http_request *request)
{
    return strcmp(request->method, "PUT") == 0 ? DROPPED_MAX_BYTES : HTTP_BODY_MAX_BYTES;
}

/* Returns whether to wait for the body. An early answer ends the connection, and a client that is
 * still sending may never see it, so a refused body is read unless it is huge or was held back. */
static bool begin_route(struct http_request *request)
{
    struct error err;
    if (request->is_admitted)
        note_outcome(request, gate_admit(request, request->options, &err), &err);
    else
        error_set(&request->failure, ERR_UNAVAILABLE, "the server is stopping");
    if (request->failure.code == OK)
        note_outcome(request, relay_prepare(request, &err), &err);
    if (request->route->begin != NULL && request->failure.code == OK)
        note_outcome(request, request->route->begin(request, &err), &err);
    int64_t size = http_body_size(request);
    if (request->receiver == NULL && size > (int64_t)body_limit_bytes(request)) {
        /* A route for any method only refuses, and its reason is the one that helps. */
        if (request->route->method != NULL && request->failure.code == OK)
            error_set(&request->failure, ERR_TOO_LARGE,
                      "a request's body is limited to 32 MiB, and to 16 KiB before a login");
        return false;
    }
    return request->failure.code == OK ||
           (request->failure.code != ERR_TOO_LARGE && size <= (int64_t)droppable_bytes(request) &&
            http_header(request, "Expect") == NULL);
}

/* Returns whether to keep the connection. */
static bool receive(struct http_request *request, struct view bytes)
{
    struct error err;
    if (request->failure.code != OK)
        request->dropped_bytes += bytes.size;
    else if (request->receiver != NULL)
        note_outcome(request, request->receiver->receive(request->receiver, bytes, &err), &err);
    else
        buf_put_view(&request->body, bytes);
    return request->body.size <= body_limit_bytes(request) &&
           request->dropped_bytes <= droppable_bytes(request);
}

static ssize_t stream_blob(void *context, uint64_t position, char *to, size_t room)
{
    struct blob_stream *stream = context;
    size_t size = MIN(room, stream->size - position);
    struct error err;
    if (blob_read(stream->blob, stream->start + position, size, (uint8_t *)to, &err) == OK)
        return (ssize_t)size;
    /* The status has gone out, so a short body is the only error left to give. */
    log_warn("send an object: %s", err.message);
    return MHD_CONTENT_READER_END_WITH_ERROR;
}

static void end_stream(void *context)
{
    blob_close(&((struct blob_stream *)context)->blob);
    free(context);
}

static enum MHD_Result send_reply(struct http_request *request)
{
    struct MHD_Response *response;
    if (request->blob != NULL) {
        struct blob_stream *stream = mem_zeroed(sizeof *stream);
        *stream = (struct blob_stream){request->blob, request->blob_start, request->blob_size};
        if (stream->size >= UNCACHED_REPLY_BYTES)
            blob_expect_long_read(stream->blob);
        request->blob = NULL;
        response = MHD_create_response_from_callback(stream->size, STREAM_STEP_BYTES, stream_blob,
                                                     stream, end_stream);
    } else if (request->file != NULL && request->failure.code == OK) {
        int fd = dup(fileno(request->file));
        if (fd < 0)
            return MHD_NO;
        response = MHD_create_response_from_fd64((uint64_t)ftello(request->file), fd);
    } else {
        response = MHD_create_response_from_buffer_copy(request->reply.size, request->reply.data);
    }
    ASSERT(response != NULL);
    for (size_t i = 0; i < request->headers.count; i += 2)
        MHD_add_response_header(response, request->headers.items[i], request->headers.items[i + 1]);
    enum MHD_Result result =
        MHD_queue_response(request->connection, request->status ? request->status : 200, response);
    MHD_destroy_response(response);
    return result;
}

/* It is counted before the look, so a drain either refuses it or waits for it. */
static bool admit(struct http_server *server)
{
    server->admitted++;
    if (!server->draining)
        return true;
    server->admitted--;
    return false;
}

static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *url,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, void **state)
{
    (void)version;
    struct http_request *request = *state;
    if (request == NULL) {
        request = *state = mem_zeroed(sizeof *request);
        *request = (struct http_request){.method = method,
                                         .path = url,
                                         .connection = connection,
                                         .began_us = steady_us(),
                                         .is_admitted = admit(server)};
        if (!find_route(server, url, request)) {
            request->status = MHD_HTTP_BAD_REQUEST;
            return send_reply(request);
        }
        if (begin_route(request))
            return MHD_YES;
    } else if (*upload_size > 0) {
        struct view bytes = view_of(upload, *upload_size);
        *upload_size = 0;
        return receive(request, bytes) ? MHD_YES : MHD_NO;
    }
    run_route(request);
    return send_reply(request);
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode reason)
{
    (void)connection;
    struct http_server *server = context;
    struct http_request *request = *state;
    if (request == NULL)
        return;
    tally_request(request, server->options.port, reason == MHD_REQUEST_TERMINATED_COMPLETED_OK);
    server->admitted -= request->is_admitted;
    if (request->receiver != NULL)
        request->receiver->release(request->receiver);
    if (request->file != NULL)
        fclose(request->file);
    caller_release(request->caller);
    buf_free(&request->body);
    buf_free(&request->reply);
    arena_free(&request->arena);
    vec_free(&request->headers);
    free(request);
}

static void on_connection(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode change)
{
    (void)connection, (void)state;
    const struct http_server *server = context;
    metric_add(METRIC_CONNECTIONS, LABELS(server->options.port),
               change == MHD_CONNECTION_NOTIFY_STARTED ? 1 : -1);
}

static size_t leave_encoded(void *context, struct MHD_Connection *connection, char *text)
{
    (void)context, (void)connection;
    return strlen(text);
}

enum status http_server_start(int socket, struct http_options options, struct http_server **out,
                              struct error *err)
{
    struct http_server *server = *out = mem_zeroed(sizeof *server);
    vec_each(table, &options)
        vec_push(&server->tables, *table);
    server->options = options;
    server->options.items = server->tables.items;
    server->options.port = options.port ? options.port : "http";
    bool has_tls = options.tls_chain != NULL;
    struct MHD_OptionItem tls[] = {
        {has_tls ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, (void *)options.tls_chain},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)options.tls_key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_END},
    };
    server->daemon = MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC |
            (has_tls ? MHD_USE_TLS : 0),
        0, NULL, NULL, on_request, server, MHD_OPTION_LISTEN_SOCKET, socket,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, server, MHD_OPTION_NOTIFY_CONNECTION,
        on_connection, server, MHD_OPTION_UNESCAPE_CALLBACK, leave_encoded, NULL,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)CONNECTIONS_MAX, MHD_OPTION_CONNECTION_TIMEOUT,
        (unsigned)IDLE_MAX_SECONDS, MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BUFFER_BYTES,
        MHD_OPTION_ARRAY, tls, MHD_OPTION_END);
    return server->daemon ? OK : error_set(err, ERR_IO, "cannot start the HTTP server");
}

void http_server_drain(struct http_server *server)
{
    server->draining = true;
}

bool http_server_is_drained(const struct http_server *server)
{
    return server->admitted == 0;
}

void http_server_stop(struct http_server *server)
{
    if (server == NULL)
        return;
    if (server->daemon != NULL)
        MHD_stop_daemon(server->daemon);
    vec_free(&server->tables);
    free(server);
}
