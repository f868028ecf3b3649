#include "cli/pool.h"

#include <stdio.h>
#include <unistd.h>

#define POLL_US 200000

static void print_status(const struct invocation *call, const json_t *status)
{
    if (call->format == OUTPUT_JSON) {
        print_members(call->format, status, NAMES("pools"));
        return;
    }
    if (call->format == OUTPUT_TABLE) {
        print_objects(call->format, json_object_get(status, "pools"),
                      NAMES("pool", "health", "redundancy", "failures_tolerated", "disks",
                            "capacity_bytes", "used_bytes", "free_bytes", "data_bytes"));
        putchar('\n');
    }
    print_objects(
        call->format, json_object_get(status, "disks"),
        NAMES("pool", "id", "path", "state", "capacity_bytes", "used_bytes", "free_bytes"));
    if (call->format != OUTPUT_TABLE)
        return;
    putchar('\n');
    print_objects(call->format, json_object_get(status, "jobs"),
                  NAMES("job", "state", "percent", "done_bytes", "pending_bytes"));
    printf("\nDamaged pieces found since the start: %" JSON_INTEGER_FORMAT "\n",
           (json_int_t)json_get_integer(status, "damaged_pieces_found"));
    size_t i;
    json_t *text;
    json_array_foreach(json_object_get(status, "problems"), i, text)
        printf("Problem: %s\n", json_string_value(text));
    json_array_foreach(json_object_get(status, "warnings"), i, text)
        printf("Warning: %s\n", json_string_value(text));
}

enum status run_pool_status(struct invocation *call, struct error *err)
{
    json_auto_t *status = NULL;
    TRY(api_call(&call->api, "GET", API_PATH("pool"), NULL, &status, err));
    print_status(call, status);
    return OK;
}

/* Only to a terminal, and only while there is something to say. */
static void show_progress(const json_t *status)
{
    if (!isatty(STDERR_FILENO))
        return;
    fputs("\r\033[K", stderr);
    size_t i;
    json_t *job;
    json_array_foreach(json_object_get(status, "jobs"), i, job)
        if (json_text_is(job, "state", "running"))
            fprintf(stderr, "%s %d%%  ", json_get_text(job, "job"),
                    (int)json_get_integer(job, "percent"));
}

/* Makes a request, waits for it unless told not to, and prints the status that it leaves. */
static enum status see_through(struct invocation *call, const char *action, const json_t *body,
                               json_t **status, struct error *err)
{
    json_auto_t *reply = NULL;
    TRY(api_call(&call->api, "POST", API_PATH("pool", action), body, &reply, err));
    bool waits = flag_value(call, "no-wait") == NULL;
    for (;;) {
        TRY(api_call(&call->api, "GET", API_PATH("pool"), NULL, status, err));
        if (!waits || json_get_integer(*status, "answered") >= json_get_integer(reply, "request"))
            break;
        show_progress(*status);
        json_decref(*status);
        *status = NULL;
        usleep(POLL_US);
    }
    show_progress(NULL);
    print_status(call, *status);
    /* Until it has been waited for, there is nothing to judge. */
    if (!waits)
        json_object_clear(*status);
    return OK;
}

static enum status mend(struct invocation *call, const char *action, struct error *err)
{
    json_auto_t *status = NULL;
    TRY(see_through(call, action, NULL, &status, err));
    const char *problem = json_string_value(json_array_get(json_object_get(status, "problems"), 0));
    return problem ? error_set(err, ERR_UNAVAILABLE, "the pool is still degraded: %s", problem)
                   : OK;
}

enum status run_pool_scrub(struct invocation *call, struct error *err)
{
    return mend(call, "scrub", err);
}

enum status run_pool_repair(struct invocation *call, struct error *err)
{
    return mend(call, "repair", err);
}

static bool is_disk_id(const char *text)
{
    return strlen(text) == 8 && strspn(text, "0123456789abcdef") == 8;
}

/* The server has another working folder. */
static void set_path(json_t *body, const char *key, const char *given)
{
    OWNED(buf_free) struct buf path = {0};
    OWNED(mem_release) char *here = getcwd(NULL, 0);
    if (given[0] != '/' && strstr(given, "://") == NULL && here != NULL)
        buf_printf(&path, "%s/", here);
    buf_put_text(&path, given);
    while (path.size > 1 && path.data[path.size - 1] == '/')
        path.size--;
    json_set_text(body, key, buf_text(&path));
}

static void set_disk(json_t *body, const char *given)
{
    if (is_disk_id(given))
        json_set_text(body, "disk", given);
    else
        set_path(body, "disk", given);
}

enum status run_pool_add_disk(struct invocation *call, struct error *err)
{
    json_auto_t *body = json_object();
    json_auto_t *status = NULL;
    const char *pool = flag_value(call, "pool");
    if (pool != NULL && strcmp(pool, "hot") != 0 && strcmp(pool, "cold") != 0)
        return usage_error(call, err, "--pool is hot or cold, not '%s'", pool);
    json_set_text(body, "pool", pool ? pool : "hot");
    set_path(body, "path", call->arguments.items[0]);
    return see_through(call, "add-disk", body, &status, err);
}

static enum status empty_disk(struct invocation *call, const char *action, struct error *err)
{
    json_auto_t *body = json_object();
    json_auto_t *status = NULL;
    set_disk(body, call->arguments.items[0]);
    if (call->arguments.count > 1)
        set_path(body, "path", call->arguments.items[1]);
    TRY(see_through(call, action, body, &status, err));
    size_t i;
    json_t *disk;
    json_array_foreach(json_object_get(status, "disks"), i, disk)
        if (json_is_true(json_object_get(disk, "leaving")) &&
            (json_equal(json_object_get(body, "disk"), json_object_get(disk, "path")) ||
             json_equal(json_object_get(body, "disk"), json_object_get(disk, "id"))))
            return error_set(
                err, ERR_UNAVAILABLE,
                "%s is still needed: what it holds has no room or too few other disks, "
                "and moves as soon as it can",
                call->arguments.items[0]);
    return OK;
}

enum status run_pool_remove_disk(struct invocation *call, struct error *err)
{
    return empty_disk(call, "remove-disk", err);
}

enum status run_pool_replace_disk(struct invocation *call, struct error *err)
{
    return empty_disk(call, "replace-disk", err);
}
