/* The admin API's routes for topics. */
#pragma once

#include "access/admin/admin.h"

/* The caller releases the topic. */
MUST_USE enum status admin_find_topic(struct streams *streams, struct view name, struct topic **out,
                                      struct error *err);

MUST_USE enum status admin_list_topics(struct http_request *request, struct error *err);
MUST_USE enum status admin_create_topic(struct http_request *request, struct error *err);
MUST_USE enum status admin_get_topic(struct http_request *request, struct error *err);
MUST_USE enum status admin_alter_topic(struct http_request *request, struct error *err);
MUST_USE enum status admin_delete_topic(struct http_request *request, struct error *err);
MUST_USE enum status admin_begin_import(struct http_request *request, struct error *err);
MUST_USE enum status admin_import(struct http_request *request, struct error *err);
