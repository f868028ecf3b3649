/* Network addresses as people write them: HOST:PORT, or [IPV6]:PORT. */
#pragma once

#include "base/buffer.h"

#include <sys/socket.h>

struct address {
    char host[256];
    uint16_t port;
};

struct address_text {
    char text[272];
};

MUST_USE enum status address_parse(struct view text, struct address *out, struct error *err);
struct address_text address_format(const struct address *address);
MUST_USE enum status address_is_loopback(const struct address *address, bool *out,
                                         struct error *err);
bool address_is_wildcard(const struct address *address);
/* Opens a non-blocking listening socket. A port of 0 is replaced by the one that was picked. */
MUST_USE enum status address_listen(struct address *address, int *socket_out, struct error *err);
