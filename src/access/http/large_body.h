/* Keeps in memory a body that may be larger than HTTP_BODY_MAX_BYTES. */
#pragma once

#include "access/http/http.h"

/* Call it in a route's `begin`. `refusal` is the error past the limit, and is not copied. */
void http_expect_large_body(struct http_request *request, size_t max_bytes, const char *refusal);
/* The request owns it. */
struct buf *http_large_body(const struct http_request *request);
