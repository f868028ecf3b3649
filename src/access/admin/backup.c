#include "access/admin/backup.h"

#include "access/admin/admin.h"
#include "access/http/large_body.h"
#include "base/hex.h"
#include "store/backup.h"
#include "store/pins.h"
#include "store/restore.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define UPLOAD_MAX_BYTES ((size_t)1536 * MIB) /* the largest PLog */
#define UNDER_WAY "a restore is under way; run 'streamlake restore' again to finish or cancel it"

static const struct backup_service *service_of(const struct http_request *request)
{
    return request->service;
}

static enum status image_of(const struct http_request *request, struct uuid *out, struct error *err)
{
    return uuid_parse(request->parts[0], out)
               ? OK
               : error_set(err, ERR_INVALID, "an image's id is a UUID");
}

static enum status reply_with(struct http_request *request, int fd, struct error *err)
{
    if (fd < 0)
        return error_from_errno(err, errno, "cannot make a temporary file");
    request->file = fdopen(fd, "w");
    ASSERT(request->file != NULL);
    http_set_header(request, "Content-Type", "application/octet-stream");
    return OK;
}

/* The scan must not wait for a client, so the image goes through a file. */
static enum status start_backup(struct http_request *request, struct error *err)
{
    json_auto_t *body = NULL;
    if (service_of(request)->is_restoring)
        return error_set(err, ERR_UNAVAILABLE, UNDER_WAY);
    TRY(http_json_body(request, &body, err));
    char *path =
        (char *)arena_printf(&request->arena, "%s/image-XXXXXX", service_of(request)->data_dir);
    TRY(reply_with(request, mkostemp(path, O_CLOEXEC), err));
    unlink(path);
    return backup_write_image(service_of(request)->pool, request->file, err);
}

static enum status get_pack(struct http_request *request, struct error *err)
{
    struct uuid image;
    TRY(image_of(request, &image, err));
    TRY(reply_with(request, memfd_create("pack", MFD_CLOEXEC), err));
    return backup_write_pack(service_of(request)->pool, image, buf_view(&request->body),
                             request->file, err);
}

static enum status end_backup(struct http_request *request, struct error *err)
{
    struct uuid image;
    TRY(image_of(request, &image, err));
    TRY(pin_drop(service_of(request)->pool, image, err));
    return http_reply_json(request, json_object());
}

static enum status not_stopped_yet(struct error *err)
{
    return error_set(err, ERR_UNAVAILABLE, "the server has not stopped for the restore yet");
}

/* 503 means "ask again". The reply says whether the image is still to be loaded. */
static enum status begin_restore(struct http_request *request, struct error *err)
{
    const struct backup_service *service = service_of(request);
    struct uuid image;
    struct restore_mark mark;
    TRY(image_of(request, &image, err));
    if (service->is_restoring) {
        TRY(restore_begin(service->pool, image, err));
        return http_reply_json(request, json_pack("{sb}", "done", false));
    }
    TRY(restore_look(service->pool->meta, &mark, err));
    if (mark.state == RESTORE_DONE && view_equal(MAP_KEY(mark.image), MAP_KEY(image)))
        return http_reply_json(request, json_pack("{sb}", "done", true));
    if (mark.state == RESTORE_NONE || mark.state == RESTORE_DONE)
        TRY(restore_ask(service->pool->meta, image, err));
    return not_stopped_yet(err);
}

static enum status stopped_for(const struct http_request *request, struct uuid *image,
                               struct error *err)
{
    TRY(image_of(request, image, err));
    return service_of(request)->is_restoring
               ? OK
               : error_set(err, ERR_CONFLICT, "no restore is under way on this node");
}

static enum status begin_load(struct http_request *request, struct error *err)
{
    TRY(stopped_for(request, &(struct uuid){0}, err));
    http_expect_large_body(request, UPLOAD_MAX_BYTES, "an upload is limited to 1.5 GiB");
    return OK;
}

static enum status load(struct http_request *request, struct error *err)
{
    struct uuid image;
    TRY(stopped_for(request, &image, err));
    TRY(restore_load(service_of(request)->pool, image, buf_view(http_large_body(request)), err));
    return http_reply_json(request, json_object());
}

static enum status ask_held(struct http_request *request, struct error *err)
{
    bool all;
    TRY(stopped_for(request, &(struct uuid){0}, err));
    TRY(restore_holds(service_of(request)->pool, buf_view(&request->body), &all, err));
    return http_reply_json(request, json_pack("{sb}", "all", all));
}

static enum status finish_restore(struct http_request *request, struct error *err)
{
    json_auto_t *end = NULL;
    struct uuid image;
    TRY(stopped_for(request, &image, err));
    TRY(http_json_body(request, &end, err));
    TRY(restore_finish(service_of(request)->pool, image, (uint64_t)json_get_integer(end, "plogs"),
                       (uint64_t)json_get_integer(end, "bytes"), err));
    return http_reply_json(request, json_object());
}

/* 503 until the server runs as usual again. */
static enum status cancel_restore(struct http_request *request, struct error *err)
{
    const struct backup_service *service = service_of(request);
    struct restore_mark mark;
    if (service->is_restoring) {
        TRY(restore_cancel(service->pool, err));
        return error_set(err, ERR_UNAVAILABLE, "the server is starting");
    }
    TRY(restore_look(service->pool->meta, &mark, err));
    if (mark.state != RESTORE_NONE && mark.state != RESTORE_DONE)
        return not_stopped_yet(err);
    return http_reply_json(request, json_object());
}

static enum status report_restoring(struct http_request *request, struct error *err)
{
    (void)err;
    json_t *status = json_deep_copy(service_of(request)->identity);
    json_set_text(status, "status", "degraded");
    json_object_set_new(status, "problems", json_pack("[s]", UNDER_WAY));
    return http_reply_json(request, status);
}

static enum status refuse(struct http_request *request, struct error *err)
{
    (void)request;
    return error_set(err, ERR_UNAVAILABLE, UNDER_WAY);
}

struct http_routes backup_routes(struct backup_service *service)
{
    static const struct http_route routes[] = {
        {"POST", "/admin/v1/backups", start_backup},
        {"POST", "/admin/v1/backups/*/pack", get_pack},
        {"DELETE", "/admin/v1/backups/*", end_backup},
        {"PUT", "/admin/v1/restore/*", begin_restore},
        {"POST", "/admin/v1/restore/*/held", ask_held},
        {"POST", "/admin/v1/restore/*/load", load, begin_load},
        {"POST", "/admin/v1/restore/*/finish", finish_restore},
        {"DELETE", "/admin/v1/restore", cancel_restore},
    };
    return (struct http_routes){routes, COUNT_OF(routes), service, admin_explain};
}

struct http_routes restoring_routes(struct backup_service *service)
{
    static const struct http_route routes[] = {
        {"GET", "/admin/v1/status", report_restoring},
        {NULL, "/**", refuse, NEEDS_NOTHING},
    };
    return (struct http_routes){routes, COUNT_OF(routes), service, admin_explain};
}
