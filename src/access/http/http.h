/* An HTTP server with a table of routes. Each connection has a thread, so handlers may block. */
#pragma once

#include "base/arena.h"
#include "base/json.h"
#include "object/blob.h"

enum {
    HTTP_WILDCARDS_MAX = 4
};

struct http_request {
    void *service;
    const char *method;
    /* What the route's wildcards matched, percent-decoded, each with a NUL after it. */
    struct view parts[HTTP_WILDCARDS_MAX];
    struct buf body;
    struct arena arena;

    unsigned status;
    struct buf reply;
    struct blob_reader *blob; /* if set, the reply is a range of it instead */
    uint64_t blob_start;
    uint64_t blob_size;

    struct MHD_Connection *connection;
    VEC(const char *) headers; /* of the reply: a name, then its value */
    bool body_too_large;
};

struct http_route {
    const char *method; /* NULL for any. HEAD falls back on GET. */
    const char *path;   /* `*` stands for one segment, and `**` for all the rest */
    enum status (*handle)(struct http_request *request, struct error *err);
};

struct http_routes {
    const struct http_route *items;
    size_t count;
    void *service;
    /* Writes the reply for a handler that failed. `status` is set if the handler chose it. */
    void (*explain)(struct http_request *request, const struct error *err);
};

struct http_server;

/* Takes over a listening socket. The last route of the last table must match everything. */
MUST_USE enum status http_server_start(int socket, const struct http_routes *tables, size_t count,
                                       struct http_server **out, struct error *err);
void http_server_stop(struct http_server *server); /* Accepts NULL. */

/* NULL if it is absent. */
const char *http_header(const struct http_request *request, const char *name);
/* Decoded; null if it is absent. */
struct view http_query(struct http_request *request, const char *name);
/* A parameter that is not in the NULL-ended list, or NULL. Those that start with X- pass. */
const char *http_unknown_query(const struct http_request *request, const char *const *known);
MUST_USE enum status http_json_body(struct http_request *request, json_t **out, struct error *err);

PRINTF_LIKE(3)
void http_set_header(struct http_request *request, const char *name, const char *format, ...);
/* Takes the reference to `json`. Returns OK. */
enum status http_reply_json(struct http_request *request, json_t *json);
unsigned http_status_of(enum status status);
/* Iceberg's form of an error, which the admin API uses too. */
void http_explain_as_json(struct http_request *request, const char *type, const struct error *err);
