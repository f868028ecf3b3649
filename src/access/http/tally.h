/* Counts HTTP requests for the metrics, on their connections' threads. */
#pragma once

#include "access/http/http.h"

/* For a request that has ended. `answered` is false if its connection broke first. */
void tally_request(const struct http_request *request, const char *port, bool answered);
