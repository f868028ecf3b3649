#include "access/admin/optimize.h"

#include "access/admin/admin.h"
#include "access/http/guard.h"
#include "access/iceberg/rest.h"

static enum status read_optimization(const json_t *body, struct optimization *out,
                                     struct error *err)
{
    const json_t *dry_run = json_object_get(body, "dry_run");
    *out = (struct optimization){json_object_get(body, "workload"), json_is_true(dry_run)};
    if (dry_run != NULL && !json_is_boolean(dry_run))
        return error_set(err, ERR_INVALID, "dry_run must be true or false");
    if (out->workload != NULL && !json_is_array(out->workload))
        return error_set(err, ERR_INVALID, "a workload is a list of filters");
    return OK;
}

static enum status optimize(struct http_request *request, struct error *err)
{
    const struct brain_service *service = request->service;
    struct table_name name;
    struct table table;
    json_auto_t *body = NULL;
    json_auto_t *warnings = json_array();
    struct optimization job;
    TRY(rest_table_name(request, &name, err));
    TRY(http_json_body(request, &body, err));
    TRY(read_optimization(body, &job, err));
    /* What a filter would skip tells of the rows. */
    if (job.workload != NULL)
        TRY(http_require_table(request, RIGHT_READ, &name, err));
    TRY(converter_load_table(service->converter, &name, request->connection, &table, warnings,
                             err));
    enum status status = brain_optimize(service->brain, &table, &job, err);
    json_auto_t *layout = job.layout;
    TRY(status);
    if (job.compaction.skipped.code != OK)
        json_append_text(warnings, "some files were left as they are",
                         job.compaction.skipped.message);
    json_t *reply = json_pack("{ss}", "table", name_dotted(&name).text);
    compaction_report_put(&job.compaction, reply);
    json_set_integer(reply, "rows", job.compaction.rows);
    json_object_set(reply, "warnings", warnings);
    if (job.dry_run)
        json_object_set_new(reply, "dry_run", json_true());
    if (layout != NULL && http_allows_table(request, RIGHT_READ, &name))
        json_object_set(reply, "layout", layout);
    return http_reply_json(request, reply);
}

static enum status find_table(struct http_request *request, struct table *out, struct error *err)
{
    const struct brain_service *service = request->service;
    struct table_name name;
    TRY(rest_table_name(request, &name, err));
    converter_create_tables(service->converter);
    return table_find(service->meta, &name, out, err);
}

static enum status explain_table(struct http_request *request, struct error *err)
{
    const struct brain_service *service = request->service;
    struct table table;
    TRY(find_table(request, &table, err));
    json_auto_t *reply = json_pack("{ss}", "table", name_dotted(&table.name).text);
    TRY(brain_explain(service->brain, &table, reply, err));
    return http_reply_json(request, json_incref(reply));
}

static enum status run_round(struct http_request *request, struct error *err)
{
    const struct brain_service *service = request->service;
    struct table table;
    json_auto_t *body = NULL;
    json_auto_t *decisions = json_array();
    TRY(http_json_body(request, &body, err));
    TRY(find_table(request, &table, err));
    TRY(http_require_table(request, RIGHT_READ, &table.name, err));
    TRY(brain_run_table(service->brain, table.id, decisions, err));
    return http_reply_json(request, json_pack("{sO}", "decisions", decisions));
}

struct http_routes brain_routes(struct brain_service *service)
{
    static const struct http_route routes[] = {
        {"POST", "/admin/v1/tables/*/*/optimize", optimize, NEEDS(ALTER, TABLE)},
        {"GET", "/admin/v1/tables/*/*/brain", explain_table, NEEDS(READ, TABLE)},
        {"POST", "/admin/v1/tables/*/*/brain/round", run_round, NEEDS(ALTER, TABLE)},
    };
    return (struct http_routes){routes, COUNT_OF(routes), service, admin_explain};
}
