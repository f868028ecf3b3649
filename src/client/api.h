/* A client of a server's admin API, its Iceberg catalog and its S3 port. */
#pragma once

#include "client/login.h"

#define DEFAULT_SERVER "http://127.0.0.1:8181"

struct api {
    struct buf url;
    void *curl;
    struct client_login login;
    json_t *status; /* as of when it connected; it holds the other addresses */
};

/* Takes a zeroed one, whose login may have been read. Close it even after a failure. */
MUST_USE enum status api_connect(struct api *api, const char *server, struct error *err);
void api_close(struct api *api);
/* `path` is a NULL-ended list of the segments below /admin/v1. `body` and `reply` may be NULL. */
MUST_USE enum status api_call(struct api *api, const char *method, const char *const *path,
                              const json_t *body, json_t **reply, struct error *err);

struct api_request {
    const char *method;
    const char *const *path;
    const json_t *query; /* an object of strings and integers, or NULL */
    const json_t *body;
    struct view bytes; /* the body, if it is not JSON */
    bool to_catalog;   /* the path is below /v1 */
    FILE *download;    /* if set, it gets the body of a success, which need not be JSON */
    bool is_slow;      /* wait for the reply however long it takes */
};

/* Only after ERR_UNAVAILABLE or ERR_IO can a request that failed have had its effect. A conflict is
 * ERR_EXISTS. */
MUST_USE enum status api_send(struct api *api, const struct api_request *request, json_t **reply,
                              struct error *err);

/* `location` is s3://BUCKET/KEY. The object gets the whole of `file`. */
MUST_USE enum status api_put_object(struct api *api, const char *location, FILE *file,
                                    struct error *err);
MUST_USE enum status api_delete_object(struct api *api, const char *location, struct error *err);

#define API_PATH(...) ((const char *const[]){__VA_ARGS__, NULL})
