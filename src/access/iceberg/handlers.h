/* The catalog's handlers, and what they share. */
#pragma once

#include "access/iceberg/rest.h"

typedef enum status rest_handler(struct http_request *request, struct error *err);

/* In rest_names.c. */
rest_handler rest_list_namespaces, rest_create_namespace, rest_get_namespace, rest_update_namespace,
    rest_drop_namespace, rest_list_tables, rest_list_views, rest_rename_table, rest_rename_view;
/* In rest_tables.c. */
rest_handler rest_create_table, rest_register_table, rest_check_table, rest_load_table,
    rest_update_table, rest_drop_table, rest_commit_transaction;
/* In rest_views.c. */
rest_handler rest_create_view, rest_register_view, rest_load_view, rest_replace_view,
    rest_drop_view;
/* In rest_plan.c. */
rest_handler rest_plan_scan, rest_fetch_tasks, rest_find_plan;

static inline struct tables *rest_tables(const struct http_request *request)
{
    return ((const struct rest_service *)request->service)->tables;
}

static inline struct converter *rest_converter(const struct http_request *request)
{
    return ((const struct rest_service *)request->service)->converter;
}

rest_handler rest_no_content;
/* The view named by a route's first two wildcards. */
MUST_USE enum status rest_view_name(const struct http_request *request, struct table_name *out,
                                    struct error *err);
/* The body, and its "name" in the namespace of the route's first wildcard. */
MUST_USE enum status rest_named_body(struct http_request *request, json_t **body,
                                     struct table_name *name, struct error *err);
/* An object of "namespace" and "name". */
MUST_USE enum status rest_identifier(const json_t *json, struct table_name *out, struct error *err);
