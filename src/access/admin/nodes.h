/* The routes about nodes: the list of a cluster's, and /health. */
#pragma once

#include "access/http/http.h"
#include "stream/streams.h"

struct http_routes node_routes(struct streams *streams);
