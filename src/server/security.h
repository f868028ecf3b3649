/* Turns the settings for authentication and TLS into what the ports need. */
#pragma once

#include "access/auth/auth.h"
#include "access/auth/certificate.h"
#include "access/http/http.h"
#include "server/listeners.h"

struct security {
    struct auth *auth;
    struct certificate certificate;
    struct buf allowed_hosts;
};

/* Close it even after a failure. */
MUST_USE enum status security_open(struct security *security, const struct config *config,
                                   struct meta *meta, const char *data_dir, struct error *err);
void security_close(struct security *security);
/* "http://" or "https://". */
const char *security_scheme(const struct security *security);
/* Adds to the server's identity what clients must know before they use the other ports. */
void security_describe(const struct security *security, json_t *identity);
struct http_options security_http_options(struct security *security,
                                          const struct http_routes *tables, size_t count);
/* Makes the first administrator, if need be. Call it once nothing else can fail the start, since a
 * secret that is made up is appended to `banner` and kept nowhere. */
MUST_USE enum status security_welcome(struct security *security, const struct config *config,
                                      struct buf *banner, struct error *err);
