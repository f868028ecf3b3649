/* Who a client is, and whom it trusts, for all three of a server's ports. */
#pragma once

#include "base/arena.h"
#include "base/json.h"

/* A zeroed one is anonymous, and trusts the system's certificates. */
struct client_login {
    const char *user;
    const char *secret;
    const char *token; /* in place of those two */
    const char *ca_file;
    bool is_own_server; /* the parent process, at its bound address, which no certificate names */
    const struct client_option *kafka; /* what librdkafka needs for the server's Kafka port */
    struct arena arena;
};

/* Either path may be NULL. */
MUST_USE enum status client_login_read(struct client_login *login, const char *credentials_file,
                                       const char *ca_file, struct error *err);
/* `mechanism` is NULL if the server has no authentication. */
void client_login_prepare_kafka(struct client_login *login, bool has_tls, const char *mechanism);
