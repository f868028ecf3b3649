/* The read side of S3, path style. Requests need no signature, and any is accepted. */
#pragma once

#include "access/http/http.h"

#define S3_REGION "us-east-1"

struct s3_service {
    struct meta *meta;
    struct blobs *blobs;
};

struct http_routes s3_routes(struct s3_service *service);
