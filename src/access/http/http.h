/* An HTTP server with a table of routes. Each connection has a thread, so handlers may block. */
#pragma once

#include "access/auth/rights.h"
#include "base/arena.h"
#include "base/json.h"
#include "object/blob.h"

enum {
    HTTP_WILDCARDS_MAX = 4
};

#define HTTP_BODY_MAX_BYTES (32 * MIB) /* unless the route streams it */

/* Takes a body as it arrives. It lives inside the handler's own state. */
struct http_receiver {
    enum status (*receive)(struct http_receiver *receiver, struct view bytes, struct error *err);
    void (*release)(struct http_receiver *receiver); /* when the request ends, in any way */
    const struct buf *kept; /* the body, if it only keeps it; another node can then be given it */
};

struct http_request {
    void *service;
    const char *method;
    const char *path;      /* as it was sent */
    struct caller *caller; /* NULL while authentication is off */
    /* What the route's wildcards matched, percent-decoded, each with a NUL after it. */
    struct view parts[HTTP_WILDCARDS_MAX];
    struct buf body;
    struct http_receiver *receiver; /* if set, it gets the body instead */
    struct arena arena;

    unsigned status;
    struct buf reply;
    struct blob_reader *blob; /* if set, the reply is a range of it instead */
    uint64_t blob_start;
    uint64_t blob_size;
    FILE *file; /* if set, the reply is all that was written to it, and the request closes it */

    struct MHD_Connection *connection;
    VEC(const char *) headers; /* of the reply: a name, then its value */
    const struct http_options *options;
    const struct http_routes *table;
    const struct http_route *route;
    struct error failure;
    uint64_t dropped_bytes;
    int64_t began_us;
    bool is_admitted; /* it came before the server began to drain */
};

enum http_audience {
    FOR_ADMINS,
    FOR_HOLDERS, /* of the route's right */
    FOR_USERS,
    FOR_ANYONE,
};

struct http_need {
    enum http_audience audience;
    enum right right;
    enum resource resource;
};

/* A right on what the first wildcard names, or for a table the first two: NEEDS(READ, TABLE). */
#define NEEDS(right, resource) .need = {FOR_HOLDERS, RIGHT_##right, RESOURCE_##resource}
/* Any user gets to the handler, which asks for rights itself; see guard.h. */
#define NEEDS_LOGIN .need = {FOR_USERS}
#define NEEDS_NOTHING .need = {FOR_ANYONE}

struct http_route {
    const char *method; /* NULL for any. HEAD falls back on GET. */
    const char *path;   /* `*` stands for one segment, and `**` for all the rest */
    enum status (*handle)(struct http_request *request, struct error *err);
    /* Optional. Runs before the body arrives, and may set a receiver. */
    enum status (*begin)(struct http_request *request, struct error *err);
    struct http_need need; /* a route that states none is for administrators */
};

struct http_routes {
    const struct http_route *items;
    size_t count;
    void *service;
    /* Writes the reply for a handler that failed. `status` is set if the handler chose it. */
    void (*explain)(struct http_request *request, const struct error *err);
    bool plus_is_space; /* in paths, for clients that encode them as forms */
};

/* It is also the list of the tables of routes. */
struct http_options {
    const struct http_routes *items;
    size_t count;
    struct auth *auth;
    const char *allowed_hosts; /* separated by commas; see host_is_safe */
    const char *tls_chain;     /* PEM text, like the next; NULL for plain HTTP */
    const char *tls_key;
    struct streams *streams; /* if set, requests may be passed on to other nodes: see relay.h */
    const char *tls_ca_file;
    const char *port; /* its name in the metrics; by default "http" */
};

struct http_server;

/* Takes over a listening socket. A path that no route matches gets 400. */
MUST_USE enum status http_server_start(int socket, struct http_options options,
                                       struct http_server **out, struct error *err);
/* Refuses further requests with 503. */
void http_server_drain(struct http_server *server);
/* Whether those that came before have been answered. */
bool http_server_is_drained(const struct http_server *server);
void http_server_stop(struct http_server *server); /* Accepts NULL. */

/* NULL if it is absent. */
const char *http_header(const struct http_request *request, const char *name);
typedef void http_header_visit(void *context, const char *name, const char *value);
void http_each_header(const struct http_request *request, http_header_visit *visit, void *context);
/* The same for the query's parameters, as they were sent but with spaces for '+'. */
void http_each_parameter(const struct http_request *request, http_header_visit *visit,
                         void *context);
/* The IP address at the other end. */
const char *http_peer(struct http_request *request);
/* -1 if the request does not say. */
int64_t http_body_size(const struct http_request *request);
/* Undoes percent-encoding. The result has a NUL after it. */
struct view http_decode(struct arena *arena, struct view encoded);
/* Likewise, but '+' is a space. */
struct view http_decode_form(struct arena *arena, struct view encoded);
/* Percent-encodes all but '/' and what URLs leave unreserved. */
void http_encode(struct view text, struct buf *out);
/* Likewise, '/' too. */
void http_encode_segment(struct view text, struct buf *out);
/* Decoded; null if it is absent. */
struct view http_query(struct http_request *request, const char *name);
/* A parameter that is not among the words of `known`, or NULL. Those that start with X- pass. */
const char *http_unknown_query(const struct http_request *request, const char *known);
MUST_USE enum status http_json_body(struct http_request *request, json_t **out, struct error *err);

PRINTF_LIKE(3)
void http_set_header(struct http_request *request, const char *name, const char *format, ...);
/* Takes the reference to `json`. Returns OK. */
enum status http_reply_json(struct http_request *request, json_t *json);
unsigned http_status_of(enum status status);
/* Iceberg's form of an error, which the admin API uses too. */
void http_explain_as_json(struct http_request *request, const char *type, const struct error *err);
