/* The NBD port. Each volume and each snapshot is an export of its own name. */
#pragma once

#include "access/auth/auth.h"
#include "volume/volume.h"

struct nbd_options {
    struct volumes *volumes;
    struct auth *auth;
    struct ssl_ctx_st *certificate; /* or NULL; it is used only while authentication is off */
    size_t max_connections;
};

struct nbd_server;

/* It only borrows the listening socket. */
struct nbd_server *nbd_server_start(int socket, const struct nbd_options *options);
/* Answers what the clients have sent, cuts them off, and stores what they have written. Accepts
 * NULL. */
void nbd_server_stop(struct nbd_server *server);
