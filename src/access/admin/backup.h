/* The admin API's routes for backups and restores. All are for administrators. */
#pragma once

#include "access/http/http.h"
#include "store/pool.h"

struct backup_service {
    struct pool *pool;
    const char *data_dir;   /* an image is written there before it is sent */
    const json_t *identity; /* for the status during a restore */
    bool is_restoring;      /* nothing above the pool is running */
};

struct http_routes backup_routes(struct backup_service *service);
/* Stands in for every other route while a restore is under way. */
struct http_routes restoring_routes(struct backup_service *service);
