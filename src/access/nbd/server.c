/* One thread accepts clients, and watches those that are quiet: it cuts off one that dawdles in the
 * handshake or has lost its rights. The kernel notices one whose machine has gone. */
#include "access/nbd/server.h"

#include "access/nbd/login.h"
#include "base/metrics.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    WATCH_MS = 250,
    DRAIN_MS = 2000,
    HANDSHAKE_MS = 30000,
    PROBE_SECONDS = 5,
    SILENCE_MS = 30000, /* after which a client that answers no probe or data is dead */
};

struct client {
    struct nbd_session session;
    pthread_t thread;
    int64_t accepted_ms;
    atomic_bool has_ended;
};

struct nbd_server {
    struct nbd_service service;
    struct ssl_ctx_st *login_context;
    size_t max_connections;
    int socket;
    int stop_event;
    pthread_t thread;
    VEC(struct client *) clients;
};

static void *run_client(void *argument)
{
    struct client *client = argument;
    metric_add(METRIC_CONNECTIONS, LABELS("nbd"), 1);
    nbd_session_run(&client->session);
    metric_add(METRIC_CONNECTIONS, LABELS("nbd"), -1);
    client->has_ended = true;
    return NULL;
}

static void client_free(struct client *client)
{
    pthread_join(client->thread, NULL);
    close(client->session.link.socket);
    nbd_session_free(&client->session);
    free(client);
}

static void tune(int socket)
{
    static const struct {
        int level, name, value;
    } options[] = {
        {IPPROTO_TCP, TCP_NODELAY, 1},
        {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, PROBE_SECONDS},
        {IPPROTO_TCP, TCP_KEEPINTVL, PROBE_SECONDS},
        {IPPROTO_TCP, TCP_USER_TIMEOUT, SILENCE_MS},
    };
    for (size_t i = 0; i < COUNT_OF(options); i++)
        setsockopt(socket, options[i].level, options[i].name, &options[i].value, sizeof(int));
}

static void accept_client(struct nbd_server *server)
{
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    int socket =
        accept4(server->socket, (struct sockaddr *)&peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0) {
        if (errno == EMFILE || errno == ENFILE)
            usleep(WATCH_MS * 1000);
        return;
    }
    char host[64];
    if (server->clients.count >= server->max_connections ||
        getnameinfo((struct sockaddr *)&peer, size, host, sizeof host, NULL, 0, NI_NUMERICHOST)) {
        close(socket);
        return;
    }
    tune(socket);
    struct client *client = mem_zeroed(sizeof *client);
    nbd_session_init(&client->session, &server->service, socket, host);
    client->accepted_ms = steady_ms();
    client->thread = thread_start("nbd", run_client, client);
    vec_push(&server->clients, client);
}

static bool is_dawdling(struct client *client)
{
    LOCKED(&client->session.lock);
    return !client->session.is_transmitting && steady_ms() - client->accepted_ms > HANDSHAKE_MS;
}

static void watch_clients(struct nbd_server *server)
{
    for (size_t i = server->clients.count; i-- > 0;) {
        struct client *client = server->clients.items[i];
        if (client->has_ended) {
            client_free(client);
            vec_remove(&server->clients, i, 1);
        } else if (is_dawdling(client) || !login_holds(&client->session)) {
            link_cut(&client->session.link);
        }
    }
}

/* Each session ends once it has answered the requests that have arrived. */
static void drain_clients(struct nbd_server *server)
{
    int64_t deadline_ms = steady_ms() + DRAIN_MS;
    vec_each(client, &server->clients)
        shutdown((*client)->session.link.socket, SHUT_RD);
    vec_each(client, &server->clients)
        while (!(*client)->has_ended && steady_ms() < deadline_ms)
            usleep(2000);
}

static void *serve(void *argument)
{
    struct nbd_server *server = argument;
    struct pollfd events[] = {{server->socket, POLLIN}, {server->stop_event, POLLIN}};
    while (events[1].revents == 0) {
        int ready = poll(events, COUNT_OF(events), WATCH_MS);
        watch_clients(server);
        if (ready > 0 && events[0].revents != 0)
            accept_client(server);
    }
    drain_clients(server);
    vec_each(client, &server->clients)
        link_cut(&(*client)->session.link);
    vec_each(client, &server->clients)
        client_free(*client);
    return NULL;
}

struct nbd_server *nbd_server_start(int socket, const struct nbd_options *options)
{
    struct nbd_server *server = mem_zeroed(sizeof *server);
    struct ssl_ctx_st *login = options->auth->options.enabled ? login_context_new() : NULL;
    *server = (struct nbd_server){
        .service = {options->volumes, options->auth, login ? login : options->certificate},
        .login_context = login,
        .max_connections = options->max_connections,
        .socket = socket,
        .stop_event = eventfd(0, EFD_CLOEXEC),
    };
    ASSERT(server->stop_event >= 0);
    server->thread = thread_start("nbd", serve, server);
    return server;
}

void nbd_server_stop(struct nbd_server *server)
{
    if (server == NULL)
        return;
    eventfd_write(server->stop_event, 1);
    pthread_join(server->thread, NULL);
    close(server->stop_event);
    SSL_CTX_free(server->login_context);
    vec_free(&server->clients);
    free(server);
}
