/* Creates, loads, updates and drops tables. */
#include "access/http/guard.h"
#include "access/iceberg/rest_access.h"
#include "table/lifecycle.h"

enum status rest_commit(struct http_request *request, struct converter *converter,
                        struct tables *tables, struct transaction *transaction, struct error *err)
{
    TRY(rest_guard_commit(request, transaction, err));
    transaction->client = request->connection;
    transaction->review = converter_review;
    transaction->context = converter;
    return transaction_commit(tables, transaction, err);
}

static enum status reply_table(struct http_request *request, const struct table *table,
                               const struct metadata_file *file)
{
    json_auto_t *rest =
        json_pack("{so so}", "metadata-location", json_lossy_string(buf_view(&file->path)),
                  "config", rest_table_config(request, table));
    json_to_buf(rest, &request->reply);
    request->reply.size--;
    buf_put_text(&request->reply, ",\"metadata\":");
    buf_put_view(&request->reply, buf_view(&file->text));
    buf_put_text(&request->reply, "}");
    http_set_header(request, "Content-Type", "application/json");
    return OK;
}

static enum status commit_one(struct http_request *request, struct table_request *change,
                              struct error *err)
{
    OWNED(metadata_file_free) struct metadata_file file = {0};
    TRY(rest_commit(request, rest_converter(request), rest_tables(request),
                    &(struct transaction){change, 1, .result = &file}, err));
    return reply_table(request, &change->table, &file);
}

enum status rest_create_table(struct http_request *request, struct error *err)
{
    const struct rest_service *service = request->service;
    json_auto_t *body = NULL;
    struct table_name name;
    TRY(rest_named_body(request, &body, &name, err));
    if (!json_is_true(json_object_get(body, "stage-create")))
        return commit_one(request, &(struct table_request){name, .creation = body}, err);
    json_auto_t *metadata = NULL;
    json_t *config = NULL;
    TRY(http_require_table(request, RIGHT_CREATE, &name, err));
    TRY(transaction_stage_create(service->tables, &name, body, &metadata, err));
    TRY(rest_staged_config(request, &name, metadata, &config, err));
    return http_reply_json(request, json_pack("{sO so}", "metadata", metadata, "config", config));
}

enum status rest_register_table(struct http_request *request, struct error *err)
{
    json_auto_t *body = NULL;
    struct table_request change = {0};
    TRY(rest_named_body(request, &body, &change.name, err));
    change.registered_path = json_get_text(body, "metadata-location");
    if (change.registered_path == NULL)
        return error_set(err, ERR_INVALID, "metadata-location must be a string");
    change.overwrite = json_is_true(json_object_get(body, "overwrite"));
    return commit_one(request, &change, err);
}

enum status rest_check_table(struct http_request *request, struct error *err)
{
    struct table_name name;
    TRY(rest_table_name(request, &name, err));
    converter_create_tables(rest_converter(request));
    TRY(table_find(rest_tables(request)->meta, &name, &(struct table){0}, err));
    return rest_no_content(request, err);
}

enum status rest_load_table(struct http_request *request, struct error *err)
{
    struct table_name name;
    struct table table;
    TRY(rest_table_name(request, &name, err));
    TRY(converter_load_table(rest_converter(request), &name, request->connection, &table, NULL,
                             err));
    /* Java's commits go on top of appends, but not of a compaction. PyIceberg's go on neither. */
    if (view_starts_with(view_text(http_header(request, "X-Client-Version")),
                         view_text("Apache Iceberg")))
        compactor_note_engine(((struct rest_service *)request->service)->compactor, table.id);
    OWNED(metadata_file_free) struct metadata_file file = {0};
    OWNED(table_turn_end) struct table_turn *turn = table_turn_take(rest_tables(request), table.id, WRITER_USER);
    enum status status = metadata_publish(rest_tables(request), table.id, &file, err);
    table_turn_end(&turn);
    if (status != OK && !view_starts_with(view_text(err->message), view_text(NO_SUCH_TABLE)))
        request->status = 500; /* never 404, which would say that the table is gone */
    return status == OK ? reply_table(request, &table, &file) : status;
}

static enum status read_change(const json_t *json, struct table_request *out, struct error *err)
{
    out->requirements = json_object_get(json, "requirements");
    out->updates = json_object_get(json, "updates");
    return out->updates ? OK : error_set(err, ERR_INVALID, "a commit needs a list of updates");
}

enum status rest_update_table(struct http_request *request, struct error *err)
{
    json_auto_t *body = NULL;
    struct table_request change = {0};
    TRY(rest_table_name(request, &change.name, err));
    TRY(http_json_body(request, &body, err));
    TRY(read_change(body, &change, err));
    return commit_one(request, &change, err);
}

enum status rest_commit_transaction(struct http_request *request, struct error *err)
{
    json_auto_t *body = NULL;
    TRY(http_json_body(request, &body, err));
    const json_t *changes = json_object_get(body, "table-changes");
    struct transaction transaction = {0};
    arena_array(&request->arena, &transaction,
                MIN(json_array_size(changes), TRANSACTION_TABLES_MAX + 1));
    for (size_t i = 0; i < transaction.count; i++) {
        const json_t *change = json_array_get(changes, i);
        TRY(rest_identifier(json_object_get(change, "identifier"), &transaction.items[i].name,
                            err));
        TRY(read_change(change, &transaction.items[i], err));
    }
    TRY(rest_commit(request, rest_converter(request), rest_tables(request), &transaction, err));
    return rest_no_content(request, err);
}

enum status rest_drop_table(struct http_request *request, struct error *err)
{
    struct table_name name;
    TRY(rest_table_name(request, &name, err));
    const char *purge = arena_text(&request->arena, http_query(request, "purgeRequested"));
    converter_create_tables(rest_converter(request));
    TRY(table_drop(rest_tables(request), &name, purge != NULL && strcasecmp(purge, "true") == 0,
                   err));
    return rest_no_content(request, err);
}
