#include "access/admin/broker.h"

#include "stream/tail_cache.h"
#include "stream/workers.h"

enum status admin_get_broker(struct http_request *request, struct error *err)
{
    (void)err;
    const struct admin_service *service = request->service;
    struct tail_cache_counts cache = tail_cache_counts(streams_tail_cache(service->streams));
    json_t *out = json_object();
    json_set_integer(out, "workers",
                     (int64_t)workers_count(streams_workers(service->streams)).running);
    json_set_integer(out, "cache_bytes", (int64_t)cache.bytes);
    json_set_integer(out, "cache_hits", (int64_t)cache.hits);
    json_set_integer(out, "cache_misses", (int64_t)cache.misses);
    return http_reply_json(request, out);
}

enum status admin_alter_broker(struct http_request *request, struct error *err)
{
    const struct admin_service *service = request->service;
    json_auto_t *body = NULL;
    TRY(http_json_body(request, &body, err));
    int64_t count = json_get_integer(body, "workers");
    if (!json_is_null(json_object_get(body, "workers")) && (count < 1 || count > WORKERS_MAX))
        return error_set(err, ERR_INVALID, "the number of workers must be 1 to %d", WORKERS_MAX);
    TRY(workers_set_count(streams_workers(service->streams), (size_t)count, err));
    return admin_get_broker(request, err);
}
