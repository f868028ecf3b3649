/* Logging in to the Kafka port, with SASL's PLAIN or SCRAM.
 *
 * Until a connection has logged in, it has one request at a time, so a handler may change its login
 * on any thread. After that the login stays as it is.
 */
#pragma once

#include "access/auth/scram.h"
#include "access/kafka/request.h"

#define LOGIN_REQUEST_MAX_BYTES (16 * KIB)
#define LOGIN_MAX_MS (30 * SECOND_MS)

/* A zeroed one has yet to begin. */
struct login {
    _Atomic enum {
        LOGIN_AWAITS_MECHANISM,
        LOGIN_AWAITS_TOKEN,
        LOGIN_FAILED, /* the connection is closed once it has been told */
        LOGIN_DONE,
    } stage;
    bool is_plain;
    bool has_bare_tokens; /* after SaslHandshake 0, they come without a request around them */
    struct scram scram;
    char user[USER_NAME_MAX_BYTES + 1];
    int64_t stamp;
};

/* Gives the request its caller. NULL means that it may go on; else, why the connection must close.
 */
const char *login_admit(struct request *request);
/* Makes a frame that is a bare token into a request. */
void login_decode_bare(struct request *request);
