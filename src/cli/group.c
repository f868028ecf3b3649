#include "cli/group.h"

#include "cli/time_flag.h"

#include <stdio.h>

enum status run_group_list(struct invocation *call, struct error *err)
{
    json_auto_t *reply = NULL;
    TRY(api_call(&call->api, "GET", API_PATH("groups"), NULL, &reply, err));
    print_objects(call->format, json_object_get(reply, "groups"),
                  NAMES("name", "state", "members", "partitions", "lag"));
    return OK;
}

enum status run_group_describe(struct invocation *call, struct error *err)
{
    json_auto_t *group = NULL;
    TRY(api_call(&call->api, "GET", API_PATH("groups", call->arguments.items[0]), NULL, &group,
                 err));
    if (call->format != OUTPUT_CSV)
        print_members(call->format, group,
                      NAMES("name", "state", "type", "protocol", "members", "lag"));
    if (call->format == OUTPUT_JSON)
        return OK;
    if (call->format == OUTPUT_TABLE && json_get_integer(group, "members") > 0) {
        putchar('\n');
        print_objects(call->format, json_object_get(group, "clients"),
                      NAMES("member", "instance", "client", "host"));
    }
    if (call->format == OUTPUT_TABLE)
        putchar('\n');
    print_objects(call->format, json_object_get(group, "offsets"),
                  NAMES("topic", "partition", "committed", "end", "lag", "member"));
    return OK;
}

static enum status read_target(struct invocation *call, json_t *body, struct error *err)
{
    const char *to = flag_value(call, "to");
    const char *by = flag_value(call, "by");
    int64_t number;
    if ((to == NULL) == (by == NULL))
        return usage_error(call, err, "'group reset' needs either --to or --by");
    if (to == NULL && !view_to_integer(view_text(by), &number))
        return usage_error(call, err, "--by needs a whole number, not '%s'", by);
    if (to == NULL)
        json_set_integer(body, "by", number);
    else if (strcasecmp(to, "beginning") == 0)
        json_set_text(body, "to", "beginning");
    else if (strcasecmp(to, "end") == 0)
        json_set_text(body, "to", "end");
    else if (view_to_integer(view_text(to), &number) && number >= 0)
        json_set_integer(body, "offset", number);
    else if (parse_time(to, &number))
        json_set_integer(body, "time_ms", number);
    else
        return usage_error(call, err,
                           "--to must be beginning, end, an offset, or a time such as "
                           "2026-03-31T08:00:00Z, not '%s'",
                           to);
    return OK;
}

enum status run_group_reset(struct invocation *call, struct error *err)
{
    json_auto_t *body =
        json_pack("{s[] sb}", "topics", "dry_run", flag_value(call, "dry-run") != NULL);
    TRY(read_target(call, body, err));
    vec_each(flag, &call->flags)
        if (strcmp(flag->name, "topic") == 0)
            json_array_append_new(json_object_get(body, "topics"),
                                  json_lossy_string(view_text(flag->value)));
    json_auto_t *reply = NULL;
    TRY(api_call(&call->api, "POST", API_PATH("groups", call->arguments.items[0], "reset"), body,
                 &reply, err));
    print_objects(call->format, json_object_get(reply, "offsets"),
                  NAMES("topic", "partition", "was", "committed"));
    return OK;
}

enum status run_group_delete(struct invocation *call, struct error *err)
{
    json_auto_t *reply = NULL;
    TRY(api_call(&call->api, "DELETE", API_PATH("groups", call->arguments.items[0]), NULL, &reply,
                 err));
    print_members(call->format, reply, NAMES("deleted"));
    return OK;
}

enum status run_broker(struct invocation *call, struct error *err)
{
    const char *workers = flag_value(call, "workers");
    json_auto_t *body = workers ? json_pack("{sn}", "workers") : NULL;
    int64_t count;
    if (workers != NULL && view_to_integer(view_text(workers), &count))
        json_set_integer(body, "workers", count);
    else if (workers != NULL && strcmp(workers, "default") != 0)
        return usage_error(call, err, "--workers needs a whole number or default, not '%s'",
                           workers);
    json_auto_t *reply = NULL;
    TRY(api_call(&call->api, body ? "PATCH" : "GET", API_PATH("broker"), body, &reply, err));
    print_members(call->format, reply,
                  NAMES("workers", "cache_bytes", "cache_hits", "cache_misses"));
    return OK;
}
