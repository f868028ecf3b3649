/* The lake and the protocols on it, started from the settings and wired together. */
#pragma once

#include "server/site.h"

struct server;

/* Stop it even after a failure. */
MUST_USE enum status services_start(const struct site *site, struct server **out,
                                    struct error *err);
/* What to print once the first start has succeeded. */
MUST_USE enum status services_welcome(struct server *server, struct buf *banner, struct error *err);
/* Why they must be stopped and started again, or OK. */
MUST_USE enum status services_check(struct server *server, struct error *err);
/* Before a stop: takes no more requests, and gives those under way a few seconds to be answered. */
void services_drain(struct server *server);
void services_stop(struct server **server);
