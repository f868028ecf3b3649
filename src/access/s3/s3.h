/* S3, path style. While authentication is off, requests need no signature, and any is accepted. */
#pragma once

#include "access/http/http.h"
#include "base/thread.h"

#define S3_REGION "us-east-1"

struct s3_service {
    struct meta *meta;
    struct blobs *blobs;
    bool allows_bypass; /* of GOVERNANCE retention, by administrators */
    /* The rest starts zeroed. */
    _Atomic size_t bodies_in_flight;
    pthread_mutex_t contention; /* calls that lost a race take turns */
};

struct http_routes s3_routes(struct s3_service *service);
