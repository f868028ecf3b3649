/* The admin API's routes under /admin/v1/pool. */
#pragma once

#include "access/http/http.h"
#include "store/keeper.h"

struct pool_service {
    struct pool *pool;
    struct keeper *keeper;
};

struct http_routes pool_routes(struct pool_service *service);
