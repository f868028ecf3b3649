/* A snapshot is addressed as VOLUME@NAME, and goes by its volume's rights. */
#include "access/admin/volumes.h"

#include "access/admin/admin.h"
#include "access/http/guard.h"
#include "format/timestamp.h"

static enum status require(struct http_request *request, enum right right, struct view name,
                           struct error *err)
{
    return http_require(request, right, RESOURCE_VOLUME, volume_name_base(name), err);
}

static enum status describe(struct volumes *volumes, const struct volume *volume, json_t **out,
                            struct error *err)
{
    struct volume_writer writer;
    TRY(volume_find_writer(volumes, volume, &writer, err));
    uint64_t written_bytes = volume->blocks * VOLUME_BLOCK_BYTES;
    uint8_t time[TIMESTAMP_MAX_BYTES + 1];
    *timestamp_print(time, volume->created_ms * 1000, (struct time_style){ZONE_Z, .digits = 3}) = 0;
    *out = json_pack("{ss ss sI sI ss}", "name", volume->name.text, "kind",
                     volume_is_snapshot(volume) ? "snapshot" : "volume", "size_bytes",
                     (json_int_t)volume->size, "written_bytes", (json_int_t)written_bytes,
                     "created", time);
    if (!volume_is_snapshot(volume))
        json_set_integer(*out, "snapshots", (int64_t)volume->snapshots);
    if (volume->origin.text[0] != 0)
        json_set_text(*out, "origin", volume->origin.text);
    if (writer.text[0] != 0)
        json_set_text(*out, "writer", writer.text);
    return OK;
}

static enum status reply_with(struct http_request *request, struct view name, struct error *err)
{
    struct volume volume;
    json_t *json;
    TRY(volume_find(request->service, name, &volume, err));
    TRY(describe(request->service, &volume, &json, err));
    return http_reply_json(request, json);
}

static enum status list_volumes(struct http_request *request, struct error *err)
{
    OWNED(vec_free) struct volume_list volumes = {0};
    TRY(volumes_list(request->service, (struct view){0}, &volumes, err));
    json_auto_t *rows = json_array();
    vec_each(volume, &volumes) {
        json_t *row;
        if (!http_allows(request, RIGHT_DESCRIBE, RESOURCE_VOLUME,
                         volume_name_base(view_text(volume->name.text))))
            continue;
        TRY(describe(request->service, volume, &row, err));
        json_array_append_new(rows, row);
    }
    return http_reply_json(request, json_pack("{sO}", "volumes", rows));
}

static enum status get_volume(struct http_request *request, struct error *err)
{
    TRY(require(request, RIGHT_DESCRIBE, request->parts[0], err));
    return reply_with(request, request->parts[0], err);
}

static enum status create_volume(struct http_request *request, struct error *err)
{
    json_auto_t *body = NULL;
    const char *name = NULL;
    const char *origin = NULL;
    json_int_t size = 0;
    TRY(http_json_body(request, &body, err));
    if (json_unpack(body, "{ss sI!}", "name", &name, "size_bytes", &size) != 0 &&
        json_unpack(body, "{ss ss!}", "name", &name, "origin", &origin) != 0)
        return error_set(err, ERR_INVALID,
                         "a volume takes a name, and either size_bytes or origin");
    TRY(require(request, RIGHT_CREATE, view_text(name), err));
    if (origin != NULL)
        TRY(require(request, RIGHT_READ, view_text(origin), err));
    TRY(origin ? volume_clone(request->service, view_text(origin), view_text(name), err)
               : volume_create(request->service, view_text(name), (uint64_t)size, err));
    return reply_with(request, view_text(name), err);
}

static enum status resize_volume(struct http_request *request, struct error *err)
{
    json_auto_t *body = NULL;
    json_int_t size = 0;
    int may_shrink = 0;
    struct view name = request->parts[0];
    TRY(require(request, RIGHT_ALTER, name, err));
    TRY(http_json_body(request, &body, err));
    if (json_unpack(body, "{sI s?b!}", "size_bytes", &size, "shrink", &may_shrink) != 0)
        return error_set(err, ERR_INVALID, "a resize takes size_bytes, and perhaps shrink");
    if (may_shrink)
        TRY(require(request, RIGHT_WRITE, name, err));
    TRY(volume_resize(request->service, name, (uint64_t)size, may_shrink, err));
    return reply_with(request, name, err);
}

static enum status take_snapshot(struct http_request *request, struct error *err)
{
    json_auto_t *body = NULL;
    const char *snapshot = NULL;
    struct view name = request->parts[0];
    TRY(require(request, RIGHT_ALTER, name, err));
    TRY(http_json_body(request, &body, err));
    if (json_unpack(body, "{ss!}", "name", &snapshot) != 0)
        return error_set(err, ERR_INVALID, "a snapshot takes a name");
    TRY(volume_snapshot(request->service, name, view_text(snapshot), err));
    return reply_with(
        request, view_text(arena_printf(&request->arena, "%.*s@%s", VIEW_ARGS(name), snapshot)),
        err);
}

static enum status delete_volume(struct http_request *request, struct error *err)
{
    struct view name = request->parts[0];
    TRY(require(request, RIGHT_DELETE, name, err));
    TRY(volume_delete(request->service, name, view_is(http_query(request, "snapshots"), "true"),
                      err));
    return http_reply_json(request, json_pack("{so}", "deleted", json_lossy_string(name)));
}

struct http_routes volume_routes(struct volumes *volumes)
{
    static const struct http_route routes[] = {
        {"GET", "/admin/v1/volumes", list_volumes, NEEDS_LOGIN},
        {"POST", "/admin/v1/volumes", create_volume, NEEDS_LOGIN},
        {"GET", "/admin/v1/volumes/*", get_volume, NEEDS_LOGIN},
        {"PATCH", "/admin/v1/volumes/*", resize_volume, NEEDS_LOGIN},
        {"DELETE", "/admin/v1/volumes/*", delete_volume, NEEDS_LOGIN},
        {"POST", "/admin/v1/volumes/*/snapshots", take_snapshot, NEEDS_LOGIN},
    };
    return (struct http_routes){routes, COUNT_OF(routes), volumes, admin_explain};
}
