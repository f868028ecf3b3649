/* Iceberg's REST catalog, at /v1. */
#pragma once

#include "access/http/http.h"
#include "convert/compaction.h"
#include "convert/converter.h"
#include "table/transaction.h"

struct rest_service {
    struct tables *tables;
    struct converter *converter;
    const json_t *s3_config; /* what a client needs to read and write the files */
    struct compactor *compactor;
};

struct http_routes rest_routes(struct rest_service *service);
/* The table named by a route's first two wildcards. */
MUST_USE enum status rest_table_name(const struct http_request *request, struct table_name *out,
                                     struct error *err);
/* The rights to give a table another name, at which the caller may have more of them. */
MUST_USE enum status rest_require_move(struct http_request *request, const struct table_name *from,
                                       const struct table_name *to, struct error *err);
/* Commits on behalf of the request's client, with its rights, under the rules for topics' tables.
 */
MUST_USE enum status rest_commit(struct http_request *request, struct converter *converter,
                                 struct tables *tables, struct transaction *transaction,
                                 struct error *err);
