/* What calls to the HTTP port and to the S3 port share. */
#pragma once

#include "client/api.h"

#include <curl/curl.h>

/* Resets `curl`, which keeps its connections, for a request with our time-outs and trust. */
void api_prepare(const struct api *api, CURL *curl, const char *method, const char *url);
/* Sends what was prepared. `headers` ends with NULL. Any answer is a success. */
MUST_USE enum status api_transfer(CURL *curl, const char *server, const char *const *headers,
                                  long *code, struct error *err);
void api_put_escaped(struct buf *url, const char *before, struct view text);
