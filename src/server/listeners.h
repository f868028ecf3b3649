/* The server's listening sockets, and the addresses that clients are given for them. */
#pragma once

#include "access/kafka/server.h"
#include "server/config.h"

struct listeners {
    struct kafka_listener *items;
    size_t count;
    size_t capacity;
};

/* Opens what `<protocol>.listen` names. Only "kafka" may have several. */
MUST_USE enum status listeners_open(const struct config *config, const char *protocol,
                                    struct listeners *out, struct error *err);
MUST_USE enum status listeners_are_loopback(const struct config *config, bool *out,
                                            struct error *err);
