#include "access/nbd/link.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

static bool await(const struct nbd_link *link, short events)
{
    return poll(&(struct pollfd){link->socket, events}, 1, -1) >= 0 || errno == EINTR;
}

enum tls_step {
    TLS_ACCEPT,
    TLS_READ,
    TLS_WRITE,
};

/* Returns OpenSSL's verdict. */
static int try_tls(struct nbd_link *link, enum tls_step step, uint8_t *bytes, size_t size,
                   size_t *done)
{
    LOCKED(&link->tls_lock);
    ERR_clear_error();
    int result = step == TLS_ACCEPT ? SSL_accept(link->tls)
                 : step == TLS_READ ? SSL_read_ex(link->tls, bytes, size, done)
                                    : SSL_write_ex(link->tls, bytes, size, done);
    return SSL_get_error(link->tls, result);
}

static bool run_tls(struct nbd_link *link, enum tls_step step, uint8_t *bytes, size_t size)
{
    for (size_t at = 0; step == TLS_ACCEPT || at < size;) {
        size_t done = 0;
        int verdict = try_tls(link, step, size ? bytes + at : NULL, size - at, &done);
        if (verdict == SSL_ERROR_NONE && step == TLS_ACCEPT)
            break;
        if (verdict == SSL_ERROR_NONE)
            at += done;
        else if ((verdict != SSL_ERROR_WANT_READ && verdict != SSL_ERROR_WANT_WRITE) ||
                 !await(link, verdict == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT))
            return false;
    }
    return true;
}

bool link_start_tls(struct nbd_link *link, struct ssl_ctx_st *context, void *owner)
{
    link->tls = SSL_new(context);
    ASSERT(link->tls != NULL);
    SSL_set_fd(link->tls, link->socket);
    SSL_set_app_data(link->tls, owner);
    SSL_set_mode(link->tls, SSL_MODE_ENABLE_PARTIAL_WRITE);
    /* A session is never resumed, and some clients do not expect a ticket. */
    SSL_set_num_tickets(link->tls, 0);
    return run_tls(link, TLS_ACCEPT, NULL, 0);
}

bool link_receive(struct nbd_link *link, uint8_t *to, size_t size)
{
    if (link->tls != NULL)
        return run_tls(link, TLS_READ, to, size);
    for (size_t at = 0; at < size;) {
        ssize_t got = recv(link->socket, to + at, size - at, 0);
        if (got > 0)
            at += (size_t)got;
        else if (got == 0 || errno != EAGAIN || !await(link, POLLIN))
            return false;
    }
    return true;
}

bool link_send(struct nbd_link *link, struct view head, struct view body)
{
    if (link->tls != NULL)
        return run_tls(link, TLS_WRITE, (uint8_t *)head.data, head.size) &&
               run_tls(link, TLS_WRITE, (uint8_t *)body.data, body.size);
    while (head.size + body.size > 0) {
        struct iovec parts[] = {{(void *)head.data, head.size}, {(void *)body.data, body.size}};
        ssize_t sent = sendmsg(link->socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2},
                               MSG_NOSIGNAL);
        if (sent < 0 && (errno != EAGAIN || !await(link, POLLOUT)))
            return false;
        if (sent > (ssize_t)head.size)
            body = view_from(body, (size_t)sent - head.size);
        if (sent > 0)
            head = view_from(head, MIN((size_t)sent, head.size));
    }
    return true;
}

void link_cut(const struct nbd_link *link)
{
    shutdown(link->socket, SHUT_RDWR);
}

void link_end(struct nbd_link *link)
{
    if (link->tls != NULL && SSL_is_init_finished(link->tls))
        SSL_shutdown(link->tls);
    SSL_free(link->tls);
    link->tls = NULL;
    link_cut(link);
}
