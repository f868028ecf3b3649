#include "access/iceberg/rest.h"

static enum status get_config(struct http_request *request, struct error *err)
{
    (void)err;
    const struct rest_service *service = request->service;
    return http_reply_json(
        request, json_pack("{so s{} s[sssssss]}", "defaults", json_deep_copy(service->s3_config),
                           "overrides", "endpoints", "GET /v1/{prefix}/namespaces",
                           "GET /v1/{prefix}/namespaces/{namespace}",
                           "HEAD /v1/{prefix}/namespaces/{namespace}",
                           "GET /v1/{prefix}/namespaces/{namespace}/tables",
                           "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}",
                           "HEAD /v1/{prefix}/namespaces/{namespace}/tables/{table}",
                           "POST /v1/{prefix}/namespaces/{namespace}/tables/{table}/metrics"));
}

static enum status list_namespaces(struct http_request *request, struct error *err)
{
    const struct rest_service *service = request->service;
    converter_create_tables(service->converter);
    json_auto_t *names = json_array();
    struct view parent = http_query(request, "parent");
    TRY(parent.size > 0 ? catalog_check_namespace(service->meta, parent, err)
                        : catalog_list_namespaces(service->meta, names, err));
    json_t *namespaces = json_array();
    size_t i;
    json_t *name;
    json_array_foreach(names, i, name)
        json_array_append_new(namespaces, json_pack("[O]", name));
    return http_reply_json(request, json_pack("{so}", "namespaces", namespaces));
}

static enum status no_content(struct http_request *request, struct error *err)
{
    (void)err;
    request->status = 204;
    return OK;
}

static enum status get_namespace(struct http_request *request, struct error *err)
{
    const struct rest_service *service = request->service;
    converter_create_tables(service->converter);
    TRY(catalog_check_namespace(service->meta, request->parts[0], err));
    if (strcmp(request->method, "HEAD") == 0)
        return no_content(request, err);
    return http_reply_json(request, json_pack("{s[o] s{}}", "namespace",
                                              json_lossy_string(request->parts[0]), "properties"));
}

static enum status list_tables(struct http_request *request, struct error *err)
{
    const struct rest_service *service = request->service;
    converter_create_tables(service->converter);
    json_auto_t *names = json_array();
    TRY(catalog_list_tables(service->meta, request->parts[0], names, err));
    json_t *identifiers = json_array();
    size_t i;
    json_t *name;
    json_array_foreach(names, i, name)
        json_array_append_new(identifiers,
                              json_pack("{s[o] sO}", "namespace",
                                        json_lossy_string(request->parts[0]), "name", name));
    return http_reply_json(request, json_pack("{so}", "identifiers", identifiers));
}

enum status rest_table_name(const struct http_request *request, struct table_name *out,
                            struct error *err)
{
    if (table_name_of(request->parts[0], request->parts[1], out))
        return OK;
    return error_set(err, ERR_NOT_FOUND, "there is no such table");
}

static enum status check_table(struct http_request *request, struct error *err)
{
    const struct rest_service *service = request->service;
    struct table_name name;
    TRY(rest_table_name(request, &name, err));
    converter_create_tables(service->converter);
    TRY(table_find(service->meta, &name, &(struct table){0}, err));
    return no_content(request, err);
}

static enum status load_table(struct http_request *request, struct error *err)
{
    const struct rest_service *service = request->service;
    struct table_name name;
    struct table table;
    TRY(rest_table_name(request, &name, err));
    TRY(converter_load_table(service->converter, &name, &table, NULL, err));
    OWNED(buf_free) struct buf location = {0};
    struct buf *reply = &request->reply;
    buf_put_text(reply, "{\"metadata\":");
    if (fresher_load(service->fresher, &table, &location, reply, err) != OK) {
        request->status = 500; /* never 404, which would say that the table is gone */
        return err->code;
    }
    json_auto_t *location_json = json_lossy_string(buf_view(&location));
    buf_put_text(reply, ",\"metadata-location\":");
    json_to_buf(location_json, reply);
    buf_put_text(reply, ",\"config\":");
    json_to_buf(service->s3_config, reply);
    buf_put_text(reply, "}");
    http_set_header(request, "Content-Type", "application/json");
    return OK;
}

static enum status refuse(struct http_request *request, struct error *err)
{
    request->status = 406;
    return error_set(err, ERR_UNSUPPORTED, "the catalog is read-only in this version");
}

static void explain(struct http_request *request, const struct error *err)
{
    const char *type = "ServiceFailureException";
    if (request->status == 404)
        type = request->parts[1].data ? "NoSuchTableException" : "NoSuchNamespaceException";
    else if (request->status == 406)
        type = "UnsupportedOperationException";
    else if (request->status == 503)
        type = "ServiceUnavailableException";
    else if (request->status < 500)
        type = "BadRequestException";
    http_explain_as_json(request, type, err);
}

struct http_routes rest_routes(struct rest_service *service)
{
    static const struct http_route routes[] = {
        {"GET", "/v1/config", get_config},
        {"GET", "/v1/namespaces", list_namespaces},
        {"GET", "/v1/namespaces/*", get_namespace},
        {"GET", "/v1/namespaces/*/tables", list_tables},
        {"HEAD", "/v1/namespaces/*/tables/*", check_table},
        {"GET", "/v1/namespaces/*/tables/*", load_table},
        {"POST", "/v1/namespaces/*/tables/*/metrics", no_content},
        {NULL, "/v1/**", refuse},
    };
    return (struct http_routes){routes, COUNT_OF(routes), service, explain};
}
