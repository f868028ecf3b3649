/* The admin API's routes for buckets, their snapshots and their clones. */
#pragma once

#include "access/http/http.h"

struct http_routes bucket_routes(struct meta *meta);
