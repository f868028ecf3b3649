/* The read side of Iceberg's REST catalog, at /v1. */
#pragma once

#include "access/http/http.h"
#include "convert/converter.h"
#include "table/fresher.h"

struct rest_service {
    struct meta *meta;
    struct converter *converter;
    struct fresher *fresher;
    const json_t *s3_config; /* what a client needs to read the files */
};

struct http_routes rest_routes(struct rest_service *service);
/* The table named by a route's first two wildcards. */
MUST_USE enum status rest_table_name(const struct http_request *request, struct table_name *out,
                                     struct error *err);
