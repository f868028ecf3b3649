/* The admin API's routes for LakeBrain. Each answers when its work is done. */
#pragma once

#include "access/http/http.h"
#include "brain/brain.h"
#include "convert/converter.h"

struct brain_service {
    struct brain *brain;
    struct converter *converter;
    struct meta *meta;
};

struct http_routes brain_routes(struct brain_service *service);
