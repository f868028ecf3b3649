/* Cuts requests from a connection's bytes and queues them. Runs on the event loop. The socket is
 * read only while the queue and the server's budget have room. */
#include "access/kafka/connection.h"

#define QUEUE_MAX_BYTES (32 * MIB)
#define FIRST_PART_BYTES (2 * MIB)

enum {
    QUEUE_MAX_REQUESTS = 256,
    REQUEST_MIN_BYTES = 8,
};

static void enqueue(struct connection *connection)
{
    struct kafka_server *server = connection->server;
    struct request *request = mem_zeroed(sizeof *request);
    *request = (struct request){
        .options = &server->options,
        .listener = (size_t)(connection->listening - server->listeners),
        .coordinator = server->coordinator,
        .client_host = connection->host,
        .connection = connection,
        .arrived_us = steady_us(),
        .frame = connection->incoming,
        .alone = connection_awaits_login(connection),
    };
    connection->incoming = (struct buf){0};
    connection->size_received = connection->incoming_size = 0;
    struct error err;
    if (connection->login.stage == LOGIN_AWAITS_TOKEN && connection->login.has_bare_tokens) {
        login_decode_bare(request);
    } else if (!request_decode(request, &err)) {
        server->budget.request_bytes -= request->frame.size;
        request_free(request);
        connection_cut_off(connection, err.message);
        return;
    }
    *(connection->first ? &connection->last->next : &connection->first) = request;
    connection->last = request;
    connection->queued++;
    request->received_bytes = request->frame.size + request->arena.used_bytes;
    connection->queued_bytes += request->received_bytes;
    server->budget.request_bytes += request->arena.used_bytes;
    connection_advance(connection);
}

static void begin_request(struct connection *connection)
{
    struct cursor in = cursor_of(view_of(connection->size_bytes, sizeof connection->size_bytes));
    size_t size = cursor_u32(&in);
    if (connection->first == NULL)
        connection->step_began_ms = steady_ms();
    if (size < (connection_awaits_login(connection) ? 1 : REQUEST_MIN_BYTES) ||
        size > connection->server->options.max_request_bytes)
        connection_cut_off(connection,
                           "a request's size is not within socket.request.max.bytes; is it a "
                           "plain-text Kafka client?");
    else if (size > LOGIN_REQUEST_MAX_BYTES && connection_awaits_login(connection))
        connection_cut_off(connection, "it sent a large request before logging in");
    else
        connection->incoming_size = size;
}

/* The rest of a large request gets its memory only when there is room to read it. */
static void make_room(struct buf *incoming, size_t request_size)
{
    if (incoming->size < incoming->capacity)
        return;
    incoming->capacity = incoming->size == 0 ? MIN(request_size, FIRST_PART_BYTES) : request_size;
    incoming->data = mem_resize(incoming->data, incoming->capacity);
}

static void on_alloc(uv_handle_t *handle, size_t suggested, uv_buf_t *space)
{
    (void)suggested;
    struct connection *connection = handle->data;
    struct buf *incoming = &connection->incoming;
    if (connection->incoming_size > 0)
        make_room(incoming, connection->incoming_size);
    if (incoming->data != NULL)
        *space =
            (uv_buf_t){(char *)incoming->data + incoming->size,
                       MIN(incoming->capacity - incoming->size, budget_share(connection->server))};
    else
        *space = (uv_buf_t){(char *)connection->size_bytes + connection->size_received,
                            sizeof connection->size_bytes - connection->size_received};
}

static void on_read(uv_stream_t *handle, ssize_t count, const uv_buf_t *space)
{
    (void)space;
    struct connection *connection = handle->data;
    struct buf *incoming = &connection->incoming;
    if (count < 0) {
        connection_close(connection);
    } else if (incoming->data == NULL) {
        connection->size_received += (size_t)count;
        if (connection->size_received == sizeof connection->size_bytes)
            begin_request(connection);
    } else {
        incoming->size += (size_t)count;
        connection->server->budget.request_bytes += (size_t)count;
        connection->active_ms = steady_ms();
        if (incoming->size == connection->incoming_size)
            enqueue(connection);
        else if (incoming->size >= budget_share(connection->server))
            connection_advance(connection);
    }
}

/* Passes on what TLS has decrypted, as libuv would a socket's bytes. */
static void decrypt(struct connection *connection)
{
    if (connection->decrypting)
        return;
    connection->decrypting = true;
    for (ssize_t count = 1; count > 0 && connection->reading && !connection->closed;) {
        uv_buf_t space;
        on_alloc((uv_handle_t *)&connection->socket, 0, &space);
        count = tls_stream_read(connection->tls, space);
        if (count == UV_EPROTO)
            connection_cut_off(connection, "TLS failed; does the client use it, and trust us?");
        else if (count != 0)
            on_read((uv_stream_t *)&connection->socket, count, &space);
    }
    connection->decrypting = false;
}

static void on_tls_alloc(uv_handle_t *handle, size_t suggested, uv_buf_t *space)
{
    (void)suggested;
    struct kafka_server *server = ((struct connection *)handle->data)->server;
    *space = (uv_buf_t){server->ciphertext, sizeof server->ciphertext};
}

static void on_tls_read(uv_stream_t *handle, ssize_t count, const uv_buf_t *space)
{
    struct connection *connection = handle->data;
    if (count < 0) {
        connection_close(connection);
        return;
    }
    tls_stream_feed(connection->tls, view_of(space->base, (size_t)count));
    decrypt(connection);
}

static void set_reading(struct connection *connection, bool reading)
{
    uv_stream_t *socket = (uv_stream_t *)&connection->socket;
    connection->reading = reading;
    if (!reading) {
        uv_read_stop(socket);
    } else if (connection->tls == NULL) {
        uv_read_start(socket, on_alloc, on_read);
    } else {
        uv_read_start(socket, on_tls_alloc, on_tls_read);
        decrypt(connection); /* what came before the pause */
    }
}

static bool may_read(struct connection *connection)
{
    if (connection->closed || connection->muted || connection->server->draining)
        return false;
    if (connection->first != NULL &&
        (connection->last->alone || connection->queued >= QUEUE_MAX_REQUESTS ||
         connection->queued_bytes >= QUEUE_MAX_BYTES))
        return false;
    return budget_may_read(connection);
}

void connection_pace_reading(struct connection *connection)
{
    bool has_room = may_read(connection);
    if (!connection->closed && has_room != connection->reading)
        set_reading(connection, has_room);
}
