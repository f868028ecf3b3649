#include "access/admin/erase.h"

#include "access/admin/admin.h"
#include "access/http/guard.h"
#include "access/iceberg/rest.h"
#include "base/log.h"
#include "brain/decisions.h"
#include "stream/stream.h"
#include "stream/topic_tables.h"
#include "table/cloning.h"
#include "table/names.h"
#include "table/table_lock.h"

#define PATIENCE_MS (20 * SECOND_MS)
#define RELATED_TABLE "a table related by cloning"

struct call {
    const struct eraser *eraser;
    struct table table;
    struct topics topics;
    json_t *body;
};

static void call_free(struct call *call)
{
    topics_release(&call->topics);
    json_decref(call->body);
}

/* `right` is needed on the table, and on its topics too. */
static enum status call_open(struct http_request *request, enum right right, struct call *call,
                             struct error *err)
{
    const struct erase_service *service = request->service;
    struct table_name name;
    call->eraser = &service->eraser;
    TRY(rest_table_name(request, &name, err));
    TRY(http_require_table(request, right, &name, err));
    TRY(table_find(call->eraser->options->meta, &name, &call->table, err));
    TRY(topics_bound_to(call->eraser->streams, call->table.id, &call->topics, err));
    vec_each(topic, &call->topics)
        TRY(http_require(request, right, RESOURCE_TOPIC, view_text(topic_name(*topic)), err));
    return http_json_body(request, &call->body, err);
}

static enum status find_stream(const struct call *call, struct topic **topic, int32_t *partition,
                               struct error *err)
{
    int64_t number = json_get_integer(call->body, "partition");
    vec_each(slot, &call->topics) {
        *topic = *slot;
        *partition = (int32_t)number;
        if (json_text_is(call->body, "topic", topic_name(*slot)) && number >= 0 &&
            number < topic_partitions(*slot))
            return OK;
    }
    error_set(err, ERR_NOT_FOUND, "'topic' and 'partition' name no stream of the table");
    return ERR_NOT_FOUND;
}

/* The commits ask again. This refuses before any work is done. */
static enum status require_unlocked(const struct call *call, struct error *err)
{
    const struct conversion_options *options = call->eraser->options;
    OWNED(batch_free) struct meta_batch reading = {.meta = options->meta};
    return table_require_unlocked(&reading, &call->table, clock_now_ms(options->clock), NO_ERASURE,
                                  err);
}

/* Gives the clones that the client is to search, and a sentence for each that it cannot. */
static enum status reply_with_clones(struct http_request *request, const struct call *call,
                                     json_t *unreached, struct error *err)
{
    OWNED(vec_free) struct table_list relatives = {0};
    TRY(table_list_relatives(call->eraser->options->meta, &call->table, &relatives, err));
    json_t *clones = json_array();
    vec_each(table, &relatives) {
        if (!http_allows_table(request, RIGHT_DESCRIBE, &table->name))
            json_append_text(unreached, RELATED_TABLE, "one that you may not see");
        else if (table->dropped_ms == 0)
            json_array_append_new(clones, json_pack("{ss ss}", "namespace", table->name.space,
                                                    "name", table->name.name));
        else
            json_array_append_new(
                unreached,
                json_sprintf(RELATED_TABLE ": %s, which %s", name_dotted(&table->name).text,
                             table->purging ? "is being made or purged; erase again later"
                                            : "was dropped; purge it, and erase again"));
    }
    return http_reply_json(request, json_pack("{sO so}", "unreached", unreached, "clones", clones));
}

static enum status list_files(struct http_request *request, struct error *err)
{
    const struct erase_service *service = request->service;
    OWNED(call_free) struct call call = {0};
    TRY(call_open(request, RIGHT_READ, &call, err));
    if (json_is_true(json_object_get(call.body, "erases")))
        TRY(require_unlocked(&call, err));
    /* So that the columns of the latest records can be named. What is left is found in the log. */
    struct table caught_up;
    enum status status = converter_load_table(service->converter, &call.table.name,
                                              request->connection, &caught_up, NULL, err);
    if (status != ERR_UNAVAILABLE)
        TRY(status);
    json_t *plan;
    TRY(erasure_list_files(call.eraser, call.table.id, &plan, err));
    return http_reply_json(request, plan);
}

static enum status unlist_files(struct http_request *request, struct error *err)
{
    OWNED(call_free) struct call call = {0};
    TRY(call_open(request, RIGHT_READ, &call, err));
    TRY(erasure_unlist(call.eraser, &call.table, err));
    json_auto_t *unreached = json_array();
    return reply_with_clones(request, &call, unreached, err);
}

/* The reply is a line of JSON, and then the Parquet file. */
static enum status read_log(struct http_request *request, struct error *err)
{
    OWNED(call_free) struct call call = {0};
    OWNED(buf_free) struct buf parquet = {0};
    struct topic *topic;
    int32_t partition;
    TRY(call_open(request, RIGHT_READ, &call, err));
    TRY(find_stream(&call, &topic, &partition, err));
    int64_t offset = json_get_integer(call.body, "offset");
    int64_t end = stream_bounds(topic_stream(topic, partition)).end;
    json_auto_t *schema = NULL;
    TRY(erasure_read_log(call.eraser, &call.table, topic, partition, &offset, &parquet, &schema,
                         err));
    json_auto_t *head = json_pack("{sI sI sO*}", "next-offset", (json_int_t)offset, "end",
                                  (json_int_t)end, "schema", schema);
    http_set_header(request, "Content-Type", "application/octet-stream");
    json_to_buf(head, &request->reply);
    buf_put_u8(&request->reply, '\n');
    buf_put_view(&request->reply, buf_view(&parquet));
    return OK;
}

static enum status remove_rows(struct http_request *request, struct error *err)
{
    OWNED(call_free) struct call call = {0};
    json_t *reply;
    TRY(call_open(request, RIGHT_DELETE, &call, err));
    TRY(require_unlocked(&call, err));
    TRY(erasure_remove_rows(call.eraser, call.table.id, json_object_get(call.body, "files"), &reply,
                            err));
    return http_reply_json(request, reply);
}

static enum status remove_records(struct http_request *request, struct error *err)
{
    OWNED(call_free) struct call call = {0};
    struct topic *topic;
    int32_t partition;
    int64_t count = 0;
    TRY(call_open(request, RIGHT_DELETE, &call, err));
    TRY(find_stream(&call, &topic, &partition, err));
    TRY(require_unlocked(&call, err));
    TRY(erasure_remove_records(call.eraser, call.table.id, topic, partition,
                               json_object_get(call.body, "offsets"), &count, err));
    return http_reply_json(request, json_pack("{sI}", "records", (json_int_t)count));
}

static enum status purge(struct http_request *request, struct error *err)
{
    OWNED(call_free) struct call call = {0};
    json_auto_t *unreached = json_array();
    TRY(call_open(request, RIGHT_DELETE, &call, err));
    TRY(require_unlocked(&call, err));
    TRY(decisions_forget(call.eraser->options->meta, call.table.id, err));
    TRY(erasure_purge(call.eraser, call.table.id, PATIENCE_MS, unreached, err));
    log_info("an erasure from table %s has ended", name_dotted(&call.table.name).text);
    return reply_with_clones(request, &call, unreached, err);
}

struct http_routes erase_routes(struct erase_service *service)
{
    static const struct http_route routes[] = {
        {"POST", "/admin/v1/tables/*/*/erase/list", list_files, NEEDS(DELETE, TABLE)},
        {"POST", "/admin/v1/tables/*/*/erase/unlist", unlist_files, NEEDS(DELETE, TABLE)},
        {"POST", "/admin/v1/tables/*/*/erase/log", read_log, NEEDS(DELETE, TABLE)},
        {"POST", "/admin/v1/tables/*/*/erase/rows", remove_rows, NEEDS(DELETE, TABLE)},
        {"POST", "/admin/v1/tables/*/*/erase/records", remove_records, NEEDS(DELETE, TABLE)},
        {"POST", "/admin/v1/tables/*/*/erase/purge", purge, NEEDS(DELETE, TABLE)},
    };
    return (struct http_routes){routes, COUNT_OF(routes), service, admin_explain};
}
