/* The admin API's routes for tables, which docs/catalog.md describes. */
#pragma once

#include "access/admin/admin.h"

enum status admin_list_tables(struct http_request *request, struct error *err);
enum status admin_get_table(struct http_request *request, struct error *err);
enum status admin_table_history(struct http_request *request, struct error *err);
enum status admin_commit_files(struct http_request *request, struct error *err);
enum status admin_undrop_table(struct http_request *request, struct error *err);
enum status admin_purge_table(struct http_request *request, struct error *err);
enum status admin_clone_table(struct http_request *request, struct error *err);
/* In table_plan.c. */
enum status admin_plan_scan(struct http_request *request, struct error *err);
