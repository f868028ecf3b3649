/* A client's socket, with or without TLS. One thread may receive while another sends. The calls
 * block, and give false once the connection is over. */
#pragma once

#include "base/buffer.h"
#include "base/thread.h"

struct ssl_ctx_st;

/* Start one with the first two. The socket does not block. */
struct nbd_link {
    int socket;
    pthread_mutex_t tls_lock; /* never held while waiting */
    struct ssl_st *tls;
};

/* Shakes hands. `owner` is the application data that the context's callbacks see. */
MUST_USE bool link_start_tls(struct nbd_link *link, struct ssl_ctx_st *context, void *owner);
MUST_USE bool link_receive(struct nbd_link *link, uint8_t *to, size_t size);
/* Either part may be empty. */
MUST_USE bool link_send(struct nbd_link *link, struct view head, struct view body);
/* Ends every call that is waiting, from any thread. */
void link_cut(const struct nbd_link *link);
/* Says goodbye, and leaves the socket for the owner to close. */
void link_end(struct nbd_link *link);
