#include "access/admin/retype.h"

#include "access/http/guard.h"
#include "access/iceberg/rest.h"

static enum status retype(struct http_request *request, struct error *err)
{
    const struct admin_service *service = request->service;
    struct table_name name;
    struct table table;
    json_auto_t *body = NULL;
    TRY(rest_table_name(request, &name, err));
    /* A refusal shows the value that is in the way. */
    TRY(http_require_table(request, RIGHT_READ, &name, err));
    TRY(http_json_body(request, &body, err));
    const char *column = json_get_text(body, "column");
    const char *type = json_get_text(body, "type");
    if (column == NULL || (type == NULL && json_object_get(body, "type") != NULL))
        return error_set(err, ERR_INVALID, "column, and type if it is given, must be strings");
    json_auto_t *warnings = json_array();
    json_auto_t *reply = json_pack("{ss}", "table", name_dotted(&name).text);
    TRY(converter_load_table(service->converter, &name, request->connection, &table, warnings,
                             err));
    TRY(converter_retype(service->converter, &table, column, type, reply, err));
    TRY(table_read(service->meta, table.id, &table, err));
    TRY(converter_warnings(service->converter, &table, warnings, err));
    json_object_set(reply, "warnings", warnings);
    return http_reply_json(request, json_incref(reply));
}

struct http_routes retype_routes(struct admin_service *service)
{
    static const struct http_route routes[] = {
        {"POST", "/admin/v1/tables/*/*/retype", retype, NEEDS(ALTER, TABLE)},
    };
    return (struct http_routes){routes, COUNT_OF(routes), service, admin_explain};
}
