/* The admin API's routes that set write-once locks. */
#pragma once

#include "access/admin/admin.h"

MUST_USE enum status admin_lock_topic(struct http_request *request, struct error *err);
MUST_USE enum status admin_lock_table(struct http_request *request, struct error *err);
