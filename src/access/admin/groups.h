/* The admin API's routes for consumer groups. */
#pragma once

#include "access/admin/admin.h"

MUST_USE enum status admin_list_groups(struct http_request *request, struct error *err);
MUST_USE enum status admin_get_group(struct http_request *request, struct error *err);
MUST_USE enum status admin_delete_group(struct http_request *request, struct error *err);
/* The body has one of `to` (beginning or end), `offset`, `time_ms` and `by`. It may have `dry_run`,
 * and `topics`, a list of NAME or NAME:PARTITION; by default, those the group has offsets in. */
MUST_USE enum status admin_reset_group(struct http_request *request, struct error *err);
