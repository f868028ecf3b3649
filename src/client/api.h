/* A client of a server's admin API. */
#pragma once

#include "base/json.h"

#define DEFAULT_SERVER "http://127.0.0.1:8181"

struct api {
    struct buf url;
    void *curl;
    json_t *status; /* as of when it connected; it holds the other addresses */
};

/* Close it even after a failure. */
MUST_USE enum status api_connect(struct api *api, const char *server, struct error *err);
void api_close(struct api *api);
/* `path` is a NULL-ended list of the segments below /admin/v1. `body` and `reply` may be NULL. */
MUST_USE enum status api_call(struct api *api, const char *method, const char *const *path,
                              const json_t *body, json_t **reply, struct error *err);

#define API_PATH(...) ((const char *const[]){__VA_ARGS__, NULL})
