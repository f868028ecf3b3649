/* One request of remote.c or upload.c, and its reply. */
#pragma once

#include "mount/remote.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct exchange {
    struct remote *remote;
    struct header_lines headers;
    struct port_reply reply;
    struct arena arena;
    long expected_refusal; /* a status that is not worth a line in the log */
};

PRINTF_LIKE(2) void exchange_header(struct exchange *exchange, const char *format, ...);
/* Adds a header that names another object. */
void exchange_source(struct exchange *exchange, const char *header, const char *key);
/* With the prefix of the mount. */
const char *exchange_whole_key(struct exchange *exchange, const char *key);
/* The request's `path` is a key, or NULL for the bucket. The headers are used up. */
MUST_USE int exchange_run(struct exchange *exchange, struct port_request request);
/* From the reply's headers. */
struct etag exchange_etag(const struct exchange *exchange);
void exchange_free(struct exchange *exchange);
