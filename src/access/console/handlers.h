/* The console's handlers. Each has a file, and docs/console.md describes it. */
#pragma once

#include "access/console/console.h"

MUST_USE enum status console_get_records(struct http_request *request, struct error *err);
MUST_USE enum status console_get_space(struct http_request *request, struct error *err);
MUST_USE enum status console_get_sql_limits(struct http_request *request, struct error *err);
MUST_USE enum status console_run_sql(struct http_request *request, struct error *err);
