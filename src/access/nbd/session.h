/* One client, from its greeting to its end. It has a thread, and more while it is transmitting. */
#pragma once

#include "access/auth/caller.h"
#include "access/nbd/link.h"
#include "access/nbd/protocol.h"
#include "volume/device.h"

#define NBD_PAYLOAD_MAX_BYTES (32 * MIB)

struct nbd_service {
    struct volumes *volumes;
    struct auth *auth;
    struct ssl_ctx_st *tls; /* if there is one, it is required */
};

struct nbd_session {
    const struct nbd_service *service;
    struct nbd_link link;
    char host[64];

    /* What the handshake has settled. */
    bool omits_padding;
    bool is_structured;
    struct volume_name allocation_of; /* the export whose block status may be asked for */
    struct device *device;

    pthread_mutex_t lock; /* guards the rest, which the server's watch also uses */
    struct arena arena;
    struct caller *caller; /* NULL while authentication is off */
    bool is_transmitting;
    bool is_revoked;
    struct volume_name granted; /* the volume whose rights it relies on */
    bool is_writer;
};

void nbd_session_init(struct nbd_session *session, const struct nbd_service *service, int socket,
                      const char *host);
/* Returns when the client has gone, its writes are stored, and the volume is free for another. */
void nbd_session_run(struct nbd_session *session);
/* Leaves the socket open. */
void nbd_session_free(struct nbd_session *session);

/* handshake.c: whether the client has chosen an export. */
bool nbd_session_negotiate(struct nbd_session *session);
/* transmission.c */
void nbd_session_transmit(struct nbd_session *session);
