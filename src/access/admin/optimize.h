/* The admin API's route that compacts a table, and answers when that is done. */
#pragma once

#include "access/admin/admin.h"

enum status admin_optimize_table(struct http_request *request, struct error *err);
