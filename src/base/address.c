#include "base/address.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <unistd.h>

union endpoint {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

enum status address_parse(struct view text, struct address *out, struct error *err)
{
    text = view_trim(text);
    const uint8_t *colon = text.size ? memrchr(text.data, ':', text.size) : NULL;
    struct view host = view_of(text.data, colon ? (size_t)(colon - text.data) : 0);
    int64_t port;
    if (colon == NULL || !view_to_integer(view_from(text, host.size + 1), &port) || port < 0 ||
        port > UINT16_MAX || host.size == 0 || host.size >= sizeof out->host ||
        memchr(host.data, '/', host.size) != NULL)
        return error_set(err, ERR_INVALID, "'%.*s' is not HOST:PORT", VIEW_ARGS(text));
    if (host.size > 2 && host.data[0] == '[' && host.data[host.size - 1] == ']')
        host = view_of(host.data + 1, host.size - 2);
    snprintf(out->host, sizeof out->host, "%.*s", VIEW_ARGS(host));
    out->port = (uint16_t)port;
    return OK;
}

struct address_text address_format(const struct address *address)
{
    struct address_text out;
    snprintf(out.text, sizeof out.text, strchr(address->host, ':') ? "[%s]:%u" : "%s:%u",
             address->host, address->port);
    return out;
}

static enum status resolve(const struct address *address, union endpoint *out, struct error *err)
{
    char port[8];
    snprintf(port, sizeof port, "%u", address->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found;
    int failure = getaddrinfo(address->host, port, &hints, &found);
    if (failure != 0)
        return error_set(err, ERR_INVALID, "cannot resolve %s: %s", address->host,
                         gai_strerror(failure));
    memcpy(out, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return OK;
}

enum status address_is_loopback(const struct address *address, bool *out, struct error *err)
{
    union endpoint endpoint = {0};
    TRY(resolve(address, &endpoint, err));
    if (endpoint.any.sa_family == AF_INET)
        *out = ntohl(endpoint.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    else
        *out = IN6_IS_ADDR_LOOPBACK(&endpoint.v6.sin6_addr);
    return OK;
}

bool address_is_wildcard(const struct address *address)
{
    return strcmp(address->host, "0.0.0.0") == 0 || strcmp(address->host, "::") == 0;
}

enum status address_listen(struct address *address, int *socket_out, struct error *err)
{
    union endpoint endpoint = {0};
    TRY(resolve(address, &endpoint, err));
    socklen_t size = sizeof endpoint;
    int on = 1;
    int fd = socket(endpoint.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(fd, &endpoint.any, size) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, &endpoint.any, &size) != 0) {
        int cause = errno;
        if (fd >= 0)
            close(fd);
        return error_from_errno(err, cause, "cannot listen on %s", address_format(address).text);
    }
    address->port =
        ntohs(endpoint.any.sa_family == AF_INET ? endpoint.v4.sin_port : endpoint.v6.sin6_port);
    *socket_out = fd;
    return OK;
}
