/* /metrics, for Prometheus. */
#pragma once

#include "access/http/http.h"
#include "convert/converter.h"
#include "store/keeper.h"
#include "volume/volume.h"

struct metrics_service {
    struct pool *pool;
    struct keeper *keeper;
    struct streams *streams;
    struct converter *converter;
    struct volumes *volumes;

    /* What had to be read from metadata, which later scrapes may use again. */
    pthread_mutex_t lock;
    int64_t stale_at_us;
    bool is_read;
    json_t *pools;
    struct table_list tables;
    struct volume_list volume_list;
};

struct http_routes metrics_routes(struct metrics_service *service);
void metrics_service_free(struct metrics_service *service);
