#include "cli/volume.h"

#include <ctype.h>

/* As for qemu-img, each unit is 1,024 of the last, however it is spelt. */
static bool parse_size(const char *text, int64_t *out)
{
    static const char units[] = "KMGTP";
    size_t digits = strspn(text, "0123456789");
    const char *rest = text + digits;
    const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    rest += unit != NULL;
    if (*rest != 0 && strcasecmp(rest, "B") != 0 && (unit == NULL || strcasecmp(rest, "iB") != 0))
        return false;
    return view_to_integer(view_of(text, digits), out) &&
           !__builtin_mul_overflow(*out, INT64_C(1) << shift, out);
}

/* It is the second argument, or else --size. */
static enum status set_size(struct invocation *call, json_t *body, struct error *err)
{
    const char *flag = flag_value(call, "size");
    if ((flag != NULL) == (call->arguments.count > 1))
        return usage_error(call, err, "'%s' needs one size, such as 20G", call->command->name);
    const char *text = flag ? flag : call->arguments.items[1];
    int64_t size;
    if (!parse_size(text, &size))
        return usage_error(call, err, "'%s' is not a size, such as 4096, 512M, 20G or 1TiB", text);
    json_set_integer(body, "size_bytes", size);
    return OK;
}

static void add_uri(const struct invocation *call, json_t *volume)
{
    const char *server = json_get_text(call->api.status, "nbd");
    if (server != NULL)
        json_object_set_new(volume, "uri",
                            json_sprintf("%s/%s", server, json_get_text(volume, "name")));
}

static enum status call_and_show(struct invocation *call, const char *method,
                                 const char *const *path, const json_t *body, struct error *err)
{
    json_auto_t *volume = NULL;
    TRY(api_call(&call->api, method, path, body, &volume, err));
    add_uri(call, volume);
    print_members(call->format, volume,
                  NAMES("name", "kind", "size_bytes", "written_bytes", "snapshots", "origin",
                        "created", "writer", "uri"));
    return OK;
}

enum status run_volume_create(struct invocation *call, struct error *err)
{
    json_auto_t *body = json_object();
    json_set_text(body, "name", call->arguments.items[0]);
    TRY(set_size(call, body, err));
    TRY(call_and_show(call, "POST", API_PATH("volumes"), body, err));
    if (json_get_text(call->api.status, "nbd") == NULL)
        print_problem("this server exports no volumes until it is started with nbd.listen");
    return OK;
}

enum status run_volume_list(struct invocation *call, struct error *err)
{
    json_auto_t *reply = NULL;
    TRY(api_call(&call->api, "GET", API_PATH("volumes"), NULL, &reply, err));
    size_t i;
    json_t *volume;
    json_array_foreach(json_object_get(reply, "volumes"), i, volume)
        add_uri(call, volume);
    print_objects(call->format, json_object_get(reply, "volumes"),
                  NAMES("name", "kind", "size_bytes", "written_bytes", "created", "writer"));
    return OK;
}

enum status run_volume_describe(struct invocation *call, struct error *err)
{
    return call_and_show(call, "GET", API_PATH("volumes", call->arguments.items[0]), NULL, err);
}

enum status run_volume_resize(struct invocation *call, struct error *err)
{
    json_auto_t *body = json_pack("{sb}", "shrink", flag_value(call, "shrink") != NULL);
    TRY(set_size(call, body, err));
    return call_and_show(call, "PATCH", API_PATH("volumes", call->arguments.items[0]), body, err);
}

/* It takes VOLUME NAME, or VOLUME@NAME. */
enum status run_volume_snapshot(struct invocation *call, struct error *err)
{
    struct view name = view_text(call->arguments.items[0]);
    bool is_apart = call->arguments.count > 1;
    OWNED(mem_release) char *volume = view_to_text(is_apart ? name : view_split(&name, '@'));
    if (name.data == NULL)
        return usage_error(call, err, "'volume snapshot' needs a name for the snapshot");
    json_auto_t *body = json_pack(
        "{so}", "name", json_lossy_string(is_apart ? view_text(call->arguments.items[1]) : name));
    return call_and_show(call, "POST", API_PATH("volumes", volume, "snapshots"), body, err);
}

enum status run_volume_clone(struct invocation *call, struct error *err)
{
    json_auto_t *body = json_object();
    json_set_text(body, "origin", call->arguments.items[0]);
    json_set_text(body, "name", call->arguments.items[1]);
    return call_and_show(call, "POST", API_PATH("volumes"), body, err);
}

enum status run_volume_delete(struct invocation *call, struct error *err)
{
    json_auto_t *query =
        json_pack("{ss}", "snapshots", flag_value(call, "snapshots") ? "true" : "false");
    json_auto_t *reply = NULL;
    struct api_request request = {"DELETE", API_PATH("volumes", call->arguments.items[0]), query};
    TRY(api_send(&call->api, &request, &reply, err));
    print_members(call->format, reply, NAMES("deleted"));
    return OK;
}
