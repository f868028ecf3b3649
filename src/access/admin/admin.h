/* The admin API at /admin/v1, which the command line uses. */
#pragma once

#include "access/http/http.h"
#include "convert/converter.h"

struct admin_service {
    struct meta *meta;
    struct tables *tables;
    struct streams *streams;
    struct converter *converter;
    int32_t default_partitions;
    const json_t *identity; /* version, addresses and the like, which the status repeats */
    /* Appends a sentence to a JSON array for each background job that is failing. */
    void (*list_problems)(void *context, json_t *problems);
    void *context;
};

/* The reply to a failure, for every table of routes in this API. */
void admin_explain(struct http_request *request, const struct error *err);
/* Its last route matches everything. */
struct http_routes admin_routes(struct admin_service *service);
