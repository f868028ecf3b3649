/* The admin API's routes for the stream workers and the read cache. */
#pragma once

#include "access/admin/admin.h"

MUST_USE enum status admin_get_broker(struct http_request *request, struct error *err);
/* The body has `workers`: a number, or null for the configured one. */
MUST_USE enum status admin_alter_broker(struct http_request *request, struct error *err);
