/* The admin API's route that changes a column's type. It answers when its work is done. */
#pragma once

#include "access/admin/admin.h"

struct http_routes retype_routes(struct admin_service *service);
