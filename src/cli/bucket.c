#include "cli/bucket.h"

#include "cli/commands.h"
#include "format/timestamp.h"

static void spell_time(json_t *bucket)
{
    uint8_t text[TIMESTAMP_MAX_BYTES];
    int64_t seconds = json_get_integer(bucket, "created_ms") / 1000;
    if (seconds <= 0 || seconds > TIMESTAMP_MAX_MICROS / SECOND_MICROS)
        return;
    uint8_t *end = timestamp_print(text, seconds * SECOND_MICROS, (struct time_style){ZONE_Z});
    json_object_set_new(bucket, "created", json_lossy_string(view_of(text, (size_t)(end - text))));
}

enum status run_bucket_list(struct invocation *call, struct error *err)
{
    json_auto_t *reply = NULL;
    TRY(api_call(&call->api, "GET", API_PATH("buckets"), NULL, &reply, err));
    json_t *buckets = json_object_get(reply, "buckets");
    for (size_t i = 0; i < json_array_size(buckets); i++)
        spell_time(json_array_get(buckets, i));
    print_objects(call->format, buckets,
                  NAMES("name", "kind", "source", "created", "versioning", "object_lock"));
    return OK;
}

static enum status branch(struct invocation *call, const char *kind, struct error *err)
{
    json_auto_t *body = json_object();
    json_auto_t *reply = NULL;
    json_set_text(body, "name", call->arguments.items[1]);
    TRY(api_call(&call->api, "POST", API_PATH("buckets", call->arguments.items[0], kind), body,
                 &reply, err));
    spell_time(reply);
    print_members(call->format, reply, NAMES("name", "kind", "source", "created"));
    return OK;
}

enum status run_bucket_snapshot(struct invocation *call, struct error *err)
{
    return branch(call, "snapshot", err);
}

enum status run_bucket_clone(struct invocation *call, struct error *err)
{
    return branch(call, "clone", err);
}

enum status run_bucket_delete(struct invocation *call, struct error *err)
{
    json_auto_t *reply = NULL;
    TRY(api_call(&call->api, "DELETE", API_PATH("buckets", call->arguments.items[0]), NULL, &reply,
                 err));
    print_members(call->format, reply, NAMES("deleted"));
    return OK;
}
