/* Confluent's Schema Registry API, under /registry. */
#pragma once

#include "access/http/http.h"
#include "meta/meta.h"

struct http_routes registry_routes(struct meta *meta);
