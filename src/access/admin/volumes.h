/* The admin API's routes under /admin/v1/volumes. */
#pragma once

#include "access/http/http.h"
#include "volume/volume.h"

struct http_routes volume_routes(struct volumes *volumes);
