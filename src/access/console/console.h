/* The console: its page at /, and the routes of the admin API that were made for it. */
#pragma once

#include "access/admin/admin.h"

#include <stdatomic.h>

/* What each request to the SQL box gets. */
struct sql_box {
    int64_t timeout_ms;
    int64_t memory_bytes;
    int64_t max_children; /* 0 turns the box off */
    int http_socket;      /* this node's listeners, the only ones that a child speaks to */
    int s3_socket;
    atomic_int children;
};

struct console_service {
    const struct admin_service *admin;
    struct blobs *blobs;
    struct sql_box sql;
};

struct http_routes console_routes(struct console_service *service);
