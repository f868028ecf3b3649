#include "access/admin/optimize.h"

#include "access/iceberg/rest.h"
#include "convert/compaction.h"

enum status admin_optimize_table(struct http_request *request, struct error *err)
{
    const struct admin_service *service = request->service;
    struct table_name name;
    struct table table;
    json_auto_t *body = NULL;
    json_auto_t *warnings = json_array();
    struct compaction_report report;
    TRY(rest_table_name(request, &name, err));
    TRY(http_json_body(request, &body, err));
    TRY(converter_load_table(service->converter, &name, request->connection, &table, warnings,
                             err));
    TRY(compact_table(service->compactor, table.id, &report, err));
    if (report.skipped.code != OK)
        json_append_text(warnings, "some files were left as they are", report.skipped.message);
    json_t *reply = json_pack("{ss}", "table", name_dotted(&name).text);
    json_set_integer(reply, "files_removed", report.files_removed);
    json_set_integer(reply, "files_added", report.files_added);
    json_set_integer(reply, "bytes_removed", report.bytes_removed);
    json_set_integer(reply, "bytes_added", report.bytes_added);
    json_set_integer(reply, "rows", report.rows);
    json_object_set(reply, "warnings", warnings);
    return http_reply_json(request, reply);
}
