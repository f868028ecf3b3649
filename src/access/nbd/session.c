#include "access/nbd/session.h"

#include <stdio.h>

void nbd_session_init(struct nbd_session *session, const struct nbd_service *service, int socket,
                      const char *host)
{
    *session = (struct nbd_session){service, {socket, PTHREAD_MUTEX_INITIALIZER}};
    pthread_mutex_init(&session->lock, NULL);
    snprintf(session->host, sizeof session->host, "%s", host);
    session->caller = caller_new(service->auth, host, "NBD", &session->arena);
}

void nbd_session_run(struct nbd_session *session)
{
    if (nbd_session_negotiate(session))
        nbd_session_transmit(session);
    device_close(&session->device);
    link_end(&session->link);
}

void nbd_session_free(struct nbd_session *session)
{
    caller_release(session->caller);
    arena_free(&session->arena);
}
