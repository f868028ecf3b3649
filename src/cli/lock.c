/* topic lock NAME, and table lock TABLE */
#include "cli/lock.h"

#include "base/clock.h"
#include "cli/table.h"
#include "cli/time_flag.h"

const struct flag lock_flags[] = {
    {"until", "TIME", "keep every record until this date or RFC 3339 time"},
    {"keep", "PERIOD|none", "keep each record this long after its arrival: 7y, 90d, 12h or 30s"},
    {"hold", "on|off", "a legal hold: keep every record until it is released"},
    {"confirm", NULL, "needed for more than 10 years; the most is 100"},
    {0},
};

/* There is no `m`, which some would take for minutes and some for months. */
static bool parse_period(const char *text, int64_t *out_ms)
{
    static const char units[] = "shdy";
    static const int64_t unit_ms[] = {SECOND_MS, HOUR_MS, DAY_MS, 366 * DAY_MS};
    size_t size = strlen(text);
    const char *unit = size > 1 ? strchr(units, text[size - 1]) : NULL;
    int64_t count;
    if (unit == NULL || !view_to_integer(view_of(text, size - 1), &count) || count <= 0)
        return false;
    if (__builtin_mul_overflow(count, unit_ms[unit - units], out_ms))
        *out_ms = INT64_MAX;
    return true;
}

static enum status read_terms(struct invocation *call, json_t *body, struct error *err)
{
    const char *until = flag_value(call, "until");
    const char *keep = flag_value(call, "keep");
    const char *hold = flag_value(call, "hold");
    int64_t until_ms = 0;
    int64_t keep_ms = 0;
    if (until == NULL && keep == NULL && hold == NULL)
        return usage_error(call, err, "'%s' needs --until, --keep or --hold", call->command->name);
    if (until != NULL && !parse_time(until, &until_ms))
        return usage_error(call, err, "--until needs a date or an RFC 3339 time, not '%s'", until);
    if (keep != NULL && strcmp(keep, "none") != 0 && !parse_period(keep, &keep_ms))
        return usage_error(call, err, "--keep needs a period such as 7y, 90d, 12h or 30s, not '%s'",
                           keep);
    if (hold != NULL && strcmp(hold, "on") != 0 && strcmp(hold, "off") != 0)
        return usage_error(call, err, "--hold needs on or off, not '%s'", hold);
    if (until != NULL)
        json_set_integer(body, "until_ms", until_ms);
    if (keep != NULL)
        json_set_integer(body, "keep_ms", keep_ms);
    if (hold != NULL)
        json_object_set_new(body, "hold", json_boolean(strcmp(hold, "on") == 0));
    json_object_set_new(body, "confirm", json_boolean(flag_value(call, "confirm") != NULL));
    return OK;
}

static enum status send_terms(struct invocation *call, const char *const *path, const json_t *body,
                              struct error *err)
{
    json_auto_t *reply = NULL;
    TRY(api_send(&call->api, &(struct api_request){"POST", path, .body = body, .is_slow = true},
                 &reply, err));
    if (call->format == OUTPUT_TABLE && json_is_null(json_object_get(reply, "lock")))
        json_set_text(reply, "lock", "none");
    print_members(call->format, reply,
                  NAMES(strcmp(path[0], "topics") ? "table" : "topic", "lock"));
    return OK;
}

enum status run_topic_lock(struct invocation *call, struct error *err)
{
    json_auto_t *body = json_object();
    TRY(read_terms(call, body, err));
    return send_terms(call, API_PATH("topics", call->arguments.items[0], "lock"), body, err);
}

enum status run_table_lock(struct invocation *call, struct error *err)
{
    json_auto_t *body = json_object();
    OWNED(found_free) struct found found = {0};
    TRY(read_terms(call, body, err));
    TRY(find_named_table(call, false, &found, err));
    return send_terms(call, API_PATH("tables", found.table.space, found.table.name, "lock"), body,
                      err);
}
