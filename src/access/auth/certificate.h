/* The certificate and key that every port presents. */
#pragma once

#include "base/buffer.h"

/* A zeroed one means that there is no TLS. */
struct certificate {
    struct buf chain; /* both are PEM text */
    struct buf key;
    struct ssl_ctx_st *context; /* OpenSSL's, for a server of TLS 1.2 and 1.3 */
};

/* Free it even after a failure. */
MUST_USE enum status certificate_load(struct certificate *certificate, const char *chain_path,
                                      const char *key_path, struct error *err);
void certificate_free(struct certificate *certificate);
