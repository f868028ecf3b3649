#include "access/admin/lock.h"

#include "access/admin/topics.h"
#include "access/auth/audit.h"
#include "access/auth/auth.h"
#include "access/auth/caller.h"
#include "access/iceberg/rest.h"
#include "base/log.h"
#include "convert/locks.h"
#include "table/names.h"

static enum status read_change(struct http_request *request, struct locking *out, struct error *err)
{
    const struct admin_service *service = request->service;
    json_auto_t *body = NULL;
    TRY(http_json_body(request, &body, err));
    const json_t *until = json_object_get(body, "until_ms");
    const json_t *period = json_object_get(body, "keep_ms");
    const json_t *hold = json_object_get(body, "hold");
    const json_t *confirm = json_object_get(body, "confirm");
    size_t terms = json_is_integer(until) + json_is_integer(period) + json_is_boolean(hold);
    /* A misspelt term would otherwise pass for a lock. */
    if (terms == 0 || terms + json_is_boolean(confirm) != json_object_size(body))
        return error_set(err, ERR_INVALID,
                         "a lock takes one or more of until_ms and keep_ms, which are whole "
                         "numbers, and hold, which like confirm is true or false");
    *out = (struct locking){service->tables, service->streams};
    out->change = (struct lock_change){
        until != NULL,
        period != NULL,
        hold != NULL,
        {json_integer_value(until), json_integer_value(period), .hold = json_is_true(hold)},
        json_is_true(confirm)};
    return OK;
}

/* The audit log has the change before the client hears of it. */
static enum status report(struct http_request *request, const struct locking *locking,
                          const char *kind, const char *name)
{
    int64_t now_ms = clock_now_ms(locking->tables->clock);
    json_auto_t *lock = record_lock_to_json(locking->after, now_ms);
    json_auto_t *event = json_pack("{ss ss so? sO?}", "event", "lock-changed", kind, name, "before",
                                   record_lock_to_json(locking->before, now_ms), "after", lock);
    OWNED(buf_free) struct buf text = {0};
    json_to_buf(event, &text);
    log_info("%s", buf_text(&text));
    if (request->caller != NULL) {
        struct audit *audit = request->caller->auth->audit;
        audit_add(audit, caller_sign_event(request->caller, json_deep_copy(event)), false);
        audit_flush(audit);
    }
    return http_reply_json(request, json_pack("{ss sO?}", kind, name, "lock", lock));
}

enum status admin_lock_topic(struct http_request *request, struct error *err)
{
    const struct admin_service *service = request->service;
    struct locking locking;
    TRY(read_change(request, &locking, err));
    OWNED(topic_release) struct topic *topic = NULL;
    TRY(admin_find_topic(service->streams, request->parts[0], &topic, err));
    /* A table of its name that is there already must be covered at once. */
    converter_create_tables(service->converter);
    TRY(lock_topic(&locking, topic, err));
    return report(request, &locking, "topic", topic_name(topic));
}

enum status admin_lock_table(struct http_request *request, struct error *err)
{
    const struct admin_service *service = request->service;
    struct locking locking;
    struct table_name name;
    struct table table;
    TRY(read_change(request, &locking, err));
    TRY(rest_table_name(request, &name, err));
    converter_create_tables(service->converter);
    TRY(table_find(service->meta, &name, &table, err));
    TRY(lock_table(&locking, table.id, err));
    return report(request, &locking, "table", name_dotted(&name).text);
}
