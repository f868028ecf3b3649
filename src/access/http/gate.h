/* Decides whether a request reaches its route: by its login and rights or, while authentication is
 * off, by whether a web page could have sent it. */
#pragma once

#include "access/http/http.h"

/* Holds a token_of_relay, on a request that a node passes on for the host that the token names. */
#define RELAY_HEADER "X-StreamLake-Relay"

/* Sets the request's caller, and on a refusal its status. */
MUST_USE enum status gate_admit(struct http_request *request, const struct http_options *options,
                                struct error *err);
/* These two log the caller in, or set the status 401. The first goes by the Authorization header.
 */
MUST_USE enum status gate_log_in(struct http_request *request, struct error *err);
MUST_USE enum status gate_check_secret(struct http_request *request, struct view name,
                                       struct view secret, struct error *err);
/* What follows the scheme in the Authorization header; null if it has another, or is absent. */
struct view gate_credentials(const struct http_request *request, const char *scheme);
/* Reads Basic credentials, in the request's arena. Both are null if they are malformed. */
void gate_decode_basic(struct http_request *request, struct view encoded, struct view *name,
                       struct view *secret);
/* Whether no stranger can point this Host at our address. `allowed` is a list of further names. */
bool host_is_safe(struct view host, const char *allowed);
