/* The admin API's routes under a table's /erase. */
#pragma once

#include "access/http/http.h"
#include "convert/converter.h"
#include "convert/erasure.h"

struct erase_service {
    struct eraser eraser;
    struct converter *converter;
};

struct http_routes erase_routes(struct erase_service *service);
